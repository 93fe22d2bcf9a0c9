import json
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


def test_a_run_of_format_1_opens_whole(tmp_path):
    run = vk.open_run(shutil.copytree(STORED / "run-1", tmp_path / "run"))
    assert (len(run), run.complete, run.protocol, run.accuracy) == (23, True, "exact", 19 / 23)
    assert run.batches["size"].tolist() == [4, 4, 10, 5]
    assert run.rows["answers"][1] == ["3"]
    assert run.outputs("descriptor")[:, 0].tolist() == list(range(100, 123))
    assert run.outputs("top_answers", 100).tolist() == [["0", "1", "2", "4", "5"]]
    assert run.tags.rows.to_dict("records") == [{"question_id": 101, "tags": ["three"], "note": "never says 3"}]


@pytest.mark.parametrize("name", ["run.json", "tags.json"])
def test_a_newer_format_is_refused(tmp_path, name):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    (folder / name).write_text(json.dumps({"format_version": 3}))
    with pytest.raises(vk.InputError, match=r"version 3.*Upgrade"):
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
