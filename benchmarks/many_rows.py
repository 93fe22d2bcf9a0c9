"""`vk.validate` with `out=` on two million questions, against pandas reading, joining and grouping the same."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

import vqakit as vk
from benchmarks.figures import Figure, median_seconds

_QUESTIONS = 2_000_000


def measure(scratch: Path) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    words = np.array([f"word{number}" for number in range(3000)], dtype=object)
    truth = random.integers(len(words), size=_QUESTIONS)
    guesses = words[np.where(random.random(_QUESTIONS) < 0.6, truth, random.permutation(truth))]
    ids = np.arange(_QUESTIONS)
    questions = {
        "question_id": ids,
        "image_id": ids // 5,
        "question": "What is the " + words[random.permutation(truth)] + " by the " + words[ids % 2999] + "?",
        "answer": words[truth],
        "question_type": words[random.integers(65, size=_QUESTIONS)],
    }
    pd.DataFrame(questions).to_parquet(scratch / "questions.parquet")
    pd.DataFrame({"question_id": ids, "prediction": guesses}).sample(frac=1).to_parquet(scratch / "replies.parquet")
    data, folders = vk.load(scratch / "questions.parquet"), count()

    def with_pandas() -> None:
        rows = pd.read_parquet(scratch / "questions.parquet").merge(pd.read_parquet(scratch / "replies.parquet"))
        (rows["answer"] == rows["prediction"]).groupby(rows["question_type"]).mean()

    def with_vqakit() -> None:
        out = scratch / f"run-{next(folders)}"
        vk.validate(lambda batch: guesses[batch.question_ids].tolist(), data, out=out, progress=False)

    ours, theirs = median_seconds(with_vqakit, with_pandas)
    detail = f"{ours:.1f} s against {theirs:.1f} s"
    yield Figure("Validating 2 million questions with out=", ours / theirs, "times pandas", at_most=12, detail=detail)
