"""References that are shapes, in one form.

Each is text in `answers`: a box as its two corners, a point, or a span's start and end. Other columns say which it is,
on what scale, and how large the image is.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.scoring.questions import Questions
from vqakit.scoring.shapes.box_forms import PAST_THE_EDGE, BoxForm, only_fitting_form, require_upright
from vqakit.scoring.shapes.texts import shape_array, shape_numbers, shape_text, shape_texts

__all__ = ["drawn", "from_drawn", "shape_columns", "shape_kind", "shape_numbers", "shape_text"]

SHAPE, SCALE, TARGET_SIZE = "answer_shape", "answer_scale", "target_size"
WIDTH, HEIGHT = "image_width", "image_height"
BOX, POINT, SPAN = "box", "point", "span"
PIXELS, FRACTIONS, SECONDS = "pixels", "0-1", "seconds"
NUMBERS_IN = {BOX: 4, POINT: 2, SPAN: 2}

_CORNER_KEYS = (("x1", "y1", "x2", "y2"), ("xmin", "ymin", "xmax", "ymax"), ("left", "top", "right", "bottom"))
_SIZE_KEYS = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))
RECORD_FIELDS = {
    BOX: _CORNER_KEYS + _SIZE_KEYS,
    POINT: (("x", "y"),),
    SPAN: (("start", "end"), ("start_time", "end_time")),
}
_NAMES = {BOX: "box of four numbers", POINT: "point of two numbers", SPAN: "span of two times in seconds"}


def shape_kind(rows: pd.DataFrame) -> str | None:
    """What the references are: "box", "point" or "span". None for text."""
    kind = rows[SHAPE].iat[0] if SHAPE in rows and SCALE in rows and len(rows) else None
    return kind if isinstance(kind, str) and kind in NUMBERS_IN else None


def shape_columns(
    cells: Sequence[Any],
    kind: str,
    *,
    box_format: str | None = None,
    order: str | None = None,
    sizes: Any = None,
    where: object = "",
) -> dict[str, Any]:
    """The columns for the rows, from a cell for each question that holds one shape, several, or none.

    Args:
        box_format: needed only where the whole column fits several forms.
        order: that of the four numbers, where the source is known to keep to one.
        sizes: each image's width and height, with 0 or NaN where they are not known.
    """
    form = None if box_format is None else BoxForm.named(box_format)
    where = where or "The references"
    shapes, counts, stated_order = _flattened(cells, kind, where)
    owners = np.repeat(np.arange(len(counts)), counts)
    known = np.full((len(counts), 2), np.nan) if sizes is None else np.array(sizes, dtype=float).reshape(-1, 2)
    known[~(known > 0).all(axis=1)] = np.nan
    scale = SECONDS if kind == SPAN else FRACTIONS if len(shapes) and shapes.max() <= PAST_THE_EDGE else PIXELS
    if form is None and kind == BOX and len(shapes):
        limits = np.ones((len(shapes), 2)) if scale == FRACTIONS else known[owners]
        form = only_fitting_form(shapes, limits, where, stated_order or order)
    if form is not None and kind != SPAN:
        form = BoxForm(stated_order or form.order, form.span)
        shapes = form.corners(shapes)
        scale = FRACTIONS if form.span else scale
        if kind == BOX:
            require_upright(shapes, form, where)
    if scale == FRACTIONS and not np.isnan(known).any():
        shapes = shapes * np.tile(known[owners], shapes.shape[1] // 2)
        scale = PIXELS
    return described(shapes, counts, kind, scale, known)


def described(shapes: np.ndarray, counts: np.ndarray, kind: str, scale: str, sizes: np.ndarray) -> dict[str, Any]:
    """The columns, from all shapes end to end and the number that each question has."""
    texts = shape_texts(shapes).to_pylist()
    ends = np.cumsum(counts).tolist()
    lists = (texts[end - count : end] or None for count, end in zip(counts.tolist(), ends, strict=True))
    columns: dict[str, Any] = {"answers": np.fromiter(lists, dtype=object, count=len(counts))}
    columns[SHAPE] = pd.array([kind], dtype="str").repeat(len(counts))
    columns[SCALE] = pd.array([scale], dtype="str").repeat(len(counts))
    if kind != SPAN:
        columns[WIDTH], columns[HEIGHT] = sizes.T
    if kind != POINT:
        firsts = np.full((len(counts), shapes.shape[1]), np.nan)
        firsts[counts > 0] = shapes[(np.cumsum(counts) - counts)[counts > 0]]
        # A share of the image where that is known, and otherwise in square pixels, or in seconds.
        is_share = scale == PIXELS and not np.isnan(sizes).any()
        columns[TARGET_SIZE] = extent(firsts) / (sizes.prod(axis=1) if is_share else 1)
    return columns


def extent(shapes: np.ndarray) -> np.ndarray:
    """The area of boxes, or the length of spans."""
    half = shapes.shape[-1] // 2
    return np.maximum(shapes[..., half:] - shapes[..., :half], 0).prod(axis=-1)


def reference_shapes(questions: Questions, kind: str) -> np.ndarray:
    """A row for each reference, in the order of `questions.references`."""
    references = questions.references
    return shape_array(references.distinct, NUMBERS_IN[kind])[references.codes]


def image_sizes(rows: pd.DataFrame, names: tuple[str, str] = (WIDTH, HEIGHT)) -> np.ndarray:
    if not set(names) <= set(rows.columns):
        return np.full((len(rows), 2), np.nan)
    return rows[list(names)].to_numpy(dtype=float, na_value=np.nan)


def frames_of(rows: pd.DataFrame) -> np.ndarray:
    """The width and height of each image on the scale of its references; NaN where that is not known."""
    return np.where((rows[SCALE] == FRACTIONS).to_numpy(bool)[:, None], 1.0, image_sizes(rows))


def drawn(row: Mapping[str, Any], text: object, size: tuple[int, int] | None = None) -> tuple[float, ...] | None:
    """A reference or a prediction as fractions of the image, or in seconds. `size` serves where the row has none."""
    numbers = shape_numbers(text)
    if numbers is None or row.get(SHAPE) == SPAN:
        return numbers
    frame = _frame(row, size)
    return frame and tuple(number / frame[place % 2] for place, number in enumerate(numbers))


def from_drawn(row: Mapping[str, Any], fractions: Sequence[float], size: tuple[int, int] | None = None) -> str:
    """The inverse of `drawn`, to a tenth of a pixel."""
    if row.get(SHAPE) == SPAN or row.get(SCALE) == FRACTIONS:
        return shape_text(np.round(fractions, 4))
    if (frame := _frame(row, size)) is None:
        raise InputError("The size of this image is not known, so a shape on it cannot be given in pixels")
    return shape_text([round(number * frame[place % 2], 1) for place, number in enumerate(fractions)])


def _frame(row: Mapping[str, Any], size: tuple[int, int] | None) -> tuple[float, float] | None:
    if row.get(SCALE) == FRACTIONS:
        return 1.0, 1.0
    return size if pd.isna(row.get(WIDTH)) else (float(row[WIDTH]), float(row[HEIGHT]))


def _flattened(cells: Sequence[Any], kind: str, where: object) -> tuple[np.ndarray, np.ndarray, str | None]:
    """All shapes end to end, how many each cell has, and the form of boxes if their keys state it."""
    count, cells = NUMBERS_IN[kind], list(cells)
    if set(map(type, cells)) == {list} and set(map(len, cells)) == {count}:
        numbers = list(chain.from_iterable(cells))
        if set(map(type, numbers)) <= {int, float} and np.isfinite(plain := np.array(numbers, dtype=float)).all():
            return plain.reshape(-1, count), np.ones(len(cells), dtype=int), None
    formats: set[str] = set()
    lists = []
    for place, cell in enumerate(cells):
        shapes = _shapes_in(cell, kind, formats)
        if shapes is None or len(formats) > 1:
            raise InputError(
                f"{where}: row {place + 1} has {cell!r:.80}, which is no {_NAMES[kind]}, nor a list of them"
            )
        lists.append(shapes)
    flat = np.array(list(chain.from_iterable(lists)), dtype=float).reshape(-1, count)
    return flat, np.array(list(map(len, lists)), dtype=int), next(iter(formats), None)


def _shapes_in(cell: Any, kind: str, formats: set[str]) -> list[list[float]] | None:
    if isinstance(cell, str):
        cell = _parsed(cell)
    if isinstance(cell, Mapping):
        keys = next((keys for keys in RECORD_FIELDS[kind] if set(keys) <= cell.keys()), ())
        formats.add("xywh" if keys in _SIZE_KEYS else "xyxy")
        return _shapes_in([cell[key] for key in keys], kind, formats) if keys else None
    if not isinstance(cell, list | tuple | np.ndarray):
        return [] if pd.isna(cell) else None
    items = [_parsed(item) if isinstance(item, str) else item for item in cell]
    if items and all(isinstance(item, Real) and not isinstance(item, bool) for item in items):
        return [items] if len(items) == NUMBERS_IN[kind] and np.isfinite(items).all() else None
    corners = [list(item) for item in items if isinstance(item, list | tuple) and len(item) == 2]
    if kind == BOX and len(corners) == len(items) == 2:
        formats.add("xyxy")
        return _shapes_in(corners[0] + corners[1], kind, formats)
    inner = [_shapes_in(item, kind, formats) for item in items]
    return None if None in inner else [shape for shapes in inner for shape in shapes or ()]


def _parsed(text: str) -> Any:
    """JSON, or numbers as Python and NumPy print them. Other text becomes a value that no shape fits."""
    if not text.strip():
        return None
    listed = text.replace("(", "[").replace(")", "]").replace("'", '"')
    spaced = ",".join(listed.strip(" []").split())
    for candidate in (listed, f"[{listed}]", f"[{spaced}]"):
        try:
            return msgspec.json.decode(candidate)
        except (msgspec.DecodeError, RecursionError):
            continue
    return False
