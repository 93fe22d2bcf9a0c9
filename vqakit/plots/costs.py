"""Cost and error over batches, and over epochs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1 import make_axes_locatable

from vqakit.errors import InputError
from vqakit.plots.canvas import BLUE, GREY, ORANGE, as_percent, legend, prepare, shorten, table_of, under
from vqakit.runs.batches import running_means
from vqakit.runs.run import Run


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
    title = " and ".join(names).capitalize() + " per batch" + (f": {shorten(run.name)}" if isinstance(run, Run) else "")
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
        panel.set_ylabel(name + (under(run).replace(" ", "\n", 1) if name == "error" else ""))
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
    ax = prepare(ax, "Cost by epoch", (7.2, 3.4))
    for name, label, colour in (("train_cost", "training", BLUE), ("val_cost", "validation", ORANGE)):
        ax.plot(history["epoch"], history[name], "o-", color=colour, markersize=4, label=label)
    best = history.loc[history["val_accuracy"].idxmax()]
    kept = f"epoch kept: {best['val_accuracy']:.2%}{under(getattr(fit, 'run', None))}"
    ax.axvline(best["epoch"], color=GREY, linestyle="--", linewidth=1, label=kept)
    ax.set(xlabel="epoch", ylabel="cost", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax)
    return ax
