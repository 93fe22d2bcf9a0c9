"""Colours for the values of any column, shared by the map in the browser and its plot."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from vqakit.runs.groups import NO_VALUE

DISTINCT = ("#3b7dd8", "#e8821e", "#2a9d6f", "#d6455d", "#9067c6", "#a3733f", "#e07fc0", "#b3b023", "#24b3c7")
_LOW_TO_HIGH = ("#5b3a9e", "#3b6fc4", "#2a9fb0", "#57b85f", "#d9c021")
_GREY = "#9aa3ad"
_OUTCOME_COLOURS = {"right": "#3b9ec4", "partly right": "#e0a516", "wrong": "#d6354a"}


@dataclass
class Colouring:
    """`codes` has each row's place in `labels` and `colours`."""

    codes: np.ndarray
    labels: list[str]
    colours: list[str]


def colouring_of(values: pd.Series) -> Colouring:
    """Many numbers fall into five ranges of about equal size. Of anything else, the commonest values get a colour."""
    if values.dtype.kind in "fiu" and values.nunique() > len(DISTINCT):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        known = np.isfinite(numbers)
        edges = np.unique(np.quantile(numbers[known], np.linspace(0, 1, len(_LOW_TO_HIGH) + 1), method="nearest"))
        codes = np.where(known, np.searchsorted(edges[1:-1], numbers, side="right"), -1)
        labels = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
        colours, rest = list(_LOW_TO_HIGH), NO_VALUE
    else:
        texts = values.astype("str")
        counts = texts.value_counts()
        labels, colours = counts.index[: len(DISTINCT)].tolist(), list(DISTINCT)
        if set(labels) <= set(_OUTCOME_COLOURS):
            labels = [label for label in _OUTCOME_COLOURS if label in labels]
            colours = [_OUTCOME_COLOURS[label] for label in labels]
        codes = pd.Index(labels, dtype="str").get_indexer(texts)
        rest = "(others)" if len(counts) > len(labels) else NO_VALUE
    colours = colours[: len(labels)]
    if (codes < 0).any():
        codes, labels, colours = np.where(codes < 0, len(labels), codes), [*labels, rest], [*colours, _GREY]
    return Colouring(codes.astype(np.uint8), labels, colours)
