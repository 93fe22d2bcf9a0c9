"""A score over the course of training."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vqakit.experiments.labels import find_runs
from vqakit.experiments.results import tabulate
from vqakit.plots.canvas import as_percent, legend, prepare, shorten
from vqakit.plots.fonts import lettering


def checkpoints(
    runs: Any, *, metric: str | None = None, questions: str = "same", label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The headline metric of successive checkpoints as a curve, with its 95% interval. A data set gets a curve each.

    Args:
        runs: a dict from steps to runs, with a list where a step has several seeds; or whatever `vk.results` takes.
            Names that differ only in one number, such as `step-500`, are placed by it. Others keep their order.
        label: names the curve, for when you add another to the same `ax`.
    """
    lines, columns = tabulate(find_runs(runs, "plots.checkpoints"), questions=questions, metric=metric)
    names = list(map(str, lines))
    numbered = isinstance(runs, Mapping) and all(isinstance(step, Real) for step in runs)
    steps = list(map(float, names)) if numbered else _steps_in(names)
    places = dict(zip(names, steps or range(len(names)), strict=True))
    ax = prepare(ax, f"{columns[0].metric.capitalize().replace('_', ' ')} by checkpoint", (7.2, 3.4))
    for column in columns:
        cells = sorted(
            (places[str(name)], cell.estimate.value, cell.estimate.low, cell.estimate.high)
            for name, cell in column.cells.items()
        )
        step, value, low, high = np.array(cells).T
        name = ", ".join(filter(None, [label and shorten(label), f"{shorten(column.title)} under {column.protocol}"]))
        (line,) = ax.plot(step, value, "o-", markersize=4, label=name)
        ax.fill_between(step, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
    if not steps:
        shown = [shorten(name, 24) for name in names]
        ax.set_xticks(range(len(names)), shown, rotation=30, ha="right", **lettering(shown))
    elif all(step.is_integer() for step in steps):
        ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="step" if steps else "", ylabel=f"{columns[0].metric}, with 95% interval")
    if columns[0].highest == 1:
        as_percent(ax.yaxis)
    legend(ax)
    return ax


def _steps_in(names: list[str]) -> list[float] | None:
    pieces = [re.split(r"(\d+)", name) for name in names]
    if len(set(map(len, pieces))) > 1:
        return None
    varying = [parts for parts in zip(*pieces, strict=True) if len(set(parts)) > 1]
    return list(map(float, varying[0])) if len(varying) == 1 and varying[0][0].isdecimal() else None
