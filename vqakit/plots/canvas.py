"""The look that all plots share: axes, fonts for any script, and horizontal bars, which most of them are."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vqakit.display import figure as figure_text
from vqakit.display import percent
from vqakit.errors import InputError
from vqakit.experiments.labels import label
from vqakit.runs.run import Run, flag_words, under_protocol

BLUE, ORANGE, GREY, INK = "#2b6cb0", "#d9731a", "#9aa3ad", "#2d333b"
COLOURS = (BLUE, ORANGE, "#2f9e68", "#8a5cc7", "#c8425a", "#1c9aa8", "#8c6d46", "#6b7480")
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
MOST_BARS = 30
_WIDTH = 7.2
_NARROW_WIDTH = 3.7
_OWN_FIGURE, _NARROW_FIGURE = "sized by its plot", "as wide as a phone"
# matplotlib ships this from 3.11. It has a sign for every script, so that nothing is missing and nothing warns.
_LAST_RESORT = "Last Resort High-Efficiency"


def prepare(ax: Axes | None, title: str, size: tuple[float, float] = (_WIDTH, 4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, layout="tight").add_subplot(gid=_OWN_FIGURE)
    elif isinstance(ax.figure, Figure) and ax.figure.get_label() in (_OWN_FIGURE, _NARROW_FIGURE):
        ax.figure.set_size_inches((_NARROW_WIDTH, size[1] + 0.4) if is_narrow(ax) else size)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=9)
    ax.grid(color=GREY, alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", **lettering([title]))
    return ax


def as_png(draw: Callable[..., object], *args: Any, dpi: int = 144, narrow: bool = False, **options: Any) -> bytes:
    """Draw a plot at its own size on a figure that pyplot does not know, so that none is left open."""
    figure = Figure(layout="tight")
    figure.set_label(_NARROW_FIGURE if narrow else _OWN_FIGURE)
    draw(*args, ax=figure.add_subplot(), **options)
    if narrow:
        _fit_narrow(figure)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def is_narrow(ax: Axes | None) -> bool:
    return ax is not None and ax.figure.get_label() == _NARROW_FIGURE


def _fit_narrow(figure: Figure) -> None:
    """Titles and axis labels get the whole width, and not only that of the axes."""
    for ax in figure.axes:
        if title := textwrap.fill(ax.get_title("left"), 38):
            figure.suptitle(title, x=0.03, ha="left", fontsize=10.5, fontweight="bold", **lettering([title]))
        if label := textwrap.fill(ax.get_xlabel(), 50):
            figure.supxlabel(label, fontsize=9, **lettering([label]))
        ax.set_title("", loc="left")
        ax.set_xlabel("")
        ax.locator_params(axis="x", nbins=2 if not ax.get_ylabel() else 4)
    figure.set_layout_engine("tight", pad=0.5)


def as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 4):g}%")


def shorten(text: object, width: int = 48) -> str:
    line = " ".join((", ".join(map(str, text)) if isinstance(text, tuple) else str(text)).split())
    line = re.sub("[\x00-\x1f\x7f-\x9f]", "\ufffd", line)
    return line if len(line) <= width else line[: width - 1] + "…"


def labelled_rows(ax: Axes | None, title: str, labels: Iterable[object], bars: int = 1) -> Axes:
    """Axes with a row for each label, from the top down, with room in each for that many bars."""
    width, lines = (17, 4) if is_narrow(ax) else (44, 2)
    names = [textwrap.fill(shorten(label, 84), width, max_lines=lines, placeholder="…") for label in labels]
    pitch = (0.36 if is_narrow(ax) else 0.28) + 0.12 * max((name.count("\n") for name in names), default=0)
    ax = prepare(ax, title, (_WIDTH, 1.15 + max(pitch, 0.18 * bars) * max(len(names), 2)))
    ax.set_yticks(range(len(names)), names, **lettering(names))
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", visible=False)
    if not names:
        ax.text(0.5, 0.5, "Nothing to show", transform=ax.transAxes, ha="center", va="center", color=GREY)
    return ax


def note_rows(ax: Axes, notes: Iterable[str]) -> None:
    """Write a note to the right of each row, where it cannot cover a bar."""
    for row, note in enumerate(notes):
        note = note.replace("  ", "\n") if is_narrow(ax) else note
        place = {"xycoords": ax.get_yaxis_transform(), "xytext": (8, 0), "textcoords": "offset points"}
        ax.annotate(note, (1, row), va="center", fontsize=9, parse_math=False, **place)  # type: ignore[arg-type]


def share_bars(
    ax: Axes | None,
    title: str,
    table: pd.DataFrame,
    column: str,
    label: str,
    unit: str = "questions",
    highest: float = 1,
) -> Axes:
    """A bar for each row, with its interval and size if the table has them. It is in percent where `highest` is 1."""
    ax = labelled_rows(ax, title, table.index)
    rows = np.arange(len(table))
    ax.barh(rows, table[column], height=0.62, color=BLUE, alpha=0.75)
    if "low" in table:
        ax.hlines(rows, table["low"], table["high"], color=INK, linewidth=1.2)
    sizes = [f"  ({size:,})" for size in table[unit]] if unit in table else [""] * len(table)
    values = (percent(value, 1) if highest == 1 else figure_text(value, highest, 1) for value in table[column])
    note_rows(ax, map(str.__add__, values, sizes))
    label_x(ax, label + (f", with 95% interval ({unit})" if "low" in table else ""))
    if highest == 1:
        ax.set_xlim(0, 1)
        as_percent(ax.xaxis)
    return ax


def label_x(ax: Axes, text: str) -> None:
    """Wrapped, since a run may have several caveats to name."""
    ax.set_xlabel(textwrap.fill(text, 80), **lettering([text]))


def legend(ax: Axes, **options: Any) -> None:
    options |= {"ncols": 1} if is_narrow(ax) else {}
    for text in ax.legend(frameon=False, fontsize=9, **options).get_texts():
        text.set(**lettering([text.get_text()]))


def legend_outside(ax: Axes) -> None:
    """Beside the axes, or on a phone above them, where the figure grows to make room. A user's figure may have none."""
    if ax.figure.get_label() not in (_OWN_FIGURE, _NARROW_FIGURE) and ax.get_gid() != _OWN_FIGURE:
        legend(ax)
        return
    if is_narrow(ax) and isinstance(figure := ax.figure, Figure):
        figure.set_figheight(figure.get_figheight() + 0.2 * len(ax.get_legend_handles_labels()[0]) - 0.4)
    legend(ax, **({"loc": "lower left", "bbox_to_anchor": (0, 1)} if is_narrow(ax) else BESIDE))


def draw_curve(ax: Axes, points: Any, label: str) -> str:
    """`points` are rows of x, value, low and high. Returns the colour."""
    x, value, low, high = np.array(points, dtype=float).T
    colour = COLOURS[len(ax.collections) % len(COLOURS)]
    ax.plot(x, value, "o-" if len(x) <= 40 else "-", color=colour, markersize=4, label=label)
    if len(x) > 1:
        ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    else:
        ax.vlines(x, low, high, color=colour)
    return colour


def finish_curves(ax: Axes, label: str, highest: float) -> Axes:
    ax.set_ylabel(textwrap.fill(label, 30) + ",\nwith 95% interval", **lettering([label]))
    if highest == 1:
        as_percent(ax.yaxis)
    legend_outside(ax)
    return ax


def table_of(
    source: Any, analyse: Callable[[Run], pd.DataFrame] | None, columns: Iterable[str], call: str
) -> pd.DataFrame:
    """The table to draw: as given, or made from a Run."""
    table = analyse(source) if analyse and isinstance(source, Run) else source
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table.columns):
        wanted = ("a Run, or " if analyse else "") + f"a table with the columns {', '.join(columns)}"
        raise InputError(f"plots.{call} needs {wanted}; got {type(source).__name__}")
    return table


def under(source: Any) -> str:
    """Every score that is shown names its protocol and its flags, where the Run or its table is known."""
    marked = under_protocol(pd.DataFrame(), source) if isinstance(source, Run) else source
    protocol = getattr(marked, "attrs", {}).get("protocol")
    return f" under {protocol}" if protocol else ""


def flags_in(source: Any) -> list[str]:
    """The words for the caveats of a Run, or of a table that was made from one."""
    return flag_words(source) if isinstance(source, Run) else getattr(source, "attrs", {}).get("flags", [])


def flagged(text: object, flags: Iterable[str]) -> str:
    return label(str(text), list(dict.fromkeys(flags)))


def spoken(name: object) -> str:
    return str(name).replace("_", " ")


def lettering(texts: Iterable[str]) -> dict[str, Any]:
    """Options for matplotlib that show these texts as they are written."""
    usual = font_manager.findfont(font_manager.FontProperties())
    lacking = {ord(letter) for letter in set("".join(texts)) if letter > " "} - _letters(usual)
    families = list(rcParams["font.family"])
    for family, path in _installed() if lacking else ():
        if not lacking.isdisjoint(_letters(path)):
            families.append(family)
            if not (lacking := lacking - _letters(path)):
                break
    if lacking:
        families += _warn_once()
    return {"fontfamily": families, "parse_math": False}


@cache
def _warn_once() -> list[str]:
    warnings.warn("Some labels have letters that no installed font has. Install Noto fonts to see them.", stacklevel=2)
    if any(font.name == _LAST_RESORT for font in font_manager.fontManager.ttflist):
        return [_LAST_RESORT]
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
    return []


@cache
def _installed() -> list[tuple[str, str]]:
    """Upright fonts, those without serifs first. matplotlib's cache may be older than a font, so it is topped up."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):  # such as a font of coloured bitmaps
            manager.addfont(path)
    plain = [
        font
        for font in manager.ttflist
        if font.style == "normal" and font.name != _LAST_RESORT and not font.name.startswith(("cm", "STIX"))
    ]
    plain.sort(
        key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.name, font.weight not in (400, "normal"))
    )
    return list({font.name: (font.name, font.fname) for font in reversed(plain)}.values())[::-1]


@cache
def _letters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()
