"""A run says what it is."""

import json
import pickle
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data, make_run
from vqakit.cli import main
from vqakit.runs.units import Units
from vqakit.scoring.protocol import Metric, Protocol


class Initial(Protocol):
    name, headline = "initial", "length"

    def grade(self, answers, questions):
        return (answers.str[0] == questions.rows["answers"].str[0].str[0]).to_numpy(dtype=float)

    def explain(self, answer, score, question):
        return "By its first letter"

    def metrics(self, graded):
        return {"length": Metric(graded.answers.str.len().to_numpy(dtype=float), highest=10)}


def chat(batch):
    return [prompt[-3:] for prompt in batch.prompts]


def test_the_setup_is_stored_read_only_and_readable(numbered, tmp_path):
    run = vk.validate(chat, numbered.shuffle_images(3), seed=np.int64(2), step=500, name="ours", out=tmp_path / "run")
    for each in (run, vk.open_run(tmp_path / "run"), run.rescore("exact"), pickle.loads(pickle.dumps(run))):
        assert (each.seed, each.step, each.condition, each.setup) == (2, 500, "shuffled_images(seed=3)", run.setup)
        assert each.prompt(103) == f"which image is number 3 ?\n{run.setup.prompt.splitlines()[1]}"
    assert re.search(r"name +ours\n.*step +500", repr(run.setup), flags=re.S)
    with pytest.raises(AttributeError):
        run.setup.seed = 1
    with pytest.raises(TypeError):
        run.setup.model["x"] = 1
    plain = vk.validate(Reader(), numbered)
    assert (plain.seed, plain.step, plain.condition, plain.prompt(103), plain.setup.prompt) == (None,) * 5
    assert plain.setup.differences(run.setup) == ["name", "weights", "condition", "seed", "step"]


@pytest.mark.parametrize("value", [-1, 1.5, "1", True])
def test_a_seed_is_a_whole_number(value):
    with pytest.raises(vk.InputError, match="seed must be"):
        vk.score({0: "a"}, make_data([["a"]]), seed=value)


def test_the_same_questions_have_one_digest_however_they_were_answered(numbered):
    scored, asked = vk.score(dict.fromkeys(range(100, 123), "a"), numbered), vk.validate(Reader(), numbered)
    assert scored.setup.data == asked.setup.data != vk.validate(Reader(), numbered.sample(9)).setup.data
    numbered.rows.at[0, "answers"] = ["other"]
    assert vk.validate(Reader(), numbered).setup.differences(asked.setup) == ["data"]


def test_flags_reach_summaries_tables_exports_and_json(numbered, tmp_path, capsys):
    run = vk.validate(Reader(), numbered.sample(12).shuffle_images(), batch_size=4, batches=1).reviewed()
    assert run.flags == ["incomplete", "subset", "reviewed", "varied"]
    assert {"incomplete", "subset", "reviewed", "varied"} <= run.facts().keys()
    assert run.summary().attrs["protocol"].endswith("(incomplete, subset, reviewed, shuffled_images)")
    assert set(pd.read_csv(run.export(tmp_path / "rows.csv"))["run_flags"]) == {
        "incomplete, subset, reviewed, shuffled_images"
    }
    assert main(["rescore", str(run.save(tmp_path / "run")), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["flags"] == run.flags
    assert vk.validate(Reader(), numbered).select([100]).flags == ["subset"]


@given(st.lists(st.tuples(st.sampled_from(["a", "b", "c", None]), st.sampled_from([0, 0.5, 1, np.nan])), max_size=9))
def test_a_unit_counts_once_with_its_worst_score(rows):
    groups, scores = [group for group, _ in rows], np.array([score for _, score in rows], dtype=float)
    units = Units(pd.DataFrame({"group_id": groups}), "group_id")
    members = [
        [at for at, other in enumerate(groups) if other == group] if group else [own]
        for own, group in enumerate(groups)
    ]
    expected = [scores[places].min() if places[0] == own else np.nan for own, places in enumerate(members)]
    np.testing.assert_equal(units.reduce(scores), expected)
    assert units.widen(scores == 1).tolist() == [bool((scores[places] == 1).any()) for places in members]
    assert units.spread(np.arange(len(rows))).tolist() == [places[0] for places in members]


def test_a_protocols_own_metrics_are_stored_as_totals(tmp_path):
    data = make_data([["cat"], ["dog"], ["cow"]], kind=list("aab"))
    scored = vk.score({0: "cap", 1: "horse", 2: "c"}, data, protocol=Initial(), out=tmp_path / "scored")
    asked = vk.validate(lambda batch: ["cap", "horse", "c"], data, protocol=Initial(), out=tmp_path / "asked")
    for run in (scored, asked):
        opened = vk.open_run(run.folder)
        pd.testing.assert_frame_equal(opened.metrics(), run.metrics())
        assert (opened.headline, opened.scalars()["length"], "3.00 under initial" in repr(opened)) == (
            "length",
            3,
            True,
        )
        assert opened.metrics("kind").loc["length"].isna().all(axis=None)
        assert list(opened.select([0]).metrics().index) == ["accuracy"], "a total is never shown for a part"
        assert vk.open_run(opened.save(run.folder / "again")).metrics().equals(run.metrics())


def test_scalars_are_finite_floats_under_keys_that_loggers_take(sample_run):
    scalars, rows = sample_run.scalars(), sample_run.rows
    assert (scalars["accuracy"], scalars["cost"]) == pytest.approx((sample_run.accuracy, sample_run.cost))
    for kind, key in [("number", "number"), ("yes/no", "yes_no")]:
        assert scalars[f"answer_type/{key}/accuracy"] == pytest.approx(
            rows["score"][rows["answer_type"] == kind].mean()
        )
    odd = make_run(list("aaba"), [["a"]] * 3 + [None], protocol="exact", kind=["x y", "../..", "x/y", "none"]).scalars(
        "kind"
    )
    assert odd.pop("flags/unlabelled") == 1
    assert odd == {"accuracy": 2 / 3, "kind/_/accuracy": 1, "kind/x_y/accuracy": 1, "kind/x_y/accuracy_2": 0}
    assert all(type(value) is float for value in scalars.values())


@pytest.mark.parametrize("protocol", ["exact", lambda rows: rows["prediction"] == rows["answers"].str[0]])
def test_what_is_withdrawn_no_longer_counts_in_a_saved_reviewed_run(tmp_path, protocol):
    run = make_run(list("abcd"), [["x"]] * 4, protocol=protocol)
    run.review.mark(0, 1)
    run.review.correct(1, "b")
    run.review.exclude(2)
    reviewed = run.reviewed()
    reviewed.rows["mine"] = [1, 2, 3]
    opened = vk.open_run(reviewed.save(tmp_path / "run"))
    assert (opened.accuracy, opened.flags, opened.rows["mine"].tolist()) == (2 / 3, ["reviewed"], [1, 2, 3])
    for question_id, accuracy in [(0, 1 / 3), (1, 0)]:
        opened.review.withdraw(question_id)
        assert opened.reviewed().accuracy == vk.open_run(tmp_path / "run").accuracy == accuracy


def test_a_saved_selection_holds_the_current_review_of_its_own_questions_and_nothing_else(tmp_path):
    run = make_run(list("abc"), [["a"]] * 3)
    for question_id, note in [(0, "deleted secret"), (0, "kept"), (1, "private secret")]:
        run.tags.set_note(question_id, note)
    run.tags.add([0, 2], "shared")
    run.review.correct(2, "secret reference")
    folder = run.select([0]).save(tmp_path / "part")
    run.tags.set_note(1, "later secret")
    assert not [path.name for path in folder.iterdir() if b"secret" in path.read_bytes()]
    assert vk.open_run(folder).tags.of(0) == (["shared"], "kept")
    assert vk.open_run(shutil.copytree(folder, tmp_path / "copy")).review.set_aside.empty


def test_a_repeated_flag_that_takes_one_value_is_an_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["validate", "sample", "--model", "a", "--model", "b"])
    assert "--model takes one value" in capsys.readouterr().err
