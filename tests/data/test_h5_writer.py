import json

import h5py
import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from vqakit.data.vocabulary import split_words

pytestmark = pytest.mark.filterwarnings("error")


def table(**columns):
    return vk.load(pd.DataFrame(columns))


@pytest.fixture
def train():
    questions = ["Is it red?", "Is it Bob's?", "How many?", "Is it red?"]
    return table(id=[5, 6, 7, 8], image=list("abbc"), question=questions, answer=["Yes", "yes", "2", "no"])


@pytest.fixture
def held_out():
    return table(id=[9, 4], image=["d", "a"], question=["Is it blue?", "How many?"], answers=[["no"], ["3", "2", "2"]])


def test_the_files_follow_the_old_conventions(train, held_out, tmp_path):
    vk.write_h5json(train, held_out, tmp_path, max_answers=2, seq_length=4)
    content = json.loads((tmp_path / "vqa_data_prepro.json").read_text())
    with h5py.File(tmp_path / "vqa_data_prepro.h5") as file:
        assert {array.dtype for array in file.values()} == {np.dtype(np.uint32)}
        arrays = {key: array[()].tolist() for key, array in file.items()}
    words = ["", *(content["ix_to_word"][str(ix)] for ix in range(1, len(content["ix_to_word"]) + 1))]
    assert [[words[ix] for ix in row] for row in arrays["ques_test"]] == [
        ["is", "it", "UNK", "?"],
        ["how", "many", "?", ""],
    ]
    assert (words[-1], content["ix_to_ans"]) == ("UNK", {"1": "yes", "2": "2"})
    assert (arrays["ques_id_train"], arrays["answers"], arrays["ques_len_train"]) == ([5, 6, 7], [1, 1, 2], [4, 4, 3])
    assert (arrays["ans_test"], arrays["split_train"], arrays["split_test"]) == ([files.OUTSIDE, 2], [0, 0, 0], [2, 2])
    assert [content["uniuqe_img_test"][position - 1] for position in arrays["img_pos_test"]] == ["d", "a"]


def test_round_trip_with_images(tmp_path):
    photos = files.write_images(tmp_path / "official" / "val2014", "COCO_val2014_{:012d}.png")
    data = vk.load(files.write_official(tmp_path / "official"))
    back = vk.load(vk.write_h5json(data, data, tmp_path / "out"), split="test", images=photos)
    assert back.rows["question_id"].tolist() == files.IDS
    assert back.rows["answers"].tolist() == [[answer.lower()] for answer in files.ANSWERS]
    assert back.rows["question"][2] == "what is the agent 's number ?"
    assert files.colours_shown(back) == files.TRUE_COLOURS


@pytest.mark.parametrize("names", [["a/9.png", "b/9.png"], ["a/9.png", "a/gone.png"]])
def test_images_stay_apart_and_need_not_all_exist(tmp_path, names):
    for folder in "ab":
        files.write_images(tmp_path / folder)
    data = table(image=[str(tmp_path / name) for name in names], question=["Why?", "How?"], answer=["a", "b"])
    assert vk.load(vk.write_h5json(data, data, tmp_path / "out"), split="train").rows["image_id"].nunique() == 2


def test_an_unlabelled_test_split_stays_so(train, tmp_path):
    vk.write_h5json(train, table(image=["z"], question=["Why?"]), tmp_path)
    assert vk.load(tmp_path, split="test").rows["answers"].tolist() == [None]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": ["a", "b"]}, "got a, b"),
        ({"id": [1, 2**32]}, "got 4294967296"),
        ({"answer": ["a", None]}, "without answers"),
    ],
)
def test_what_the_layout_cannot_hold_is_refused(train, tmp_path, columns, message):
    with pytest.raises(vk.InputError, match=message):
        vk.write_h5json(train, table(question=["Why?", "How?"], **columns), tmp_path)
    assert not list(tmp_path.iterdir())


def test_files_are_not_replaced_unasked(train, held_out, tmp_path):
    vk.write_h5json(train, train, tmp_path)
    with pytest.raises(vk.InputError, match="overwrite=True"):
        vk.write_h5json(train, held_out, tmp_path)
    assert len(vk.load(vk.write_h5json(train, held_out, tmp_path, overwrite=True), split="test")) == 2


def test_words_split_as_in_the_treebank():
    assert split_words("Isn't Bob's T-shirt $1,000.50?") == ["is", "n't", "bob", "'s", "t-shirt", "$", "1,000.50", "?"]
