"""The plots of the analyses: where the points went, whether the model looks, its confidence, and its insides."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from vqakit import analysis
from vqakit.errors import InputError
from vqakit.metrics.area import curve_points
from vqakit.plots.canvas import (
    BESIDE,
    BLUE,
    COLOURS,
    GREY,
    INK,
    MOST_BARS,
    ORANGE,
    as_percent,
    flagged,
    label_x,
    labelled_rows,
    legend,
    lettering,
    note_rows,
    prepare,
    share_bars,
    shorten,
    table_of,
    under,
)
from vqakit.runs.run import RIGHT_FROM, Run, confident_rows, flag_words
from vqakit.views.charts import colouring_of
from vqakit.views.questions import QuestionViews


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
    ax.set_xlim(0, min(1.08 * max(high.max(), table["right"].max()), 1))
    label_x(ax, f"share of the replies read{under(run)}, with 95% interval")
    as_percent(ax.xaxis)
    return ax


def _losses(ax: Axes | None, title: str, table: pd.DataFrame, labels: Iterable[object], protocol: str) -> Axes:
    ax = labelled_rows(ax, title, labels)
    ax.barh(np.arange(len(table)), 100 * table["lost"], height=0.62, color=ORANGE, alpha=0.8)
    note_rows(ax, (f"{100 * row.lost:.2f}  ({row.questions:,})" for row in table.itertuples()))
    ax.set_xlim(0, None)
    label_x(ax, f"points lost{protocol} (questions)")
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


def roc(run: Run, *, ax: Axes | None = None) -> Axes:
    """Confidence as a sign of being right (a score of at least 0.5)."""
    x, y = _points(run, "roc")
    ax = _square(ax, "ROC of confidence", "wrong answers accepted", "right answers accepted", diagonal=True)
    return _line(ax, x, y, run, f"AUC {run.auc():.3f}", "lower right")


def precision_recall(run: Run, *, ax: Axes | None = None) -> Axes:
    """Confidence as a sign of being right (a score of at least 0.5)."""
    x, y = _points(run, "pr")
    ax = _square(ax, "Precision and recall of confidence", "right answers accepted", "accepted answers that are right")
    return _line(ax, x, y, run, f"average precision {run.auc('pr'):.3f}", "lower left", drawstyle="steps-pre")


def reliability(run: Any, *, ax: Axes | None = None) -> Axes:
    """Accuracy against confidence, which meet on the diagonal where a model is calibrated."""
    table = table_of(run, analysis.reliability, ("questions", "confidence", "accuracy", "low", "high"), "reliability")
    error = ((table["confidence"] - table["accuracy"]).abs() * table["questions"]).sum() / table["questions"].sum()
    ax = _square(ax, "Reliability", "confidence (dot area: questions)", f"accuracy{under(run)}", diagonal=True)
    _line(ax, table["confidence"], table["accuracy"], run, f"calibration error {100 * error:.1f} points", "lower right")
    colour, sizes = ax.lines[-1].get_color(), 6 + 300 * table["questions"] / table["questions"].sum()
    ax.vlines(table["confidence"], table["low"], table["high"], color=colour, alpha=0.35)
    ax.scatter(table["confidence"], table["accuracy"], s=sizes, color=colour, zorder=3, clip_on=False)
    return ax


def risk_coverage(run: Any, *, ax: Axes | None = None) -> Axes:
    """The error on the questions answered, as the threshold on confidence falls."""
    table = table_of(run, analysis.risk_coverage, ("coverage", "risk"), "risk_coverage")
    ax = _square(ax, "Risk and coverage", "questions answered, most confident first", f"error on those{under(run)}")
    area = f"area {analysis.risk_coverage_area(run):.3f}" if isinstance(run, Run) else "risk"
    _line(ax, table["coverage"], table["risk"], run, area, "upper left", marker="o" if len(table) < 30 else None)
    ax.set_ylim(0, min(1.3 * ax.dataLim.ymax, 1.01) or 1)
    return ax


def _points(run: Run, curve: str) -> tuple[Any, Any]:
    rows = confident_rows(run, f"The {curve.upper()} plot")
    return curve_points(rows["confidence"].to_numpy(), (rows["score"] >= RIGHT_FROM).to_numpy(), curve=curve)[:2]


def _square(ax: Axes | None, title: str, x: str, y: str, diagonal: bool = False) -> Axes:
    ax = prepare(ax, title, (4.4, 4))
    ax.set(xlim=(0, 1), ylim=(0, 1.01), xlabel=x, ylabel=textwrap.fill(y, 42))
    as_percent(ax.xaxis, ax.yaxis)
    if diagonal and not ax.lines:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    return ax


def _line(ax: Axes, x: Any, y: Any, source: Any, figure: str, corner: str, **options: Any) -> Axes:
    colour = COLOURS[len(ax.get_legend_handles_labels()[0]) % len(COLOURS)]
    label = flagged(figure, [shorten(source.name, 18), *flag_words(source)] if isinstance(source, Run) else [])
    ax.plot(x, y, color=colour, linewidth=1.8, label=textwrap.fill(label, 44), **options)
    legend(ax, loc=corner, handlelength=1.2)
    return ax


def descriptor_map(run: Any, colour: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A point for each question, from a Run or the table of `vk.analysis.descriptor_map`.

    `colour` is "outcome" (the default for a scored Run), "error_kind", or any column of the run or the table.
    """
    table = table_of(run, analysis.descriptor_map, ("x", "y"), "descriptor_map")
    values: pd.Series | None = None
    if isinstance(run, Run):
        colour = colour or ("outcome" if run.table["score"].count() else None)
        values = None if colour is None else QuestionViews(run, "plots.descriptor_map").values(colour)
    elif colour is not None:
        if colour not in table:
            raise InputError(f"The table has no column {colour!r} to colour by. Add it, or pass the Run.")
        values = table[colour]
    ax = prepare(
        ax,
        "Map of descriptors" + (f": {flagged(shorten(run.name), flag_words(run))}" if isinstance(run, Run) else ""),
        (7.2, 5.4),
    )
    ax.set(xticks=[], yticks=[], aspect="equal")
    ax.spines[:].set_visible(False)
    colours: Any = BLUE
    if values is not None:
        colouring = colouring_of(values)
        colours = np.array(colouring.colours)[colouring.codes]
        handles = [Line2D([], [], marker="o", linestyle="", color=shade) for shade in colouring.colours]
        labels = [shorten(label, 24) for label in colouring.labels]
        legend(ax, handles=handles, labels=labels, title=shorten(colour, 24).replace("_", " "), **BESIDE)
        ax.get_legend().get_title().set(**lettering([str(colour)]))  # type: ignore[union-attr]
    size = np.clip(20_000 / max(len(table), 1), 0.4, 30)
    ax.scatter(table["x"], table["y"], s=size, c=colours, alpha=0.85, linewidths=0, rasterized=True)
    return ax


def film(coefficients: Any, *, ax: Axes | None = None) -> Axes:
    """A row for each group of `vk.film_coefficients`, and a column for each channel's scale and bias.

    White is no change: a scale of 1 or a bias of 0. Within a block, channels are in the order of their mean scale.
    """
    table = table_of(coefficients, None, ("group", "block", "channel", "questions", "scale", "bias"), "film")
    groups = table.groupby("group", sort=False)["questions"].first().nlargest(MOST_BARS).index
    wide = table.pivot(index="group", columns=["block", "channel"], values=["scale", "bias"]).loc[groups]
    order = wide["scale"].mean().sort_values().sort_index(level="block", sort_remaining=False, kind="stable").index
    changes = np.hstack([wide["scale"][order] - 1, wide["bias"][order]])
    ax = labelled_rows(ax, "How questions scale and shift the image's channels", groups)
    reach = np.quantile(np.abs(changes), 0.99) or 1
    image = ax.imshow(changes, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    names = [f"{name}, block {block + 1}" for name in ("scale - 1", "bias") for block in order.unique("block")]
    widths = np.tile(np.unique(order.get_level_values("block"), return_counts=True)[1], 2)
    edges = widths.cumsum() - 0.5
    ax.set_xticks(edges - widths / 2, names)
    ax.vlines(edges[:-1], -0.5, len(groups) - 0.5, color=INK, linewidth=1)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.grid(visible=False)
    ax.figure.colorbar(image, ax=ax, fraction=0.03, pad=0.02).ax.tick_params(labelsize=9)
    return ax
