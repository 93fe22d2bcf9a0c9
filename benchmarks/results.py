"""`vk.results` on fifty stored runs the size of TextVQA val."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import vqakit as vk
from benchmarks.figures import Figure, median_seconds
from benchmarks.vqa_sized import write_vqa_sized

_QUESTIONS, _MODELS, _SEEDS = 5000, 10, 5


def measure(scratch: Path) -> Iterator[Figure]:
    folder, predictions = write_vqa_sized(scratch / "data", _QUESTIONS)
    data, answers, random = vk.load(folder), pd.read_json(predictions), np.random.default_rng(0)
    for number in range(_MODELS * _SEEDS):
        slipped = answers.assign(answer=answers["answer"].mask(random.random(_QUESTIONS) < number / 100, "unknown"))
        vk.score(slipped, data, name=f"model {number // _SEEDS}", seed=number, out=scratch / f"runs/{number}")
    ours, reading = median_seconds(
        lambda: vk.results(scratch / "runs", progress=False).to_latex(),
        lambda: [pd.read_parquet(path) for path in scratch.glob("runs/*/*.parquet")],
    )
    detail = f"{ours / reading:.1f} x reading their Parquet files with pandas"
    yield Figure("Fifty stored runs to a LaTeX table", ours, "s", at_most=5, detail=detail)
