import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import vqakit as vk
from tests.browser.lab import free_port
from tests.engine.models import Failing, Reader
from tests.made import numbered_data

ROOT = Path(__file__).parents[2]
KEEP = ("descriptor", "attention")


def assert_same_run(run, expected):
    pd.testing.assert_frame_equal(run.rows, expected.rows)
    assert run.complete
    assert (run.outputs("descriptor") == expected.outputs("descriptor")).all()


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def command(folder, batch_size):
    data = [folder / "numbered.csv", "--features", folder / "numbered.h5", "--model", "tests.engine.models:Reader"]
    return [
        "-m",
        "vqakit",
        "validate",
        *data,
        "--keep",
        *KEEP,
        "--batch-size",
        str(batch_size),
        "--out",
        folder / "run",
    ]


def start(arguments, **environment):
    environment = (
        os.environ
        | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        | environment
    )
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def torchrun(arguments, ranks=2, port=None, nodes=(), **environment):
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
    return start([*launcher, f"--master-port={port or free_port()}", *nodes, *arguments], **environment)


def finish(process, code=0):
    out, err = process.communicate(timeout=240)
    assert process.returncode == code, err
    return out


def wait_for_more_rows(folder, known, process):
    """Opens the run while it is being written."""
    while not (folder / "run.json").exists() or len(vk.open_run(folder)) <= known:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)


def test_a_run_goes_on_after_a_models_exception_without_repeating_work(numbered, tmp_path):
    with pytest.raises(ZeroDivisionError, match="batch 2"):
        vk.validate(Failing(3, ZeroDivisionError()), numbered, batch_size=4, keep=KEEP, out=tmp_path / "run")
    assert (len(stopped := vk.open_run(tmp_path / "run")), stopped.complete) == (8, False)
    model = Failing(None, None)
    for reused in (8, 23):
        run = vk.validate(model, numbered, batch_size=4, keep=KEEP, out=tmp_path / "run", resume=True)
        assert (model.calls, run.reused) == (4, reused)
        assert_same_run(run, vk.validate(Reader(), numbered, batch_size=4, keep=KEEP))
    assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "complete"


def test_another_batch_size_resumes_and_stored_batches_keep_their_numbers(numbered, tmp_path):
    first = vk.validate(Reader(), numbered, batch_size=4, batches=2, out=tmp_path / "run")
    run = vk.validate(Reader(), numbered, batch_size=10, out=tmp_path / "run")
    assert run.batches["size"].tolist() == [4, 4, 10, 5]
    pd.testing.assert_frame_equal(run.rows[run.rows["batch"] < 2].reset_index(drop=True), first.rows)


def test_a_full_disk_leaves_a_run_that_opens_and_goes_on(numbered, tmp_path, monkeypatch):
    write_table, written = pq.write_table, []

    def until_full(table, path, **options):
        if len(written) == 4:
            path.write_bytes(b"PAR1")
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(write_table(table, path, **options))

    with monkeypatch.context() as patch:
        patch.setattr("vqakit.runs.store.recorder.PART_ROWS", 4)
        patch.setattr(pq, "write_table", until_full)
        with pytest.raises(OSError, match="No space"):
            vk.validate(Reader(), numbered, batch_size=4, keep=KEEP, out=tmp_path / "run")
    assert len(vk.open_run(tmp_path / "run")) == 8
    run = vk.validate(Reader(), numbered, batch_size=4, keep=KEEP, out=tmp_path / "run")
    assert_same_run(run, vk.validate(Reader(), numbered, batch_size=4, keep=KEEP))


def test_a_different_call_is_refused_by_name_and_the_folder_is_untouched(numbered, tmp_path):
    def reader(sharpness=1.0, name="reader", prompt="Say: {question}"):
        model = Reader(sharpness)
        model.name, model.details = name, {"prompt": prompt}
        return model

    vk.validate(reader(), numbered, batch_size=4, batches=1, out=tmp_path / "run")
    before = contents(tmp_path / "run")
    reworded = numbered.select(numbered.rows["question_id"])
    reworded.rows.loc[0, "question"] = "another question"
    for model, data, options, difference in [
        (reader(2.0), numbered, {}, "weights"),
        (reader(name="other"), numbered, {}, "'reader', now 'other'"),
        (reader(prompt="{question}"), numbered, {}, "prompt"),
        (reader(), reworded, {}, "1 of the 4 requests"),
        (reader(), numbered.shuffle_images(), {}, "the condition"),
        (reader(), numbered, {"keep": "logits"}, "keep"),
    ]:
        with pytest.raises(vk.InputError, match=difference):
            vk.validate(model, data, out=tmp_path / "run", **options)
        assert contents(tmp_path / "run") == before
    with pytest.raises(vk.InputError, match="not empty"):
        vk.validate(reader(), numbered, out=tmp_path)


def test_processes_killed_at_random_moments_end_with_the_rows_of_an_unbroken_run(tmp_path):
    data, stored, moments = numbered_data(tmp_path, questions=1500), 0, random.Random(0)
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
        process = start(command(tmp_path, 3), READER_SECONDS="0.06")
        wait_for_more_rows(tmp_path / "run", stored, process)
        with pytest.raises(vk.InputError, match="Another job"):
            vk.validate(Reader(), data, keep=KEEP, out=tmp_path / "run")
        time.sleep(moments.random())
        process.send_signal(stop)
        finish(process, 130 if stop == signal.SIGINT else -stop)
        run = vk.open_run(tmp_path / "run")
        assert stored < len(run) < len(data)
        stored = len(run)
    finish(start(command(tmp_path, 3)))
    assert_same_run(vk.open_run(tmp_path / "run"), vk.validate(Reader(), data, batch_size=3, keep=KEEP))


@pytest.mark.parametrize("batch_size", [4, 100])
def test_two_ranks_give_the_rows_of_one_even_with_a_single_batch(numbered, tmp_path, batch_size):
    printed = finish(torchrun([*command(tmp_path, batch_size), "--json"]))
    assert json.loads(printed)["accuracy"] == 19 / 23
    assert_same_run(vk.open_run(tmp_path / "run"), vk.validate(Reader(), numbered, batch_size=batch_size, keep=KEEP))


def test_a_script_without_a_folder_gets_the_whole_run_on_every_rank(numbered, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import os
import vqakit as vk
from tests.engine.models import Reader
data = vk.load({str(tmp_path / "numbered.csv")!r}, features={str(tmp_path / "numbered.h5")!r})
vk.validate(Reader(), data, batch_size=4, keep={KEEP}).save({str(tmp_path)!r} + "/rank" + os.environ["RANK"])
try:
    vk.validate(Reader(float(os.environ["RANK"])), data)
except vk.InputError as error:
    print(error)
""")
    assert finish(torchrun([tmp_path / "script.py"], PYTHONPATH=str(ROOT))).count("differ in: the model's weights") == 2
    for rank in range(2):
        assert_same_run(vk.open_run(tmp_path / f"rank{rank}"), vk.validate(Reader(), numbered, batch_size=4, keep=KEEP))


def test_a_data_parallel_training_gives_the_same_weights_with_validation_in_it(numbered, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import torch
import vqakit as vk
torch.distributed.init_process_group("gloo")
data = vk.load({str(tmp_path / "numbered.csv")!r}, features={str(tmp_path / "numbered.h5")!r})
def trained(validating):
    torch.manual_seed(torch.distributed.get_rank())
    net = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout(), torch.nn.Linear(3, 2))
    net.answers = ["0", "1"]
    model, optimiser = torch.nn.parallel.DistributedDataParallel(net), torch.optim.SGD(net.parameters(), 0.1)
    for step in range(3):
        model(torch.randn(8, 3)).square().mean().backward()
        optimiser.step()
        assert not validating or vk.validate(model, data, inputs="features", step=step).complete
    return net.state_dict()
torch.testing.assert_close(trained(True), trained(False), rtol=0, atol=0)
torch.distributed.destroy_process_group()
print("same", flush=True)
""")
    assert finish(torchrun([tmp_path / "script.py"])).count("same") == 2


def test_a_dead_node_fails_the_job_and_another_number_of_ranks_goes_on(numbered, tmp_path):
    def two_nodes(**environment):
        port = free_port()
        return [
            torchrun(command(tmp_path, 2), 1, port, ["--nnodes=2", f"--node-rank={node}"], **environment)
            for node in range(2)
        ]

    expected = vk.validate(Reader(), numbered, batch_size=2, keep=KEEP)
    fatal = int(expected.rows.set_index("question_id").at[110, "batch"])
    for node in two_nodes(READER_DIES_ON_RANK=str(fatal % 2)):
        finish(node, 1)
    stored = set(vk.open_run(tmp_path / "run").batches["batch"])
    assert stored == {number for number in range(12) if number < fatal or number % 2 != fatal % 2}
    finish(torchrun(command(tmp_path, 2), ranks=3))
    assert_same_run(vk.open_run(tmp_path / "run"), expected)


def test_memory_stays_flat_while_outputs_are_stored(tmp_path):
    numbered_data(tmp_path, questions=3200)
    script = f"""
import os, resource, sys, torch, vqakit as vk
if os.fork():  # a new process starts its count of peak memory afresh
    sys.exit(os.wait()[1] != 0)
def model(batch):
    return vk.Prediction(answers=batch.questions, descriptor=torch.ones(len(batch), 65536))
def peak(**options):
    run = vk.validate(model, vk.load({str(tmp_path / "numbered.csv")!r}), batch_size=32, keep="descriptor", **options)
    assert run.outputs("descriptor", [100]).sum() == 65536
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(-peak(out={str(tmp_path / "short")!r}, batches=20) + peak(out={str(tmp_path / "long")!r}))
"""
    # The long run stores 670 MB more than the short one.
    assert int(finish(start(["-c", script]))) < 150e6
