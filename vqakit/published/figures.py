"""The metrics that benchmarks share. Each is a function of the scored rows, and gives None where it does not apply."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from vqakit.scoring.protocol import Metric
from vqakit.scoring.protocols.normalised import ratio


def scores_of(rows: pd.DataFrame) -> np.ndarray:
    return rows["score"].to_numpy(dtype=float, na_value=np.nan)


def mean_where(column: str, value: Any) -> Callable[[pd.DataFrame], Metric | None]:
    """The mean score of the questions that have this value, in any letter case."""

    def metric(rows: pd.DataFrame) -> Metric | None:
        if column not in rows or not (chosen := rows[column].astype("str").str.lower() == str(value).lower()).any():
            return None
        return Metric(np.where(chosen, scores_of(rows), np.nan))

    return metric


def all_right(rows: pd.DataFrame, groups: Any) -> np.ndarray:
    """On the first row of each group, the lowest of its scores. NaN on other rows, and if one is unscored."""
    by_group = pd.Series(scores_of(rows)).groupby(np.asarray(groups))
    return np.where(by_group.cumcount() == 0, by_group.transform("min", skipna=False), np.nan)


def mean_of_means(values: np.ndarray, weights: np.ndarray | None = None) -> Metric:
    """From values shaped (questions, parts), with NaN where a question is not in a part. Empty parts are left out."""
    inside = ~np.isnan(values)
    shares = np.ones(values.shape[1]) if weights is None else weights

    def combine(sums: np.ndarray) -> np.ndarray:
        totals, counts = np.split(sums, 2, axis=-1)
        return ratio(np.nansum(shares * ratio(totals, counts), axis=-1), (shares * (counts > 0)).sum(axis=-1))

    return Metric(np.hstack([np.where(inside, values, 0), inside]), combine)


def mean_over(*columns: str, weights: dict[str, float] | None = None) -> Callable[[pd.DataFrame], Metric | None]:
    """The mean of the mean scores of the parts that the first of these columns names."""

    def metric(rows: pd.DataFrame) -> Metric | None:
        if (column := next((name for name in columns if name in rows), None)) is None:
            return None
        codes, names = pd.factorize(rows[column])
        if not len(names):
            return None
        values = np.where(codes[:, None] == np.arange(len(names)), scores_of(rows)[:, None], np.nan)
        return mean_of_means(values, np.array([(weights or {}).get(name, 1.0) for name in names], dtype=float))

    return metric


def over_all(count: int, parts: str, *columns: str) -> Callable[[pd.DataFrame], dict[str, str]]:
    """The caveat for a figure that is a mean over so many parts, which the first of these columns names."""

    def caveats(rows: pd.DataFrame) -> dict[str, str]:
        column = next((name for name in columns if name in rows), None)
        if column is None or (present := rows[column].nunique()) >= count:
            return {}
        return {"partial": f"the published figure is a mean over {count} {parts}, and this data has {present}"}

    return caveats
