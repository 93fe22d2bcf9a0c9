"""A run's descriptors, and the questions that they show to be alike."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.errors import InputError, name_some, require_positive
from vqakit.runs.run import Run, require_run

_VALUES_AT_ONCE = 16_000_000
_MOST_HELD = 64_000_000


class Descriptors:
    """Reads them a stretch of rows at a time, flat and of length 1, so that a product of two is their cosine."""

    def __init__(self, run: Run, call: str) -> None:
        require_run(run, call)
        if "descriptor" not in run.kept.names or not len(run):
            raise InputError(f'{call} needs descriptors, and {run.name} has none. Validate with keep="descriptor".')
        self._run = run
        self.width = run.kept.read("descriptor", np.zeros(1, dtype=np.int64)).size
        self.small = len(run) * self.width <= _MOST_HELD
        self._held: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._run)

    def stretches(self) -> Iterable[np.ndarray]:
        if self.small and not self._held:
            self._held = list(self._read_all())
        return self._held or self._read_all()

    def nearest(self, place: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of the `k` most similar other rows, and their cosines."""
        (own,) = self._read(np.array([place]))
        cosines = np.concatenate([stretch @ own for stretch in self.stretches()])
        order = np.argsort(-cosines, kind="stable")[: k + 1]
        order = order[order != place][:k]
        return order, cosines[order].astype(float).clip(-1, 1)

    def _read_all(self) -> Iterator[np.ndarray]:
        step = max(_VALUES_AT_ONCE // max(self.width, 1), 1)
        return (self._read(np.arange(start, min(start + step, len(self)))) for start in range(0, len(self), step))

    def _read(self, places: np.ndarray) -> np.ndarray:
        values = self._run.kept.read("descriptor", places).reshape(len(places), -1).astype(np.float32, copy=False)
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))
        if (broken := ~np.isfinite(lengths)).any():
            ids = self._run.table["question_id"].iloc[places[broken]]
            raise InputError(f"The descriptors are NaN or infinite for the question ids {name_some(ids)}")
        values /= np.where(lengths > 0, lengths, 1).astype(np.float32)[:, None]
        return values


def neighbours(run: Run, question_id: Any, k: int = 10) -> pd.DataFrame:
    """The `k` other questions whose descriptors have the highest cosine with this one's, as `similarity`."""
    descriptors, table = Descriptors(run, "neighbours"), run.table
    require_positive("k", k)
    if not np.isscalar(question_id):
        raise InputError(f"neighbours takes one question id, got {question_id!r:.80}")
    (place,) = np.flatnonzero(mask_of(table, [question_id]))
    places, cosines = descriptors.nearest(int(place), k)
    found = table[["question_id", "question", "answers", "prediction", "score"]].iloc[places].reset_index(drop=True)
    found.insert(1, "similarity", cosines)
    return found
