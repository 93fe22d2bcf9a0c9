"""Real files, against their known values and against plain json and h5py."""

import gzip
import json

import h5py
import numpy as np
import pytest

import vqakit as vk


def always(answer, data):
    return vk.score(dict.fromkeys(data.rows["question_id"], answer), data)


def test_vqa_rad_through_hiecoatten(reference):
    folder = reference / "legacy/rad_hiecoatten"
    data = vk.load(folder, split="test", images=reference / "vqa_rad/images")
    assert (len(data), data.vocab_size, len(data.ix_to_ans)) == (451, 1081, 400)
    assert data.rows["answers"].map(len).eq(0).sum() == 118
    assert always("yes", data).accuracy == pytest.approx(118 / 451)
    assert always("no", data).accuracy == pytest.approx(133 / 451)
    with (
        h5py.File(folder / "vqa_data_prepro.h5") as questions,
        h5py.File(folder / "vqa_data_img_vgg_test.h5") as images,
    ):
        expected = images["images_test"][()][questions["img_pos_test"][()] - 1]
    np.testing.assert_array_equal([item["features"] for item in data], expected)
    assert max(data.image(data.rows["image_id"][0]).size) <= 256


def test_both_dialects_hold_the_same_questions(reference):
    hie, lstm = (vk.load(reference / "legacy" / name, split="test") for name in ("rad_hiecoatten", "rad_lstm_cnn"))
    assert lstm.rows.iloc[:, :3].equals(hie.rows.iloc[:, :3])
    assert (lstm[0]["features"].shape, lstm.rows["answers"].count()) == ((512,), 0)


def test_vqa_v2_through_hiecoatten(reference):
    data = vk.load(reference / "legacy/vqav2_hiecoatten", split="test")
    assert (len(data), data.rows["answers"].map(len).eq(0).sum()) == (8949, 1086)
    assert always("yes", data).accuracy == pytest.approx(1480 / 8949)
    joined = vk.load(reference / "legacy/vqav2_hiecoatten", split="test", annotations=reference / "vqa_v2/val")
    run = always("yes", joined)
    assert (run.protocol, run.accuracy) == ("official", pytest.approx(0.208839, abs=1e-6))


def test_the_look_alike_is_refused(reference):
    with pytest.raises(vk.InputError, match="count from 0"):
        vk.load(reference / "legacy/zero_based")


def test_annotations_of_another_set_are_refused(reference):
    with pytest.raises(vk.InputError, match="for this data set"):
        vk.load(reference / "legacy/rad_hiecoatten", split="test", annotations=reference / "vizwiz/data")


def test_gzip_without_a_header(reference):
    rows = vk.load(reference / "vqa_v2", split="train").rows
    records = json.loads(gzip.decompress((reference / "vqa_v2/train/train_annotations.json.gz").read_bytes()))
    expected = {row["question_id"]: [a["answer"] for a in row["answers"]] for row in records["annotations"]}
    assert len(rows) == 48061
    assert dict(zip(rows["question_id"], rows["answers"], strict=True)) == expected


def test_vqa_rad(reference):
    train, test = (vk.load(reference / "vqa_rad", split=split).rows for split in ("train", "test"))
    assert (len(train), len(test), set(train["answer_type"])) == (2248 - 451, 451, {"CLOSED", "OPEN"})
    assert len(set(train["image_id"]) & set(test["image_id"])) == 202


@pytest.mark.parametrize(
    ("name", "layout", "records"),
    [
        ("TextVQA_0.5.1_val.json", "TextVQA", lambda content: content["data"]),
        ("CLEVR_val_questions.json", "CLEVR", lambda content: content["questions"]),
        ("gqa_questions.json", "GQA", dict.values),
        ("vizwiz_test.json", "VizWiz", list),
    ],
)
def test_native_layouts(reference, name, layout, records):
    path = reference / "other_layouts" / name
    data, rows = vk.load(path), records(json.loads(path.read_bytes()))
    assert (data.layout, data.rows["question"].tolist()) == (layout, [row["question"] for row in rows])
    assert data.rows["answers"].tolist() == [[row["answer"]] if "answer" in row else row.get("answers") for row in rows]
