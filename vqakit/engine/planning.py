"""Which questions to ask next, and how many at once: all that remain, or random images until the accuracy is known."""

import threading
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vqakit.engine.asker import Plan
from vqakit.engine.batching import Grouping
from vqakit.errors import InputError, require_positive
from vqakit.metrics.intervals import ClusteredMeans
from vqakit.models.traits import traits_of
from vqakit.runs.store.replies import FAILED, Answered, stacked

# With fewer, an interval can be narrow by luck.
_FEWEST_CLUSTERS = 30
_MARGIN = 1.25
_DEFAULT_BATCH_SIZE = 128


def choose_batch_size(model: Any, batch_size: int | None, batches: int | None) -> int:
    if batch_size is None:
        asked = getattr(model, "batch_size", None)
        batch_size = asked if isinstance(asked, int) else _DEFAULT_BATCH_SIZE
        batch_size = min(batch_size, traits_of(model).largest_default_batch or batch_size)
    require_positive("batch_size", batch_size)
    if batches is not None:
        require_positive("batches", batches)
    return int(batch_size)


class Tally:
    """How far a validation has come. Replies are graded when somebody looks, which is safe from any thread.

    Args:
        watched: whether anybody will look. If not, no reply is held.

    Attributes:
        batch: for each question of the data set; -1 until it has been asked.
        failed: the questions whose request failed.
        count: how many have been asked in this job, or answered before it.
    """

    def __init__(self, size: int, *, watched: bool) -> None:
        self.batch = np.full(size, -1)
        self.failed = np.zeros(size, dtype=bool)
        self.cost = np.full(size, np.nan)
        self.count = 0
        self._watched = watched
        self._score = np.full(size, np.nan)
        self._grading = threading.Lock()
        self._ungraded: list[Answered] = []
        self._stored: tuple[pd.DataFrame, np.ndarray] | None = None

    @property
    def asked(self) -> np.ndarray:
        return self.batch >= 0

    @property
    def answered(self) -> np.ndarray:
        return self.asked & ~self.failed

    def start_from(self, replies: pd.DataFrame, positions: np.ndarray) -> None:
        if self._watched:
            self._stored = replies, positions
        self._note(positions, replies["batch"].fillna(0).to_numpy(dtype=int), replies["status"], replies["cost"])
        self.count = int(self.answered.sum())

    def add(self, answered: Answered) -> None:
        if self._watched:
            self._ungraded.append(Answered(answered.number, answered.positions, answered.columns))
        self._note(answered.positions, answered.number, answered.columns["status"], answered.columns["cost"])
        self.count += len(answered.positions)

    def scores(self, grade: Callable[[pd.DataFrame, np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Which questions are answered, and a score for each question of the data set."""
        with self._grading:
            answered = self.answered
            size = len(self._ungraded)
            fresh = stacked(self._ungraded[:size]) if size else None
            for replies, positions in filter(None, [self._stored, fresh]):
                self._score[positions] = grade(replies, positions)
            self._stored = None
            del self._ungraded[:size]
            return answered, self._score.copy()

    def _note(self, positions: np.ndarray, number: int | np.ndarray, status: ArrayLike, cost: ArrayLike) -> None:
        self.cost[positions] = np.asarray(cost, dtype=float)
        self.failed[positions] = np.asarray(status, dtype=object) == FAILED
        self.batch[positions] = number


def plan_batches(order: np.ndarray, tally: Tally, batch_size: int, batches: int | None) -> Plan:
    """New batches take the lowest free numbers, so they fill a stopped job's gaps.

    Failed requests keep their batch. They come last, since many that fail again in a row would stop the job.
    """
    failed, remaining = order[tally.failed[order]], order[tally.batch[order] < 0]
    again = [(int(number), failed[tally.batch[failed] == number]) for number in np.unique(tally.batch[failed])]
    taken = set(np.unique(tally.batch).tolist())
    free = (number for number in count() if number not in taken)
    plan = [(next(free), remaining[start : start + batch_size]) for start in range(0, len(remaining), batch_size)]
    return [(number, positions) for number, positions in plan + again if batches is None or number < batches]


class Rounds:
    """Which questions a job asks, in one round: all of them, or those of every nth cluster."""

    def __init__(self, grouping: Grouping, shard: tuple[int, int] | None = None) -> None:
        index, count = shard or (0, 1)
        self.order = grouping.order[grouping.clusters[grouping.order] % count == index]
        self._clusters = grouping.clusters

    def sample(self, asked: np.ndarray) -> np.ndarray:
        """The positions of those asked questions that count."""
        return np.flatnonzero(asked)

    def interval(self, asked: np.ndarray, scores: np.ndarray) -> tuple[float, float, float]:
        chosen = self.sample(asked)
        return accuracy_interval(scores[chosen], self._clusters[chosen])

    def next_round(self, asked: np.ndarray, scores: Callable[[], np.ndarray]) -> tuple[np.ndarray, int]:
        """The questions after one more round, and a guess at their final number."""
        return self.order, len(self.order)


def rounds_for(grouping: Grouping, precision: float | None, at_least: int, shard: tuple[int, int] | None) -> Rounds:
    require_precision(precision)
    return Rounds(grouping, shard) if precision is None else RandomRounds(grouping, precision, at_least=at_least)


def require_precision(precision: object) -> None:
    if precision is not None and not (isinstance(precision, int | float | np.floating) and 0 < precision < 0.5):
        raise InputError(f"precision is a fraction such as 0.02, for 2 points either way; got {precision!r}")


class RandomRounds(Rounds):
    """Whole clusters in a seeded random order. Any start of that order is a fair sample, and nothing else is."""

    def __init__(self, grouping: Grouping, precision: float, seed: int = 0, at_least: int = 0) -> None:
        super().__init__(grouping)
        self.precision = precision
        order, clusters = grouping.order, grouping.clusters
        turn = np.random.default_rng(seed).permutation(clusters.max() + 1)[clusters]
        self.order = order[np.argsort(turn[order], kind="stable")]
        self._ends = np.concatenate([[0], np.cumsum(np.bincount(turn))])
        self._at_least = int(np.searchsorted(self._ends, min(at_least, len(order))))
        self._last = len(self._ends) - 1
        self._goal = self._last

    def sample(self, asked: np.ndarray) -> np.ndarray:
        """The positions of the longest start of the latest round, in whole clusters, that has been asked."""
        return self._first(min(self._clusters_done(asked), self._goal))

    def next_round(self, asked: np.ndarray, scores: Callable[[], np.ndarray]) -> tuple[np.ndarray, int]:
        """The sample after one more round, and a guess at its final size. It grows no more once it is enough.

        The rounds are gone through from the first, so that stored answers spare requests and decide nothing.
        """
        done = self._clusters_done(asked)
        known = scores()
        reached = 0
        goal, expected = self._round_after(reached, known)
        while reached < goal <= done:
            reached = goal
            goal, expected = self._round_after(reached, known)
        self._goal = goal
        return self._first(goal), int(self._ends[expected])

    def _round_after(self, done: int, scores: np.ndarray) -> tuple[int, int]:
        """How many clusters the next round ends with, and how many the last one is expected to."""
        if done < self._at_least:
            return self._at_least, self._at_least
        reach = self._reach(done, scores) if done >= _FEWEST_CLUSTERS else np.nan
        if np.isnan(reach):
            return min(max(2 * done, _FEWEST_CLUSTERS), self._last), self._last
        if reach <= 1:
            return done, done
        # The width falls with the root of the size. Going half of the way each time wastes few requests.
        needed = done * reach**2
        goal = int(done + max(min((needed - done) / 2, 2 * done), done / 100, 4))
        return min(goal, self._last), min(max(int(needed), goal), self._last)

    def _reach(self, clusters: int, scores: np.ndarray) -> float:
        """How far the interval of the first clusters reaches, as a multiple of the precision."""
        chosen = self._first(clusters)
        mean, low, high = accuracy_interval(scores[chosen], self._clusters[chosen])
        return max(mean - low, high - mean) / self.precision

    def _first(self, clusters: int) -> np.ndarray:
        return self.order[: self._ends[clusters]]

    def _clusters_done(self, asked: np.ndarray) -> int:
        first_gap = int(np.argmin(np.append(asked[self.order], False)))
        return int(np.searchsorted(self._ends, first_gap, side="right")) - 1


def enough_for_any_accuracy(scores: np.ndarray, clusters: np.ndarray, precision: float) -> int:
    """About how many questions give this precision at 50%, where intervals are widest, if they cluster as these do."""
    means = ClusteredMeans.of(scores, clusters)
    spread = float(means.mean[0] * (1 - means.mean[0]))
    design_effect = max(float(means.variance()[0] * means.questions[0]) / spread, 1) if spread > 0 else 1
    return int(_MARGIN * design_effect * (1.96 / precision) ** 2 / 4)


def accuracy_interval(scores: np.ndarray, clusters: np.ndarray) -> tuple[float, float, float]:
    means = ClusteredMeans.of(scores, clusters)
    low, high = means.score_interval()
    return float(means.mean[0]), float(low[0]), float(high[0])
