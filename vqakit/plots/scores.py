"""Scores by group, protocol and run, and over batches, training steps or a condition's strength."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1 import make_axes_locatable

from vqakit.display import figure, p_text
from vqakit.errors import InputError, name_some, require_choice
from vqakit.experiments.cells import Column
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.experiments.compare import Comparison
from vqakit.experiments.labels import NamedRun, find_runs
from vqakit.experiments.pooling import Row
from vqakit.experiments.results import tabulate
from vqakit.experiments.table_options import TableOptions
from vqakit.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MOST_BARS,
    ORANGE,
    as_percent,
    draw_curve,
    finish_curves,
    flagged,
    flags_in,
    label_x,
    labelled_rows,
    legend,
    lettering,
    note_rows,
    prepare,
    share_bars,
    shorten,
    spoken,
    table_of,
    under,
)
from vqakit.runs.groups import main_category, running_means
from vqakit.runs.run import Run
from vqakit.views.results_table import ResultsTable

_SIZE = (7.2, 3.4)


def accuracy(run: Any, by: Any = None, *, ax: Axes | None = None) -> Axes:
    """Accuracy for the largest groups of a Run, by default its answer types; or for the rows of a `summary`."""
    table = table_of(run, lambda run: run.summary(_or_main(by, run)), ("questions", "accuracy"), "accuracy")
    table, title = _largest(table, "Accuracy")
    return share_bars(ax, title, table, "accuracy", f"accuracy{under(run)}")


def protocols(run: Any, *, ax: Axes | None = None) -> Axes:
    """The same answers under every protocol that applies."""
    table = table_of(run, Run.protocols, ("accuracy",), "protocols")
    return share_bars(ax, "The same answers under each protocol", table, "accuracy", flagged("accuracy", flags_in(run)))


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
    colours = np.where(
        table["p_value"] > 0.05, GREY, np.where(diff.better * table["difference"] > 0, BLUE, ORANGE)
    ).tolist()
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.hlines(rows, scale * table["low"], scale * table["high"], color=colours, linewidth=2)
    ax.scatter(scale * table["difference"], rows, color=colours, zorder=3)
    changes = (figure(difference, diff.highest, sign="+") for difference in table["difference"])
    note_rows(ax, (f"{change}  ({p_text(p_value)})" for change, p_value in zip(changes, table["p_value"], strict=True)))
    what = f"points of {diff.metric} gained" if diff.highest == diff.better == 1 else f"change in {diff.metric}"
    gained = flagged(f"{what} under {diff.protocol}", [*diff.flags[0], *diff.flags[1]])
    label_x(ax, f"{gained}, with 95% interval (corrected p-value)")
    return ax


def _or_main(by: Any, source: Any) -> Any:
    return main_category(source.table if isinstance(source, Run) else source.rows) if by is None else by


def _largest(table: Any, title: str) -> tuple[Any, str]:
    if names := [spoken(name) for name in table.index.names if name is not None]:
        title += f" by {' and '.join(names)}"
    if len(table) > MOST_BARS:
        title += f" (largest {MOST_BARS} of {len(table):,})"
    return table.sort_values("questions", ascending=False, kind="stable").head(MOST_BARS), title


def batches(run: Any, *, ax: Axes | None = None) -> Axes:
    """Each batch's cost and error as dots, and as lines their means over all questions so far.

    It takes a Run, the result of `vk.evaluate`, or the `batches` table of either. Cost gets a panel above `ax`.
    """
    table = table_of(getattr(run, "batches", run), None, ("batch", "size", "cost"), "batches")
    if table.empty:
        raise InputError("There are no batches to plot. A run from vk.score has none; they come from vk.validate.")
    means = running_means(table)
    if not (names := [name for name in means if table[name].notna().any()]):
        raise InputError("There is no cost or error to plot, since these questions have no references")
    title = " and ".join(names).capitalize() + " per batch"
    if isinstance(run, Run):
        title += f": {flagged(shorten(run.name), flags_in(run))}"
    size = (7.2, 1.2 + 1.6 * len(names))
    panels = [ax := prepare(ax, title, size)]
    if len(names) > 1:
        panels.insert(0, make_axes_locatable(ax).append_axes("top", size="100%", pad=0.18, sharex=ax))
        prepare(panels[0], title, size).tick_params(labelbottom=False)
        ax.set_title("", loc="left")
    # Dots shrink and fade as they multiply, so that thousands show as a cloud behind the line.
    crowd = np.log10(max(len(table), 10))
    for panel, name in zip(panels, names, strict=True):
        colour, last = BLUE if name == "cost" else ORANGE, means[name].iloc[-1]
        dots = {"markersize": 6 / crowd, "alpha": 0.75 / crowd, "markeredgewidth": 0, "clip_on": False}
        panel.plot(table["batch"], table[name], "o", color=colour, label="batch", **dots)
        total = f"{last:.3f}" if name == "cost" else f"{last:.2%}"
        panel.plot(table["batch"], means[name], color=colour, linewidth=2, label=f"running mean, ending at {total}")
        panel.set_ylabel(
            {"cost": "cost (loss)"}.get(name, name)
            + (f"\nunder {run.protocol}" if name == "error" and isinstance(run, Run) else "")
        )
        values = table[name][np.isfinite(table[name])]
        panel.set_ylim(min(values.min(), 0) if len(values) else 0, 1.3 * values.max() if values.max() > 0 else 1)
        legend(panel, loc="upper right", ncols=2, borderaxespad=0, markerscale=crowd)
        if name == "error" and not values.max() > 1:
            panel.set_yticks([tick for tick in panel.get_yticks() if 0 <= tick <= min(1, panel.get_ylim()[1])])
            as_percent(panel.yaxis)
    ax.set_xlabel("batch")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def training(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Training and validation cost by epoch, from the result of `vk.train` or its `history`."""
    history = table_of(
        getattr(fit, "history", fit), None, ("epoch", "train_cost", "val_cost", "val_accuracy"), "training"
    )
    ax = prepare(ax, "Cost by epoch", _SIZE)
    for name, label, colour in (("train_cost", "training", BLUE), ("val_cost", "validation", ORANGE)):
        ax.plot(history["epoch"], history[name], "o-", color=colour, markersize=4, label=label)
    best = history.loc[history["val_accuracy"].idxmax()]
    kept = f"epoch kept: {best['val_accuracy']:.2%}{under(getattr(fit, 'run', None))}"
    ax.axvline(best["epoch"], color=GREY, linestyle="--", linewidth=1, label=kept)
    ax.set(xlabel="epoch", ylabel="cost", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax)
    return ax


def checkpoints(
    runs: Any,
    by: Any = None,
    *,
    metric: str | None = None,
    questions: str = "same",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A metric over the training steps, with its 95% interval, and the best step.

    Args:
        runs: the result of `vk.checkpoints`, or runs that have a `step`. Also a dict from steps to runs, with a list
            where a step has several seeds, or runs whose names differ only in one number, such as `step-500`.
        by: draw a curve for each of the largest groups of this column.
        metric: any of the runs' metrics, or "cost"; by default the headline.
        label: names the curve, for when you add another to the same `ax`.
    """
    if not isinstance(runs, Checkpoints):
        found = find_runs(runs, "plots.checkpoints")
        numbered = isinstance(runs, Mapping) and all(isinstance(step, Real) for step in runs)
        if by is None and (numbered or any(each.run.step is None for each in found)):
            return _by_name(found, numbered, metric, questions, label, ax)
        runs = Checkpoints(runs if isinstance(runs, Mapping) else [each.run for each in found])
    if not len(runs):
        raise InputError("No step has been validated yet, so there is nothing to plot")
    metric, table = metric or runs.metric, runs.curves(by, metric).dropna(subset="value")
    if table.empty:
        raise InputError(f"The runs have no {metric} to plot")
    sizes = table.groupby("group", sort=False)["questions"].max()
    title = f"{spoken(metric).capitalize()} by step" + ("" if by is None else f" and {spoken(name_some(np.ravel(by)))}")
    title += f" (largest {len(COLOURS)} of {len(sizes):,})" if len(sizes) > len(COLOURS) else ""
    ax = prepare(ax, title, _SIZE)
    shown = table[table["group"].isin(sizes.nlargest(len(COLOURS)).index)]
    for (name, group), curve in shown.groupby(["name", "group"], sort=False):
        words = [label, name if by is None or len(runs.names) > 1 else None, None if by is None else group]
        draw_curve(
            ax, curve[["step", "value", "low", "high"]], ", ".join(shorten(w, 32) for w in words if w is not None)
        )
    if by is None and metric == runs.metric and len(runs) > 1:
        with suppress(InputError):
            ax.axvline(
                runs.best.step,
                color=GREY,
                linestyle="--",
                linewidth=1,
                label=f"step {runs.best.step:,}, best on\nhalf of the images",
            )
    ax.set_xlabel("step")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return finish_curves(
        ax, flagged(f"{table['metric'].iloc[0]} under {runs.protocol}", runs.flags), table.attrs["scale"]
    )


def strength(table: Any, kind: str | None = None, benchmark: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A sweep's metric against the strength of one kind of condition, such as "blur", with a line for each model.

    A dashed line is the model on the plain data. By default it shows the first kind, on the first data set.
    """
    if not isinstance(table, ResultsTable):
        raise InputError(f"plots.strength needs the table of vk.sweep or vk.results, got {type(table).__name__}")
    column = table.total(benchmark or table.columns[0].name)
    kinds = strengths_in(column)
    if not kinds:
        raise InputError("plots.strength needs conditions that have a strength, such as vk.conditions.blur(2)")
    require_choice("kind", kind := kind or next(iter(kinds)), kinds)
    ax = prepare(ax, f"{shorten(column.title)} under {shorten(kind)}", _SIZE)
    for model in table.models:
        if points := sorted(
            (x, *astuple(column.cells[row].estimate)[:3]) for row, x in kinds[kind].items() if row.model == model
        ):
            flags = [flag for row in kinds[kind] if row.model == model for flag in column.cells[row].flags]
            name = flagged(shorten(model, 32), [flag for flag in flags if flag != "varied"])
            colour = draw_curve(ax, points, name)
            if plain := column.cells.get(Row(model)):
                ax.axhline(plain.estimate.value, color=colour, linestyle="--", linewidth=1)
    if any(row.condition is None for row in column.cells):
        ax.plot([], [], color=GREY, linestyle="--", linewidth=1, label="plain data")
    ax.set_xticks(sorted(set(kinds[kind].values())))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(shorten(kind), **lettering([kind]))
    return finish_curves(ax, f"{column.metric_title} under {column.protocol}", column.highest)


def strengths_in(column: Column) -> dict[str, dict[Row, float]]:
    """For each kind of condition, the strength in each row that has one. The kind with the most comes first."""
    kinds: dict[str, dict[Row, float]] = {}
    for row, cell in column.cells.items():
        if cell.runs and (found := cell.runs[0].setup.strength):
            kinds.setdefault(found[0], {})[row] = found[1]
    return dict(sorted(kinds.items(), key=lambda kind: -len(set(kind[1].values()))))


def _by_name(
    found: list[NamedRun], numbered: bool, metric: str | None, questions: str, label: str | None, ax: Axes | None
) -> Axes:
    """Runs that record no step, with a curve for each data set."""
    lines, columns = tabulate(found, TableOptions(questions=questions, metric=metric))
    names = list(map(str, lines))
    steps = [float(line.model) for line in lines] if numbered else _steps_in(names)
    places = dict(zip(lines, steps or range(len(names)), strict=True))
    ax = prepare(ax, f"{spoken(columns[0].metric).capitalize()} by checkpoint", _SIZE)
    for column in columns:
        points = sorted((places[row], *astuple(cell.estimate)[:3]) for row, cell in column.cells.items())
        name = ", ".join(filter(None, [label and shorten(label), f"{shorten(column.title)} under {column.protocol}"]))
        draw_curve(ax, points, flagged(name, [flag for cell in column.cells.values() for flag in cell.flags]))
    if not steps:
        shown = [shorten(name, 24) for name in names]
        ax.set_xticks(range(len(names)), shown, rotation=30, ha="right", **lettering(shown))
    elif all(step.is_integer() for step in steps):
        ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("step" if steps else "")
    return finish_curves(ax, columns[0].metric_title, columns[0].highest)


def _steps_in(names: list[str]) -> list[float] | None:
    pieces = [re.split(r"(\d+)", name) for name in names]
    if len(set(map(len, pieces))) > 1:
        return None
    varying = [parts for parts in zip(*pieces, strict=True) if len(set(parts)) > 1]
    return list(map(float, varying[0])) if len(varying) == 1 and varying[0][0].isdecimal() else None
