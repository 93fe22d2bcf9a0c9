"""Rows of a results table that are quoted from other papers."""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from vqakit.errors import InputError, require_choice
from vqakit.experiments.cells import ALL, QUOTED, Cell, Column
from vqakit.experiments.paired import Estimate
from vqakit.experiments.pooling import Row
from vqakit.experiments.table_options import Quoted

_CAVEATS = {QUOTED: "from another paper, with no interval or test"}


def add_quoted(columns: list[Column], quoted: Quoted) -> list[Row]:
    """A number is for the first metric of its data set, and a dict has one for each metric that it names."""
    for model, figures in quoted.items():
        for name, given in figures.items():
            own = {each.metric: each for each in columns if name in (each.name, each.title) and each.group == ALL}
            if list(own) == [""]:  # all its runs have failed, so its metrics are not known
                continue
            by_metric = given if isinstance(given, Mapping) else dict.fromkeys(list(own)[:1], given)
            for metric, value in by_metric.items():
                require_choice(f"The metric quoted for {model} on {name}", metric, own)
                _add(own[metric], Row(str(model)), value)
    return [Row(str(model)) for model, figures in quoted.items() if figures]


def _add(column: Column, row: Row, value: object) -> None:
    if row in column.cells:
        raise InputError(f"{row} has a run on {column.title}. Quote the figure under another name, as '{row} (paper)'.")
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise InputError(f"The figure quoted for {row} on {column.title} must be a number, got {value!r:.80}")
    if np.isfinite(column.highest) and not 0 <= float(value) <= column.highest:
        hint = " Scores are fractions, so 69.1% is 0.691." if column.highest == 1 else ""
        raise InputError(f"The figure quoted for {row} on {column.title} must be from 0 to {column.highest:g}.{hint}")
    column.cells[row] = Cell(Estimate(float(value), np.nan, np.nan), dict(_CAVEATS))
