"""Means and differences with 95% intervals, for questions that come in clusters (those about one image)."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_Z = 1.959963984540054
# Few clusters say little about their own spread, so this many clusters of the largest spread are assumed as well.
_CAUTIOUS_CLUSTERS = 2
# A sample in which people always agree with the automatic score does not show that they always would.
_FEWEST_DISAGREEMENTS = 4
# The seeds' variance is weighed at its upper 90% bound; see `Difference.with_seeds`.
_VARIANCE_BOUND = 0.9


@dataclass(frozen=True)
class ClusteredMeans:
    """Sums for each group, from which its mean and the cluster-robust variance of that mean follow.

    Attributes:
        squared_shifts: the sum over clusters of the squared shift in the mean when that cluster is left out.
        squared_sizes: the sum over clusters of their size squared.
    """

    questions: np.ndarray
    clusters: np.ndarray
    mean: np.ndarray
    squared_shifts: np.ndarray
    squared_sizes: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, clusters: np.ndarray, groups: np.ndarray | None = None, size: int = 1) -> Self:
        """Take integer codes for the clusters and for `size` groups. NaN values are left out."""
        known = ~np.isnan(values)
        groups = np.zeros(len(values), dtype=np.int64) if groups is None else groups.astype(np.int64)
        width = int(clusters.max(initial=0)) + 1
        cells, keys = pd.factorize(groups[known] * width + clusters[known])
        cell_groups = keys // width
        sizes, totals = np.bincount(cells), np.bincount(cells, values[known])

        def by_group(weights: np.ndarray | None) -> np.ndarray:
            return np.bincount(cell_groups, weights, minlength=size)

        questions = by_group(sizes)
        mean = by_group(totals) / np.where(questions > 0, questions, np.nan)
        residuals = totals - sizes * mean[cell_groups]
        shifts = residuals / np.maximum(questions[cell_groups] - sizes, 1)
        return cls(questions.astype(np.int64), by_group(None), mean, by_group(shifts**2), by_group(sizes**2.0))

    def score_interval(self) -> tuple[np.ndarray, np.ndarray]:
        """For values from 0 to 1: Wilson's interval at the sample size that the clustered variance is worth."""
        mean = np.clip(self.mean, 0, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = mean * (1 - mean)
            worst = self.squared_sizes / self.questions**2
            seen = np.where(spread > 1e-12, self.variance() / spread, worst)
            freedom = self.effective_clusters() - 1
            inverse_size = (freedom * seen + _CAUTIOUS_CLUSTERS * worst) / (freedom + _CAUTIOUS_CLUSTERS)
        pull = _Z**2 * inverse_size
        centre = (mean + pull / 2) / (1 + pull)
        half = np.sqrt(pull * spread + pull**2 / 4) / (1 + pull)
        return np.clip(centre - half, 0, mean), np.clip(centre + half, mean, 1)

    def plain_interval(self) -> tuple[np.ndarray, np.ndarray]:
        """For values without bounds: Student's interval."""
        return Difference(self.mean, self.variance(), self.freedom(), np.inf).interval()

    def as_difference(self, largest: float | np.ndarray = 1.0) -> "Difference":
        """For values that are each the difference between two scores of one question, from 0 to `largest`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            # As if one more cluster had changed wholly, so that "no change seen" is never "no change possible".
            variance = self.variance() + (largest / self.clusters) ** 2
        return Difference(self.mean, variance, self.freedom(), largest)

    def variance(self) -> np.ndarray:
        """The jackknife variance of each mean.

        For clusters of one size it is the usual cluster-robust variance. That one is too small where a cluster is
        large, since such a cluster pulls the mean towards itself and so hides its own residual.
        """
        return self.squared_shifts * (self.clusters - 1) / np.where(self.clusters > 0, self.clusters, np.nan)

    def effective_clusters(self) -> np.ndarray:
        """How many clusters of one size these are worth. One that holds 30% of the questions leaves at most 11."""
        return self.questions**2 / np.where(self.questions > 0, self.squared_sizes, np.inf)

    def freedom(self) -> np.ndarray:
        return np.maximum(self.effective_clusters() - 1, 1)


@dataclass(frozen=True)
class Difference:
    """A difference for each group, with its variance and the degrees of freedom of that. None exceeds `largest`."""

    value: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray
    largest: float | np.ndarray = 1.0

    def margin(self, comparisons: int = 1) -> np.ndarray:
        """Half of Student's 95% interval, widened by Bonferroni's method so that this many all hold at once."""
        from scipy.special import stdtrit

        return stdtrit(self.freedom, 1 - 0.025 / comparisons) * np.sqrt(self.variance)

    def interval(self, comparisons: int = 1) -> tuple[np.ndarray, np.ndarray]:
        margin = self.margin(comparisons)
        return np.maximum(self.value - margin, -self.largest), np.minimum(self.value + margin, self.largest)

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, against no difference."""
        from scipy.special import stdtr

        return 2 * stdtr(self.freedom, -np.abs(self.value) / np.sqrt(np.maximum(self.variance, 1e-300)))

    def with_seeds(self, before: np.ndarray, after: np.ndarray) -> "Difference":
        """Take in the spread between seeds, from each side's values shaped (seeds, groups).

        A side with one seed is taken to spread as the other. The degrees of freedom are Satterthwaite's, with two
        changes, without which two seeds call equal methods different 12% of the time. Seeds that lie close by chance
        would lose their weight, and with it their few degrees of freedom, so their variance is weighed at its upper
        bound. And two sides of two seeds have one degree of freedom together, since either may hold all the spread.
        """
        from scipy.special import chdtri

        singles = (len(before) == 1) + (len(after) == 1)
        parts = [
            (side.var(axis=0, ddof=1) * (1 / len(side) + singles), len(side) - 1)
            for side in (before, after)
            if len(side) > 1
        ]
        of_seeds = sum(variance for variance, _ in parts)
        if len(before) == len(after) == 2:
            parts = [(of_seeds, 1)]
        weights = [(variance * degrees / chdtri(degrees, _VARIANCE_BOUND), degrees) for variance, degrees in parts]
        total = self.variance + sum(weight for weight, _ in weights)
        squares = self.variance**2 / self.freedom + sum(weight**2 / degrees for weight, degrees in weights)
        freedom = total**2 / np.maximum(squares, 1e-300)
        return Difference(self.value, self.variance + of_seeds, np.maximum(freedom, 1), self.largest)


def widened_by_seeds(values: np.ndarray, below: float, above: float) -> tuple[float, float]:
    """A 95% interval for the mean of the seeds' `values`, from its margins for the questions alone.

    The margins for the questions and for the seeds are added in squares (Banerjee, 1961). With three seeds,
    Satterthwaite's degrees of freedom would cover the truth only 92% of the time.
    """
    from scipy.special import stdtrit

    between = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - np.hypot(below, between)), float(values.mean() + np.hypot(above, between))


def jackknife_interval(
    parts: np.ndarray, clusters: np.ndarray, combine: Callable[[np.ndarray], np.ndarray], highest: float
) -> tuple[float, float, float]:
    """A function of column sums, such as F1, with a 95% interval from 0 to `highest`.

    Its variance comes from leaving out each cluster in turn, and then takes the place of a mean's in `score_interval`.
    """
    if not len(parts):
        return np.nan, np.nan, np.nan
    codes = pd.factorize(clusters)[0]
    sums = np.column_stack([np.bincount(codes, column) for column in parts.T])
    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings(action="ignore"):
        value = float(combine(sums.sum(axis=0))) / highest
        without = np.asarray(combine(sums.sum(axis=0) - sums), dtype=float) / highest
    without = without[np.isfinite(without)]
    squared_shifts = len(sums) * without.var() if len(without) else 0.0
    figures = (len(parts), len(sums), value, squared_shifts, np.square(np.bincount(codes), dtype=float).sum())
    low, high = ClusteredMeans(*(np.array([figure]) for figure in figures)).score_interval()
    return value * highest, float(low[0]) * highest, float(high[0]) * highest


def holm(p_values: np.ndarray) -> np.ndarray:
    """Correct p-values for how many there are, by Holm's method. NaN stays NaN and is not counted."""
    tested = int(np.count_nonzero(~np.isnan(p_values)))
    order = np.argsort(p_values)[:tested]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(tested, 0, -1)), 1)
    return corrected


def holm_for_all_pairs(p_values: list[float], candidates: int) -> list[float]:
    """For tests against the best candidate. It is only known afterwards, so all pairs count as tested."""
    padded = np.ones(candidates * (candidates - 1) // 2)
    padded[: len(p_values)] = p_values
    return holm(padded)[: len(p_values)].tolist()


def assisted_mean(
    verdicts: np.ndarray, sample: np.ndarray, automatic: np.ndarray, clusters: np.ndarray
) -> tuple[float, float, float]:
    """The estimate and its 95% interval, by PPI++ (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453).

    Where the automatic scores would not narrow the interval, it is that of the verdicts alone.

    Args:
        verdicts: one for each of `sample`, which holds places in the other two arrays. NaN marks a bad question,
            which is left out of the mean. At least one must be a number.
        automatic: a score for every question.
        clusters: an integer code for every question.
    """
    size, good = len(sample), ~np.isnan(verdicts)
    others = np.ones(len(automatic), dtype=bool)
    others[sample] = False
    seen, unseen = automatic[sample], automatic[others]
    people = verdicts[good].mean()
    # The mean over good questions is a ratio, and these are its first-order terms. A bad question keeps its automatic
    # score in `seen`, since those that nobody has found yet keep theirs in `unseen`.
    deviations = np.where(good, verdicts - people, 0) / good.mean()
    estimate, terms, weight = people, np.zeros(len(automatic)), 0.0
    if len(unseen) and (spread := automatic.var(ddof=1)) > 0:
        weight = float(np.clip((deviations * seen).mean() / ((1 + size / len(unseen)) * spread), 0, 1))
        estimate += weight * (unseen.mean() - seen.mean())
        terms[others] = weight * (unseen - unseen.mean()) / len(unseen)
    terms[sample] = (deviations - weight * (seen - seen.mean())) / size

    totals = np.bincount(clusters, terms)
    squares = totals**2
    shortfall = max(_FEWEST_DISAGREEMENTS / good.sum() ** 2 - (terms[sample] ** 2).sum(), 0)
    variance = squares.sum() + shortfall
    # As in Wilson's interval, the variance is taken at each bound; it changes with the mean at the rate of `slope`.
    slope = (squares * totals).sum() / variance
    centre, half = estimate + _Z**2 * slope / 2, _Z * np.sqrt(variance + (_Z * slope / 2) ** 2)
    (alone_low,), (alone_high,) = ClusteredMeans.of(verdicts, clusters[sample]).score_interval()
    if 2 * half >= alone_high - alone_low or not 0 <= estimate <= 1:
        return float(people), float(alone_low), float(alone_high)
    return float(estimate), float(max(centre - half, 0)), float(min(centre + half, 1))
