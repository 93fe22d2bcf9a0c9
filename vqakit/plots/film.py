"""A FiLM model's scales and biases."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vqakit.plots.canvas import INK, MOST_BARS, labelled_rows, table_of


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
