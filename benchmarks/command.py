"""The whole command against lmms-eval's, on one Parquet file of photographs and one mock server.

It needs lmms-eval with its dependencies, which `make` does not install. `LMMS_EVAL_PYTHON` names that Python.
"""

import io
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import datasets
import numpy as np
from PIL import Image

from benchmarks.figures import Figure
from benchmarks.scoring import PEAK
from benchmarks.served import mock_server

_PHOTOGRAPHS = 600
_CONCURRENCY = 32
_TASK = """
task: photographs
dataset_path: parquet
dataset_kwargs: {{data_files: {{test: {file}}}}}
test_split: test
output_type: generate_until
doc_to_visual: !function photographs.images
doc_to_text: question
doc_to_target: answer
generation_kwargs: {{max_new_tokens: 16}}
metric_list: [{{metric: exact_match, aggregation: mean, higher_is_better: true}}]
"""


def _write_task(folder: Path) -> Path:
    random = np.random.default_rng(0)
    images = []
    for _ in range(_PHOTOGRAPHS):
        buffer = io.BytesIO()
        noise = Image.fromarray(random.integers(256, size=(240, 320, 3), dtype=np.uint8))
        noise.resize((640, 480)).save(buffer, "JPEG", quality=80)
        images.append({"bytes": buffer.getvalue(), "path": None})
    questions = [f"Question {number} ?" for number in range(_PHOTOGRAPHS)]
    table = datasets.Dataset.from_dict({"question": questions, "answer": ["yes"] * _PHOTOGRAPHS, "image": images})
    table.cast_column("image", datasets.Image()).to_parquet(folder / "test.parquet")
    (folder / "photographs.py").write_text("def images(doc):\n    return [doc['image'].convert('RGB')]\n")
    (folder / "photographs.yaml").write_text(_TASK.format(file=folder / "test.parquet"))
    return folder / "test.parquet"


def _seconds_and_megabytes(command: list[object], environment: dict[str, str]) -> tuple[float, float]:
    began = time.perf_counter()
    launched = [sys.executable, "-c", PEAK, *map(str, command)]
    done = subprocess.run(launched, env=os.environ | environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - began, int(done.stdout) / 1e6


def measure(scratch: Path) -> Iterator[Figure]:
    if not (their_python := os.environ.get("LMMS_EVAL_PYTHON")):
        print("Set LMMS_EVAL_PYTHON to compare with lmms-eval's command")
        return
    file = _write_task(scratch)
    environment = {"LMMS_IMAGE_ENCODE_FORMAT": "JPEG", "HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch / "cache")}
    ours, theirs = [], []
    with mock_server(np.full(_PHOTOGRAPHS, 0.2)) as url:
        for trial in range(3):
            command = [sys.executable, "-m", "vqakit", "validate", file, "--model", "openai:mock", "--base-url", url]
            command += ["--concurrency", _CONCURRENCY, "--out", scratch / f"run-{trial}"]
            ours.append(_seconds_and_megabytes(command, environment))
            arguments = f"model=mock,base_url={url},api_key=none,num_concurrent={_CONCURRENCY}"
            command = [their_python, "-m", "lmms_eval", "--model", "openai", "--model_args", arguments]
            command += ["--tasks", "photographs", "--include_path", scratch, "--log_samples"]
            theirs.append(_seconds_and_megabytes([*command, "--output_path", scratch / f"log-{trial}"], environment))
            # lmms-eval exits with 0 after an error too.
            assert any((scratch / f"log-{trial}").rglob("*samples*.jsonl"))
    seconds, megabytes = map(median, zip(*ours, strict=True))
    their_seconds, their_megabytes = map(median, zip(*theirs, strict=True))
    detail = f"{seconds:.1f} s against {their_seconds:.1f} s"
    yield Figure("The whole command", their_seconds / seconds, "times as fast", at_least=3.5, detail=detail)
    detail = f"{megabytes:.0f} MB against {their_megabytes:.0f} MB"
    yield Figure("Its peak memory", megabytes / their_megabytes, "of lmms-eval's", at_most=1, detail=detail)
