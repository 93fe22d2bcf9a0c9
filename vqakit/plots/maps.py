"""The map of a run's descriptors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from vqakit import analysis
from vqakit.errors import InputError
from vqakit.plots.canvas import BLUE, legend, prepare, shorten, table_of
from vqakit.plots.fonts import lettering
from vqakit.runs.run import Run
from vqakit.views.colours import colouring_of
from vqakit.views.questions import QuestionViews

_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}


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
        legend(ax, handles=handles, labels=labels, title=shorten(colour, 24).replace("_", " "), **_BESIDE)
        ax.get_legend().get_title().set(**lettering([str(colour)]))  # type: ignore[union-attr]
    size = np.clip(20_000 / max(len(table), 1), 0.4, 30)
    ax.scatter(table["x"], table["y"], s=size, c=colours, alpha=0.85, linewidths=0, rasterized=True)
    return ax
