"""`run.metrics`: every figure of a run, with its clustered interval."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.metrics.intervals import ClusteredMeans, jackknife_interval
from vqakit.runs.groups import group_codes, image_clusters
from vqakit.scoring.protocol import Metric


def circular_scores(rows: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    """A question counts once, on the row of its first rotation, with the score of its worst."""
    if "group_id" not in rows or not len(rows):
        return scores
    groups = pd.factorize(rows["group_id"])[0]
    groups = np.where(groups < 0, groups.max() + 1 + np.arange(len(rows)), groups)
    worst = pd.Series(scores).groupby(groups).transform("min", skipna=False).to_numpy()
    return np.where(pd.Index(groups).duplicated(), np.nan, worst)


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
