"""ROC and precision-recall curves, and the area under them."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from vqakit.errors import InputError, counted, name_some, require_choice, require_positive
from vqakit.metrics.evaluators import Scored, undefined

# Buckets are found in float32, which cannot tell more apart.
_MOST_THRESHOLDS = 1 << 24
_NEEDS = {"roc": "a positive and a negative row", "pr": "a positive row"}


class Ranking(NamedTuple):
    """Scores and a mask of positives, both shaped (rows, classes), and a weight for each row."""

    scores: np.ndarray
    positives: np.ndarray
    weights: np.ndarray

    def column(self, index: int) -> "Ranking":
        return Ranking(self.scores[:, [index]], self.positives[:, [index]], self.weights)

    def pooled(self) -> "Ranking":
        weights = np.repeat(self.weights, self.scores.shape[1])
        return Ranking(self.scores.reshape(-1, 1), self.positives.reshape(-1, 1), weights)


@overload
def auc(
    scores: ArrayLike,
    labels: ArrayLike,
    *,
    curve: str = ...,
    weights: ArrayLike | None = ...,
    num_thresholds: int | None = ...,
    average: Literal["macro", "weighted", "micro"] = ...,
) -> float: ...
@overload
def auc(
    scores: ArrayLike,
    labels: ArrayLike,
    *,
    curve: str = ...,
    weights: ArrayLike | None = ...,
    num_thresholds: int | None = ...,
    average: str | None,
) -> float | np.ndarray: ...
def auc(
    scores: ArrayLike,
    labels: ArrayLike,
    *,
    curve: str = "roc",
    weights: ArrayLike | None = None,
    num_thresholds: int | None = None,
    average: str | None = "macro",
) -> float | np.ndarray:
    """Give the area under the ROC curve, or with `curve="pr"` the average precision.

    One score per row is binary data. Scores shaped (N, classes) rank each class against the rest, with class
    numbers or a mask of the same shape as labels; `average` is "macro", "weighted", "micro", or None for an array.
    Scores are ranked as they are, never squashed. `num_thresholds` first puts scores from 0 to 1 into that many
    buckets, and one more for 1 itself. A class whose area is undefined is NaN, warned of, and left out of averages.

    The macro average is the mean of the classes' areas, the weighted one weights them by their positive rows, and the
    micro one is one area over all pairs of row and class. A mask of 0 and 1 gives multilabel data. The label -1 is a
    negative of every class. To be defined, ROC needs a positive and a negative row, and PR a positive one.

    `num_thresholds=T` replaces each score by `floor(score * T)` in float32, which gives Paddle's ROC value. T is at
    most 2²⁴. Scores in one bucket tie, so use the exact form where they crowd together.

    >>> auc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    0.75
    """
    check_options(curve, num_thresholds, average)
    ranking = checked_ranking(Scored.check(scores, labels, weights), num_thresholds)
    return averaged_area(ranking.scores.shape[1], ranking.column, ranking.pooled, curve, average)


def curve_points(
    scores: ArrayLike, labels: ArrayLike, *, curve: str = "roc", weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give `x`, `y` and `thresholds` of binary data: false and true positive rates, or recall and precision.

    Point i calls a row positive if its score is at least `thresholds[i]`. Thresholds fall from infinity through
    every distinct score, so `x` never falls. An undefined curve is a single point of NaN, with a warning.
    """
    from sklearn.metrics import precision_recall_curve, roc_curve

    require_choice("curve", curve, _NEEDS)
    scored = Scored.check(scores, labels, weights)
    if scored.scores.shape[1] != 1:
        scored.refuse("a curve needs one score per row")
    ranking = checked_ranking(scored, None)
    if not _is_defined(ranking, curve):
        nan = undefined(f"the {curve.upper()} curve is undefined without {_NEEDS[curve]}", stacklevel=2)
        return np.array([nan]), np.array([nan]), np.array([nan])
    arguments = ranking.positives[:, 0], ranking.scores[:, 0].astype(np.float64)
    if curve == "roc":
        return roc_curve(*arguments, sample_weight=ranking.weights, drop_intermediate=False)
    precision, recall, thresholds = precision_recall_curve(*arguments, sample_weight=ranking.weights)
    return recall[::-1], precision[::-1], np.append(thresholds, np.inf)[::-1]


def check_options(curve: str, num_thresholds: int | None, average: str | None) -> None:
    require_choice("curve", curve, _NEEDS)
    require_choice("average", average, ["macro", "weighted", "micro", None])
    if num_thresholds is not None:
        require_positive("num_thresholds", num_thresholds)
        if num_thresholds > _MOST_THRESHOLDS:
            raise InputError(f"num_thresholds must be at most {_MOST_THRESHOLDS:,}, got {num_thresholds:,}")


def checked_ranking(scored: Scored, num_thresholds: int | None) -> Ranking:
    """Check scores and labels for an area, and replace the scores by bucket numbers if asked."""
    scores, positives = scored.scores, scored.positives()
    if num_thresholds is None:
        scored.require(np.isfinite(scores), scores, "scores must be finite")
        return Ranking(scores, positives, scored.weights)
    scored.require((scores >= 0) & (scores <= 1), scores, "with num_thresholds, scores must be from 0 to 1")
    # Paddle multiplies in float32, which decides the bucket of a score on an edge, such as 0.7 with ten thresholds.
    buckets = (scores.astype(np.float32) * np.float32(num_thresholds)).astype(np.intp)
    return Ranking(buckets, positives, scored.weights)


def averaged_area(
    classes: int, column: Callable[[int], Ranking], pooled: Callable[[], Ranking], curve: str, average: str | None
) -> Any:
    """Average the classes' areas. Their rankings are asked for one at a time, to keep memory low."""
    name = f"{curve.upper()} AUC"
    if classes == 1 or average == "micro":
        area = _area(pooled(), curve)
        if math.isnan(area):
            undefined(f"{name} is undefined without {_NEEDS[curve]}, so it is NaN", stacklevel=3)
        return area

    areas, support = np.empty(classes), np.empty(classes)
    for index in range(classes):
        ranking = column(index)
        areas[index], support[index] = _area(ranking, curve), ranking.weights[ranking.positives[:, 0]].sum()
    defined = ~np.isnan(areas)
    if not defined.all():
        undefined(
            f"{name} is undefined without {_NEEDS[curve]}, so it is NaN and left out of averages for "
            f"{classes - defined.sum():,} of {classes:,} classes: {name_some(np.flatnonzero(~defined))}",
            stacklevel=3,
        )
    if average is None:
        return areas
    if not defined.any():
        return math.nan
    return float(np.average(areas[defined], weights=support[defined] if average == "weighted" else None))


def _is_defined(ranking: Ranking, curve: str) -> bool:
    counted = ranking.positives[ranking.weights > 0]
    return bool(counted.any() and (curve == "pr" or not counted.all()))


def _area(ranking: Ranking, curve: str) -> float:
    from sklearn.metrics import average_precision_score, roc_auc_score

    if not _is_defined(ranking, curve):
        return math.nan
    score = roc_auc_score if curve == "roc" else average_precision_score
    return float(score(ranking.positives[:, 0], ranking.scores[:, 0], sample_weight=ranking.weights))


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
