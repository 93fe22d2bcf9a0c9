import subprocess
import sys
import time

import h5py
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


def write_virtual(folder, shards=2):
    layout = h5py.VirtualLayout((4, 3), "f4")
    for shard in range(shards):
        write_h5(folder / f"{shard}.h5", {"part": numbered_rows(2, (3,), 2 * shard)})
        layout[2 * shard : 2 * shard + 2] = h5py.VirtualSource(f"{shard}.h5", "part", (2, 3))
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("features", layout)
        file["ids"] = STORED
    return folder / "all.h5"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), r"1\.h5, which is missing"),
        (lambda path: write_h5(path, {"other": np.zeros((2, 3))}), "no such array"),
        (lambda path: write_h5(path, {"part": np.zeros((1, 3))}), "takes more"),
    ],
)
def test_a_virtual_data_set_never_gives_zeros_for_a_lost_source(official, tmp_path, damage, message):
    data = vk.load(official, features=write_virtual(tmp_path))
    assert values(data) == [2, 2, 3, 3, 0, 0]
    time.sleep(0.02)
    damage(tmp_path / "1.h5")
    with pytest.raises(vk.InputError, match=message):
        data[0]
    with pytest.raises(vk.InputError, match=message):
        vk.load(official, features=tmp_path / "all.h5")


def test_virtual_rows_without_a_source_are_refused(official, tmp_path):
    with pytest.raises(vk.InputError, match="no source for 262148, 9"):
        vk.load(official, features=write_virtual(tmp_path, shards=1))


def test_stamps_see_the_sources_of_a_virtual_data_set(official, tmp_path):
    store = vk.load(official, features=write_virtual(tmp_path)).feature_store
    stamps, digests = store.stamps([42, 9]), store.digests([42, 9])
    time.sleep(0.02)
    write_h5(tmp_path / "1.h5", {"part": numbered_rows(2, (3,), 50)})
    assert store.stamps([42, 9])[1] != stamps[1]
    assert [old == new for old, new in zip(digests, store.digests([42, 9]), strict=True)] == [True, False]


def test_a_replaced_file_is_never_read_through_its_old_ids(official, tmp_path):
    path = write_h5(tmp_path / "f.h5", {"features": numbered_rows(4, (2,)), "ids": STORED})
    data = vk.load(official, features=path)
    assert values(data)[0] == 2
    write_h5(tmp_path / "new.h5", {"features": numbered_rows(4, (2,), 10), "ids": STORED}).replace(path)
    assert values(data)[0] == 12
    time.sleep(0.02)
    write_h5(tmp_path / "new.h5", {"features": numbered_rows(4, (2,)), "ids": STORED[::-1]}).replace(path)
    with pytest.raises(vk.InputError, match="load it again"):
        data[0]


@pytest.mark.parametrize("own", ["resnet152", 152, '"vit"', '{"arch": "vit"}', np.arange(3)])
def test_a_backbone_attribute_of_the_user(official, tmp_path, own):
    path = write_h5(tmp_path / "f.h5", {"features": numbered_rows(4, (2,)), "ids": STORED})
    with h5py.File(path, "r+") as file:
        file["features"].attrs["backbone"] = own
    data = vk.load(official, features=path)
    assert (values(data)[0], data.feature_store.backbone) == (2, None)


def test_a_file_that_another_process_is_writing(official, tmp_path):
    path = write_h5(tmp_path / "f.h5", {"features": numbered_rows(4, (2,)), "ids": STORED})
    code = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(vk.InputError, match="is locked by a program"):
            vk.load(official, features=path)
