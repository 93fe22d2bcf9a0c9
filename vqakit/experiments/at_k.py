"""`pass@k` and `maj@k`: what a model scores with k tries, from runs that are its samples."""

import math
import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from vqakit.errors import InputError
from vqakit.experiments.align import align_scores
from vqakit.experiments.ballots import Ballots, ShapeBallots, ballots_of
from vqakit.experiments.paired import shared_sign
from vqakit.runs.run import Run

_NAME = re.compile(r"(pass|maj)@([1-9]\d{0,5})")
_MOST_SUBSETS, _MOST_SUBSETS_OF_SHAPES = 200, 8


@dataclass(frozen=True)
class AtK:
    """`kind` is "pass" or "maj"."""

    kind: str
    k: int

    def __str__(self) -> str:
        return f"{self.kind}@{self.k}"


def at_k(metric: str | None) -> AtK | None:
    """None for any other metric."""
    found = _NAME.fullmatch(metric or "")
    return AtK(found[1], int(found[2])) if found else None


def too_few_seeds(metric: AtK, most: int) -> InputError:
    return InputError(
        f"{metric} needs {metric.k} runs of a model that differ only in their seed, and the most is {most}. "
        f"Make them with vk.sweep(..., seeds=range({metric.k})), at a temperature above 0."
    )


class Samples:
    """The seeds of one model, on the questions that all of them have scored."""

    def __init__(self, seeds: list[Run]) -> None:
        self._aligned = align_scores(seeds, "pass@k and maj@k", questions="common")
        self._ballots: Ballots | None = None

    def as_one_run(self, metric: AtK) -> Run:
        """A run whose scores are the metric on each question, so that the usual intervals and tests apply."""
        first = self._aligned.runs[0]
        scores = np.full(len(first.run), np.nan)
        scores[first.places] = self._passes(metric.k) if metric.kind == "pass" else self._majorities(metric.k)
        grades = first.run.grades.assign(score=first.run.units.spread(scores))
        return first.run.current().changed(grades=grades, header=first.run.header.replace(totals={}))

    def _passes(self, k: int) -> np.ndarray:
        """The mean, over all ways to take k of the n samples, of the best score among them.

        The i-th worst sample is the best of C(i - 1, k - 1) of the C(n, k) ways. For c right samples these add up to
        1 - C(n - c, k) / C(n, k), the unbiased estimator of Chen et al. (2021, arXiv:2107.03374).
        """
        better = shared_sign([placed.run for placed in self._aligned.runs], "accuracy")
        worst_first = better * np.sort(better * self._aligned.scores, axis=0)
        size = len(worst_first)
        weights = np.array([math.comb(rank, k - 1) / math.comb(size, k) for rank in range(size)])
        return np.minimum(weights @ worst_first, 1)

    def _majorities(self, k: int) -> np.ndarray:
        """The mean score of the vote of k samples."""
        lineup = self._aligned.runs
        self._ballots = self._ballots or ballots_of(lineup)
        most = _MOST_SUBSETS_OF_SHAPES if isinstance(self._ballots, ShapeBallots) else _MOST_SUBSETS
        subsets = _subsets(len(lineup), k, most)
        of_vote = np.full(len(lineup[0].run), np.nan)
        total = np.zeros(len(lineup[0].places))
        for subset in subsets:
            of_vote[lineup[0].places] = self._ballots.scores(subset)
            total += lineup[0].run.units.reduce(of_vote)[lineup[0].places]
        return total / len(subsets)


def _subsets(size: int, k: int, most: int) -> list[np.ndarray]:
    """All of them, or where they are too many, some at random. They are seeded, so a figure never changes."""
    if k == 1 or math.comb(size, k) <= most:
        return list(map(np.array, combinations(range(size), k)))
    random = np.random.default_rng(0)
    return [random.permutation(size)[:k] for _ in range(most)]
