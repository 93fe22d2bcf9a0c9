"""How far a validation has come. Replies are graded when somebody looks, and never by the loop that asks for them."""

import threading
from collections.abc import Callable

import numpy as np
import pandas as pd

from vqakit.runs.store.replies import FAILED, Answered, stacked


class Tally:
    """Safe to read from any thread.

    Attributes:
        batch: for each question of the data set; -1 until it has been asked.
        failed: the questions whose request failed.
        count: how many have been asked in this job, or answered before it.
    """

    def __init__(self, size: int, grade: Callable[[pd.DataFrame, np.ndarray], np.ndarray]) -> None:
        self.batch, self.failed, self.count = np.full(size, -1), np.zeros(size, dtype=bool), 0
        self._score, self._cost = np.full((2, size), np.nan)
        self._grade, self._grading = grade, threading.Lock()
        self._ungraded: list[Answered] = []
        self._stored: tuple[pd.DataFrame, np.ndarray] | None = None

    @property
    def answered(self) -> np.ndarray:
        return (self.batch >= 0) & ~self.failed

    def start_from(self, replies: pd.DataFrame, positions: np.ndarray) -> None:
        self._stored = replies, positions
        self._note(
            positions,
            replies["batch"].fillna(0).to_numpy(dtype=int),
            replies["status"].to_numpy(),
            replies["cost"].to_numpy(),
        )
        self.count = int(self.answered.sum())

    def add(self, answered: Answered) -> None:
        self._ungraded.append(Answered(answered.number, answered.positions, answered.columns))
        self._note(answered.positions, answered.number, answered.columns["status"], answered.columns["cost"])
        self.count += len(answered.positions)

    def scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Which questions are answered, and a score for each question of the data set."""
        with self._grading:
            answered, size = self.answered, len(self._ungraded)
            fresh = stacked(self._ungraded[:size]) if size else None
            for replies, positions in filter(None, [self._stored, fresh]):
                self._score[positions] = self._grade(replies, positions)
            self._stored, self._ungraded[:size] = None, []
            return answered, self._score.copy()

    def costs(self) -> np.ndarray:
        return self._cost

    def _note(self, positions: np.ndarray, number: int | np.ndarray, status: np.ndarray, cost: np.ndarray) -> None:
        self._cost[positions], self.failed[positions], self.batch[positions] = cost, status == FAILED, number
