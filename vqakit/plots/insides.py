"""What is inside a model: the map of its descriptors, and FiLM's scales and biases."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from vqakit import analysis
from vqakit.errors import InputError
from vqakit.plots.canvas import (
    BESIDE,
    BLUE,
    INK,
    MOST_BARS,
    labelled_rows,
    legend,
    lettering,
    prepare,
    shorten,
    table_of,
)
from vqakit.runs.run import Run
from vqakit.views.colours import colouring_of
from vqakit.views.questions import QuestionViews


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
    ax = prepare(ax, "Map of descriptors" + (f": {shorten(run.name)}" if isinstance(run, Run) else ""), (7.2, 5.4))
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
