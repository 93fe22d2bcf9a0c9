import gc
import pickle
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import IDS


@pytest.fixture
def data(tmp_path):
    files.write_images(tmp_path / "val2014", "COCO_val2014_{:012d}.png")
    return vk.load(files.write_h5json_files(tmp_path), split="test")


def test_it_pickles_after_use(data):
    before = [item["features"].tolist() for item in data], files.colours_shown(data)
    copy = pickle.loads(pickle.dumps(data))
    assert ([item["features"].tolist() for item in copy], files.colours_shown(copy)) == before


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_read_what_the_parent_reads(data, start):
    import torch

    assert data[0]["features"].mean() == 1
    batches = list(torch.utils.data.DataLoader(data, batch_size=2, num_workers=2, multiprocessing_context=start))
    assert torch.cat([batch["features"] for batch in batches]).mean((1, 2, 3)).tolist() == [1, 1, 2, 2, 0, 0]
    assert torch.cat([batch["question_id"] for batch in batches]).tolist() == IDS
    assert torch.cat([batch["label"] for batch in batches]).tolist() == [0, 1, 2, -1, -1, -1]
    assert batches[0]["tokens"].dtype == torch.int64


def test_items_share_no_python_objects_with_the_table(tmp_path):
    """A forked worker copies every page on which it changes a reference count."""
    data = vk.load(files.write_official(tmp_path))
    assert [name for name in data.rows if data.rows[name].dtype == object] == ["answers"]
    assert data.rows["question"].dtype.storage == "pyarrow"
    counts = list(map(sys.getrefcount, data.rows["answers"]))
    items = list(data)
    assert list(map(sys.getrefcount, data.rows["answers"])) == counts
    assert items[-1] == data[-1] == {"question_id": IDS[-1], "question": files.QUESTIONS[-1]}


def test_positions_are_checked(data):
    with pytest.raises(IndexError):
        data[6]
    with pytest.raises(vk.InputError, match="select"):
        data[:2]


@pytest.mark.parametrize(
    "choose",
    [
        lambda rows: [42001, 262148002],
        lambda rows: {"42001", "262148002"},
        lambda rows: np.array([42001, 262148002, 42001]),
        lambda rows: [False, True, False, False, True, False],
        lambda rows: rows["question_id"].isin([42001, 262148002]),
        lambda rows: rows.sort_values("question_id")["question_id"].isin([42001, 262148002]),
        lambda rows: rows.iloc[[4, 1]],
    ],
)
def test_select_keeps_file_order_and_everything_aligned(data, choose):
    chosen = data.select(choose(data.rows))
    assert chosen.rows["question_id"].to_dict() == {0: 262148002, 1: 42001}
    assert [(item["label"], item["length"], item["features"].mean()) for item in chosen] == [(1, 3, 1), (-1, 2, 0)]
    assert len(data) == 6


@pytest.mark.parametrize(
    ("chosen", "message"), [([9001, 5], "not found: 5"), ([True], "1 flags for 6"), (np.zeros((2, 3)), "shaped")]
)
def test_select_refuses(data, chosen, message):
    with pytest.raises(vk.InputError, match=message):
        data.select(chosen)


def test_an_empty_selection_prints_and_cannot_be_scored(data):
    assert "0 questions" in repr(data.select([]))
    with pytest.raises(vk.InputError, match="no questions"):
        vk.score({1: "yes"}, data.select([]))


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_questions_all_get_a_wrong_image(data, seed):
    shuffled = data.shuffle_images(seed)
    before, after = data.rows["image_id"], shuffled.rows["image_id"]
    assert (before != after).all()
    assert len(set(zip(before, after, strict=True))) == after.nunique() == 3
    assert [item["features"].mean() for item in shuffled] == list(map(files.TEST_IMAGES.index, after))
    pd.testing.assert_frame_equal(shuffled.rows.drop(columns="image_id"), data.rows.drop(columns="image_id"))
    assert after.equals(data.shuffle_images(seed).rows["image_id"])
    assert "shuffled" in repr(shuffled)


def test_one_image_cannot_be_shuffled(data):
    with pytest.raises(vk.InputError, match="two images"):
        data.select(IDS[:2]).shuffle_images()


def test_the_summary_escapes_what_the_file_says():
    data = vk.load(pd.DataFrame({"question": ["Why?"], "answer": ["a"], "answer_type": ["<script>"]}))
    assert "&lt;script&gt;" in data._repr_html_()


def test_a_feature_file_that_was_replaced_is_noticed(data, tmp_path):
    with h5py.File(tmp_path / "vqa_data_img_vgg_test.h5", "w") as file:
        file["images_test"] = np.zeros((1, 2, 2, 3))
    with pytest.raises(vk.InputError, match=r"vgg_test\.h5: 'images_test' has changed"):
        data[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nowhere", "no file or folder .*nowhere"),
        ("~$book.xlsx", "no file or folder"),
        ("ftp://data.invalid/val.json", "Download it first"),
        (7, "must be a path"),
    ],
)
def test_a_wrong_source_is_explained(source, message):
    with pytest.raises(vk.InputError, match=message):
        vk.load(source)


def test_a_failed_load_leaves_the_collector_on(tmp_path):
    with pytest.raises(vk.InputError, match="Found no VQA data"):
        vk.load(tmp_path)
    assert gc.isenabled()


def linked(seed):
    """Questions with up to three images each, some of them shared, in groups of two."""
    random = np.random.default_rng(seed)
    images = [[f"{number}.png" for number in random.choice(150, random.integers(4), replace=False)] for _ in range(40)]
    return vk.load(pd.DataFrame({"question": "Why?", "images": images, "group_id": np.arange(40) // 2}))


@pytest.mark.parametrize("seed", range(5))
def test_a_sample_cuts_through_no_image_or_group(seed):
    data = linked(seed)
    part = data.sample(15, seed=seed).rows
    rest = data.rows[~data.rows["question_id"].isin(part["question_id"])]
    assert len(part) and len(rest)
    assert set(part["group_id"]).isdisjoint(rest["group_id"])
    assert set(part["image_ids"].sum()).isdisjoint(rest["image_ids"].sum())


def test_samples_are_seeded_nested_and_near_their_size(sample):
    small, large = (set(sample.sample(n).rows["question_id"]) for n in (100, 500))
    assert abs(len(small) - 100) <= sample.rows["image_id"].value_counts().max() / 2 and small < large
    assert small == set(sample.sample(100).rows["question_id"]) != set(sample.sample(100, seed=1).rows["question_id"])
    assert (len(sample.sample(10**9)), sample.sample(1).rows["image_id"].nunique()) == (len(sample), 1)
    assert len(sample.sample(100).encoding.tokens) == len(small)
    with pytest.raises(vk.InputError, match="n must be a positive integer"):
        sample.sample(0.1)


@pytest.mark.parametrize("seed", range(5))
def test_shuffling_replaces_each_of_several_images(seed):
    before, after = linked(seed).rows, linked(seed).shuffle_images(seed).rows
    for old, new, first, own in zip(
        before["image_ids"], after["image_ids"], after["image_id"], before["image_id"], strict=True
    ):
        assert len(old) == len(new) and set(old).isdisjoint(new)
        assert first == (new[0] if new else own)
    pairs = set(zip(before["image_ids"].sum(), after["image_ids"].sum(), strict=True))
    assert len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs})
