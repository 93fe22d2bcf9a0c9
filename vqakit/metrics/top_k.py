"""Top-k accuracy, at once or batch by batch."""

import math
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from vqakit.errors import InputError, require_positive
from vqakit.metrics.evaluator_inputs import Scored, undefined

_SCORES_AT_A_TIME = 1 << 22


def accuracy(
    scores: ArrayLike,
    labels: ArrayLike,
    *,
    k: int = 1,
    weights: ArrayLike | None = None,
    threshold: float | None = None,
) -> float:
    """Give the share of rows whose label is among their `k` highest scores. Ties go to the lower index.

    `scores` is shaped (N, classes) and `labels` (N,) or (N, 1). One score per row is binary data and needs
    `threshold`, above which the prediction is 1. The label -1, for none of the classes, is wrong.
    Without rows the result is NaN, with a warning. A `k` above the number of classes is refused.

    >>> accuracy([[0.1, 0.9], [0.5, 0.5]], [1, 1])
    0.5
    """
    metric = StreamingAccuracy(k, threshold=threshold)
    metric.update(scores, labels, weights=weights)
    return metric._share()


class StreamingAccuracy:
    """`accuracy` over batches, in constant memory. Every row counts alike, whatever the size of its batch."""

    def __init__(self, k: int = 1, *, threshold: float | None = None) -> None:
        require_positive("k", k)
        if threshold is not None and (not isinstance(threshold, Real) or math.isnan(threshold)):
            raise InputError(f"threshold must be a number, got {threshold!r}")
        if threshold is not None and k != 1:
            raise InputError(f"threshold is for binary data, where k must be 1; got k={k}")
        self.k, self.threshold = k, threshold
        self.reset()

    def reset(self) -> None:
        self._right = self._total = 0.0

    def update(self, scores: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None) -> None:
        """Add a batch. One that is refused changes nothing."""
        scored = Scored.check(scores, labels, weights)
        if len(scored.scores):
            self._right += float(scored.weights[self._hits(scored)].sum())
            self._total += float(scored.weights.sum())

    def merge(self, other: "StreamingAccuracy") -> Self:
        """Add the rows that `other` has seen, and leave `other` as it is."""
        if not isinstance(other, StreamingAccuracy) or (other.k, other.threshold) != (self.k, self.threshold):
            raise InputError(f"{self!r} merges only with one of the same settings, got {other!r}")
        self._right += other._right
        self._total += other._total
        return self

    def compute(self) -> float:
        return self._share()

    def __repr__(self) -> str:
        return f"StreamingAccuracy(k={self.k}, threshold={self.threshold})"

    def _share(self) -> float:
        if not self._total:
            return undefined("accuracy is undefined without any rows of positive weight, so it is NaN", stacklevel=3)
        return self._right / self._total

    def _hits(self, scored: Scored) -> np.ndarray:
        scores, columns = scored.scores, scored.scores.shape[1]
        if self.threshold is not None:
            if columns != 1:
                scored.refuse("threshold is for one score per row")
            return (scores[:, 0] > self.threshold) == scored.classes()
        if columns == 1:
            scored.refuse(
                "one score per row needs threshold=0.5 for probabilities or threshold=0 for logits; "
                "otherwise give a column of scores for each class"
            )
        if self.k > columns:
            scored.refuse(f"k={self.k} is more than the {columns} classes")
        labels = scored.classes()
        if self.k == 1:
            return scores.argmax(axis=1) == labels
        step = max(_SCORES_AT_A_TIME // columns, 1)
        parts = [slice(start, start + step) for start in range(0, len(labels), step)]
        places = np.concatenate([_places(scores[part], labels[part, None]) for part in parts])
        return (places < self.k) & (labels >= 0)


def _places(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Count the classes ranked ahead of each row's label, which is cheaper than sorting."""
    own = np.take_along_axis(scores, labels, axis=1)
    return ((scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < labels))).sum(axis=1)
