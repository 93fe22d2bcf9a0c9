"""Any metric of a model with one seed or several, and the paired difference between two such models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.metrics.intervals import ClusteredMeans, Difference, widened_by_seeds
from vqakit.runs.groups import image_clusters
from vqakit.runs.measures import (
    REFUSALS,
    UNKNOWN_RANGE,
    AnyMetric,
    code_not_stored,
    linearised,
    metric_table,
    metric_value,
    resampled,
)
from vqakit.runs.run import Run
from vqakit.scoring.protocol import Metric


@dataclass(frozen=True)
class Estimate:
    """A metric with its 95% interval. With seeds it is their mean, and `spread` is their standard deviation."""

    value: float
    low: float
    high: float
    spread: float = np.nan


@dataclass(frozen=True)
class SeedFigures:
    """A metric for each seed, and the margins of their mean's interval for the questions alone."""

    values: np.ndarray
    below: float
    above: float


@dataclass(frozen=True)
class Paired:
    """Two sides on their common questions.

    Attributes:
        before, after: the metric of each seed, shaped (seeds, groups).
        of_these_runs: their difference, with the variance of the questions alone.
    """

    before: np.ndarray
    after: np.ndarray
    of_these_runs: Difference

    @property
    def difference(self) -> Difference:
        """Between the two methods, and so with the variance of the seeds too."""
        has_seeds = len(self.before) + len(self.after) > 2
        return self.of_these_runs.with_seeds(self.before, self.after) if has_seeds else self.of_these_runs


def better_sign(run: Run, metric: str) -> int:
    """1, or -1 where lower is better. A value or a difference times this is larger where it is better."""
    return -1 if metric in ("cost", REFUSALS) or metric in run.header.lower_is_better else 1


def shared_sign(runs: list[Run], metric: str) -> int:
    """A run that was stored before its Benchmark said `lower_is_better` follows the runs beside it."""
    return min(better_sign(run, metric) for run in runs)


def reach(run: Run, metric: str) -> float:
    """The best value that the run's questions allow. It is under the metric's highest where a total lacks parts."""
    measure: Any = run.metric_parts[metric]
    if not isinstance(measure, Metric) or measure.reach is None:
        return float(measure.highest)
    return measure.best(measure.parts[~np.isnan(measure.parts).any(axis=1)])


def estimate(seeds: list[Run], metric: str, chosen: list[np.ndarray] | None = None) -> Estimate:
    """`chosen` flags the rows of each run to measure, by default all."""
    chosen = [np.ones(len(run), dtype=bool) for run in seeds] if chosen is None else chosen
    measure = seeds[0].metric_parts[metric]
    if len(seeds) == 1:
        return estimate_on(seeds[0].questions.rows, measure, chosen[0])
    figures = seed_figures(seeds, metric, chosen)
    low, high = widened_by_seeds(figures.values, figures.below, figures.above)
    if isinstance(measure, Metric):
        low, high = np.clip([low, high], 0, measure.highest).tolist()
    return Estimate(float(figures.values.mean()), low, high, float(figures.values.std(ddof=1)))


def seed_figures(seeds: list[Run], metric: str, chosen: list[np.ndarray]) -> SeedFigures:
    measures = [run.metric_parts[metric] for run in seeds]
    sums = [measure for measure in measures if isinstance(measure, Metric)]
    if len(seeds) == 1 or len(sums) < len(seeds):
        alone = list(map(estimate_on, [run.questions.rows for run in seeds], measures, chosen))
        below = np.mean([each.value - each.low for each in alone])
        above = np.mean([each.high - each.value for each in alone])
        return SeedFigures(np.array([each.value for each in alone]), float(below), float(above))
    each = list(map(linearised, sums, chosen))
    if any(np.isnan(own).all() for own in each):
        return SeedFigures(np.full(len(seeds), np.nan), np.nan, np.nan)
    places = _common_rows(seeds)
    scores = np.mean([own[rows] for own, rows in zip(each, places, strict=True)], axis=0)
    means = ClusteredMeans.of(scores, image_clusters(seeds[0].questions.rows)[places[0]])
    (low,), (high,) = means.score_interval()
    highest = sums[0].highest
    values = highest * np.array([np.nanmean(own) for own in each])
    return SeedFigures(values, highest * (means.mean[0] - low), highest * (high - means.mean[0]))


def estimate_on(rows: pd.DataFrame, measure: AnyMetric, chosen: np.ndarray) -> Estimate:
    if not chosen.any():
        return Estimate(np.nan, np.nan, np.nan)
    return Estimate(*metric_table(rows, {"": measure}, None if chosen.all() else chosen).to_numpy()[-1].tolist())


def paired(before: list[Run], after: list[Run], metric: str, groups: np.ndarray | None = None, size: int = 1) -> Paired:
    """The metric of `after` minus that of `before`, on the questions that all have scored, clustered by image.

    Args:
        groups: for each row of the first run its group, from 0 to `size` - 1, or -1 to leave it out.
    """
    runs, split = [*before, *after], len(before)
    if not all(metric in run.metric_parts for run in runs):  # a part of a stored run has lost the totals
        raise code_not_stored(metric)
    places = _common_rows(runs)
    codes = np.zeros(len(places[0]), dtype=np.int64) if groups is None else groups[places[0]]
    places, codes = [rows[codes >= 0] for rows in places], codes[codes >= 0]
    clusters = image_clusters(runs[0].questions.rows)[places[0]]
    measures = [run.metric_parts[metric] for run in runs]
    test = _by_influence if all(isinstance(measure, Metric) for measure in measures) else _by_resampling
    values, difference = test(measures, places, split, clusters, codes, size)
    return Paired(values[:split], values[split:], difference)


def first_half(rows: pd.DataFrame, seed: int) -> np.ndarray:
    """Flag the questions of a random half of the images."""
    images = image_clusters(rows)
    return (np.random.default_rng(seed).permutation(images.max() + 1) % 2 == 0)[images]


def halves(rows: pd.DataFrame, seed: int, call: str) -> dict[str, np.ndarray]:
    """Two halves of the images, which keep choosing apart from reporting."""
    chosen = first_half(rows, seed)
    if chosen.all():
        raise InputError(f"{call} chooses on some images and reports on the others, and this run has only one")
    return {"chosen on": chosen, "reported on": ~chosen}


def _common_rows(runs: list[Run]) -> list[np.ndarray]:
    """Each run's rows for the questions that all have scored, in one order."""
    ids, places = runs[0].questions.rows["question_id"], []
    for run in runs:
        own = run.questions.rows["question_id"]
        rows = np.arange(len(ids)) if own.equals(ids) else locate(ids, own)
        places.append(np.where((rows >= 0) & run.units.spread(~np.isnan(run.counted))[rows], rows, -1))
    if not (common := np.all([rows >= 0 for rows in places], axis=0)).any():
        raise InputError("Some of the runs have no question in common, so they cannot be told apart or averaged.")
    return [rows[common] for rows in places]


def _by_influence(
    measures: list[Any], places: list[np.ndarray], split: int, clusters: np.ndarray, codes: np.ndarray, size: int
) -> tuple[np.ndarray, Difference]:
    """Each question stands in with its influence on its group's metric, so that a test of means applies."""
    scores = np.full((len(measures), len(codes)), np.nan)
    for own, measure, rows in zip(scores, measures, places, strict=True):
        # The influence on a plain mean is the same in any group, and there may be thousands of those.
        for members in [slice(None)] if measure.combine is None else (codes == code for code in range(size)):
            chosen = np.zeros(len(measure.parts), dtype=bool)
            chosen[rows[members]] = True
            own[members] = measure.highest * linearised(measure, chosen)[rows[members]]
    means = ClusteredMeans.of(scores[split:].mean(axis=0) - scores[:split].mean(axis=0), clusters, codes, size)
    known, questions = ~np.isnan(scores).any(axis=0), np.where(means.questions > 0, means.questions, np.nan)
    values = np.array([np.bincount(codes[known], own[known], size) / questions for own in scores])
    first, largest = measures[0], measures[0].highest
    if first.reach:
        # One of MME's categories is worth 200 points, and not the 2,000 of all.
        largest = np.array([first.best(first.parts[places[0][known & (codes == code)]]) for code in range(size)])
    return values, means.as_difference(largest)


def _by_resampling(
    measures: list[Any], places: list[np.ndarray], split: int, clusters: np.ndarray, codes: np.ndarray, size: int
) -> tuple[np.ndarray, Difference]:
    """For any function of the rows: the variance of the difference when all runs get the same resampled images."""

    def gap(values: np.ndarray) -> np.ndarray:
        return values[split:].mean(axis=0) - values[:split].mean(axis=0)

    highest = measures[0].highest
    values = np.full((len(measures), size), np.nan)
    variance = np.full(size, np.nan)
    freedom = np.ones(size)
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        asked = [(measure, rows[members]) for measure, rows in zip(measures, places, strict=True)]
        values[:, code] = [metric_value(*each) for each in asked]
        gaps = pd.Series(gap(np.array([resampled(*each, clusters[members]) for each in asked])))
        shares = np.unique(clusters[members], return_counts=True)[1] / len(members)
        count = len(shares)
        # Resampling understates the variance as the cluster-robust one does; see `ClusteredMeans.variance`.
        widening = (count - 1) / count / (1 - shares.max()) ** 2 if count > 1 else 1
        # As for a mean, one more image is taken to have changed wholly. Without a range, it changes as the others did.
        whole_change = gap(values[:, code]) if highest == UNKNOWN_RANGE else highest
        variance[code] = gaps.var() * widening + (whole_change / count) ** 2
        freedom[code] = max(1 / np.square(shares).sum() - 1, 1)
    return values, Difference(gap(values), variance, freedom, np.inf)
