import datetime
import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import ANSWERS, IDS, QUESTIONS, table_records, write, write_table
from tests.data.resaving import WAYS

pytestmark = pytest.mark.filterwarnings("error")


def assert_whole(data):
    assert data.rows["question_id"].tolist() == IDS
    assert data.rows["question"].tolist() == QUESTIONS
    assert data.rows["answers"].tolist() == [[answer] for answer in ANSWERS]
    assert files.colours_shown(data) == files.TRUE_COLOURS


def load_row(**cells):
    return vk.load(pd.DataFrame([{"question": "Why?"} | cells])).rows.iloc[0]


@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
def test_every_format_from_its_file_or_folder(tmp_path, suffix):
    files.write_images(tmp_path / "images")
    assert_whole(vk.load(write_table(tmp_path / f"mine{suffix}", table_records())))
    assert_whole(vk.load(tmp_path))


@pytest.mark.parametrize("way", WAYS)
def test_saved_another_way(tmp_path, way):
    assert_whole(vk.load(WAYS[way](files.write_images(tmp_path), table_records())))


@pytest.mark.parametrize(
    "cell",
    [
        lambda folder, image_id: folder / f"{image_id}.png",
        lambda folder, image_id: {"bytes": None, "path": str(folder / f"{image_id}.png")},
        lambda folder, image_id: files.png(image_id),
        lambda folder, image_id: {"bytes": files.png(image_id), "path": "x.png"},
        lambda folder, image_id: Image.open(io.BytesIO(files.png(image_id))).convert("P"),
    ],
)
@pytest.mark.parametrize("with_ids", [False, True])
def test_a_dataframe_with_paths_or_images(tmp_path, cell, with_ids):
    files.write_images(tmp_path)
    frame = pd.DataFrame(table_records()).assign(image=[cell(tmp_path, image_id) for image_id in files.IMAGE_IDS])
    frame = (frame.assign(image_id=[5, 5, 6, 6, 7, 7]) if with_ids else frame).set_index("question_id")
    before = frame.copy()
    assert_whole(data := vk.load(frame))
    assert data.rows["image_id"].nunique() == 3
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("cells", "answers"),
    [
        ({"answers": ["a", "b"]}, ["a", "b"]),
        ({"answers": np.array(["a", "b"])}, ["a", "b"]),
        ({"answers": [{"answer": "a"}, {"answer": 2}]}, ["a", "2"]),
        ({"answer": "['a', \"it's\"]"}, ["a", "it's"]),
        ({"answers": "['a' 'b'\n 'c']"}, ["a", "b", "c"]),
        ({"answers": json.dumps(["😀", "é"])}, ["😀", "é"]),
        ({"answers": '["a\\/b", 2.50]'}, ["a/b", "2.50"]),
        ({"answers": "['a\\d']"}, ["a\\d"]),
        ({"answers": ["red, white"]}, ["red, white"]),
        ({"answer": "[1, 2, 7]"}, ["[1, 2, 7]"]),
        ({"answer": {"text": ["a", "b"], "answer_start": [3, 9]}}, ["a", "b"]),
        ({"label": {"a": 1.0, "b": 0.0}}, ["a"]),
        ({"answer": "a", "references": ["https://example.invalid/a"]}, ["a"]),
        ({"answer": 2.0}, ["2"]),
        ({"answer": " "}, None),
        ({"Answer 1": "a", "Answer 2": "", "Answer 3": None, "Answer 4": "b"}, ["a", "b"]),
        ({"answer": "the model's", "ground_truth": "a"}, ["a"]),
    ],
)
def test_ways_to_give_references(cells, answers):
    assert load_row(**cells)["answers"] == answers


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"answers": "red; dark red"}, "one answer or several"),
        ({"answers": "[red, dark red]"}, "as a list"),
        ({"answers": [{"says": "a"}]}, "without the key 'answer'"),
        ({"answer": "a", "answer1": "a", "answer2": "b"}, "could be in 'answer' or in answer1, answer2"),
    ],
)
def test_ambiguous_references_are_refused(cells, message):
    with pytest.raises(vk.InputError, match=message):
        load_row(**cells)


@pytest.mark.parametrize(
    ("given", "ids"),
    [(["1", "2"], [1, 2]), ([1.0, 2.0], [1, 2]), (["007", "7"], ["007", "7"]), ([1, 10**19], ["1", str(10**19)])],
)
def test_ids_are_integers_only_where_nothing_is_lost(given, ids):
    assert vk.load(pd.DataFrame({"id": given, "question": "Why?"})).rows["question_id"].tolist() == ids


def test_other_columns_are_kept_out_of_the_way_of_a_run(tmp_path):
    rows = vk.load(write(tmp_path / "t.csv", "question,score,zip,weight,note\nWhy?,3,007,1.5,NA\nHow?,4,010,,x")).rows
    assert rows.iloc[0, 6:].to_dict() == {"source_score": 3, "zip": "007", "weight": 1.5, "note": "NA"}


def test_odd_columns_do_no_harm(tmp_path):
    assert vk.load(write(tmp_path / "t.json", r'[{"question": "Why?", "\ud800": 1}]')).rows["?"].tolist() == [1]
    assert vk.load(pd.DataFrame({"question": ["Why?"], "answer": np.float32(0.1)})).rows["answers"][0] == ["0.1"]


def test_a_split_column(tmp_path):
    splits = ["train", "Train", "valid", "val", "Validation", "test"]
    path = write_table(
        tmp_path / "t.csv", [row | {"Split": name} for row, name in zip(table_records(), splits, strict=True)]
    )
    with pytest.raises(vk.InputError, match="train, val, test, all"):
        vk.load(path)
    assert vk.load(path, split="val").rows["question_id"].tolist() == IDS[2:5]
    assert len(vk.load(path, split="all")) == 6


def test_a_file_for_each_split(tmp_path):
    write_table(tmp_path / "train.csv", table_records()[:4])
    path = write_table(tmp_path / "val.csv", table_records()[4:])
    assert [len(vk.load(tmp_path, split=split)) for split in ("train", "val")] == [4, 2]
    with pytest.raises(vk.InputError, match="no split 'train'"):
        vk.load(path, split="train")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "id,question\n", "holds no questions"),
        ("t.csv", "id,text\n1,Why?", "no header row.*id, text"),
        ("t.csv", "id,question\n1,Why?\n1,How?", "repeats 1 question id: 1"),
        ("t.csv", "id,question,weight\n1,Why?,3\nTotal,,3", "no question text for the ids Total"),
        ("t.csv", "id,question\n1,Why?\n,How?", "question id is empty.*row 2"),
        ("t.csv", "question,answer\nWhich?,red, white", "row 2 has 3 cells.*quotes"),
        ("t.csv", 'question,answer\nWhat?,"Stop" sign', "row 2 has a quotation mark"),
        ("t.tsv", 'question\tanswer\nWhat?\t"stop\nHow long?\t12"\n', "quotation mark in row 2 runs on"),
        ("t.csv", "id,question,answer\n1,What?,stop\n2,Ho", "middle of row 3"),
        ("t.csv", "question,answer,Answer\nWhy?,a,b", "more than one column named 'answer'"),
        ("t.csv", "question,answer\nWhere?,café".encode("cp1252"), "line 2 is not valid UTF-8"),
        ("t.csv", "question,image_id,image\nWhy?,1,a.png\nHow?,1,b.png", "more than one image file.*ids 1"),
        ("t.json", '[{"question": "Why?", "answer": "a"},]', r'not valid JSON.*near.*"a"},\]'),
        ("t.json", '```json\n[{"question": "Why?"}]', "near '```json"),
        ("t.json", '[{"question_id": 1, "answer": "a"}]', "Is it a predictions file"),
        ("t.json", '{"question": ["Why?"], "answer": []}', "different lengths"),
        ("t.xlsx", "question,answer", "another format renamed"),
        ("t.pkl", b"\x80\x04.", r"cannot read \.pkl"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(vk.InputError, match=f"{name}.*{message}"):
        vk.load(write(tmp_path / name, content))


def test_an_answer_that_a_spreadsheet_made_a_date_is_refused(tmp_path):
    path = files.write_sheet(tmp_path / "t.xlsx", [["question", "answer"], ["How much?", datetime.date(2026, 1, 2)]])
    with pytest.raises(vk.InputError, match="cell B2 into a date"):
        vk.load(path)


def test_images_need_a_column(tmp_path):
    with pytest.raises(vk.InputError, match="no image or image_id column"):
        vk.load(pd.DataFrame({"question": ["Why?"], "pic": ["9"]}), images=files.write_images(tmp_path))


def test_an_empty_image_column_beside_the_ids(tmp_path):
    frame = pd.DataFrame(table_records()).assign(image=None, image_id=files.IMAGE_IDS)
    assert_whole(vk.load(frame, images=files.write_images(tmp_path)))


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        ("[1.5, 2], [], null", [[1.5, 2.0], [], None]),
        ('["2.50", "jam"], ["a", 1], "b"', [["2.50", "jam"], ["a", "1"], ["b"]]),
        ("[[1, 2], [3]], [[4.5]], [null, []]", [[[1, 2], [3]], [[4.5]], [None, []]]),
        ("[[1], 2], [3, 4], [5]", None),
    ],
)
def test_columns_of_lists_are_kept(tmp_path, cells, kept):
    data = vk.load(write(tmp_path / "t.json", f'{{"question": ["Why?", "How?", "Who?"], "more": [{cells}]}}'))
    assert (data.rows["more"].tolist() if kept else data.schema.dropped) == (kept or ("more",))
