"""Where the points went, and whether the model looks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from vqakit import analysis
from vqakit.plots.canvas import (
    BLUE,
    INK,
    ORANGE,
    as_percent,
    labelled_rows,
    legend,
    note_rows,
    share_bars,
    shorten,
    table_of,
    under,
)


def error_kinds(run: Any, *, ax: Axes | None = None) -> Axes:
    """The points lost to each cause."""
    table = table_of(run, analysis.error_kinds, ("questions", "lost"), "error_kinds")
    return _losses(ax, f"Where {100 * table['lost'].sum():.1f} points were lost", table, table.index, under(run))


def confusions(run: Any, *, ax: Axes | None = None) -> Axes:
    """The points lost to each pair of reference and prediction."""
    table = table_of(run, analysis.confusions, ("reference", "prediction", "lost"), "confusions")
    pairs = zip(table["reference"], table["prediction"], strict=True)
    labels = [f"{shorten(wanted, 20)} → {shorten(given, 20) or '(empty)'}" for wanted, given in pairs]
    return _losses(ax, "Confusions: reference → prediction", table, labels, under(run))


def weak_slices(run: Any, *, ax: Axes | None = None) -> Axes:
    """Each slice's accuracy, beside that of all other questions."""
    table = table_of(run, analysis.weak_slices, ("slice", "accuracy", "rest"), "weak_slices")
    ax = share_bars(ax, "Weak slices, by points lost", table.set_index("slice"), "accuracy", f"accuracy{under(run)}")
    _mark(ax, table["rest"], "all other questions")
    return ax


def image_reliance(table: Any, *, ax: Axes | None = None) -> Axes:
    """The table of `vk.analysis.image_reliance`."""
    table = table_of(table, None, ("questions", "accuracy"), "image_reliance")
    return share_bars(ax, "Does it look at the image?", table, "accuracy", f"accuracy{under(table)}")


def complementary_pairs(run: Any, *, ax: Axes | None = None) -> Axes:
    """The share of pairs with each outcome."""
    table = table_of(run, analysis.complementary_pairs, ("pairs", "share"), "complementary_pairs")
    return share_bars(ax, "Complementary pairs", table, "share", f"share of pairs{under(run)}", "pairs")


def human_ceiling(run: Any, *, ax: Axes | None = None) -> Axes:
    """The references' own accuracy, beside the model's."""
    table = table_of(run, analysis.human_ceiling, ("accuracy", "model"), "human_ceiling")
    ax = share_bars(ax, "One reference against the others", table, "accuracy", f"accuracy{under(run)}")
    _mark(ax, table["model"], "model")
    return ax


def option_bias(run: Any, *, ax: Axes | None = None) -> Axes:
    """How often each option is chosen, beside how often it is right. The line is the interval of the difference."""
    table = table_of(run, analysis.option_bias, ("chosen", "right", "bias", "low", "high"), "option_bias")
    ax, rows = labelled_rows(ax, "Does it favour a position?", table.index), np.arange(len(table))
    low, high = table["right"] + table["low"], table["right"] + table["high"]
    ax.barh(rows, table["chosen"], height=0.62, color=BLUE, alpha=0.75, label="chosen")
    ax.hlines(rows, low, high, color=INK, linewidth=1.2)
    _mark(ax, table["right"], "right")
    legend(ax, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=2, handlelength=1, reverse=True)
    note_rows(ax, (f"{100 * bias:+.1f} points" for bias in table["bias"]))
    ax.set(
        xlim=(0, min(1.08 * max(high.max(), table["right"].max()), 1)),
        xlabel=f"share of the replies read{under(run)}, with 95% interval",
    )
    as_percent(ax.xaxis)
    return ax


def _losses(ax: Axes | None, title: str, table: pd.DataFrame, labels: Iterable[object], rule: str) -> Axes:
    ax = labelled_rows(ax, title, labels)
    ax.barh(np.arange(len(table)), 100 * table["lost"], height=0.62, color=ORANGE, alpha=0.8)
    note_rows(ax, (f"{100 * row.lost:.2f}  ({row.questions:,})" for row in table.itertuples()))
    ax.set(xlabel=f"points lost{rule} (questions)", xlim=(0, None))
    return ax


def _mark(ax: Axes, values: pd.Series, label: str) -> None:
    if len(values):
        ax.scatter(
            values,
            np.arange(len(values)),
            marker="D",
            s=26,
            color=ORANGE,
            edgecolor=INK,
            linewidth=0.5,
            zorder=3,
            label=label,
            clip_on=False,
        )
        legend(ax, loc="lower left", bbox_to_anchor=(1, 1), borderaxespad=0, handletextpad=0)
