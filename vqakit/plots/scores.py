"""Accuracy by group, by rule and by run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vqakit.analysis.comparison import Comparison
from vqakit.display import p_text, points
from vqakit.errors import InputError
from vqakit.plots.canvas import (
    BLUE,
    GREY,
    INK,
    MOST_BARS,
    ORANGE,
    labelled_rows,
    note_rows,
    share_bars,
    table_of,
    under,
)
from vqakit.runs.groups import main_category
from vqakit.runs.run import Run


def accuracy(run: Any, by: Any = None, *, ax: Axes | None = None) -> Axes:
    """Accuracy for the largest groups of a Run, by default its answer types; or for the rows of a `summary`."""
    table = table_of(run, lambda run: run.summary(_or_main(by, run)), ("questions", "accuracy"), "accuracy")
    table, title = _largest(table, "Accuracy")
    return share_bars(ax, title, table, "accuracy", f"accuracy{under(run)}")


def protocols(run: Any, *, ax: Axes | None = None) -> Axes:
    """The same answers under every rule that applies."""
    table = table_of(run, Run.protocols, ("accuracy",), "protocols")
    return share_bars(ax, "The same answers under each protocol", table, "accuracy", "accuracy")


def leaderboard(table: Any, *, ax: Axes | None = None) -> Axes:
    """The table of `vk.analysis.leaderboard`."""
    table = table_of(table, None, ("questions", "accuracy", "protocol"), "leaderboard")
    return share_bars(ax, "Accuracy by run", table, "accuracy", f"accuracy under {table['protocol'].iloc[0]}")


def comparison(diff: Comparison, by: Any = None, *, ax: Axes | None = None) -> Axes:
    """The paired difference for each group, coloured where it is significant after correction."""
    if not isinstance(diff, Comparison):
        raise InputError(f"plots.comparison needs the result of vk.compare, got {type(diff).__name__}")
    table, title = _largest(diff.summary(_or_main(by, diff)), "Change")
    ax = labelled_rows(ax, title, table.index)
    rows = np.arange(len(table))
    colours = np.where(table["p_value"] > 0.05, GREY, np.where(table["difference"] > 0, BLUE, ORANGE)).tolist()
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.hlines(rows, 100 * table["low"], 100 * table["high"], color=colours, linewidth=2)
    ax.scatter(100 * table["difference"], rows, color=colours, zorder=3)
    note_rows(ax, (f"{points(row.difference)}  ({p_text(row.p_value)})" for row in table.itertuples()))
    ax.set_xlabel(f"points gained{under(diff)}, with 95% interval (corrected p-value)")
    return ax


def _or_main(by: Any, source: Any) -> Any:
    return main_category(source.table if isinstance(source, Run) else source.rows) if by is None else by


def _largest(table: Any, title: str) -> tuple[Any, str]:
    if names := [str(name).replace("_", " ") for name in table.index.names if name is not None]:
        title += f" by {' and '.join(names)}"
    if len(table) > MOST_BARS:
        title += f" (largest {MOST_BARS} of {len(table):,})"
    return table.sort_values("questions", ascending=False, kind="stable").head(MOST_BARS), title
