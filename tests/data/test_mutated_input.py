"""Whatever is done to a file, the result is a sound Dataset or an InputError."""

import gzip
import io
import json
import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import vqakit as vk
from tests.data import layouts as files
from tests.data.mutation import damaged_bytes, damaged_structure
from vqakit.data.media.images import decode_image

quick = settings(max_examples=settings().max_examples // 4, suppress_health_check=list(HealthCheck))
pytestmark = pytest.mark.filterwarnings("ignore")


def sound_or_refused(source, **options):
    try:
        data = vk.load(source, **options)
    except vk.InputError:
        return
    rows = data.rows
    assert len(rows) and rows["question_id"].is_unique and rows["question"].notna().all()
    assert {str(rows[name].dtype) for name in ("question_id", "image_id")} <= {"int64", "str"}
    assert all(isinstance(text, str) for texts in rows["answers"].dropna() for text in texts)
    assert repr(data)
    # Images and features are read on demand, so damage to one shows only now.
    without_features = replace(data, feature_store=None)
    assert without_features[0] and without_features[-1]
    for place in (0, -1):
        with suppress(vk.InputError):
            data[place]
    for image_id in rows["image_id"].unique():
        with suppress(vk.InputError):
            data.image(image_id)


def emptied(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    return files.write_images(folder)


def beside(write, name, **options):
    return lambda folder: (write(folder) / name, options)


def alone(name, write, content, **options):
    return lambda folder: (write(folder / name, content), options)


def with_pairs(folder):
    files.write_json(folder / "val_pairs.json", [files.IDS[:2]])
    return files.write_official(folder)


def with_features(folder):
    path = files.write_h5(folder / "f.h5", {"features": np.ones((3, 2)), "ids": list(files.COLOURS)})
    files.write_official(folder)
    return path, {"features": path}


QUESTIONS = json.dumps(files.official_questions()).encode()
JSON_FILES = {
    "questions": beside(files.write_official, files.QUESTIONS_NAME),
    "annotations": beside(files.write_official, files.ANNOTATIONS_NAME),
    "pairs": beside(with_pairs, "val_pairs.json"),
    "vocabulary": beside(files.write_h5json_files, "vqa_data_prepro.json", split="test"),
    "textvqa": alone("t.json", files.write_json, files.textvqa()),
    "vizwiz": alone("t.json", files.write_json, files.vizwiz()),
    "gqa": alone("t.json", files.write_json, files.gqa()),
    "clevr": alone("t.json", files.write_json, files.clevr()),
    "vqa_rad": alone("t.json", files.write_json, files.vqa_rad(), split="test"),
    "table": alone("t.json", files.write_json, files.table_records()),
}
OTHER_FILES = {
    "gzip": alone("questions.json.gz", files.write, gzip.compress(QUESTIONS, mtime=0)),
    "zip": alone("questions.zip", files.write_zip, {"q.json": QUESTIONS}),
    "h5": beside(files.write_h5json_files, "vqa_data_prepro.h5", split="test"),
    "h5 features": beside(files.write_h5json_files, "vqa_data_img_vgg_test.h5", split="test"),
    "features by id": with_features,
    "shard": beside(files.write_shards, "validation-00001-of-00002.parquet"),
    "vlmevalkit": alone("t.tsv", files.write_table, files.vlmevalkit_records()),
} | {suffix: alone(f"t{suffix}", files.write_table, files.table_records()) for suffix in (".csv", ".jsonl", ".xlsx")}


@pytest.mark.parametrize("name", JSON_FILES | OTHER_FILES)
def test_damaged_bytes(tmp_path, name):
    path, options = (JSON_FILES | OTHER_FILES)[name](emptied(tmp_path))
    assert len(vk.load(tmp_path, **options))

    @quick
    @given(damaged_bytes(path.read_bytes()))
    def check(content):
        # A new file, since HDF5 would take one that is still open from its cache.
        path.unlink()
        path.write_bytes(content)
        sound_or_refused(tmp_path, **options)

    check()


@pytest.mark.parametrize("name", JSON_FILES)
def test_damaged_json(tmp_path, name):
    path, options = JSON_FILES[name](emptied(tmp_path))

    @quick
    @given(damaged_structure(json.loads(path.read_bytes())))
    def check(content):
        files.write_json(path, content)
        sound_or_refused(tmp_path, **options)

    check()


def as_frame(records):
    return pd.DataFrame([record for record in records if isinstance(record, dict)], dtype=object)


def saved_copies(frame, folder):
    frame.to_csv(folder / "t.tsv", sep="\t", index=False, escapechar="\\")
    # Parquet cannot hold a column of mixed types.
    with suppress(pa.ArrowException, OverflowError):
        frame.to_parquet(folder / "t.parquet")
        return [frame, folder / "t.tsv", folder / "t.parquet"]
    return [frame, folder / "t.tsv"]


@pytest.mark.parametrize("records", [files.table_records(), files.hub_records(), files.vlmevalkit_records()])
def test_damaged_tables(tmp_path, records):
    """What is loaded is what the table says, and a damaged cell that nothing needs stops nothing."""
    loaded = []
    assert vk.load(as_frame(records)).rows["question"].tolist() == files.QUESTIONS

    @quick
    @given(damaged_structure(records))
    def check(damaged):
        frame = as_frame(damaged)
        for source in saved_copies(frame, emptied(tmp_path)):
            sound_or_refused(source)
        with suppress(vk.InputError):
            questions = vk.load(frame).rows["question"].tolist()
            loaded.append(frame)
            given = frame["question"].tolist()
            assert [text for text in questions if text in files.QUESTIONS] == [t for t in given if t in files.QUESTIONS]

    check()
    assert loaded
    for source in saved_copies(as_frame(records).assign(note=[{"a": [1]}, None, 2.5, "", [], "x"]), emptied(tmp_path)):
        assert vk.load(source).rows["question"].tolist() == files.QUESTIONS


ARRAYS = st.builds(
    np.full,
    st.sampled_from([(), (0,), (3,), (6,), (6, 0), (6, 1), (6, 4), (3, 2, 2)]),
    st.sampled_from([0, 1, 3, -1, 2**32 - 1, 2**64 - 1, 1.5, 1e30, np.nan, True, b"1", 1j]),
)


@quick
@given(
    st.dictionaries(st.sampled_from([*files.h5_arrays(), "images_test"]), st.none() | ARRAYS, min_size=1, max_size=2)
)
def test_damaged_h5_arrays(tmp_path, arrays):
    files.write_h5json_files(emptied(tmp_path), shape=None, arrays=arrays)
    for split in ("train", "val", "test"):
        sound_or_refused(tmp_path, split=split)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"])
@quick
@given(data=st.data())
def test_damaged_images(kind, data):
    buffer = io.BytesIO()
    Image.new("RGB", (6, 4)).save(buffer, kind)
    with suppress(vk.InputError):
        assert decode_image(data.draw(damaged_bytes(buffer.getvalue())), "image").mode == "RGB"
