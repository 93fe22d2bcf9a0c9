"""Runs that are large in rows or in number."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import vqakit as vk
from benchmarks.figures import Figure, median_seconds
from benchmarks.vqa_sized import write_vqa_sized

_MANY_ROWS = 2_000_000
_VOTED_QUESTIONS = 5000


def measure(scratch: Path) -> Iterator[Figure]:
    yield report_on_many_rows(scratch)
    yield vote_over_many_runs()


def report_on_many_rows(scratch: Path) -> Figure:
    data, predictions = write_vqa_sized(scratch / "data", _MANY_ROWS)
    answers = pd.read_json(predictions).assign(confidence=np.random.default_rng(0).random(_MANY_ROWS))
    folder = vk.score(answers, vk.load(data)).save(scratch / "many")

    def with_pandas() -> None:
        questions, replies, grades = (
            pd.concat(map(pd.read_parquet, sorted(folder.glob(f"{name}-*.parquet"))))
            for name in ("questions", "replies", "grades")
        )
        rows = questions.merge(replies, on="__position").merge(grades, on="__position")
        rows.groupby("question_type")["score"].mean()

    (baseline,) = median_seconds(with_pandas)
    start = time.perf_counter()
    vk.write_report(vk.open_run(folder), scratch / "report.html", progress=False)
    seconds = time.perf_counter() - start
    name = "Opening and reporting on 2 million rows"
    return Figure(name, seconds / baseline, "x pandas", at_most=20, detail=f"{seconds:.0f} s against {baseline:.1f} s")


def vote_over_many_runs() -> Figure:
    """Half of all answers are ones that hardly any other run gives, which is the hard case."""
    random = np.random.default_rng(0)
    data = vk.load(pd.DataFrame({"question": [f"What is {n}?" for n in range(_VOTED_QUESTIONS)], "answer": "thing0"}))

    def sampled(seed: int) -> vk.Run:
        numbers = random.integers(1000, size=len(data)) * random.integers(2, size=len(data))
        return vk.score({key: f"thing{number}" for key, number in enumerate(numbers)}, data, name="m", seed=seed)

    runs = list(map(sampled, range(200)))
    hundred, two_hundred = median_seconds(lambda: vk.vote(runs[:100]), lambda: vk.vote(runs))
    detail = f"{hundred:.1f} s for 100 runs of {_VOTED_QUESTIONS:,} questions"
    return Figure("A vote over twice the runs", two_hundred / hundred, "x the time", at_most=2.4, detail=detail)
