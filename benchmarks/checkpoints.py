"""A hundred checkpoints of 20,000 questions: the time and memory to open them as curves, and their size on disk."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import vqakit as vk
from benchmarks.figures import Figure, median_seconds, python
from benchmarks.vqa_sized import write_vqa_sized

_QUESTIONS, _STEPS = 20_000, 100
_IN_A_NEW_PROCESS = """
import json, re, sys, time
import vqakit as vk
from vqakit.experiments.checkpoints import Checkpoints

start = time.perf_counter()
steps = Checkpoints(sys.argv[1], progress=False)
assert len(steps.rows) == 100
curves = time.perf_counter()
steps.best, steps.questions, steps.curves("answer_type")
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([curves - start, time.perf_counter() - curves, peak * 1024 / 1e9]))
"""


def measure(scratch: Path) -> Iterator[Figure]:
    folder, predictions = write_vqa_sized(scratch / "data", _QUESTIONS)
    data, random, replies = vk.load(folder), np.random.default_rng(0), 0
    answers = pd.read_json(predictions).set_index("question_id")["answer"]
    for step in range(_STEPS):
        slipped = answers.mask(random.random(_QUESTIONS) < 0.5 - step / 250, random.permutation(answers.to_numpy()))

        def model(batch: vk.Batch, given: pd.Series = slipped) -> vk.Prediction:
            texts = given[batch.question_ids].tolist()
            return vk.Prediction(answers=texts, confidence=random.random(len(batch), dtype=np.float32))

        run = vk.validate(model, data, step=step, out=scratch / f"runs/{step}", batch_size=4096, progress=False)
        run.rows[["prediction", "confidence"]].to_parquet(alone := io.BytesIO(), compression="zstd")
        replies += alone.getbuffer().nbytes
    files = {path.stat().st_ino: path.stat().st_size for path in (scratch / "runs").rglob("*") if path.is_file()}
    curves, rest, peak = np.median(
        [json.loads(python("-c", _IN_A_NEW_PROCESS, scratch / "runs").stdout) for _ in range(3)], axis=0
    )
    (reading,) = median_seconds(lambda: [pd.read_parquet(path) for path in scratch.glob("runs/*/replies*.parquet")])
    detail = f"{curves / reading:.1f} x reading their replies with pandas"
    yield Figure("A hundred checkpoints to curves", curves, "s", at_most=3, detail=detail)
    yield Figure("Then the best step, each question's course, and curves by type", rest, "s")
    yield Figure("Peak memory for all that", peak, "GB", at_most=1)
    stored = sum(files.values())
    detail = f"{stored / 1e6:.1f} MB"
    yield Figure(
        "Their size on disk", stored / replies, "x answers and confidences in Parquet", at_most=1.5, detail=detail
    )
