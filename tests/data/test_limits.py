"""Input past a limit is refused, and large input is streamed, in a process whose memory is watched."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vqakit as vk
from tests.data import layouts as files
from vqakit.io.files import MAX_ANSWER_CHARACTERS, MAX_FILE_BYTES, MAX_IMAGE_PIXELS, MAX_ROWS, MAX_UNPACKED_BYTES

MIB = 2**20
WATCHED = """
import json, pathlib, re, resource, sys

if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
import h5py, pandas, vqakit as vk, vqakit.runs.score

def peak():
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # There, ru_maxrss begins at the parent's peak.
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

def use(path):
    if "predictions" in path:
        return vk.score(path, vk.load(pandas.DataFrame({"id": [1], "question": "Why?", "answer": "a"})))
    data = vk.load(path, split="test" if "h5json" in path else None)
    if data.feature_store:
        return list(data.feature_store.read(data.rows["image_id"][::316][:128]).shape)
    return data.image(data.rows["image_id"][0])

start, outcomes = peak(), []
for path in sys.argv[1:]:
    try:
        outcomes.append(use(path))
    except vk.InputError as error:
        outcomes.append(str(error))
print(json.dumps({"outcomes": outcomes, "growth": peak() - start}, default=repr))
"""


def watched(*paths):
    process = subprocess.run([sys.executable, "-c", WATCHED, *paths], capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def gzip_bomb(path, start, filling):
    """Gzip files may be laid end to end."""
    return files.write(path, gzip.compress(start) + gzip.compress(filling * MIB) * (MAX_UNPACKED_BYTES // MIB + 1))


def zip_bomb(path, name):
    with zipfile.ZipFile(path, "w") as archive:
        # The blocks are compressed once, stored as they are, and then declared to be deflated.
        packer, blocks = zlib.compressobj(wbits=-15), MAX_UNPACKED_BYTES // MIB + 1
        block = packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH)
        archive.writestr(name, block * blocks + packer.flush())
        member = archive.getinfo(name)
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, blocks * MIB
    return path


def huge_image(path, side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    files.write(
        path.with_suffix(".png"), files.png(9)[:12] + header + struct.pack(">I", zlib.crc32(header)) + files.png(9)[33:]
    )
    return files.write(path, f"question,image\nWhy?,{path.stem}.png")


def repeated_text(path):
    column = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["a" * 16 * MIB])
    pq.write_table(pa.table({"question": column}), path, store_schema=False, compression="zstd")
    return path


def endless_rows(path):
    pq.write_table(pa.table({"question": pa.nulls(MAX_ROWS + 1)}), path)
    return path


def sparse_file(path):
    with files.write(path, "question,answer\n").open("r+b") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    return path


def declared_array(folder, name, key, shape):
    with h5py.File(files.write_h5json_files(folder) / name, "r+") as file:
        del file[key]
        file.create_dataset(key, shape, np.uint32, chunks=True)
    return folder


DEEP = "[" * 200_000 + "]" * 200_000
LONG = "a" * (MAX_ANSWER_CHARACTERS + 1)
TSV_START = files.delimited(files.as_rows(files.vlmevalkit_records()), "\t").encode()
OVERSIZED = {
    "questions.json.gz": (lambda path: gzip_bomb(path, b'{"questions": [', b" "), "unpacks to more than"),
    "predictions.zip": (lambda path: zip_bomb(path, "results.json"), "unpacks to more than"),
    "book.xlsx": (lambda path: zip_bomb(path, "xl/sharedStrings.xml"), "unpacks to more than"),
    "one_row.tsv.gz": (lambda path: gzip_bomb(path, TSV_START, b"a"), "row of more than the limit"),
    "repeated.parquet": (repeated_text, "unpacks to more than"),
    "rows.parquet": (endless_rows, "rows; the limit"),
    "sparse.csv": (sparse_file, "the limit is 4 GiB"),
    "h5json_tokens": (
        lambda path: declared_array(path, "vqa_data_prepro.h5", "ques_test", (10**9, 26)),
        "'ques_test' unpacks",
    ),
    "h5json_row": (
        lambda path: declared_array(path, "vqa_data_img_vgg_test.h5", "images_test", (3, 10**10)),
        "one row of",
    ),
    "deep_predictions.json": (lambda path: files.write(path, DEEP), "too deeply"),
    "deep_questions.json": (
        lambda path: files.write(path, '{"questions": [{"question_id": 1, "image_id": 1, "question": ' + DEEP + "}]}"),
        "too deeply",
    ),
    "deep_cell.csv": (lambda path: files.write(path, f"question,answers\nWhy?,{DEEP}"), "as a list"),
    "pixels.csv": (lambda path: huge_image(path, int(MAX_IMAGE_PIXELS**0.5) + 1), "pixels"),
    "more_pixels.csv": (lambda path: huge_image(path, 10**6), "pixels"),
    "long.csv": (lambda path: files.write(path, f"question,answer\nWhy?,{LONG}"), "1,000,001 characters"),
    "long_predictions.csv": (lambda path: files.write(path, f"id,answer\n1,{LONG}"), "1,000,001 characters"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    report = watched(*(make(tmp_path_factory.mktemp("big") / name) for name, (make, _) in OVERSIZED.items()))
    assert report["growth"] < 1.5e9
    return dict(zip(OVERSIZED, report["outcomes"], strict=True))


@pytest.mark.parametrize("name", OVERSIZED)
def test_past_a_limit_the_file_is_named_and_refused(refusals, name):
    assert OVERSIZED[name][1] in refusals[name]
    assert name.partition(".")[0] in refusals[name]


def test_an_answer_at_the_limit_is_scored():
    data = vk.load(pd.DataFrame({"question": ["Why?"], "answer": LONG[1:]}))
    assert vk.score({0: LONG[1:]}, data).accuracy == 1


@pytest.mark.parametrize("depth", range(sys.getrecursionlimit() - 120, sys.getrecursionlimit(), 10))
def test_nesting_that_only_just_parses(tmp_path, depth):
    nested = "[" * depth + "]" * depth
    for content in (f'[{{"question": {nested}}}]', nested):
        with pytest.raises(vk.InputError):
            vk.load(files.write(tmp_path / "t.json", content))


def test_features_are_never_read_whole(tmp_path):
    """The sizes of VQA v2 val, 12 and 16 GB, in files whose chunks were never written."""
    images, shapes = 40_504, [[36, 2048], [14, 14, 512]]
    numbers = np.arange(1, images + 1)
    arrays = {"ques_test": np.ones((images, 4)), "ques_id_test": numbers, "img_pos_test": numbers}
    arrays |= dict.fromkeys(("ques_len_test", "ans_test", "split_test"), np.ones(images))
    folders = [tmp_path / f"h5json_{len(shape)}" for shape in shapes]
    for folder, shape in zip(folders, shapes, strict=True):
        files.write_h5json_files(folder, shape=None, arrays=arrays, vocabulary={"uniuqe_img_test": numbers.tolist()})
        with h5py.File(folder / "features.h5", "w") as file:
            file.create_dataset("images_test", (images, *shape), np.float32, chunks=(1, *shape))
    report = watched(*folders)
    assert report["outcomes"] == [[128, *shape] for shape in shapes]
    assert report["growth"] < 200e6
