"""Intervals and tests for a method that was trained several times: both the questions and the seeds are drawn."""

import numpy as np

from vqakit.metrics.intervals import ClusteredMeans


def seed_interval(scores: np.ndarray, clusters: np.ndarray) -> tuple[float, float]:
    """A 95% interval for the mean of `scores`, shaped (seeds, questions).

    The margins for the questions and for the seeds are added in squares (Banerjee, 1961). With three seeds,
    Satterthwaite's degrees of freedom would cover the truth only 92% of the time.
    """
    from scipy.special import stdtrit

    means = ClusteredMeans.of(scores.mean(axis=0), clusters)
    (low,), (high,), mean = *means.score_interval(), float(means.mean[0])
    between = stdtrit(len(scores) - 1, 0.975) * scores.mean(axis=1).std(ddof=1) / np.sqrt(len(scores))
    return max(mean - float(np.hypot(mean - low, between)), 0), min(mean + float(np.hypot(high - mean, between)), 1)


def seed_difference(
    before: np.ndarray, after: np.ndarray, clusters: np.ndarray, groups: np.ndarray | None = None, size: int = 1
) -> tuple[ClusteredMeans, np.ndarray, np.ndarray, np.ndarray]:
    """The paired difference for each of `size` groups, with its 95% interval and two-sided p-value.

    Both sides are shaped (seeds, questions). With one seed on each this is a test of those two checkpoints.
    """
    groups = np.zeros(len(clusters), dtype=np.int64) if groups is None else groups
    means = ClusteredMeans.of(after.mean(axis=0) - before.mean(axis=0), clusters, groups, size)
    if len(before) == len(after) == 1:
        return means, *means.difference_test()
    sides = [np.array([np.bincount(groups, seed, size) / means.questions for seed in side]) for side in (before, after)]
    return means, *means.t_test(*_with_seeds(means.difference_variance(), means.clusters - 1, sides))


def _with_seeds(variance: np.ndarray, freedom: np.ndarray, sides: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Add each side's variance between seeds over their number, with Welch and Satterthwaite's degrees of freedom.

    A side with a single seed is taken to spread as the other does.
    """
    singles = sum(len(side) == 1 for side in sides)
    parts = [(variance, np.maximum(freedom, 1))]
    parts += [(side.var(axis=0, ddof=1) * (1 / len(side) + singles), len(side) - 1) for side in sides if len(side) > 1]
    total = np.sum([part for part, _ in parts], axis=0)
    return total, np.maximum(total**2 / np.maximum(sum(part**2 / degrees for part, degrees in parts), 1e-300), 1)
