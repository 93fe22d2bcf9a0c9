"""A paper's figure of examples."""

import io
import textwrap
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.transforms import ScaledTranslation

from vqakit.analysis.subsets import flags_of
from vqakit.errors import InputError, require_positive
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.files import AnyPath
from vqakit.plots.canvas import INK, flagged, lettering, shorten
from vqakit.plots.outlines import (
    Outline,
    emptiest_corner,
    end_of_axis,
    enlarged_window,
    has_spans,
    outlines_of,
    pixels_of,
    untagged_in,
)
from vqakit.runs.caveats import EXTENT
from vqakit.runs.run import Run, flag_words
from vqakit.scoring.shapes.references import shape_kind
from vqakit.views.questions import QuestionViews

# The marks differ in shape too, for print in grey and for readers who cannot tell red from green.
_MARKS = {
    "right": ("✓", "#1a7f45"),
    "wrong": ("✗", "#c62f3e"),
    "partly right": ("~", "#9a6700"),
    None: ("·", "#636e7b"),
}
_PAGE_WIDTH, _POINTS, _GAP = 6.9, 7.5, 0.14
_LINE = 1.3 * _POINTS / 72
_LETTER = 0.6 * _POINTS / 72
_BAR_PITCH = 0.1
# As shares of an image's longer side.
_INSET, _TAG_GAP = 0.42, 0.03
_MOST, _IMAGE_SIDE = 60, 700

Line = tuple[str, dict[str, Any]]


def examples(
    run_or_runs: Any,
    where: Any = None,
    n: int = 6,
    *,
    columns: int = 3,
    width: float = _PAGE_WIDTH,
    seed: int = 0,
    out: AnyPath | None = None,
    overwrite: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Images with their questions, and each model's answer marked right or wrong.

    Boxes, points and spans are drawn as in the report: references solid, and answers dashed or as crosses, with the
    number of their run. A tiny target is also shown enlarged.

    Labels in Chinese, Hindi and other scripts use an installed font that has their letters. If there is none, you get
    one warning.

    Args:
        run_or_runs: a Run, a list or dict of Runs on one data set, or the result of `vk.compare`.
        where: as for `vk.browse`. `n` of those questions are drawn at random, on different images if possible.
        width: in inches. The default spans a page of two columns; for one column use `width=3.3, columns=2`.
        out: also save the figure, such as "examples.pdf", with fonts of the kind that publishers ask for.
    """
    require_positive("columns", columns)
    require_positive("n", n)
    views = QuestionViews(run_or_runs, "plots.examples")
    if not views.runs or n > _MOST:
        raise InputError(f"plots.examples needs a Run or several, and shows at most {_MOST} questions")
    if out is not None:
        refuse_existing(Path(out).expanduser(), overwrite)
    positions = _choose(views, run_or_runs, where, n, seed)
    columns = min(columns, len(positions)) if ax else columns
    if ax is not None:
        width = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    panel = (width - _GAP * (columns - 1)) / columns
    has_shapes = shape_kind(views.rows) is not None
    images = [_images(views, position) for position in positions]
    texts = [_lines(views.card(position), int(panel / _LETTER), has_shapes) for position in positions]
    rows = [range(start, min(start + columns, len(positions))) for start in range(0, len(positions), columns)]
    bars_height = _BAR_PITCH * (len(views.runs) + 2) if has_spans(views) else 0
    image_height = (0.66 * panel if any(images) else 0) + bars_height
    heights = [image_height + (0.5 + max(len(texts[place]) for place in row)) * _LINE + _GAP for row in rows]
    footnote = _footnote(views, int(width / _LETTER))
    height = sum(heights) - _GAP + (len(footnote) + 0.5 if footnote else 0) * _LINE
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(width, height), dpi=130).add_axes((0, 0, 1, 1))
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    for row, top in zip(rows, np.cumsum([0, *heights]), strict=False):
        for column, place in enumerate(row):
            left = column * (panel + _GAP)
            insets = _draw_images(ax, images[place], (left, top, panel, image_height - bars_height))
            if bars_height:
                box = (left, top + image_height - bars_height, panel, bars_height)
                _draw_spans(ax.inset_axes(box, transform=ax.transData), views, positions[place])
            elif has_shapes and insets:
                _draw_shapes(insets[0], views, positions[place])
            for number, (text, style) in enumerate(texts[place], 1):
                down = ax.transData + ScaledTranslation(0, -(number + 0.1) * _LINE, ax.figure.dpi_scale_trans)
                ax.text(left, top + image_height, text, transform=down, fontsize=_POINTS, **style, **lettering([text]))
    for number, text in enumerate(reversed(footnote)):
        ax.text(0, height - (number + 0.3) * _LINE, text, fontsize=_POINTS, color="#636e7b", **lettering([text]))
    if out is not None:
        with (
            replacing(path := Path(out).expanduser()) as temporary,
            rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}),
        ):
            # Drawn in memory, since the PDF backend hides a failed write behind an error of its own.
            drawn = io.BytesIO()
            ax.figure.savefig(drawn, format=path.suffix[1:].lower() or "pdf", dpi=300)  # type: ignore[union-attr]
            temporary.write_bytes(drawn.getbuffer())
    return ax


def _choose(views: QuestionViews, source: Any, where: Any, n: int, seed: int) -> list[int]:
    where = source.aligned(where) if isinstance(source, Run) and not callable(where) else where
    found = np.arange(len(views.rows)) if where is None else np.flatnonzero(flags_of(views.rows, where))
    if not len(found):
        raise InputError("No question fits where=, so there is nothing to show")
    if isinstance(where, list | tuple) and len(where) == len(found) <= n and not isinstance(where[0], bool):
        return views.positions(list(map(str, where))).tolist()
    found = np.random.default_rng(seed).permutation(found)
    repeats = pd.Index(views.rows["image_id"].iloc[found]).duplicated()
    return found[np.argsort(repeats, kind="stable")][:n].tolist()


def _footnote(views: QuestionViews, letters: int) -> list[str]:
    """How shapes are drawn, and the runs' caveats. One about which questions were asked is left out."""
    named = []
    for placed in views.runs:
        if words := [word for word in flag_words(placed.run) if word not in EXTENT]:
            named.append(flagged(shorten(placed.label), words))
    sentences = ["References are solid and green, and answers are dashed or crosses."] if shape_kind(views.rows) else []
    sentences += [f"Caveats: {'; '.join(named)}"] if named else []
    return _wrapped(" ".join(sentences), letters, 4)


def _images(views: QuestionViews, position: int) -> list[np.ndarray]:
    store = views.images
    return (
        [] if store is None else [np.asarray(store.read(each, _IMAGE_SIDE)) for each in views.image_ids(position)[:4]]
    )


def _draw_images(ax: Axes, images: list[np.ndarray], box: tuple[float, float, float, float]) -> list[Axes]:
    left, top, width, height = box
    insets = []
    for image in images:
        room = min(width / len(images), height * image.shape[1] / image.shape[0])
        inset = ax.inset_axes((left, top, room, height), transform=ax.transData, anchor="SW", xticks=[], yticks=[])
        inset.imshow(image)
        inset.spines[:].set(color="#c9ced4", linewidth=0.4)
        insets.append(inset)
        left += room
    return insets


def _draw_shapes(ax: Axes, views: QuestionViews, position: int) -> None:
    assert views.images is not None
    image = views.images.read(views.image_ids(position)[0])
    outlines = outlines_of(views, position, image.size)
    window = enlarged_window(outlines, image.size)
    _draw_outlines(ax, untagged_in(window, outlines), image.size)
    if window is None:
        return
    left, top, right, bottom = window
    xs, ys = [left, right, right, left, left], 1 - np.array([top, top, bottom, bottom, top])
    ax.plot(xs, ys, color=INK, linewidth=0.5, transform=ax.transAxes)
    is_right, is_low = emptiest_corner(outlines)
    far = 0.99 - _INSET
    box = (far if is_right else 0.01, 0.01 if is_low else far, _INSET, _INSET)
    inset = ax.inset_axes(box, xticks=[], yticks=[], zorder=6)
    inset.imshow(image.resize(image.size, box=pixels_of(window, image.size)).reduce(max(image.size) // 400 + 1))
    inset.spines[:].set(color=INK, linewidth=0.6)
    _draw_outlines(inset, [outline.within(window) for outline in outlines], image.size, _TAG_GAP / _INSET)


def _draw_outlines(ax: Axes, outlines: list[Outline], size: tuple[int, int], gap: float = _TAG_GAP) -> None:
    """Over the image that fills these axes."""
    halo = [withStroke(linewidth=2, foreground="#000000a0")]
    for outline in outlines:
        x, y = outline.numbers[0], 1 - outline.numbers[1]
        style: dict[str, Any] = {"color": outline.colour, "transform": ax.transAxes, "path_effects": halo}
        if len(outline.numbers) == 4:
            right, bottom = outline.numbers[2], 1 - outline.numbers[3]
            line = "-" if outline.run is None else "--"
            ax.plot([x, right, right, x, x], [y, y, bottom, bottom, y], line, linewidth=1.1, **style)
        else:
            ax.plot(x, y, "o" if outline.run is None else "x", markersize=5, markerfacecolor="none", **style)
        if outline.tag and outline.is_in_view:
            x, y = outline.tag_centre((gap * max(size) / size[0], gap * max(size) / size[1]))
            ax.text(x, 1 - y, outline.tag, fontsize=_POINTS, fontweight="bold", ha="center", va="center", **style)


def _draw_spans(ax: Axes, views: QuestionViews, position: int) -> None:
    outlines = outlines_of(views, position, None)
    end = end_of_axis(views, position, outlines)
    for outline in outlines:
        line = 0 if outline.run is None else outline.run + 1
        dashes = "-" if outline.run is None else (0, (1.2, 0.4))
        ax.plot(
            outline.numbers[:2],
            [line, line],
            linestyle=dashes,
            color=outline.colour,
            linewidth=4,
            solid_capstyle="butt",
        )
        ax.annotate(
            outline.tag, (outline.numbers[1], line), (2, 0), textcoords="offset points", fontsize=6, va="center"
        )
    ax.set(xlim=(0, 1.06 * end), ylim=(len(views.runs) + 1.5, -0.7), yticks=[])
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.spines["bottom"].set(color="#c9ced4", linewidth=0.4)
    ax.set_xticks([])
    for time, side in ((0, "left"), (end, "right")):
        ax.text(time, len(views.runs) + 1.4, f"{time:g} s", fontsize=6, color="#636e7b", ha=side, va="bottom")


def _lines(card: dict[str, Any], letters: int, has_shapes: bool) -> list[Line]:
    options = {option["letter"]: option["text"] for option in card["options"]}

    def spelled(answer: str | None) -> str:
        return f"{answer}. {options[answer]}" if answer in options else answer or "(no answer)"

    lines = [(line, {"color": INK, "fontweight": "bold"}) for line in _wrapped(card["question"], int(letters * 0.9), 4)]
    if card["reference"] is not None:
        lines += [
            (line, {"color": "#636e7b"}) for line in _wrapped(f"Reference: {spelled(card['reference'])}", letters, 2)
        ]
    for number, answer in enumerate(card["answers"], 1):
        mark, colour = _MARKS[answer["outcome"]]
        name = f"{shorten(answer['label'], letters // 2)}: " if len(card["answers"]) > 1 else ""
        name = f"{number}. {name}" if name and has_shapes else name
        partial = f" ({answer['score']:.0%})" if answer["outcome"] == "partly right" else ""
        text = f"{mark} {name}{shorten(spelled(answer['text']), letters)}{partial}"
        lines += [(line, {"color": colour}) for line in _wrapped(text, letters, 2, indent="   ")]
    return lines


def _wrapped(text: str, letters: int, most: int, indent: str = "") -> list[str]:
    """Chinese and Japanese letters are nearly twice as wide as others."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text) / max(len(text), 1)
    width = max(int(letters / (1 + 0.75 * wide)), 8)
    return textwrap.wrap(" ".join(text.split()), width, max_lines=most, placeholder="…", subsequent_indent=indent)
