import itertools
import json

import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.made import make_data
from vqakit.cli import main
from vqakit.experiments.checkpoints import best_of
from vqakit.metrics.intervals import ClusteredMeans
from vqakit.scoring.protocol import Metric


def at(step, right, data=None, **options):
    data = data or make_data([["yes"]] * len(right), kind=np.arange(len(right)) % 2)
    answers = pd.Series(np.where(right, "yes", "no"))
    return vk.score(answers, data, step=step, **({"name": "m"} | options))


def test_every_course_is_as_its_definition_says():
    patterns = np.array(list(itertools.product([0, 1], repeat=4)))
    steps = vk.checkpoints([at(step, patterns[:, step // 500]) for step in (1000, 0, 1500, 500)])
    assert steps.steps == steps.rows["step"].tolist() == [0, 500, 1000, 1500]
    for pattern, row in zip(patterns.tolist(), steps.questions.itertuples(), strict=True):
        spells = tuple(right for right, _ in itertools.groupby(pattern))
        names = {(1,): "always", (0,): "never", (0, 1): "learned", (1, 0): "forgotten"}
        learned = next((500 * place for place in range(4) if all(pattern[place:])), pd.NA)
        assert (row.course, str(row.learned_at)) == (names.get(spells, "unstable"), str(learned))
        assert row.times_forgotten == "".join(map(str, pattern)).count("10")
    assert steps.answers(5)["prediction"].tolist() == ["no", "yes", "no", "yes"]
    assert steps.between(0, 1500).broken["question_id"].tolist() == [8, 10, 12, 14]
    curves = steps.curves("kind").query("step == 1500")
    assert curves[["questions", "value", "low", "high"]].to_numpy().tolist() == (
        steps.run(1500).summary("kind").to_numpy().tolist()
    )


def test_the_best_steps_interval_covers_the_truth_where_the_plain_maximums_does_not():
    random, images = np.random.default_rng(0), np.arange(300) // 2
    data, covered = make_data([["yes"]] * 300, images=images), []
    for trial in range(500):
        # All steps are equally good, so the highest score is pure luck.
        scores = 1.0 * (random.random((20, 300)) < random.beta(3, 2, (20, 150))[:, images])
        step, found = best_of([(data.rows, Metric(own)) for own in scores])
        low, high = ClusteredMeans.of(scores[scores.mean(axis=1).argmax()], images).score_interval()
        covered.append([found.low <= 0.6 <= found.high, low[0] <= 0.6 <= high[0]])
        if not trial:
            best = vk.checkpoints([at(number, own, data) for number, own in enumerate(scores)]).best
            assert (best.step, best.value, best.low, best.high) == (step, found.value, found.low, found.high)
    held_out, plain = np.mean(covered, axis=0)
    assert plain < 0.7 < 0.93 <= held_out <= 0.97


def test_a_group_that_was_forgotten_is_found_and_reported(tmp_path):
    luck, kind = np.random.default_rng(0).random((4, 600)), np.arange(600) % 2
    shares = [(0.3, 0.3), (0.6, 0.8), (0.8, 0.6), (0.8, 0.3)]
    steps = vk.checkpoints([at(1000 * step, luck[step] < np.take(own, kind)) for step, own in enumerate(shares)])
    fallen = steps.declines("kind").query("p_value < 0.05")
    assert (fallen.index.tolist(), fallen["peak"].tolist()) == ([1], [1000])
    assert fallen["question_ids"].item() == steps.between(1000, 3000).broken.query("kind == 1")["question_id"].tolist()
    report = vk.write_report(steps, tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(
        text in report for text in ("“1” it gets worse", "at step 1,000 to", "It forgets", "<small>step 3,000</small>")
    )


def test_the_best_step_names_those_that_cannot_be_told_from_it():
    luck = np.random.default_rng(0).random((4, 1000))
    steps = vk.checkpoints([at(step, luck[step] < share) for step, share in enumerate((0.3, 0.8, 0.8, 0.6))])
    assert sorted([steps.best.step, *steps.best.tied]) == [1, 2]
    assert f"step {steps.best.step}, with {steps.best.value:.2%}" in repr(steps)


def test_a_folder_is_followed_while_it_is_written(tmp_path):
    data, folder = make_data([["yes"]] * 8), tmp_path / "ft"
    steps = vk.checkpoints(folder, wait=True)
    assert (len(steps), steps.rows.empty, steps.refresh(), "none yet" in repr(steps)) == (0, True, False, True)
    at(10, [1] * 2 + [0] * 6, data, out=folder / "a")
    seen = []

    def model(batch):
        steps.refresh()
        seen.append(steps.steps)
        return ["yes"] * len(batch)

    vk.validate(model, data, step=20, name="m", out=folder / "b", batch_size=2)
    assert seen == [[10]] * 4
    first = steps.run(10)
    assert (steps.refresh(), steps.rows["value"].tolist(), steps.run(10) is first) == (True, [0.25, 1], True)
    at(10, [0] * 8, data, out=folder / "a", overwrite=True)
    at(None, [0] * 8, data, out=folder / "final")
    (folder / "broken").mkdir()
    (folder / "broken/run.json").write_text("{")
    assert (steps.refresh(), steps.rows["value"].tolist(), steps.refresh()) == (True, [0, 1], False)
    assert all(text in repr(steps) for text in ("without a step are left out (final)", "broken is left out"))
    with pytest.raises(vk.InputError, match="step=500"):
        vk.checkpoints(folder / "final")


def test_trainings_are_kept_apart_by_what_they_record(tmp_path, capsys):
    def names(*options):
        return vk.checkpoints([at(step, [1, 0], **own) for own in options for step in (1, 2)]).names

    assert names({"name": "a"}, {"name": "b"}) == ["a", "b"]
    assert names({"seed": 0}, {"seed": 1}) == ["m (seed 0)", "m (seed 1)"]
    assert vk.checkpoints([at(step, [1, 0], name=f"checkpoint-{step}") for step in (10, 15)]).names == ["checkpoint"]
    with pytest.raises(vk.InputError, match="name= or seed="):
        names({}, {})
    for rate, step in itertools.product(("fast", "slow"), (1, 2)):
        at(step, [1, 0], out=tmp_path / f"{rate}/{step}")
    assert main(["checkpoints", str(tmp_path), "--json", "--by", "kind", "--plot", str(tmp_path / "curve.png")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert ({row["name"] for row in printed["steps"]}, printed["best"]["step"]) == ({"m (fast)", "m (slow)"}, 1)


def test_wrong_labels_gather_among_the_questions_that_are_never_learned():
    random, words = np.random.default_rng(0), np.array(["cat", "dog", "fox", "owl"])
    truth = random.integers(4, size=400)
    data = make_data(words[np.where(np.arange(400) < 20, (truth + 1) % 4, truth), None].tolist())
    guesses = [np.where(random.random(400) < step / 18, truth, random.integers(4, size=400)) for step in range(15)]
    steps = vk.checkpoints([vk.score(pd.Series(words[own]), data, step=step) for step, own in enumerate(guesses)])
    top = vk.analysis.doubtful_labels(steps).head(20)
    assert (top["question_id"] < 20).sum() >= 16
    found = top.query("question_id < 20")
    assert (found["suggested"] == words[truth[found["question_id"]]]).mean() >= 0.9
    assert set(top["course"]) <= {"never", "unstable", "forgotten"}


def test_the_best_step_by_a_metric_of_ones_own_needs_its_data_again(tmp_path):
    lowest = vk.Benchmark(
        "mine", metrics={"lowest": lambda rows: rows.groupby("kind")["score"].mean().min()}, headline="lowest"
    )
    data = vk.load([{"question": f"{at}?", "answer": "a", "kind": "xyy"[at % 3]} for at in range(30)], benchmark=lowest)
    for step, said in enumerate(["baa", "aab"]):
        vk.score({at: said[at % 3] for at in range(30)}, data, name="m", step=step, out=tmp_path / str(step))
    with pytest.raises(vk.InputError, match="data=data"):
        _ = vk.checkpoints(tmp_path).best
    assert vk.checkpoints(tmp_path, data=data).best.step == 1


def test_a_refresh_that_fails_does_so_again(tmp_path):
    steps = vk.checkpoints(tmp_path, metric="typo", wait=True)
    vk.score({0: "a"}, vk.load([{"question": "?", "answer": "a"}]), step=1, out=tmp_path / "1")
    for _ in range(2):
        with pytest.raises(vk.InputError, match="typo"):
            steps.refresh()


def test_where_lower_is_better_the_best_step_is_the_lowest_and_a_rise_is_a_decline():
    def error(rows):
        return rows["prediction"].astype(float).mean()

    benchmark = vk.Benchmark("distance", metrics={"error": error}, headline="error", lower_is_better=["error"])
    table = pd.DataFrame({"question_id": range(40), "question": "?", "answer": "0", "kind": "a"})
    data = vk.load(table, benchmark=benchmark)
    noise = np.random.default_rng(0).random((3, 40))
    replies = [dict(enumerate(map(str, size + own))) for size, own in zip((9, 2, 5), noise, strict=True)]
    steps = vk.checkpoints([vk.score(own, data, name="tuned", step=step) for step, own in enumerate(replies)])
    assert (steps.best.step, steps.best.tied) == (1, [])
    assert steps.declines("kind")["peak"].tolist() == [1]


def test_a_caveat_of_any_step_is_in_the_summary():
    data = make_data([["yes"], ["no"]] * 40)
    runs = [vk.score(dict.fromkeys(range(80), "no"), data, name="tuned", step=step) for step in (1, 2)]
    assert runs[0].caveats
    assert all(sentence in vk.checkpoints(runs).facts()[code] for code, sentence in runs[0].caveats.items())
