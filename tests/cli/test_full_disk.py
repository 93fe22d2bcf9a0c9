"""Every writer, against a write that really fails."""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.made import make_run
from vqakit.io.atomic import replacing
from vqakit.shipped import shipped_folder
from vqakit.training.feature_file import FeatureDraft

# Run in a process of its own, since HDF5 used to crash it. A file size limit fails a write just as a full disk does.
# Python must write no bytecode under that limit, since it would keep files that are cut short.
COMMANDS = """
import contextlib, gc, io, json, os, resource, sys
from vqakit.cli import main
hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
for line in sys.stdin:
    limit, arguments, variables = json.loads(line)
    os.environ.update({"VQAKIT_TEST_FULL": ""} | variables)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit or hard, hard))
    with contextlib.redirect_stderr(io.StringIO()) as errors, contextlib.redirect_stdout(io.StringIO()):
        code = main(arguments)
        gc.collect()
    print(json.dumps([code, errors.getvalue()]), flush=True)
"""


@pytest.fixture(scope="module")
def command():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-B", "-c", COMMANDS], text=True, **pipes) as process:

        def run(*arguments, limit=None, **variables):
            print(json.dumps([limit, list(map(str, arguments)), variables]), file=process.stdin, flush=True)
            code, errors = json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))
            return code, [line for line in errors.splitlines() if line.strip() and "%|" not in line]

        yield run
        assert process.communicate()[1] == ""
        assert process.returncode == 0


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def assert_one_message(result):
    code, lines = result
    [message] = [line for line in lines if "answers reused" not in line]
    assert code == 1, message
    assert message.startswith("vqakit: error: Cannot write ")
    assert "File too large" in message


def limited(pixels):
    """A backbone with rows that fit HDF5's write buffer. The disk fills up once the draft has been laid out."""
    if os.environ.get("VQAKIT_TEST_FULL") and any(Path(os.environ["VQAKIT_TEST_FULL"]).glob(".*.draft")):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    return pixels.flatten(1)[:, :2048] + 3


def test_extraction_counts_only_rows_on_disk_and_goes_on_to_the_right_file(command, tmp_path):
    backbone = "tests.cli.test_full_disk:limited"
    arguments = ["extract", "sample", "--split", "val", "--backbone", backbone, "--size", 32, "--out"]
    assert_one_message(command(*arguments, tmp_path / "f.h5", limit=4000))
    assert not contents(tmp_path)
    assert_one_message(command(*arguments, tmp_path / "f.h5", VQAKIT_TEST_FULL=str(tmp_path)))
    assert not (tmp_path / "f.h5").exists()
    assert 100 < np.count_nonzero(FeatureDraft.left_at(tmp_path / ".f.h5.test.draft").split.sources[:, 1]) < 400
    for name in ("f.h5", "whole.h5"):
        assert command(*arguments, tmp_path / name) == (0, [])
    with h5py.File(tmp_path / "f.h5") as resumed, h5py.File(tmp_path / "whole.h5") as whole:
        np.testing.assert_array_equal(resumed["images_test"], whole["images_test"])


def test_adding_a_split_loses_neither_the_file_nor_the_new_rows(command, tmp_path):
    images = shipped_folder("data_samples") / "images"
    names = [f"scene_{number:05}.png" for number in range(1, 41)]
    pd.DataFrame({"image": names, "question": "?", "split": ["train", "val"] * 20}).to_csv(tmp_path / "data.csv")
    arguments = [
        "extract",
        tmp_path / "data.csv",
        "--images",
        images,
        "--backbone",
        "patches",
        "--out",
        tmp_path / "f.h5",
    ]
    assert command(*arguments, "--split", "train")[0] == 0
    before = (tmp_path / "f.h5").read_bytes()
    assert_one_message(command(*arguments, "--split", "val", limit=len(before) * 3 // 2))
    assert (tmp_path / "f.h5").read_bytes() == before
    assert FeatureDraft.left_at(tmp_path / ".f.h5.test.draft").split.sources.all()
    assert command(*arguments, "--split", "val")[0] == 0
    assert vk.load(tmp_path / "data.csv", split="val", features=tmp_path / "f.h5")[19]["features"].all()


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        ("convert sample --out OUT", 1000),
        ("convert sample --out OUT", 150_000),
        ("train sample --split val --val sample --model blind --epochs 1 --width 4 --out OUT/m.safetensors", 1000),
    ],
)
def test_a_failed_write_leaves_the_earlier_result(command, tmp_path, arguments, limit):
    arguments = [word.replace("OUT", str(tmp_path)) for word in arguments.split()]
    assert command(*arguments)[0] == 0
    before = contents(tmp_path)
    assert_one_message(command(*arguments, "--overwrite", limit=limit))
    assert contents(tmp_path) == before


@pytest.fixture(scope="module")
def stored(tmp_path_factory, sample_run):
    folder = tmp_path_factory.mktemp("stored")
    vk.score(sample_run.export(folder / "results.json"), vk.load_sample(), out=folder / "run")
    return folder


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        *((f"rescore IN/run --export OUT/rows.{suffix}", 1000) for suffix in ("json", "csv", "xlsx", "parquet")),
        ("rescore IN/run --export OUT/rows.xlsx", 300_000),
        ("score sample IN/results.json --out OUT/run", 100),
        ("score sample IN/results.json --out OUT/run", 20_000),
        ("report IN/run --out OUT/report.html", 1000),
        ("examples IN/run -n 2 --out OUT/examples.pdf", 1000),
        ("results IN/run --out OUT/table.tex", 50),
    ],
)
def test_a_failed_export_report_or_save_leaves_the_earlier_one(command, stored, tmp_path, arguments, limit):
    arguments = [word.replace("OUT", str(tmp_path)).replace("IN/", f"{stored}/") for word in arguments.split()]
    assert command(*arguments)[0] == 0
    if (tmp_path / "run").exists():
        run = vk.open_run(tmp_path / "run")
        run.tags.add(run.rows["question_id"][:1], "kept")
    before = contents(tmp_path)
    assert_one_message(command(*arguments, "--overwrite", limit=limit))
    assert contents(tmp_path) == before


def test_a_tutorial_that_does_not_fit_is_not_left_in_part(command, tmp_path):
    assert_one_message(command("lab", tmp_path, "--no-browser", limit=1000))
    assert not contents(tmp_path)


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_validation_keeps_its_batches_and_goes_on(command, tmp_path, sample_run, earlier):
    arguments = ["validate", "sample", "--model", "sample", "--keep", "descriptor", "--out", tmp_path]
    if earlier:
        assert command(*arguments, "--batches", earlier)[0] == 0
    assert_one_message(command(*arguments, limit=150_000 if earlier else 1000))
    assert not earlier or len(vk.open_run(tmp_path)) >= earlier * 128
    assert command(*arguments)[0] == 0
    assert vk.open_run(tmp_path).rows["prediction"].equals(sample_run.rows["prediction"])


@contextmanager
def size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with mock.patch.object(sys, "dont_write_bytecode", True):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_note_that_does_not_fit_is_refused_and_costs_no_other(tmp_path):
    make_run(["a", "b", "c"], [["a"]] * 3).save(tmp_path / "run")
    run = vk.open_run(tmp_path / "run")
    run.tags.set_note(0, "first")
    with pytest.raises(OSError, match=r"^Cannot write .*File too large"), size_limit(1000):
        run.tags.set_note(1, "long " * 2000)
    with pytest.raises(OSError, match=r"^Cannot write .*review\.csv"), size_limit(9):
        run.review.export(tmp_path / "review.csv")
    assert not (tmp_path / "review.csv").exists()
    run.tags.set_note(2, "last")
    for view in (run, vk.open_run(tmp_path / "run")):
        assert view.tags.rows["note"].tolist() == ["first", "last"]


def test_the_next_write_removes_what_a_kill_left_and_spares_what_is_being_written(tmp_path):
    script = """
import os, pathlib, sys
from vqakit.io.atomic import replacing
with replacing(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_text("half")
    os._exit(9)
"""
    (tmp_path / ".other.0123abcd.tmp").touch()
    with replacing(tmp_path / "slow") as slow:
        slow.write_text("whole")
        assert subprocess.run([sys.executable, "-c", script, tmp_path / "killed"]).returncode == 9
        assert len(contents(tmp_path)) == 3
        with replacing(tmp_path / "next") as temporary:
            temporary.write_text("whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".other.0123abcd.tmp", "next", "slow"]
