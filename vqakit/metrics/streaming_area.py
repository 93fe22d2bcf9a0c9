"""The area under a curve, batch by batch."""

from collections import deque
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from vqakit.errors import InputError, counted, require_positive
from vqakit.metrics.area import Ranking, averaged_area, check_options, checked_ranking
from vqakit.metrics.evaluator_inputs import Scored, undefined


class StreamingAUC:
    """`auc` over batches: the same value as for all their rows at once.

    The exact form keeps every score. With `num_thresholds` it keeps only the weight in each bucket, so memory does
    not grow with the rows. With `window`, only that many of the latest batches count.
    """

    def __init__(
        self,
        curve: str = "roc",
        num_thresholds: int | None = None,
        window: int | None = None,
        *,
        average: str | None = "macro",
    ) -> None:
        check_options(curve, num_thresholds, average)
        if window is not None:
            require_positive("window", window)
        self.curve, self.num_thresholds, self.average = curve, num_thresholds, average
        self.window = None if window is None else int(window)
        self.reset()

    def reset(self) -> None:
        self._classes: int | None = None
        # Rankings, or histograms shaped (classes, 2, buckets) of negative and positive weight. A window keeps its
        # batches apart, because taking a batch off a running total would leave rounding errors behind.
        self._parts: deque[Any] = deque(maxlen=self.window)

    def update(self, scores: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None) -> None:
        """Add a batch. One that is refused, or that has no rows, changes nothing."""
        scored = Scored.check(scores, labels, weights)
        rows, classes = scored.scores.shape
        if not rows:
            return
        if self._classes not in (None, classes):
            scored.refuse(f"earlier batches had {counted(self._classes or 0, 'column')} of scores")
        ranking = checked_ranking(scored, self.num_thresholds)
        self._classes = classes
        if self.num_thresholds is None:
            # The caller may reuse its buffer for the next batch.
            self._parts.append(ranking._replace(scores=ranking.scores.copy()))
        else:
            cells = np.arange(classes), ranking.positives.astype(np.intp), ranking.scores
            np.add.at(self._open_histogram((classes, 2, int(self.num_thresholds) + 1)), cells, ranking.weights[:, None])

    def merge(self, other: "StreamingAUC") -> Self:
        """Add the batches that `other` holds, as if they came next, and leave `other` as it is."""
        if not isinstance(other, StreamingAUC) or other._settings() != self._settings():
            raise InputError(f"{self!r} merges only with one of the same settings, got {other!r}")
        if self._classes and other._classes and self._classes != other._classes:
            raise InputError(f"cannot merge scores of {counted(other._classes, 'column')} into {self._classes}")
        self._classes = self._classes or other._classes
        for part in list(other._parts):
            if self.num_thresholds is None:
                self._parts.append(part)
            else:
                histogram = self._open_histogram(part.shape)
                histogram += part
        return self

    def compute(self) -> Any:
        """Give a float, or with `average=None` and several classes an array."""
        if self._classes is None:
            return undefined(f"{self.curve.upper()} AUC is undefined without any rows, so it is NaN", stacklevel=2)
        if self.num_thresholds is None:
            ranking = Ranking(*(np.concatenate(arrays) for arrays in zip(*self._parts, strict=True)))
            return averaged_area(self._classes, ranking.column, ranking.pooled, self.curve, self.average)
        total: Any = sum(self._parts)
        return averaged_area(
            self._classes,
            lambda index: _as_ranking(total[index]),
            lambda: _as_ranking(total.sum(axis=0)),
            self.curve,
            self.average,
        )

    def __repr__(self) -> str:
        return f"StreamingAUC({', '.join(f'{name}={value!r}' for name, value in self._settings().items())})"

    def _settings(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("curve", "num_thresholds", "window", "average")}

    def _open_histogram(self, shape: tuple[int, ...]) -> np.ndarray:
        """Give the histogram that the next batch is added to."""
        if self.window or not self._parts:
            self._parts.append(np.zeros(shape))
        return self._parts[-1]


def _as_ranking(histogram: np.ndarray) -> Ranking:
    """Let one weighted row stand for the negatives of each bucket, and one for its positives."""
    positive, bucket = np.nonzero(histogram)
    return Ranking(bucket[:, None], positive[:, None] == 1, histogram[positive, bucket])
