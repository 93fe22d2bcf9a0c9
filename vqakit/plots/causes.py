"""The causes that a model has given to the errors of one run or of several."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from vqakit.plots.canvas import (
    COLOURS,
    INK,
    MOST_BARS,
    label_x,
    labelled_rows,
    legend_outside,
    shorten,
    spoken,
    table_of,
)


def causes(labels: Any, *, ax: Axes | None = None) -> Axes:
    """The points that each run loses to each cause, from the result of `vk.label` or its `summary()`.

    Points show which causes a training has removed, as shares would not. Labels of a Dataset are shown as shares.
    """
    source = labels.summary() if hasattr(labels, "labeller") else labels
    table = table_of(source, None, ("questions", "share", "low", "high", "lost"), "causes")
    by_run = dict(list(table.groupby(level="run", sort=False))) if table.index.nlevels > 1 else {"": table}
    in_points = bool(table["lost"].sum() > 0)
    lengths = table["lost" if in_points else "share"].groupby(level=-1, sort=False).max()
    order = lengths.nlargest(MOST_BARS).index
    name = shorten(spoken(table.attrs.get("name", "cause")), 24)
    ax = labelled_rows(ax, f"{'Points lost' if in_points else 'Questions'} by {name}", order, bars=len(by_run))
    height = 0.7 / len(by_run)
    for number, (run, own) in enumerate(by_run.items()):
        # A share's interval is carried over to the points, of which the run has lost this many in all.
        whole = 100 * (own["lost"].sum() if in_points else 1)
        own = own.set_axis(own.index.get_level_values(-1)).reindex(order)
        values = 100 * own["lost" if in_points else "share"]
        places = np.arange(len(order)) + (number - (len(by_run) - 1) / 2) * height
        ax.barh(
            places, values, height=0.9 * height, color=COLOURS[number % len(COLOURS)], alpha=0.8, label=shorten(run, 28)
        )
        ax.hlines(places, *_bounds(own, values, whole), color=INK, linewidth=1)
    unit = "points of accuracy" if in_points else "percent of the questions"
    label_x(ax, f"{unit}, with the 95% interval of the share; {table.attrs.get('labels', 'model-labelled')}")
    ax.set_xlim(0, None)
    if len(by_run) > 1:
        legend_outside(ax)
    return ax


def _bounds(table: pd.DataFrame, values: pd.Series, whole: float) -> tuple[pd.Series, pd.Series]:
    low = values - whole * (table["share"] - table["low"])
    return low.clip(lower=0), values + whole * (table["high"] - table["share"])
