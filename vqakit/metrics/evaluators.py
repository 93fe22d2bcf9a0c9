"""The checked input of every evaluator, and top-k accuracy. The AUC is in area.py."""

import math
import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from vqakit.errors import InputError, counted, require_positive

_SCORES_AT_A_TIME = 1 << 22


def _without_tensors(values: Any) -> Any:
    # Tensors are known by their methods, so that this package never imports torch.
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16 or float8; float32 holds each of their values exactly.
        return (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy()
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return [_without_tensors(row) for row in values]
    return values


def _as_numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(_without_tensors(values))
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers in rows of equal length: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be real numbers, got values of type {array.dtype}")
    return array


def undefined(message: str, *, stacklevel: int) -> float:
    """Warn and give NaN. `stacklevel` counts from the caller, as in `warnings.warn`."""
    warnings.warn(message, stacklevel=stacklevel + 1)
    return math.nan


@dataclass(frozen=True)
class Scored:
    """Scores shaped (rows, columns) without NaN, and as many rows of labels and of weights.

    The arrays may share memory with what the caller gave.
    """

    scores: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    given_shapes: tuple[tuple[int, ...], tuple[int, ...]]

    @classmethod
    def check(cls, scores: Any, labels: Any, weights: Any = None) -> "Scored":
        scores, labels = _as_numbers("scores", scores), _as_numbers("labels", labels)
        shapes = scores.shape, labels.shape
        if scores.ndim not in (1, 2) or labels.ndim not in (1, 2):
            _refuse("scores and labels must each have one or two axes", shapes)
        if len(scores) != len(labels):
            _refuse(f"scores have {counted(len(scores), 'row')} but labels have {len(labels):,}", shapes)
        scores, labels = (array[:, None] if array.ndim == 1 else array for array in (scores, labels))
        if not scores.shape[1]:
            _refuse("scores need at least one column", shapes)
        scored = cls(scores, labels, _checked_weights(weights, len(scores)), shapes)
        # The maximum is NaN if any score is, and needs no second array of that size.
        if scores.size and np.isnan(scores.max()):
            scored.require(~np.isnan(scores), scores, "scores must not be NaN")
        return scored

    def refuse(self, problem: str) -> NoReturn:
        _refuse(problem, self.given_shapes)

    def require(self, fine: np.ndarray, values: np.ndarray, rule: str) -> None:
        """Refuse the input unless `fine` holds everywhere, naming the first of `values` at fault."""
        if not fine.all():
            row, column = np.unravel_index(fine.argmin(), fine.shape)
            faulty = counted(int((~fine.all(axis=1)).sum()), "row")
            self.refuse(f"{rule}; found {values[row, column]} in row {row} ({faulty} at fault)")

    def classes(self) -> np.ndarray:
        """Give each row's label as a column number, or as 0 or 1 where the scores are one column.

        -1 is the loader's label for an answer that no column stands for. Beside one column it is refused, since there
        it would be the negative class of another convention.
        """
        if self.labels.shape[1] != 1:
            self.refuse("labels must be one class number for each row; take the argmax of one-hot labels")
        last = max(self.scores.shape[1] - 1, 1)
        # A narrow type may be unable to hold the bound.
        labels = self.labels.astype(np.float64)
        valid = (labels >= -(self.scores.shape[1] > 1)) & (labels <= last) & (labels == np.floor(labels))
        self.require(valid, self.labels, f"labels must be whole numbers from 0 to {last}")
        return labels[:, 0].astype(np.intp)

    def positives(self) -> np.ndarray:
        """Give a mask shaped like the scores: whether each row belongs to each column's class."""
        columns = self.scores.shape[1]
        if self.labels.shape[1] == columns:
            self.require((self.labels == 0) | (self.labels == 1), self.labels, "labels must be 0 or 1")
            return self.labels == 1
        if self.labels.shape[1] != 1:
            self.refuse("labels must have one column, or as many as the scores")
        return self.classes()[:, None] == np.arange(columns)


def _refuse(problem: str, shapes: tuple[tuple[int, ...], tuple[int, ...]]) -> NoReturn:
    raise InputError(f"{problem}. In rows and columns, scores are shaped {shapes[0]} and labels {shapes[1]}")


def _checked_weights(weights: Any, rows: int) -> np.ndarray:
    if weights is None:
        return np.ones(rows)
    # A float32 total stops growing at 2**24.
    array = _as_numbers("weights", weights).astype(np.float64)
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(f"weights must be shaped ({rows},), one for each of the rows of scores; got {array.shape}")
    invalid = array[~np.isfinite(array) | (array < 0)]
    if invalid.size:
        raise InputError(f"weights must be finite and not negative, got {invalid[0]}")
    return array.reshape(rows)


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
