"""Region features, whose number may differ between images."""

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

import vqakit as vk
from tests.data.layouts import write_h5

IDS = [42, 7, 9, 11, 5]
COUNTS = [3, 9, 1, 5, 0]
REGIONS = [np.random.default_rng(count).normal(1, 1, (count, 6)).astype(np.float32) for count in COUNTS]
TABLE = pd.DataFrame(
    {"image_id": [9, 42, 42, 11, 5, 9], "question": ["what ?", "which one ?"] * 3, "answer": list("abcabc")}
)


def each(name, regions=REGIONS):
    arrays = {name.format(image): values for image, values in zip(IDS, regions, strict=True)}
    return arrays | {
        key.replace("features", "boxes"): values[:, :4] for key, values in arrays.items() if "features" in key
    }


ENDS = np.cumsum(COUNTS)
PADDED = np.stack([np.pad(values, [(0, 10 - len(values)), (0, 0)], constant_values=-1) for values in REGIONS])
LAYOUTS = {
    "a group for each image": each("{}/features"),
    "groups named as files": each("COCO_val2014_{:012d}.jpg/features"),
    "an array for each image": each("{}"),
    "arrays in a group": each("features/{}"),
    "groups under a split": each("val/{}/features"),
    "suffixed arrays": each("{}_features"),
    "bounds": {"image_features": np.vstack(REGIONS), "ids": IDS, "pos_boxes": np.c_[ENDS - COUNTS, ENDS]},
    "end to end": {"features": np.vstack(REGIONS), "ids": IDS, "num_boxes": COUNTS},
    "padded": {"features": PADDED, "ids": IDS, "num_boxes": COUNTS},
}


def load(folder, arrays=LAYOUTS["a group for each image"], **options):
    return vk.load(TABLE, features=write_h5(folder / "regions.h5", arrays), **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_regions_are_padded_to_the_most_that_an_image_of_the_data_set_has(tmp_path, layout):
    data = load(tmp_path, LAYOUTS[layout])
    assert str(data.feature_store) == "0 to 5 x 6 for each image, in regions.h5"
    items = next(iter(torch.utils.data.DataLoader(data, batch_size=6)))
    for features, mask, image in zip(items["features"], items["region_mask"], TABLE["image_id"], strict=True):
        assert features[mask].tolist() == REGIONS[IDS.index(image)].tolist()
        assert (features.shape, features[~mask].count_nonzero()) == ((5, 6), 0)
    assert data.feature_store.digests([42, 9]) == load(tmp_path, LAYOUTS["padded"]).feature_store.digests([42, 9])


@pytest.mark.parametrize("shape", [(6,), (4, 6), (2, 2, 6)])
def test_groups_of_one_shape_have_no_padding(tmp_path, shape):
    data = load(tmp_path, {f"{image}/features": np.full(shape, image) for image in IDS})
    assert (data[0]["features"].tolist(), "region_mask" in data[0]) == (np.full(shape, 9).tolist(), False)


def test_a_transform_never_sees_the_padding(tmp_path):
    assert load(tmp_path, transform=lambda regions: [len(regions)])[1]["features"].tolist() == [3]
    item = load(tmp_path, transform=lambda regions: regions[:4] + 1)[1]
    assert item["features"].tolist() == [*(REGIONS[0] + 1).tolist(), [0] * 6]
    assert item["region_mask"].tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (each("{}/features") | {"9/features": np.zeros((2, 7))}, "Only the number of regions may differ"),
        (each("{}/boxes"), "no array '9/features'"),
        ({"42/features": REGIONS[0]}, "lacks .*3 images of 4"),
        (LAYOUTS["end to end"] | {"num_boxes": [3, 9, 1, 5, 1]}, "'num_boxes' does not fit"),
        (LAYOUTS["padded"] | {"num_boxes": [3, 11, 1, 5, 1]}, "'num_boxes' does not fit"),
        (LAYOUTS["bounds"] | {"pos_boxes": np.c_[ENDS, ENDS + 1]}, "'pos_boxes' does not fit"),
    ],
)
def test_regions_that_do_not_fit(tmp_path, arrays, message):
    with pytest.raises(vk.InputError, match=message):
        load(tmp_path, arrays)


def test_stamps_see_a_file_that_an_image_is_linked_to(tmp_path):
    linked = write_h5(tmp_path / "linked.h5", {"features": REGIONS[2]})
    arrays = {key: values for key, values in each("{}/features").items() if not key.startswith("9/")}
    with h5py.File(write_h5(tmp_path / "regions.h5", arrays), "r+") as file:
        file["9"] = h5py.ExternalLink(str(linked), "/")
    store = vk.load(TABLE, features=tmp_path / "regions.h5").feature_store
    before = store.stamps([9])
    write_h5(tmp_path / "new.h5", {"features": REGIONS[2] + 1, "more": np.zeros(999)}).replace(linked)
    assert store.stamps([9]) != before


def test_a_batch_has_the_mask_and_the_same_shape_whatever_its_size(tmp_path):
    def count(features, mask):
        assert features.shape[1:] == (5, 6)
        return list(map(str, mask.sum(dim=1).tolist()))

    for size in (1, 6):
        run = vk.validate(count, load(tmp_path), inputs=("features", "region_mask"), batch_size=size)
        assert run.rows["prediction"].tolist() == ["1", "3", "3", "5", "0", "1"]


@pytest.mark.parametrize("name", ["film", "san", "lstm-cnn"])
def test_padding_changes_nothing_for_a_built_in_model(tmp_path, name):
    data = load(tmp_path)
    model = vk.load_model(vk.train(name, data, data, epochs=2, width=8, out=tmp_path / "m.safetensors").checkpoint)
    real = np.vstack([REGIONS[IDS.index(image)] for image in (9, 42, 11)])
    np.testing.assert_allclose(model.intake.mean, real.mean(axis=0), rtol=1e-5)
    together = vk.validate(model, data, batch_size=6, keep=["attention"] * (name != "lstm-cnn"))
    alone = vk.validate(model, vk.load(TABLE[1:3], features=tmp_path / "regions.h5"), batch_size=1)
    np.testing.assert_allclose(together.rows["cost"][1:3], alone.rows["cost"], rtol=1e-5)
    assert together.rows["cost"].notna().all()
