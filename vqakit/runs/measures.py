"""`run.metrics`: every figure of a run, with its clustered interval."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from vqakit.metrics.intervals import ClusteredMeans, jackknife_interval
from vqakit.runs.groups import group_codes, image_clusters
from vqakit.scoring.protocol import Metric

_STEP = 1e-4


def circular_scores(rows: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    """A question counts once, on the row of its first rotation, with the score of its worst."""
    if "group_id" not in rows or not len(rows):
        return scores
    groups = pd.factorize(rows["group_id"])[0]
    groups = np.where(groups < 0, groups.max() + 1 + np.arange(len(rows)), groups)
    worst = pd.Series(scores).groupby(groups).transform("min", skipna=False).to_numpy()
    return np.where(pd.Index(groups).duplicated(), np.nan, worst)


def linearised(metric: Metric, chosen: np.ndarray) -> np.ndarray:
    """A value for each chosen question whose mean is the metric over its highest; NaN for the others.

    For a metric such as F1 it is the question's influence on it (the delta method), so a test of means applies.
    """
    parts = np.asarray(metric.parts, dtype=float)
    if metric.combine is None:
        return np.where(chosen, parts / metric.highest, np.nan)
    values, known = np.full(len(parts), np.nan), chosen & ~np.isnan(parts).any(axis=1)
    if known.any():
        sums, steps = parts[known].sum(axis=0), _STEP * np.eye(parts.shape[1])
        with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings(action="ignore"):
            value = metric.combine(sums)
            # A sum that is zero belongs to no question here, and a step in it may start a whole category.
            slopes = np.where(sums != 0, (metric.combine(sums + steps) - value) / _STEP, 0)
        values[known] = (value + (parts[known] * known.sum() - sums) @ slopes) / metric.highest
    return values


def metric_table(rows: pd.DataFrame, metrics: dict[str, Metric], by: Any) -> pd.DataFrame:
    codes, index = group_codes(rows, by)
    clusters, tables = image_clusters(rows), {}
    for name, metric in metrics.items():
        parts = np.asarray(metric.parts, dtype=float)
        if metric.combine is None:
            means = ClusteredMeans.of(parts / metric.highest, clusters, codes, len(index))
            figures = np.array([means.mean, *means.score_interval()]).T * metric.highest
        else:
            known = ~np.isnan(parts).any(axis=1)
            chosen = (known & (codes == code) for code in range(len(index)))
            figures = np.array(
                [jackknife_interval(parts[f], clusters[f], metric.combine, metric.best(parts[f])) for f in chosen]
            )
        tables[name] = pd.DataFrame(figures.reshape(-1, 3), index=index, columns=["value", "low", "high"])
    table = pd.concat(tables, names=["metric"])
    table = table.droplevel(1) if by is None else table
    table.attrs |= {"by": list(index.names), "highest": {name: metric.highest for name, metric in metrics.items()}}
    return table
