"""Columns of boxes, points and spans of time: telling them by their names and types, and reading them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.images import ImageStore
from vqakit.data.tables import names
from vqakit.data.tables.dialogues import ANSWERING_TURN
from vqakit.data.tables.opening import SHAPE_ROLES, TEXT_REFERENCE_ROLES, Given
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.spelt_shapes import as_numbers, role_of_spelt_shapes
from vqakit.errors import name_some
from vqakit.io.cells import Columns, as_list, find_column, first_cells, is_blank, is_list, plain_name
from vqakit.scoring.shapes.box_forms import CORNERS
from vqakit.scoring.shapes.references import BOX, POINT, RECORD_FIELDS, SPAN, shape_columns

_KINDS = {"boxes": BOX, "points": POINT, "spans": SPAN}
_COUNTS = {"boxes": 4, "points": 2, "spans": 2}
_NUMBER = r"-?\d{1,9}(?:\.\d+)?(?:e-\d+)?"
_INNERMOST = re.compile(rf"[\[(]\s*({_NUMBER}(?:\s*[,\s]\s*{_NUMBER})*)\s*[\])]")
_SIZE_COLUMNS = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
_SIZE_PAIRS = ("imgsize", "imagesize")
# Programs that write this column give its boxes as two corners.
_SIGNS_OF_CORNERS = ("corners", "prompttoevaluate", "filteredresps", "answershape")


def named_shapes(columns: Columns) -> tuple[str, str] | None:
    """The role and the name of a column that has the name of some shapes, and holds them."""
    for role, usual in names.SHAPES.items():
        for name in filter(None, (find_column(columns, [plain]) for plain in usual)):
            if _numbers_in(columns[name], _COUNTS[role]) is not None or (
                role == "boxes" and _are_corners(columns[name])
            ):
                return role, name
    return None


def as_they_stand(columns: Columns) -> Given:
    """The roles under which no column is taken for shapes. There are none if none would be."""
    text = find_column(columns, names.ANSWER)
    if text is not None and any(_numbers_in(columns[text], count) is not None for count in (4, 2)):
        return {"answers": text}
    found = named_shapes(columns)
    return {found[0]: None} if found else {}


def propose_shapes(roles: Roles, *, with_replies: bool) -> None:
    """Beside text references, a box is what the question is about, and is no reference."""
    has_options = roles.names("options") or first_cells(
        roles.rest.get(find_column(roles.rest, names.OPTIONS) or "", ())
    )
    if has_options or not roles.is_open(*SHAPE_ROLES, *TEXT_REFERENCE_ROLES):
        return
    found = named_shapes(roles.rest)
    text = find_column(roles.rest, names.ANSWER)
    if text is None and found is None and (not with_replies or any(map(names.is_reply_name, roles.rest))):
        text = find_column(roles.rest, [ANSWERING_TURN])
    if text is not None and (role := _shapes_under_a_usual_name(roles, text)):
        roles.assign(role, [text])
    elif found and (text is None or _is_no_reference(roles, text, found[1], with_replies)):
        roles.assign(found[0], [found[1]])
    elif text is not None and (role := role_of_spelt_shapes(roles.rest[text])):
        problem = f"{roles.where}: the references in {text!r} could be graded as {role}, or as text."
        roles.doubts.append(UnclearError(problem, [{role: text}, {"answers": text}]))


def _is_no_reference(roles: Roles, text: str, shapes: str, with_replies: bool) -> bool:
    """A `label` names the object that a phrase means, and beside a true box, `answer` is a model's."""
    if plain_name(text) in ("label", "labels"):
        return not find_column(roles.source, ["question"])
    is_truth = bool(names.LIKE_TRUTH.search(plain_name(shapes)))
    return with_replies and is_truth and plain_name(text) == "answer" and not any(map(names.is_reply_name, roles.rest))


def _shapes_under_a_usual_name(roles: Roles, name: str) -> str | None:
    cells = roles.source[name]
    # An exported run says which they are.
    if (stated := first_cells(roles.source.get("answer_shape", ()))) and stated[0] in _KINDS.values():
        return next(role for role, kind in _KINDS.items() if kind == stated[0])
    if (boxes := _numbers_in(cells, 4)) is not None:
        return None if _agree_as_counts(boxes) else "boxes"
    if (pairs := _numbers_in(cells, 2)) is None or _agree_as_counts(pairs):
        return None
    in_order = ["spans", "points"] if (pairs[:, 0] < pairs[:, 1]).all() else ["points", "spans"]
    choices: list[Given] = [{role: name} for role in (*in_order, "answers")]
    raise UnclearError(
        f"{roles.where}: the references in {name!r} ({name_some(pairs.tolist(), 2)}) could be points, spans of time "
        "or text.",
        choices,
    )


def _numbers_in(cells: Any, count: int) -> np.ndarray | None:
    """A row for each shape in the first cells, if all of those hold only shapes of that many numbers."""
    shapes: list[list[str]] = []
    for cell in first_cells(cells):
        text = spelt(cell)
        found = [re.findall(_NUMBER, numbers) for numbers in _INNERMOST.findall(text[:10_000])]
        if isinstance(cell, dict) and not _names_coordinates(cell):
            return None
        if isinstance(cell, dict) and all(re.fullmatch(_NUMBER, str(value)) for value in cell.values()):
            found = [list(map(str, cell.values()))]
        elif _INNERMOST.sub("", text[:10_000]).strip("[], \n'\"") or (len(found) > 1 and text[0] != "["):
            return None
        if any(len(numbers) != count for numbers in found):
            return None
        shapes += found
    return np.array(shapes, dtype=float) if shapes else None


def _are_corners(cells: Any) -> bool:
    pairs = _numbers_in(cells, 2)
    return pairs is not None and len(pairs) == 2 * len(first_cells(cells))


def _names_coordinates(record: dict[Any, Any]) -> bool:
    """Other records of numbers give each answer its votes or its score."""
    return any(record.keys() >= set(usual) for usual in chain.from_iterable(RECORD_FIELDS.values()))


def _agree_as_counts(numbers: np.ndarray) -> bool:
    """Whether they lie as close together as several people's counts would."""
    ordered = np.sort(numbers)
    close = (ordered == ordered.round()).all(axis=1) & (np.ptp(ordered, axis=1) <= ordered.shape[1] - 1)
    mostly_equal = (ordered[:, 0] == ordered[:, -2]) | (ordered[:, 1] == ordered[:, -1])
    return bool((close | mostly_equal if ordered.shape[1] > 2 else close).mean() > 0.5)


def spelt(cell: Any) -> str:
    """A list of numbers, at any depth, as text. JSON's decimals arrive as text, and get no quotation marks."""
    if not is_list(cell):
        return "" if is_blank(cell) else str(cell)
    inner = len(cell) and is_list(cell[0])
    return f"[{', '.join(map(spelt if inner else str, cell))}]" if len(cell) else ""


def with_shapes(rows: pd.DataFrame, roles: Roles, store: ImageStore | None, box_format: str | None) -> pd.DataFrame:
    if (role := roles.filled(SHAPE_ROLES)) is None:
        return rows
    columns = list(map(as_list, roles.columns(role).values()))
    cells = columns[0] if len(columns) == 1 else list(map(list, zip(*columns, strict=True)))
    # Shapes that all have the same size are the usual case, which needs no look at each cell.
    with suppress(ValueError, TypeError):
        if (numbers := np.array(cells, dtype=float)).ndim == 2 and np.isfinite(numbers).all():
            cells = numbers.tolist()
    is_spelt = role_of_spelt_shapes(cells) == role
    if is_spelt:
        cells = [as_numbers(cell, role) for cell in cells]
    if box_format is None and find_column([*roles.source, *roles.table.source_names], _SIGNS_OF_CORNERS):
        box_format = CORNERS
    sizes = None if role == "spans" else _image_sizes(rows, roles, store)
    order = CORNERS if is_spelt else None
    found = shape_columns(cells, _KINDS[role], box_format=box_format, order=order, sizes=sizes, where=roles.place(role))
    return rows.assign(**found)


def _image_sizes(rows: pd.DataFrame, roles: Roles, store: ImageStore | None) -> np.ndarray | None:
    with suppress(ValueError, TypeError):
        for usual in _SIZE_COLUMNS:
            if all(found := [find_column(roles.rest, [plain]) for plain in usual]):
                return np.column_stack([_floats(roles.source[str(name)]) for name in found])
        if (name := find_column(roles.rest, _SIZE_PAIRS)) and _numbers_in(roles.source[name], 2) is not None:
            return np.array([re.findall(_NUMBER, spelt(cell)) or [0, 0] for cell in roles.source[name]], dtype=float)
    if store is None:
        return None
    image_of, distinct = pd.factorize(rows["image_id"])
    return np.array(store.sizes(distinct.tolist()), dtype=float)[image_of]


def _floats(cells: Iterable[Any]) -> np.ndarray:
    return np.array([np.nan if is_blank(cell) else cell for cell in cells], dtype=float)


def with_shapes_whole(columns: Columns) -> Columns:
    """A reply may be a record with a shape or, where none was read, the text. That is one column, and not two."""
    merged = {}
    for name in filter(names.is_reply_name, columns):
        keys = {key for cell in first_cells(columns[name]) if isinstance(cell, dict) for key in cell}
        if key := find_column(map(str, keys), (*names.SHAPES["boxes"], *names.SHAPES["points"])):
            cells = columns[name]
            merged[name] = [cell.get(key) or cell.get("text") if isinstance(cell, dict) else cell for cell in cells]
    return columns | merged


def shape_replies(cells: Any) -> list[Any]:
    """Of a ranked list of shapes the first counts, less any confidence after its numbers."""
    replies = []
    for cell in cells:
        first = cell
        while is_list(first) and len(first) and (is_list(first[0]) or len(first) == 1):
            first = first[0]
        if is_list(first):
            first = spelt(first[:-1] if len(first) in (3, 5) else first)
        replies.append(str(first) if isinstance(first, dict) else first)
    return replies
