"""The mean that people would give to all questions, from their verdicts on a sample and automatic scores for all."""

import numpy as np

from vqakit.metrics.intervals import ClusteredMeans

_Z = 1.959963984540054
# A sample in which people always agree with the automatic score does not show that they always would.
_FEWEST_DISAGREEMENTS = 4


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
