"""Accuracy by group, by protocol and by run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vqakit.display import p_text
from vqakit.errors import InputError
from vqakit.experiments.compare import Comparison
from vqakit.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MOST_BARS,
    ORANGE,
    flagged,
    labelled_rows,
    legend_outside,
    note_rows,
    share_bars,
    shorten,
    spoken,
    table_of,
    total_of,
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
    """The same answers under every protocol that applies."""
    table = table_of(run, Run.protocols, ("accuracy",), "protocols")
    return share_bars(ax, "The same answers under each protocol", table, "accuracy", "accuracy")


def leaderboard(table: Any, *, ax: Axes | None = None) -> Axes:
    """The table of `vk.analysis.leaderboard`."""
    table = table_of(table, None, ("questions", "metric", "value", "protocol", "flags"), "leaderboard")
    metric, protocol = table[["metric", "protocol"]].iloc[0]
    names = [flagged(name, flags.split()) for name, flags in table["flags"].items()]
    title, label = f"{spoken(metric).capitalize()} by run", f"{metric} under {protocol}"
    return share_bars(ax, title, table.set_axis(names), "value", label, highest=table.attrs.get("scale", 1))


def comparison(diff: Comparison, by: Any = None, *, ax: Axes | None = None) -> Axes:
    """The paired difference for each group, coloured where it is significant after correction."""
    if not isinstance(diff, Comparison):
        raise InputError(f"plots.comparison needs the result of vk.compare, got {type(diff).__name__}")
    table, title = _largest(diff.summary(_or_main(by, diff)).dropna(subset="difference"), "Change")
    ax = labelled_rows(ax, title, table.index)
    rows, scale = np.arange(len(table)), 100 if diff.highest == 1 else 1
    colours = np.where(table["p_value"] > 0.05, GREY, np.where(table["difference"] > 0, BLUE, ORANGE)).tolist()
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.hlines(rows, scale * table["low"], scale * table["high"], color=colours, linewidth=2)
    ax.scatter(scale * table["difference"], rows, color=colours, zorder=3)
    note_rows(ax, (f"{scale * row.difference:+.2f}  ({p_text(row.p_value)})" for row in table.itertuples()))
    gained = flagged(f"points of {diff.metric} gained under {diff.protocol}", [*diff.flags[0], *diff.flags[1]])
    ax.set_xlabel(f"{gained}, with 95% interval (corrected p-value)")
    return ax


def changes(table: Any, benchmark: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each change of a sweep or a results table, with its corrected interval; by default on the first data set."""
    column = total_of(table, benchmark, "changes")
    found = {row: cell.change for row in table.lines if (cell := column.cells.get(row)) and cell.change}
    if not found:
        raise InputError("This table has no changes. They need runs under a condition, or baseline= in vk.results.")
    models, conditions = (list(dict.fromkeys(getattr(row, part) for row in found)) for part in ("model", "condition"))
    by_condition, scale = conditions != [None], 100 if column.highest == 1 else 1
    names = [condition or "plain" for condition in conditions] if by_condition else models
    ax = labelled_rows(
        ax, f"Changes on {shorten(column.title)}", names, 0.12 * len(models) + 0.14 if by_condition else 0
    )
    ax.axvline(0, color=INK, linewidth=0.8)
    for number, model in enumerate(models):
        own, shift = {row: c for row, c in found.items() if row.model == model}, (number + 0.5) / len(models) - 0.5
        rows = [conditions.index(row.condition) + 0.7 * shift if by_condition else number for row in own]
        value, low, high = scale * np.array([(change.value, change.low, change.high) for change in own.values()]).T
        colour = COLOURS[table.models.index(model) % len(COLOURS)]
        ax.hlines(rows, low, high, color=colour, linewidth=2)
        ax.scatter(value, rows, color=colour, s=22, zorder=3, label=shorten(model, 32))
    if by_condition:
        legend_outside(ax)
    flags = [flag for row in found for flag in column.cells[row].flags if flag != "varied"]
    gained = flagged(f"points of {column.metric} gained under {column.protocol}", flags)
    ax.set_xlabel(f"{gained}, with corrected 95% interval")
    return ax


def _or_main(by: Any, source: Any) -> Any:
    return main_category(source.table if isinstance(source, Run) else source.rows) if by is None else by


def _largest(table: Any, title: str) -> tuple[Any, str]:
    if names := [spoken(name) for name in table.index.names if name is not None]:
        title += f" by {' and '.join(names)}"
    if len(table) > MOST_BARS:
        title += f" (largest {MOST_BARS} of {len(table):,})"
    return table.sort_values("questions", ascending=False, kind="stable").head(MOST_BARS), title
