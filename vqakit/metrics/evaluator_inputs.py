"""Turn the scores, labels and weights given to an evaluator into checked NumPy arrays."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from vqakit.errors import InputError, counted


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
