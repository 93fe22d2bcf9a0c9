import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import numbered_rows, write_h5

pytestmark = pytest.mark.filterwarnings("error")
STORED = [42, 7, 262148, 9]


def values(data):
    return [item["features"].mean() for item in data]


@pytest.fixture
def official(tmp_path):
    return files.write_official(tmp_path / "official")


@pytest.mark.parametrize(
    "ids",
    [
        np.array(STORED, np.int32),
        np.array(STORED, np.float64),
        np.array(STORED)[:, None],
        np.array([f"COCO_val2014_{number:012d}.jpg".encode() for number in STORED]),
    ],
)
@pytest.mark.parametrize(("key", "ids_key"), [("features", "ids"), ("image_features", "image_ids")])
def test_features_are_found_by_image_id(official, tmp_path, ids, key, ids_key):
    arrays = {key: numbered_rows(4, (36, 5)).astype(np.float16), ids_key: ids, "image_bb": np.zeros((4, 36, 4))}
    data = vk.load(official, features=write_h5(tmp_path / "regions.h5", arrays))
    assert values(data) == [2, 2, 3, 3, 0, 0]
    assert (data[0]["features"].shape, data[0]["features"].dtype) == ((36, 5), np.float32)


def test_rows_are_read_in_any_order_and_repeated(official, tmp_path):
    path = write_h5(tmp_path / "f.h5", {"features": numbered_rows(4, (1,)), "ids": STORED})
    store = vk.load(official, features=path).feature_store
    assert store.read([9, 42, 42, 262148]).ravel().tolist() == [3, 0, 0, 2]
    with pytest.raises(vk.InputError, match="no features for the image 5"):
        store.read([5])


def test_h5json_rows_take_features_by_id_too(tmp_path):
    path = write_h5(tmp_path / "f.h5", {"features": numbered_rows(4, (2,)), "ids": STORED})
    assert values(vk.load(files.write_h5json_files(tmp_path / "h5"), split="test", features=path)) == [2, 2, 3, 3, 0, 0]


def test_the_file_that_covers_the_images_is_used(official, tmp_path):
    first = write_h5(tmp_path / "a.h5", {"features": numbered_rows(2, (2,), 100), "ids": [1, 42]})
    second = write_h5(tmp_path / "b.h5", {"features": numbered_rows(4, (2,)), "ids": STORED})
    assert values(vk.load(official, features=[first, second])) == [2, 2, 3, 3, 0, 0]


def test_splits_that_both_number_their_images_from_zero(tmp_path):
    arrays = {"images_test": numbered_rows(2, (1,)), "images_train": numbered_rows(2, (1,), 100)}
    path = write_h5(tmp_path / "f.h5", arrays | {"image_ids_test": [0, 1], "image_ids_train": [0, 1]})
    frame = pd.DataFrame({"question": "Why?", "image_id": [0, 1, 0], "split": ["train", "train", "test"]})
    assert values(vk.load(frame, split="train", features=path)) == [100, 101]
    assert values(vk.load(frame, split="test", features=path)) == [0]
    with pytest.raises(vk.InputError, match=r"Several arrays.*images_test.*images_train"):
        vk.load(frame, split="all", features=path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": [42, 7, 262148, 8]}, "'ids' lacks .*1 image of 3: 9"),
        ({"ids": [42, 9, 262148, 9]}, "repeats"),
        ({"ids": [42, 9, 262148]}, "'features' has 4 rows but 'ids' has 3"),
        ({}, "pickle is never read"),
        ({"ids": STORED, "features": np.full((4, 2), b"a")}, "not features"),
    ],
)
def test_features_that_do_not_fit(official, tmp_path, arrays, message):
    with pytest.raises(vk.InputError, match=rf"f\.h5.*{message}"):
        vk.load(official, features=write_h5(tmp_path / "f.h5", {"features": np.zeros((4, 2))} | arrays))


def test_transform_needs_features(official):
    with pytest.raises(vk.InputError, match="must have features"):
        vk.load(official, transform=abs)
