"""References that are written as a model would write a shape, as in data for fine-tuning."""

import re
from collections.abc import Callable
from typing import Any

from vqakit.io.cells import first_cells
from vqakit.scoring.shapes.reading import Written, find_boxes, find_points, find_spans
from vqakit.scoring.shapes.scales import KEYED

_FINDERS: dict[str, Callable[[str], list[Written]]] = {"boxes": find_boxes, "points": find_points, "spans": find_spans}
_SIGNS = {
    "boxes": re.compile(r"bbox|box_2d|<\|?(?:box|det)"),
    "points": re.compile(r"point_2d|<\|?point|click\(|\"coordinate\""),
    "spans": re.compile(r"\A\D{0,40}\d[\d.:]* ?\w{0,7} ?(?:-|to) ?\d[\d.:]* ?s(?:ec(?:ond)?s?)?\.?\Z"),
}
_HAS_WORDS = re.compile("[a-df-z]")


def role_of_spelt_shapes(cells: Any) -> str | None:
    """Where each of the first cells is text that names a shape of one kind."""
    sample = first_cells(cells)
    if not sample or not all(isinstance(cell, str) for cell in sample):
        return None
    for role, sign in _SIGNS.items():
        if all(sign.search(cell) and _FINDERS[role](cell) for cell in sample):
            return role
    return None


def as_numbers(cell: Any, role: str) -> Any:
    """A list of the shapes in a text with words. Any other cell is returned as it is."""
    if not isinstance(cell, str) or not _HAS_WORDS.search(cell):
        return cell
    found = _FINDERS[role](cell)
    # Location tokens have a scale and an order of their own.
    return [list(each.numbers) for each in found] if found and {each.scale for each in found} <= {None, KEYED} else cell
