"""Which questions to ask next: all that remain, or random images until the accuracy is known well enough."""

from itertools import count

import numpy as np

from vqakit.engine.asker import Plan
from vqakit.engine.tally import Tally
from vqakit.errors import InputError
from vqakit.metrics.intervals import ClusteredMeans

# With fewer, an interval can be narrow by luck.
_FEWEST_CLUSTERS = 30


def plan_batches(order: np.ndarray, tally: Tally, batch_size: int, batches: int | None) -> Plan:
    """Failed requests keep their batch. The rest take the lowest free numbers, so they fill a stopped job's gaps."""
    failed, remaining = order[tally.failed[order]], order[tally.batch[order] < 0]
    plan = [(int(number), failed[tally.batch[failed] == number]) for number in np.unique(tally.batch[failed])]
    taken = set(np.unique(tally.batch).tolist())
    free = (number for number in count() if number not in taken)
    plan += [(next(free), remaining[start : start + batch_size]) for start in range(0, len(remaining), batch_size)]
    return [(number, positions) for number, positions in plan if batches is None or number < batches]


class RandomRounds:
    """Whole clusters in a seeded random order. Any start of that order is a fair sample, and nothing else is."""

    def __init__(self, order: np.ndarray, clusters: np.ndarray, precision: float, seed: int = 0) -> None:
        if not isinstance(precision, int | float | np.floating) or not 0 < precision < 0.5:
            raise InputError(f"precision is a fraction such as 0.02, for 2 points either way; got {precision!r}")
        self.precision, self._clusters = precision, clusters
        turn = np.random.default_rng(seed).permutation(clusters.max() + 1)[clusters]
        self.order = order[np.argsort(turn[order], kind="stable")]
        self._ends = np.concatenate([[0], np.cumsum(np.bincount(turn))])

    def sample(self, asked: np.ndarray) -> np.ndarray:
        """The positions of the longest start of the order, in whole clusters, that has been asked."""
        return self.order[: self._ends[self._clusters_done(asked)]]

    def interval(self, asked: np.ndarray, scores: np.ndarray) -> tuple[float, float, float]:
        chosen = self.sample(asked)
        return accuracy_interval(scores[chosen], self._clusters[chosen])

    def next_round(self, asked: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, int]:
        """The sample after one more round, and a guess at its final size. It grows no more once it is enough."""
        done, last = self._clusters_done(asked), len(self._ends) - 1
        mean, low, high = self.interval(asked, scores)
        reach = max(mean - low, high - mean) / self.precision if done >= _FEWEST_CLUSTERS else np.nan
        if np.isnan(reach):
            return self.order[: self._ends[min(max(2 * done, _FEWEST_CLUSTERS), last)]], len(self.order)
        # The width falls with the root of the size. Going half of the way each time wastes few requests.
        needed = done * max(reach, 1) ** 2
        goal = done if reach <= 1 else int(done + max(min((needed - done) / 2, 2 * done), done / 100, 4))
        return self.order[: self._ends[min(goal, last)]], int(self._ends[min(max(int(needed), goal), last)])

    def _clusters_done(self, asked: np.ndarray) -> int:
        first_gap = int(np.argmin(np.append(asked[self.order], False)))
        return int(np.searchsorted(self._ends, first_gap, side="right")) - 1


def accuracy_interval(scores: np.ndarray, clusters: np.ndarray) -> tuple[float, float, float]:
    means = ClusteredMeans.of(scores, clusters)
    low, high = means.score_interval()
    return float(means.mean[0]), float(low[0]), float(high[0])
