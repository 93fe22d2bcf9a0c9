import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.made import run_scoring

SIZE = 4000
IMAGES = np.arange(SIZE) // 5
NOUNS = [
    f"{first}{second}" for first in ("sun", "sea", "oak", "elm", "fog") for second in ("dial", "bird", "gate", "wood")
]


def simulate(seed, chance=lambda table: 0.75):
    random = np.random.default_rng(seed)
    openings = random.choice(["What color is the", "Is there a", "How many", "Where is the"], SIZE)
    nouns = random.choice(NOUNS, (2, SIZE))
    table = pd.DataFrame(
        {"opening": openings, "indoors": random.choice(["in", "out"], SIZE // 5)[IMAGES], "blur": random.random(SIZE)}
    )
    table["question"] = table["opening"] + " " + nouns[0] + " near " + nouns[1] + "?"
    right = random.random(SIZE) < chance(table) + random.uniform(-0.2, 0.2, SIZE // 5)[IMAGES]
    return run_scoring(right, images=IMAGES, questions=table["question"], indoors=table["indoors"], blur=table["blur"])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("weak", "name"),
    [
        (lambda table: table["question"].str.contains("oakgate"), 'question has "oakgate"'),
        (
            lambda table: (table["opening"] == "How many") & (table["indoors"] == "out"),
            'indoors = out and question starts "how"',
        ),
        (lambda table: table["blur"] > table["blur"].quantile(0.9, interpolation="lower"), "blur > 0."),
    ],
)
def test_a_planted_slice_comes_first_without_its_near_duplicates(seed, weak, name):
    run = simulate(seed, lambda table: np.where(weak(table), 0.35, 0.75))
    table = vk.analysis.weak_slices(run)
    assert len(table) == 1
    first = table.iloc[0]
    assert first["slice"].startswith(name)
    inside = run.rows["question_id"].isin(first["question_ids"])
    assert (first["accuracy"], first["rest"]) == pytest.approx(
        (run.rows["score"][inside].mean(), run.rows["score"][~inside].mean())
    )
    assert first["lost"] == pytest.approx(first["rest"] - run.accuracy)
    assert vk.browse(run, where=first).rows[run.rows.columns].equals(run.rows[inside])


@pytest.mark.parametrize("chance", [0.5, 0.97])
def test_chance_alone_gives_no_slice(chance):
    assert sum(vk.analysis.weak_slices(simulate(seed, lambda _: chance)).empty for seed in range(20)) >= 19


def test_shuffled_real_scores_give_no_slice(reference):
    run = vk.score(reference / "vizwiz/predictions/clip.json", vk.load(reference / "vizwiz/data"))
    assert not vk.analysis.weak_slices(run).empty
    random, empty = np.random.default_rng(0), 0
    for _ in range(20):
        empty += vk.analysis.weak_slices(run.rescore(lambda rows: random.permutation(rows["score"]))).empty
    assert empty >= 19


def test_it_never_slices_on_what_follows_from_the_prediction():
    run = simulate(0)
    run.rows["confidence"] = run.rows["score"] / 2 + np.random.default_rng(0).random(SIZE) * 0.7
    run.rows = run.rows.assign(
        right=run.rows["score"] > 0.5, letters=run.rows["prediction"].str.len(), unsure=run.rows["confidence"] < 0.6
    )
    with pytest.warns(UserWarning, match="right, letters, unsure"):
        assert vk.analysis.weak_slices(run).empty
    with pytest.raises(vk.InputError, match="Cannot slice on score"):
        vk.analysis.weak_slices(run, columns=["score"])


@pytest.mark.parametrize("right", [[True], [True] * 60, [False] * 60, [True, False]])
def test_tiny_and_uniform_runs_give_no_rows(right):
    assert vk.analysis.weak_slices(run_scoring(right)).empty
