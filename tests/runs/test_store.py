import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_run, numbered_data

STORED = Path(__file__).parents[1] / "stored"
PROMPT = "which image is number 1 ?\nAnswer the question using a single word or phrase."


def test_a_saved_run_opens_whole_and_finds_its_images(sample, sample_model, tmp_path):
    run = vk.validate(sample_model, sample, keep="attention", batches=2)
    run.rows["mine"] = run.rows.index % 2 == 0
    run.tags.add([100, 201], "odd")
    attention = run.outputs("attention")
    opened = vk.open_run(run.save(tmp_path / "run"))
    pd.testing.assert_frame_equal(opened.rows, run.rows, check_like=True)
    assert (opened.outputs("attention") == attention).all()
    assert (opened.protocol, opened.complete, opened.model, opened.tags.of(201)) == (
        "official",
        False,
        run.model,
        (["odd"], ""),
    )
    assert opened.data.image(opened.rows["image_id"][0]).size == (224, 224)


def test_a_run_opens_without_its_data(tmp_path):
    vk.validate(Reader(), numbered_data(tmp_path), out=tmp_path / "run")
    numbered_data(tmp_path, questions=5)
    run = vk.open_run(tmp_path / "run")
    assert run.accuracy == 19 / 23
    with pytest.warns(UserWarning, match="data="):
        assert run.data is None
    with pytest.raises(vk.InputError, match="lacks"):
        vk.open_run(tmp_path / "run", data=numbered_data(tmp_path, questions=5))


def test_nothing_is_overwritten_unasked(tmp_path):
    first, second = (make_run([answer], [["a"]]) for answer in "ab")
    first.save(tmp_path / "run")
    (tmp_path / "run/notes.txt").write_text("mine")
    with pytest.raises(vk.InputError, match="overwrite"):
        second.save(tmp_path / "run")
    with pytest.raises(vk.InputError, match="holds no run"):
        second.save(tmp_path, overwrite=True)
    assert vk.open_run(tmp_path / "run").accuracy == 1
    assert vk.open_run(second.save(tmp_path / "run", overwrite=True)).accuracy == 0
    assert (tmp_path / "run/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("run-*")))
def test_opening_changes_no_file_and_saving_again_loses_nothing(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}
    run = vk.open_run(folder)
    rows, tags, review = run.rows, run.tags.rows, run.review.rows
    assert repr(run)
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()} == before
    again = vk.open_run(run.save(folder, overwrite=True))
    for mine, theirs in ((again.rows, rows), (again.tags.rows, tags), (again.review.rows, review)):
        pd.testing.assert_frame_equal(mine, theirs)
    assert not [*folder.glob("part-*"), *folder.glob("tags.json")]


def test_a_run_of_format_2_opens_whole():
    run = vk.open_run(STORED / "run-2")
    assert (len(run), run.complete, run.protocol, run.accuracy) == (23, True, "exact", 19 / 23)
    assert run.outputs("descriptor")[:, 0].tolist() == list(range(100, 123))
    assert run.tags.of(101) == (["three"], "never says 3")
    assert (run.review.sampled, run.review.of(108)["answers"]) == ([118, 104, 120], ["2"])
    assert (run.reviewed().accuracy, run.rescore("judge").accuracy) == (20.5 / 22, 21 / 23)


def test_a_run_of_format_3_opens_whole():
    run = vk.open_run(STORED / "run-3")
    assert (len(run), run.complete, run.seed, run.step, run.condition) == (22, True, 1, 200, "shuffled_images(seed=2)")
    assert (run.prompt(101), run.setup.served_model) == (PROMPT, "reader-1")
    assert run.outputs("descriptor")[:, 0].tolist() == list(range(100, 122))
    assert run.tags.of(101) == (["three"], "never says 3")
    assert (run.review.of(100)["verdict"], run.review.of(108)["answers"], run.flags) == (
        0.5,
        ["2"],
        ["reviewed", "varied"],
    )
    assert (run.accuracy, run.unreviewed.accuracy, run.unreviewed.rescore("judge").accuracy) == (
        3.5 / 22,
        3 / 23,
        13 / 23,
    )


@pytest.mark.parametrize("name", ["run-2-unfinished", "run-3-unfinished", "run-4-unfinished"])
def test_an_unfinished_run_resumes_with_its_review(tmp_path, name):
    folder, data = shutil.copytree(STORED / name, tmp_path / "run"), numbered_data(tmp_path)
    with pytest.raises(vk.InputError, match="weights"):
        vk.validate(Reader(2.0), data, keep="descriptor", out=folder)
    assert vk.validate(Reader(), data, batch_size=4, keep="descriptor", out=folder).reused == 8
    run = vk.open_run(folder)
    pd.testing.assert_frame_equal(run.rows, vk.validate(Reader(), data, batch_size=4).rows)
    assert (run.review.of(107)["verdict"], json.loads((folder / "run.json").read_text())["format_version"]) == (0, 4)
    assert run.setup == vk.validate(Reader(), data).setup


def test_format_2_gets_the_setup_that_it_recorded_in_other_ways(tmp_path):
    run, now = vk.open_run(STORED / "run-2-shuffled"), vk.validate(Reader(), numbered_data(tmp_path))
    assert (run.condition, run.seed, run.setup.differences(now.setup)) == ("shuffled_images", None, ["condition"])


def test_a_verdict_that_is_withdrawn_leaves_a_reviewed_run_of_format_2(tmp_path):
    run = vk.open_run(shutil.copytree(STORED / "run-2-reviewed", tmp_path / "run"))
    assert (run.accuracy, run.reviewed().accuracy) == (20 / 23, 20 / 23)
    run.review.withdraw(101)
    assert run.reviewed().accuracy == 19 / 23


def test_format_1_keeps_the_scores_and_the_trimmed_answers_that_it_was_stored_with():
    run = vk.open_run(STORED / "run-1-chat")
    assert run.rows["score"].tolist() == [1, 0, 0.75], "ANLS did not yet collapse inner white space"
    assert run.rows[["prediction", "raw_prediction"]].iloc[0].tolist() == ["Yes", " Yes."]
    assert (run.rescore().rows["score"].tolist(), run.rescore("exact").accuracy) == ([1, 0, 1], 1 / 3)


def test_an_unfinished_run_of_format_1_goes_on_with_its_tags(tmp_path):
    folder, data = shutil.copytree(STORED / "run-1-unfinished", tmp_path / "run"), numbered_data(tmp_path)
    with pytest.raises(vk.InputError, match="weights"):
        vk.validate(Reader(2.0), data, keep="descriptor", out=folder)
    vk.open_run(folder).tags.remove(100, "odd")
    assert vk.validate(Reader(), data, batch_size=4, keep="descriptor", out=folder).reused == 8
    run = vk.open_run(folder)
    pd.testing.assert_frame_equal(run.rows, vk.validate(Reader(), data, batch_size=4).rows)
    assert run.outputs("descriptor")[:, 0].tolist() == list(range(100, 123))
    assert run.tags.rows.to_dict("records") == [{"question_id": 107, "tags": ["odd"], "note": "look again"}]


def test_nothing_stored_names_a_folder_and_the_images_are_found_after_a_move(tmp_path, monkeypatch):
    (private := tmp_path / "project/private-name").mkdir(parents=True)
    model = Reader()
    model.name = str(private / "checkpoint")
    run = vk.validate(model, numbered_data(private), out=tmp_path / "project/runs/first")
    vk.write_report(run, run.folder / "report.html")
    assert run.name == "checkpoint"
    for secret in ("private-name", tmp_path.name):
        assert not [path.name for path in run.folder.iterdir() if secret.encode() in path.read_bytes()]
    alone = shutil.copytree(run.folder, tmp_path / "elsewhere")
    assert len(vk.open_run(vk.open_run(alone).save(tmp_path / "copy/deeper")).data) == 23
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert vk.open_run(moved / "runs/first").data.feature_store.path == moved / "private-name/numbered.h5"
    with pytest.warns(UserWarning, match="another machine"):
        assert vk.open_run(alone).data is None


@pytest.mark.parametrize("moment", range(4))
def test_a_kill_during_save_leaves_the_earlier_run_and_no_draft_for_good(tmp_path, moment):
    folder = make_run(["a"], [["a"]]).save(tmp_path / "run")
    later = make_run(["b"], [["a"]])
    if not (child := os.fork()):
        moments = iter(range(9))
        os.fsync = lambda _: next(moments) < moment or os._exit(0)
        later.save(folder, overwrite=True)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert vk.open_run(folder).accuracy == 1
    assert vk.open_run(later.save(folder, overwrite=True)).accuracy == 0
    assert sorted(path.name.partition("-")[0] for path in tmp_path.rglob("*")) == sorted(
        ["run", ".writer.lock", "run.json", "questions", "replies", "grades"]
    )


def test_a_run_of_format_1_opens_whole(tmp_path):
    run = vk.open_run(shutil.copytree(STORED / "run-1", tmp_path / "run"))
    assert (len(run), run.complete, run.protocol, run.accuracy) == (23, True, "exact", 19 / 23)
    assert run.batches["size"].tolist() == [4, 4, 10, 5]
    assert run.rows["answers"][1] == ["3"]
    assert run.outputs("descriptor")[:, 0].tolist() == list(range(100, 123))
    assert run.outputs("top_answers", 100).tolist() == [["0", "1", "2", "4", "5"]]
    assert run.tags.rows.to_dict("records") == [{"question_id": 101, "tags": ["three"], "note": "never says 3"}]


@pytest.mark.parametrize("name", ["run.json", "tags.json", "review.jsonl"])
def test_a_newer_format_is_refused(tmp_path, name):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    (folder / name).write_text(json.dumps({"format_version": 5}) + "\n")
    with pytest.raises(vk.InputError, match=r"version 5.*Upgrade"):
        vk.open_run(folder)


def test_a_lost_or_damaged_part_is_reported(tmp_path):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    part = max(folder.glob("part-*"), key=lambda path: path.stat().st_size)
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(vk.InputError, match=part.name):
        vk.open_run(folder)
    part.unlink()
    with pytest.raises(vk.InputError, match="part file is missing"):
        vk.open_run(folder)


def test_two_open_copies_keep_each_others_tags(tmp_path):
    folder = make_run(["a", "b"], [["a"]] * 2).save(tmp_path / "run")
    first, second = vk.open_run(folder), vk.open_run(folder)
    first.tags.add(0, "x")
    second.tags.add([0, 1], "y")
    first.tags.remove(1, "y")
    assert vk.open_run(folder).tags.rows["tags"].tolist() == [["x", "y"]]


def test_summaries_and_aucs_equal_their_definitions(sample_run):
    rows = sample_run.rows
    expected = rows.groupby(["answer_type", "question_type"])["score"].agg(["size", "mean"])
    np.testing.assert_allclose(
        sample_run.summary(["answer_type", "question_type"])[["questions", "accuracy"]], expected
    )
    assert sample_run.auc() == pytest.approx(roc_auc_score(rows["score"] >= 0.5, rows["confidence"]))
    assert sample_run.auc("pr") == pytest.approx(average_precision_score(rows["score"] >= 0.5, rows["confidence"]))
    with pytest.raises(vk.InputError, match="needs confidences"):
        make_run(["a"], [["a"]]).auc()


def doubled(number: int) -> int:
    """Double a number."""
    return 2 * number


def doubling():
    """The model and the data of tests/stored/run-4. It leaves out the tool for the last question, and is wrong."""

    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return vk.Reply(last["content"][0]["text"], prompt_tokens=20, reply_tokens=1)
        if request.question_id == 3:
            return vk.Reply("about six", reasoning="I need no tool.", prompt_tokens=10, reply_tokens=7)
        call = {"function": {"name": "doubled", "arguments": {"number": request.question_id}}}
        return vk.Reply("", tool_calls=[call], prompt_tokens=10, reply_tokens=5)

    table = pd.DataFrame({"question": [f"What is twice {number}?" for number in range(4)], "answer": list("0256")})
    model = vk.with_tools(vk.chat_model(reply, {"name": "doubler"}), [doubled])
    return model, vk.load(table, benchmark=vk.Benchmark("twice", protocol="exact"))


def test_a_run_of_format_4_opens_whole_and_its_replies_are_reused(tmp_path):
    run = vk.open_run(STORED / "run-4")
    assert (run.name, run.seed, run.step, run.complete, run.accuracy) == ("doubler", 1, 200, True, 0.5)
    assert [turn["role"] for turn in run.transcript(2)] == ["user", "assistant", "tool", "assistant"]
    assert (run.transcript(2)[2]["content"][0]["text"], run.rows["reasoning"][3]) == ("4", "I need no tool.")
    assert (run.tags.of(3), run.review.of(2)["answers"]) == ((["vague"], "used no tool"), ["4"])
    assert (run.reviewed().accuracy, run.rescore("judge").accuracy) == (3.5 / 4, 3 / 4)
    assert run.rows["cause"].fillna("").tolist() == ["", "", "doubtful reference", "format"]
    again = vk.validate(*doubling(), seed=1, step=200, out=shutil.copytree(STORED / "run-4", tmp_path / "run"))
    assert (again.reused, again.setup) == (4, run.setup)
