"""Means with 95% intervals, for questions that come in clusters (those about one image)."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_Z = 1.959963984540054
# Few clusters say little about their own spread, so this many clusters of the largest spread are assumed as well.
_CAUTIOUS_CLUSTERS = 2


@dataclass(frozen=True)
class ClusteredMeans:
    """Sums for each group, from which its mean and the cluster-robust variance of that mean follow.

    Attributes:
        squared_residuals: the sum over clusters of (cluster total - cluster size * mean) squared.
        squared_sizes: the sum over clusters of their size squared.
    """

    questions: np.ndarray
    clusters: np.ndarray
    mean: np.ndarray
    squared_residuals: np.ndarray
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
        return cls(questions.astype(np.int64), by_group(None), mean, by_group(residuals**2), by_group(sizes**2.0))

    def score_interval(self) -> tuple[np.ndarray, np.ndarray]:
        """For values from 0 to 1: Wilson's interval at the sample size that the clustered variance is worth."""
        mean = np.clip(self.mean, 0, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = mean * (1 - mean)
            worst = self.squared_sizes / self.questions**2
            seen = np.where(spread > 1e-12, self.variance() / spread, worst)
            freedom = self.clusters - 1
            inverse_size = (freedom * seen + _CAUTIOUS_CLUSTERS * worst) / (freedom + _CAUTIOUS_CLUSTERS)
        pull = _Z**2 * inverse_size
        centre = (mean + pull / 2) / (1 + pull)
        half = np.sqrt(pull * spread + pull**2 / 4) / (1 + pull)
        return np.clip(centre - half, 0, mean), np.clip(centre + half, mean, 1)

    def difference_test(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For values from -1 to 1: a t interval, and the two-sided p-value against a mean of zero."""
        return self.t_test(self.difference_variance(), np.maximum(self.clusters - 1, 1))

    def difference_variance(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            # As if one more cluster had changed wholly, so that "no change seen" is never "no change possible".
            return self.variance() + 1 / self.clusters**2

    def t_test(self, variance: np.ndarray, freedom: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from scipy.special import stdtr, stdtrit

        error = np.sqrt(variance)
        half = stdtrit(freedom, 0.975) * error
        p_value = 2 * stdtr(freedom, -np.abs(self.mean) / error)
        return np.maximum(self.mean - half, -1), np.minimum(self.mean + half, 1), p_value

    def variance(self) -> np.ndarray:
        """The cluster-robust variance of each mean (Liang and Zeger, 1986)."""
        return self.squared_residuals / self.questions**2 * self.clusters / np.maximum(self.clusters - 1, 1)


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
    without, count, size = without[np.isfinite(without)], len(sums), len(parts)
    variance = (count - 1) * without.var() if len(without) else 0.0
    residuals = variance * size**2 * max(count - 1, 1) / count
    figures = (size, count, value, residuals, np.square(np.bincount(codes), dtype=float).sum())
    low, high = ClusteredMeans(*(np.array([figure]) for figure in figures)).score_interval()
    return value * highest, float(low[0]) * highest, float(high[0]) * highest


def holm(p_values: np.ndarray) -> np.ndarray:
    """Correct p-values for how many there are, by Holm's method. NaN stays NaN and is not counted."""
    tested = int(np.count_nonzero(~np.isnan(p_values)))
    order = np.argsort(p_values)[:tested]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(tested, 0, -1)), 1)
    return corrected
