from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import vqakit as vk
from tests.made import make_data, make_run
from tests.widgets.runs import islands_run, thirds_run
from vqakit.analysis import descriptors


def run_with(values):
    def model(batch):
        return vk.Prediction(answers=["yes"] * len(batch), descriptor=values[batch.question_ids])

    return vk.validate(model, make_data([["yes"]] * len(values)), keep="descriptor")


def nearest_on_the_map(table):
    distances = cdist(*[table[["x", "y"]]] * 2)
    np.fill_diagonal(distances, np.inf)
    return distances.argmin(axis=1)


@pytest.mark.parametrize("held", [0, 10**6])
def test_neighbours_are_those_of_the_highest_cosine(monkeypatch, held):
    monkeypatch.setattr(descriptors, "_VALUES_AT_ONCE", 100)
    monkeypatch.setattr(descriptors, "_MOST_HELD", held)
    values = np.random.default_rng(0).normal(size=(50, 2, 3)).astype(np.float32)
    run, cosines = run_with(values), 1 - cdist(values.reshape(50, 6)[[7]], values.reshape(50, 6), "cosine")[0]
    run.rows = run.rows.sort_values("question")
    found = vk.analysis.neighbours(run, 7, k=5)
    assert found["question_id"].tolist() == np.argsort(-cosines)[1:6].tolist()
    np.testing.assert_allclose(found["similarity"], cosines[found["question_id"]], atol=1e-6)
    assert len(vk.analysis.neighbours(run, "7", k=99)) == 49
    np.testing.assert_array_equal(run.outputs("descriptor", range(50)), values)


@pytest.mark.parametrize("landmarks", [60, 6000])
def test_the_map_keeps_like_with_like_also_beyond_its_landmarks(monkeypatch, landmarks):
    monkeypatch.setattr(descriptors, "_LANDMARKS", landmarks)
    monkeypatch.setattr(descriptors, "_VALUES_AT_ONCE", 500)
    table = vk.analysis.descriptor_map(islands_run(240))
    assert (list(table), table["question_id"].tolist()) == (["question_id", "x", "y"], list(range(240)))
    assert (nearest_on_the_map(table) % 3 == np.arange(240) % 3).all()
    assert len(table[["x", "y"]].drop_duplicates()) == 240


def test_the_map_is_kept_with_the_run_and_tied_to_its_descriptors(tmp_path, monkeypatch):
    made, lay_out = [], descriptors._lay_out
    monkeypatch.setattr(descriptors, "_lay_out", lambda *arguments: made.append(1) or lay_out(*arguments))
    run = islands_run(30, out=tmp_path / "run")
    first, kept = vk.analysis.descriptor_map(run), (path := run.folder / descriptors.MAP_NAME).read_bytes()
    assert vk.analysis.descriptor_map(vk.open_run(run.folder)).equals(first)
    assert vk.analysis.descriptor_map(run.rescore("exact")).equals(first)
    assert len(vk.analysis.descriptor_map(run.select(range(12)))) == 12
    assert (len(made), path.read_bytes()) == (2, kept)
    path.write_bytes(kept[:100])
    assert vk.analysis.descriptor_map(vk.open_run(run.folder)).equals(first)
    other = islands_run(30, out=run.folder, shift=1)
    path.write_bytes(kept)
    assert not vk.analysis.descriptor_map(other).equals(first)


@pytest.mark.parametrize("values", [np.ones((1, 4)), np.eye(3), np.zeros((20, 4)), np.arange(-9.0, 11)[:, None]])
def test_few_equal_and_flat_descriptors_have_a_map(values):
    table = vk.analysis.descriptor_map(run_with(values.astype(np.float32)))
    assert table[["x", "y"]].stack().between(0, 1).all()


def test_missing_and_broken_descriptors_are_refused():
    with pytest.raises(vk.InputError, match='keep="descriptor"'):
        vk.analysis.descriptor_map(thirds_run())
    with pytest.raises(vk.InputError, match="infinite for the question ids 1"):
        vk.analysis.neighbours(run_with(np.array([[1], [np.inf]], dtype=np.float32)), 0)
    with pytest.raises(vk.InputError, match="not found"):
        vk.analysis.neighbours(islands_run(9), 9)


def test_the_plot_draws_each_point_in_the_colour_of_its_legend():
    run = islands_run(30)
    ax = vk.plots.descriptor_map(run, ax=Figure().add_subplot())
    (dots,), key = ax.collections, ax.get_legend()
    np.testing.assert_allclose(dots.get_offsets(), vk.analysis.descriptor_map(run)[["x", "y"]])
    colours = {
        text.get_text(): to_rgb(mark.get_color()) for text, mark in zip(key.texts, key.legend_handles, strict=True)
    }
    np.testing.assert_allclose(
        dots.get_facecolors()[:, :3], [colours["right" if key % 3 else "wrong"] for key in range(30)]
    )
    table = vk.analysis.descriptor_map(run).assign(size=np.arange(30.0))
    assert (
        vk.plots.descriptor_map(table, "size", ax=Figure().add_subplot()).get_legend().texts[0].get_text() == "0 to 6"
    )


def relabelled(sample, seed):
    """The sample with 100 labels changed, each to that of another question of its type, and the ids of those."""
    rng, rows = np.random.default_rng(seed), sample.rows.copy()
    changed, labels = rng.choice(len(rows), 100, replace=False), rows["multiple_choice_answer"]
    answers = rows["answers"].tolist()
    for place in changed:
        others = labels[(rows["question_type"] == rows["question_type"][place]) & (labels != labels[place])]
        answers[place] = [rng.choice(others.to_numpy())] * 10
    rows = rows.assign(
        answers=answers, multiple_choice_answer=labels.mask(rows.index.isin(changed), [texts[0] for texts in answers])
    )
    return replace(sample, rows=rows, encoding=None), rows["question_id"][changed]


@pytest.mark.parametrize("seed", range(3))
def test_changed_labels_come_first_and_more_runs_find_more(sample, sample_model, seed):
    data, changed = relabelled(sample, seed)
    run = vk.validate(sample_model, data)

    def found(runs):
        table = vk.analysis.doubtful_labels(runs)
        assert table["evidence"].is_monotonic_decreasing
        return table["question_id"].head(100).isin(changed).sum()

    alone = found(run)
    assert alone >= max(60, run.rows.nlargest(100, "cost")["question_id"].isin(changed).sum())
    # Two synthetic models without confidences, each right on four questions in five.
    rng, truth, types = np.random.default_rng(seed), sample.rows["multiple_choice_answer"], sample.rows["question_type"]
    others = []
    for _ in range(2):
        guesses = truth.groupby(types).transform(lambda labels: rng.permutation(labels.to_numpy()))
        answers = truth.where(rng.random(len(truth)) < 0.7, guesses)
        others.append(vk.score(pd.DataFrame({"question_id": data.rows["question_id"], "answer": answers}), data))
    assert found([run, *others]) > alone


def test_runs_that_agree_against_the_reference_outrank_those_that_differ():
    references = [["cat"]] * 4 + [["dog"]] * 26
    given = [["fox", "fox", "fox", "the cat sat"], ["Fox.", "owl", "cat", "the cat sat"]]
    runs = [make_run(answers + ["dog"] * 26, references, protocol="exact") for answers in given]
    table = vk.analysis.doubtful_labels(runs)
    assert table[["question_id", "runs", "reference"]].values.tolist() == [[0, 2, "cat"], [1, 1, "cat"], [2, 1, "cat"]]
    assert table["suggested"][0] == "fox"
    with pytest.raises(vk.InputError, match="confidences or several runs"):
        vk.analysis.doubtful_labels(runs[0])
    with pytest.raises(vk.InputError, match="different references"):
        vk.analysis.doubtful_labels([runs[0], make_run(["dog"] * 30, [["dog"]] * 30)])


def test_the_cost_of_a_reference_that_was_corrected_since_is_no_evidence():
    run = make_run(["fox"] * 2 + ["dog"] * 8, [["cat"], ["owl"]] + [["dog"]] * 8, confidence=[0.6] * 10)
    run.rows["cost"] = [12.0] + [np.nan] * 9
    assert vk.analysis.doubtful_labels(run)["evidence"].nunique() == 2
    run.review.correct(0, "elk")
    table = vk.analysis.doubtful_labels(run.reviewed())
    assert (table["reference"].tolist(), table["evidence"].nunique()) == (["elk", "owl"], 1)
