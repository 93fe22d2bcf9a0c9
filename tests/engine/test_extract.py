import json
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import vqakit as vk
from vqakit.nn.caffe.schema import StoredNet


@pytest.fixture
def coloured(tmp_path):
    """Image i is all one colour, (10 i, 100, 200)."""
    for number in range(9):
        Image.new("RGB", (20, 12), (10 * number, 100, 200)).save(tmp_path / f"{number}.png")
    images = [f"{number}.png" for number in (4, 1, 4, 0, 2, 3, 8, 7, 5, 6)]
    splits = ["train"] * 6 + ["val"] * 2 + ["test"] * 2
    pd.DataFrame({"image": images, "question": "how red ?", "answer": images, "split": splits}).to_csv(
        tmp_path / "data.csv", index=False
    )
    return lambda split="train", **options: vk.load(tmp_path / "data.csv", split=split, **options)


class Mean(torch.nn.Module):
    def __init__(self, fails_at=None):
        super().__init__()
        self.pool, self.seen, self.fails_at = torch.nn.AdaptiveAvgPool2d(2), 0, fails_at

    def forward(self, pixels):
        if self.seen == self.fails_at:
            raise KeyboardInterrupt
        self.seen += len(pixels)
        return self.pool(pixels.double()).mean(dim=(2, 3))


def normalised(number):
    return (np.array([10 * number, 100, 200]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def assert_right_features(data):
    for position, name in enumerate(data.rows["image_id"]):
        np.testing.assert_allclose(data[position]["features"], normalised(int(name[0])), atol=1e-4)


def test_splits_share_a_file_and_a_finished_one_is_not_done_again(coloured, tmp_path):
    backbone, out = Mean(), tmp_path / "features.h5"
    for split in ("train", "val", "test", "val", "test", "train"):
        vk.extract(backbone, coloured(split), out, size=8)
    assert backbone.seen == 9
    for split in ("train", "val", "test"):
        assert_right_features(coloured(split, features=out))
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.extract(backbone, coloured(), out, layer="pool")
    vk.extract(backbone, coloured(), out, layer="pool", overwrite=True)
    assert coloured(features=out)[0]["features"].shape == (2, 2, 3)


def test_overwriting_does_every_split_again_and_loses_none(coloured, tmp_path):
    backbone, names = Mean(), ("train", "val", "test")
    for _ in range(2):
        out = vk.extract(backbone, list(map(coloured, names)), tmp_path / "features.h5", size=8, overwrite=True)
    assert backbone.seen == 18
    for split in names:
        assert_right_features(coloured(split, features=out))


def test_a_stopped_extraction_goes_on_and_is_never_taken_for_a_whole_one(coloured, tmp_path):
    out = tmp_path / "features.h5"
    with pytest.raises(KeyboardInterrupt):
        vk.extract(Mean(fails_at=4), coloured(), out, batch_size=2)
    assert not out.exists()
    vk.extract(backbone := Mean(), coloured(), out)
    assert backbone.seen == 1
    assert_right_features(coloured(features=out))


def test_a_killed_extraction_goes_on(coloured, tmp_path):
    script = """
import os, sys, vqakit as vk
from tests.engine.test_extract import Mean
backbone = Mean()
backbone.register_forward_hook(lambda module, *_: os._exit(9) if module.seen > 2 else None)
data = vk.load(sys.argv[1] + "/data.csv", split="train")
vk.extract(backbone, data, sys.argv[1] + "/features.h5", batch_size=2)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    vk.extract(backbone := Mean(), coloured(), tmp_path / "features.h5")
    assert backbone.seen == 3
    assert_right_features(coloured(features=tmp_path / "features.h5"))


def test_rows_are_where_the_old_loaders_look_for_them(coloured, tmp_path):
    folder = vk.write_h5json(coloured(), coloured("val"), tmp_path / "prepro")
    content = json.loads((folder / "vqa_data_prepro.json").read_text())
    content["unique_img_train"].reverse()
    (folder / "vqa_data_prepro.json").write_text(json.dumps(content))
    splits = [vk.load(folder, split=split, images=tmp_path) for split in ("train", "test")]
    with h5py.File(vk.extract(Mean(), splits, folder / "data_img.h5")) as file:
        for side in ("train", "test"):
            expected = [normalised(int(name[0])) for name in content[f"unique_img_{side}"]]
            np.testing.assert_allclose(file[f"images_{side}"], expected, atol=1e-4)
    assert_right_features(vk.load(folder, split="train"))


def test_a_caffe_net_gets_bgr_less_the_mean_and_its_checkpoint_answers_about_a_new_image(coloured, tmp_path):
    files = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    files[0].write_text("""input: "data" input_shape { dim: [1, 3, 4, 4] }
        layer { name: "pool" type: "Pooling" bottom: "data" top: "pool" pooling_param { kernel_size: 2 stride: 2 } }""")
    stored = StoredNet()
    stored.layer.add(name=b"pool")
    files[1].write_bytes(stored.SerializeToString())
    with pytest.raises(vk.InputError, match=r"layer=.*pool"):
        vk.extract(files, coloured(), tmp_path / "features.h5")
    data = coloured(features=vk.extract(files, coloured(), tmp_path / "features.h5", layer="pool", mean=(1, 2, 3)))
    assert data[0]["features"].tolist() == [[[199, 98, 37]] * 2] * 2
    model = vk.load_model(vk.train("san", data, data, epochs=1, width=8, out=tmp_path / "m.safetensors").checkpoint)
    answer = vk.ask(model, "how red ?", tmp_path / "4.png")
    assert answer.confidence == pytest.approx(vk.validate(model, data).rows["confidence"][0])
    assert answer.attention.shape == (2, 2, 2)


def test_a_checkpoint_never_imports_its_backbone(coloured, tmp_path):
    data = coloured(features=vk.extract(Mean(), coloured(), tmp_path / "features.h5"))
    model = vk.train("lstm-cnn", data, data, epochs=1, width=8).model
    with pytest.raises(vk.InputError, match="backbone="):
        vk.ask(model, "how red ?", tmp_path / "4.png")
    assert (
        vk.ask(model, "how red ?", tmp_path / "4.png", backbone=Mean()).text
        == vk.validate(model, data).rows["prediction"][0]
    )


def test_asking_gives_what_validation_gave(sample, sample_model, sample_run):
    row = sample_run.rows.iloc[50]
    for image, data in ((row["image_id"], sample), (sample.image(row["image_id"]), None)):
        answer = vk.ask(sample_model, row["question"], image, data=data)
        assert (answer.text, next(iter(answer.top))) == (row["prediction"],) * 2
        assert answer.confidence == pytest.approx(row["confidence"], abs=0.01)


@pytest.mark.hub
def test_vqa_rad_goes_from_photos_to_attention_maps(reference, tmp_path):
    splits = [vk.load(reference / "vqa_rad", split=split) for split in ("train", "test")]
    features = vk.extract("microsoft/resnet-50", splits, tmp_path / "features.h5", size=96)
    train, test = (vk.load(reference / "vqa_rad", split=split, features=features) for split in ("train", "test"))
    model = vk.train("san", train, test, epochs=8, width=96).model
    run = vk.validate(model, test, keep="attention")
    assert run.accuracy > 133 / 451
    browser = vk.browse(run)
    browser.select(run.rows["question_id"][0])
    assert np.shape(browser.widget().detail["attention"]["maps"]) == (2, 3, 3)
    first = run.rows.iloc[0]
    assert vk.ask(model, first["question"], test.image(first["image_id"])).confidence == pytest.approx(
        first["confidence"], abs=1e-3
    )
