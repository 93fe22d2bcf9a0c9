"""What a user may do to `run.rows`, and what the run makes of it."""

import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data, make_run, numbered_data

pytestmark = pytest.mark.filterwarnings("ignore:.*inplace")


@pytest.fixture
def run():
    return make_run(["a", "x", "c"], [["a"], ["b"], ["c"]], kind=["p", "q", "p"], confidence=[0.9, 0.2, 0.5])


SORTS = [
    lambda run: run.rows.sort_values("score", inplace=True),
    lambda run: run.rows.sort_values("score", inplace=True, ignore_index=True),
    lambda run: setattr(run, "rows", run.rows.set_index("question_id").iloc[::-1]),
]


@pytest.mark.parametrize("sort", SORTS)
def test_sorting_and_adding_columns_are_harmless(run, tmp_path, sort):
    expected = run.rows.assign(twice=run.rows["confidence"] * 2)
    sort(run)
    run.rows["twice"] = run.rows["confidence"] * 2
    for view in (vk.open_run(run.save(tmp_path / "run")), run.rescore("exact"), run.rescore().select([0, 1, 2])):
        pd.testing.assert_frame_equal(view.rows, expected, check_like=True)
    for by in (
        run.rows["kind"],
        run.rows["kind"].sort_values(ascending=False),
        run.rows["kind"].to_numpy(dtype=object),
    ):
        assert run.summary(by)["accuracy"].to_dict() == {"p": 1, "q": 0}
    for mask in (run.rows["score"] == 0, (run.rows["score"] == 0).to_numpy(), (run.rows["score"] == 0).tolist()):
        assert run.select(mask).rows["prediction"].tolist() == ["x"]
    assert vk.analysis.error_kind_of(run).notna().tolist() == (run.rows["score"] == 0).tolist()
    assert run.rescore(lambda _: run.rows["confidence"].to_numpy()).rows["score"].tolist() == [0.9, 0.2, 0.5]


def test_outputs_follow_the_order_of_the_rows(tmp_path):
    run = vk.validate(Reader(), numbered_data(tmp_path), keep="descriptor")
    run.rows.sort_values("score", inplace=True)
    assert run.outputs("descriptor")[:, 0].tolist() == run.rows["question_id"].tolist()


def set_cell(name, value):
    def edit(run):
        run.rows.at[1, name] = value

    return edit


@pytest.mark.parametrize(
    ("edit", "call"),
    [
        (set_cell("prediction", "b"), "extract="),
        (set_cell("score", 1.0), r"run\.rescore\(function\)"),
        (set_cell("answers", ["x"]), r"run\.review\.correct"),
        (lambda run: run.rows["answers"][1].append("x"), r"run\.review\.correct"),
        (set_cell("question", "Other?"), r"data\.rows"),
        (set_cell("question_id", 0), "question_id"),
        (lambda run: run.rows.drop(index=1, inplace=True), r"run\.select"),
    ],
)
def test_an_edit_to_the_runs_own_columns_is_refused_with_the_right_call(run, tmp_path, edit, call):
    expected = make_run(["a", "x", "c"], [["a"], ["b"], ["c"]]).rows[["prediction", "answers", "score"]]
    edit(run)
    for use in (
        run.rescore,
        lambda: run.save(tmp_path / "run"),
        *(lambda s=s: run.export(tmp_path / s) for s in ("a.csv", "a.parquet")),
    ):
        with pytest.raises(vk.InputError, match=call):
            use()
    assert not list(tmp_path.iterdir())
    del run.rows
    pd.testing.assert_frame_equal(run.rescore().rows[list(expected)], expected)


@pytest.mark.parametrize("column", ["answers", "options"])
def test_a_list_edited_in_one_run_reaches_no_other(tmp_path, column):
    data = vk.load([{"question": "Which?", "options": ["cat", "dog"], "answer": "B"}])
    folders = [vk.score({0: letter}, data, out=tmp_path / letter).folder for letter in "AB"]
    first, second = map(vk.open_run, folders)
    derived = first.rescore()
    first.rows[column][0].append("C")
    for other in (second, derived, vk.open_run(folders[0])):
        assert other.rows.loc[0, ["answers", "options"]].tolist() == [["B"], ["cat", "dog"]]
    with pytest.raises(vk.InputError, match=f"{column}.*was edited"):
        first.rescore()


def test_an_edited_score_is_never_printed_under_a_rule(run):
    run.rows["score"] = 1.0
    assert "%" not in repr(run)
    for use in (lambda: run.accuracy, run.summary, run.metrics, lambda: vk.browse(run), lambda: vk.compare(run, run)):
        with pytest.raises(vk.InputError, match="was edited"):
            use()


def test_an_edit_to_any_other_column_counts_everywhere(run, tmp_path):
    run.rows["confidence"], run.rows["kind"] = [0.1, 0.9, 0.2], ["r", "r", "s"]
    for view in (run, run.rescore("exact"), vk.open_run(run.save(tmp_path / "run"))):
        assert (view.auc(), view.summary("kind").index.tolist()) == (0, ["r", "s"])


@pytest.mark.parametrize("name", ["batch", "score", "reply_status", "__position"])
def test_a_data_column_may_have_any_name(tmp_path, name):
    data = make_data([["a"], ["b"]])
    data.rows[name] = ["first", "second"]
    vk.validate(lambda batch: ["a"] * len(batch), data, out=tmp_path / "run")
    for run in (vk.open_run(tmp_path / "run"), vk.score({0: "a", 1: "a"}, data)):
        assert (run.rows[f"source_{name}"].tolist(), run.accuracy) == (["first", "second"], 0.5)


def test_a_baseline_from_another_data_set_is_refused():
    run = make_run(["yes"] * 3, [["yes"]] * 3, questions=["Is it red?", "Is he tall?", "Is it wet?"])
    others = [
        make_run(["yes"] * 3, [["no"]] * 3, questions=run.rows["question"]),
        make_run(["yes"] * 3, [["yes"]] * 3, questions=["Any fracture?", "Left lung?", "Axial plane?"]),
    ]
    for other in others:
        with pytest.raises(vk.InputError, match="same data set"):
            vk.analysis.image_reliance(run, prior=other)
    assert np.isclose(vk.analysis.image_reliance(run, prior=run).at["prior", "accuracy"], 1)
