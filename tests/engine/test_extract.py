import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import vqakit as vk
from vqakit.models.backbones import load_recorded
from vqakit.nn.caffe.schema import StoredNet
from vqakit.training.feature_file import FeatureDraft

STORED = Path(__file__).parents[1] / "stored"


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
    def __init__(self):
        super().__init__()
        self.pool = torch.nn.AdaptiveAvgPool2d(2)

    def forward(self, pixels):
        return self.pool(pixels.double()).mean(dim=(2, 3))


@pytest.fixture
def written(monkeypatch):
    """Counts the rows that are stored, and interrupts once there are `written.limit`."""
    state, write = SimpleNamespace(rows=0, limit=None), FeatureDraft.write

    def counting(draft, places, *rest):
        if state.rows == state.limit:
            state.limit = None
            raise KeyboardInterrupt
        write(draft, places, *rest)
        state.rows += len(places)

    monkeypatch.setattr(FeatureDraft, "write", counting)
    return state


def stop_after(rows, written, *arguments, **options):
    written.limit = written.rows + rows
    with pytest.raises(KeyboardInterrupt):
        vk.extract(*arguments, batch_size=2, **options)


def normalised(number):
    return (np.array([10 * number, 100, 200]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def assert_right_features(data):
    for position, name in enumerate(data.rows["image_id"]):
        np.testing.assert_allclose(data[position]["features"], normalised(int(name[0])), atol=1e-4)


def test_splits_share_a_file_and_a_finished_one_is_not_done_again(coloured, tmp_path, written):
    backbone, out = Mean(), tmp_path / "features.h5"
    for split in ("train", "val", "test", "val", "test", "train"):
        vk.extract(backbone, coloured(split), out, size=8)
    assert written.rows == 9
    for split in ("train", "val", "test"):
        assert_right_features(coloured(split, features=out))
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.extract(backbone, coloured(), out, layer="pool")
    vk.extract(backbone, coloured(), out, layer="pool", overwrite=True)
    assert coloured(features=out)[0]["features"].shape == (2, 2, 3)


def test_overwriting_does_every_split_again_and_loses_none(coloured, tmp_path, written):
    backbone, names = Mean(), ("train", "val", "test")
    for _ in range(2):
        out = vk.extract(backbone, list(map(coloured, names)), tmp_path / "features.h5", size=8, overwrite=True)
    assert written.rows == 18
    for split in names:
        assert_right_features(coloured(split, features=out))


def test_a_stopped_extraction_goes_on_and_is_never_taken_for_a_whole_one(coloured, tmp_path, written):
    out = tmp_path / "features.h5"
    stop_after(4, written, Mean(), coloured(), out)
    assert not out.exists()
    vk.extract(Mean(), coloured(), out)
    assert written.rows == 5
    assert_right_features(coloured(features=out))


def test_a_killed_extraction_goes_on(coloured, tmp_path, written):
    script = """
import os, sys, torch, vqakit as vk
from tests.engine.test_extract import Mean
backbone, calls = Mean(), iter([0, 9])
torch.nn.modules.module.register_module_forward_hook(
    lambda part, *_: os._exit(9) if part is backbone and next(calls) else None
)
data = vk.load(sys.argv[1] + "/data.csv", split="train")
vk.extract(backbone, data, sys.argv[1] + "/features.h5", batch_size=2)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    vk.extract(Mean(), coloured(), tmp_path / "features.h5")
    assert written.rows == 3
    assert_right_features(coloured(features=tmp_path / "features.h5"))


def scaled(pixels):
    """Its setting lies where no search of closures finds it."""
    return pixels.mean(dim=(2, 3)) * float(os.environ.get("VQAKIT_TEST_SCALE", 1))


@pytest.mark.parametrize("split", ["train", "val"])
def test_another_backbone_is_never_given_the_old_features(coloured, tmp_path, monkeypatch, split):
    out = vk.extract(lambda pixels: pixels.mean(dim=(2, 3)), coloured(), tmp_path / "a.h5")
    with pytest.raises(vk.InputError, match=r"another backbone.*overwrite=True"):
        vk.extract(lambda pixels: pixels.amax(dim=(2, 3)) + 1, coloured(split), out)
    out = vk.extract(scaled, coloured(), tmp_path / "b.h5")
    monkeypatch.setenv("VQAKIT_TEST_SCALE", "1.001")
    with pytest.raises(vk.InputError, match=r"another backbone.*other features"):
        vk.extract(scaled, coloured(split), out)


def test_half_precision_is_recorded_and_leaves_the_backbone_as_it_was(coloured, tmp_path):
    backbone = torch.nn.Conv2d(3, 4, 8)
    full, half = (
        coloured(features=vk.extract(backbone, coloured(), tmp_path / f"{dtype}.h5", size=8, dtype=dtype))
        for dtype in ("float32", "bfloat16")
    )
    assert 0 < np.abs(half[0]["features"] - full[0]["features"]).max() < 0.05
    assert (half.feature_store.backbone["dtype"], backbone.weight.dtype) == ("bfloat16", torch.float32)
    vk.extract(backbone, coloured("val"), tmp_path / "bfloat16.h5", size=8, dtype=torch.bfloat16)
    with pytest.raises(vk.InputError, match="dtype was bfloat16"):
        vk.extract(backbone, coloured("test"), tmp_path / "bfloat16.h5", size=8)


def test_a_batch_that_runs_out_of_memory_is_halved_and_a_broken_image_is_named(coloured, tmp_path):
    def small(pixels):
        if len(pixels) > 2:
            raise torch.OutOfMemoryError
        return pixels.mean(dim=(2, 3))

    assert_right_features(coloured(features=vk.extract(small, coloured(), tmp_path / "a.h5", workers=3)))
    (tmp_path / "2.png").write_bytes(b"no picture")
    with pytest.raises(vk.InputError, match=r"image 2\.png"):
        vk.extract(small, coloured(), tmp_path / "b.h5")


def test_a_changed_image_is_noticed_and_a_touched_one_is_not(coloured, tmp_path):
    out = vk.extract(Mean(), coloured(), tmp_path / "features.h5")
    copy = shutil.copytree(tmp_path, tmp_path / "copy")
    vk.extract(Mean(), coloured(images=copy), out)
    shutil.copyfile(copy / "8.png", copy / "1.png")
    with pytest.raises(vk.InputError, match=r"1 image changed since it was made \(1\.png\)"):
        vk.extract(Mean(), coloured(images=copy), out)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("change", ["backbone", "image"])
def test_rows_from_before_a_stop_are_never_mixed_with_others(
    coloured, tmp_path, monkeypatch, written, change, overwrite
):
    out, right = tmp_path / "features.h5", (tmp_path / "1.png").read_bytes()
    with monkeypatch.context() as patch:
        if change == "backbone":
            patch.setenv("VQAKIT_TEST_SCALE", "2")
        else:
            shutil.copyfile(tmp_path / "8.png", tmp_path / "1.png")
        stop_after(4, written, scaled, coloured(), out)
    (tmp_path / "1.png").write_bytes(right)
    if change == "backbone" and not overwrite:
        with pytest.raises(vk.InputError, match=r"4 images from another backbone.*overwrite=True"):
            vk.extract(scaled, coloured(), out)
        overwrite = True
    vk.extract(scaled, coloured(), out, overwrite=overwrite)
    assert_right_features(coloured(features=out))
    assert written.rows == 4 + (2 if change == "image" and not overwrite else 5)


def test_unfinished_features_are_not_discarded_unasked(coloured, tmp_path, written):
    out = tmp_path / "features.h5"
    stop_after(4, written, Mean(), coloured(), out)
    for backbone, data, whose in [
        ("patches", coloured(), "from another backbone"),
        ("patches", coloured("val"), "from another backbone"),
        (Mean(), coloured().sample(2), "of another data set"),
    ]:
        with pytest.raises(vk.InputError, match=f"unfinished, with the features of 4 images {whose}"):
            vk.extract(backbone, data, out)
    vk.extract(Mean(), coloured(), out)
    assert written.rows == 5


def test_a_stopped_overwrite_keeps_the_old_file_and_can_be_finished(coloured, tmp_path, written):
    out = vk.extract("patches", coloured(), tmp_path / "features.h5")
    before = out.read_bytes()
    stop_after(4, written, Mean(), coloured(), out, overwrite=True)
    assert out.read_bytes() == before
    vk.extract(Mean(), coloured(), out)
    assert written.rows == 5 + 5
    assert_right_features(coloured(features=out))


@pytest.mark.parametrize("version", [1, 2])
def test_stored_feature_files_open_and_take_another_split(coloured, tmp_path, version):
    out = Path(shutil.copy(STORED / f"features-{version}.h5", tmp_path))
    table = pd.DataFrame({"image": ["2.png", "0.png", "1.png"], "question": "how red ?"})
    vk.extract("patches", vk.load(table, images=tmp_path), out, size=4)
    assert out.read_bytes() == (STORED / out.name).read_bytes()
    vk.extract("patches", coloured(), out, size=4)
    data = vk.load(table, images=tmp_path, features=STORED / out.name)
    assert data.feature_store.backbone == {"kind": "patches", "size": 4}
    np.testing.assert_allclose(data[0]["features"][::16] * 255, [20, 100, 200], rtol=1e-6)
    np.testing.assert_allclose(coloured(features=out)[0]["features"][::16] * 255, [40, 100, 200], rtol=1e-6)
    shutil.copyfile(tmp_path / "8.png", tmp_path / "0.png")
    with pytest.raises(vk.InputError, match="overwrite=True"):
        vk.extract("patches", data, out, size=4)
    with h5py.File(out, "r+") as file:
        file.attrs["vqakit_format_version"] = 3
    with pytest.raises(vk.InputError, match="Upgrade"):
        coloured(features=out)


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
    for shared in ("features.h5", "m.safetensors"):
        assert tmp_path.name.encode() not in (tmp_path / shared).read_bytes()
    moved = [shutil.move(file, file.with_stem("moved")) for file in files]
    with pytest.raises(vk.InputError, match=r"net\.prototxt and net\.caffemodel.*backbone="):
        load_recorded(model.backbone, torch.device("cpu"))
    assert vk.ask(model, "how red ?", tmp_path / "4.png", backbone=moved).confidence == answer.confidence


def test_a_checkpoint_never_imports_its_backbone(coloured, tmp_path):
    data = coloured(features=vk.extract(Mean(), coloured(), tmp_path / "features.h5"))
    model = vk.train("lstm-cnn", data, data, epochs=1, width=8).model
    with pytest.raises(vk.InputError, match="backbone="):
        vk.ask(model, "how red ?", tmp_path / "4.png")
    assert (
        vk.ask(model, "how red ?", tmp_path / "4.png", backbone=Mean()).text
        == vk.validate(model, data).rows["prediction"][0]
    )


def test_asking_refuses_another_backbone_that_has_no_weights_either(coloured, tmp_path):
    data = coloured(features=vk.extract(lambda x: x.mean((2, 3)), coloured(), tmp_path / "features.h5"))
    model = vk.load_model(
        vk.train("lstm-cnn", data, data, epochs=1, width=8, out=tmp_path / "m.safetensors").checkpoint
    )
    same = vk.ask(model, "how red ?", tmp_path / "4.png", backbone=lambda pixels: pixels.flatten(2).mean(2))
    assert same.confidence == pytest.approx(vk.validate(model, data).rows["confidence"][0])
    with pytest.raises(vk.InputError, match="gives other features"):
        vk.ask(model, "how red ?", tmp_path / "4.png", backbone=lambda x: x.amax((2, 3)))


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
