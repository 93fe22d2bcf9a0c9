import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import ANSWERS, IDS, QUESTIONS, TEN_ANSWERS, write_json

pytestmark = pytest.mark.filterwarnings("error")


def test_textvqa(tmp_path):
    files.write_images(tmp_path / "train_images", "a{:x}.png")
    data = vk.load(write_json(tmp_path / "TextVQA_0.5.1_val.json", files.textvqa()))
    assert (data.layout, data.split, data.rows["answers"].tolist()) == ("TextVQA", "val", TEN_ANSWERS)
    assert files.colours_shown(data) == files.TRUE_COLOURS
    assert vk.score(dict.fromkeys(IDS, "yes"), data).protocol == "evalai"


def test_vizwiz_gets_row_numbers(tmp_path):
    rows = vk.load(write_json(tmp_path / "val.json", files.vizwiz())).rows
    assert rows["question_id"].tolist() == list(range(6))
    assert rows["image_id"][5] == "VizWiz_val_00000005.jpg"
    assert (rows["answers"].tolist(), rows["answerable"].tolist()) == (TEN_ANSWERS, [1, 1, 0, 1, 1, 1])
    assert rows["answer_type"].tolist() == files.ANSWER_TYPES


def test_vizwiz_without_labels(tmp_path):
    unlabelled = [{"image": row["image"], "question": row["question"]} for row in files.vizwiz()]
    data = vk.load(write_json(tmp_path / "test.json", unlabelled))
    assert (data.layout, data.rows["answers"].count()) == ("VizWiz", 0)


def test_vizwiz_saved_as_jsonl(tmp_path):
    assert vk.load(files.write_table(tmp_path / "val.jsonl", files.vizwiz())).rows["answers"].tolist() == TEN_ANSWERS


def test_gqa_keeps_leading_zeros(tmp_path):
    files.write_images(tmp_path / "images")
    data = vk.load(write_json(tmp_path / "testdev_balanced_questions.json", files.gqa()))
    assert data.rows["question_id"].tolist() == [f"0{number}" for number in IDS]
    assert data.rows["answers"].tolist() == [[answer] for answer in ANSWERS]
    assert (data.split, data.rows["answer_type"][0], data.rows["question_type"][0]) == ("test-dev", "query", "directOf")
    assert files.colours_shown(data) == files.TRUE_COLOURS


def test_clevr(tmp_path):
    files.write_images(tmp_path / "images" / "val", "CLEVR_val_{:06d}.png")
    write_json(tmp_path / "questions" / "CLEVR_val_questions.json", files.clevr())
    data = vk.load(tmp_path)
    assert data.rows["answers"].tolist() == [[answer] for answer in ANSWERS]
    assert (data.rows["question"].tolist(), set(data.rows["question_type"])) == (QUESTIONS, {"count"})
    assert files.colours_shown(data) == files.TRUE_COLOURS


def test_vqa_rad_and_its_dirt(tmp_path):
    files.write_images(tmp_path / "VQA_RAD Image Folder", "synpic{}.png")
    write_json(tmp_path / "VQA_RAD Dataset Public.json", files.vqa_rad())
    with pytest.raises(vk.InputError, match="train, test, all"):
        vk.load(tmp_path)
    assert vk.load(tmp_path, split="train").rows["question_id"].tolist() == [0, 1, 4]
    assert vk.load(tmp_path, split="test").rows["question_id"].tolist() == [2, 3, 5]
    data = vk.load(tmp_path, split="all")
    assert data.rows["answers"].tolist() == [[answer] for answer in ANSWERS]
    assert data.rows["answer_type"].tolist() == ["CLOSED"] * 2 + ["OPEN"] * 4
    assert data.rows["question_type"].tolist() == ["PRES", "PRES", "POS, PRES", "POS, PRES", "OTHER", "ATTRIB"]
    assert data.rows["question_frame"].count() == 1
    assert files.colours_shown(data) == files.TRUE_COLOURS
