"""What kind of thing a column holds, told from its own first cells."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse, takewhile
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.embedded_images import is_image
from vqakit.data.media.image_files import IMAGE_SUFFIXES
from vqakit.io.cells import Columns, as_list, first_cells, is_blank, is_list, is_missing, plain_name

_QUESTION_MARK = re.compile("[?\uff1f\u061f](?!\\w+=)")
_SERIES = re.compile(r"(.*?)([a-z]|\d{1,2})")
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "correct": "1", "incorrect": "0", "right": "1"}
_WORDS |= {"wrong": "0", "wrong_format": "0"}


def is_question(cell: Any) -> bool:
    return isinstance(cell, str) and _QUESTION_MARK.search(cell) is not None


def are_questions(cells: Any) -> bool:
    sample = first_cells(cells)
    return sum(map(is_question, sample)) > len(sample) / 2


def are_records(cells: Any) -> bool:
    sample = first_cells(cells)
    return bool(sample) and all(isinstance(cell, dict) for cell in sample)


def is_plain(cells: Any) -> bool:
    """Whether a column holds text or whole numbers, and not lists, records or images."""
    kinds = set(map(type, filterfalse(is_missing, first_cells(cells))))
    return bool(kinds) and all(issubclass(kind, str | int | np.integer) and kind is not bool for kind in kinds)


def is_single(cells: Any) -> bool:
    """Whether no cell is a list or a record."""
    return not any(is_list(cell) or isinstance(cell, dict) for cell in first_cells(cells))


def is_file_name(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower().endswith(IMAGE_SUFFIXES) and "://" not in cell


def hold_images(cells: Any) -> bool:
    return any(map(is_image, first_items(cells)))


def first_items(cells: Any) -> list[Any]:
    """The first cells, or the items of their lists. Only the start of a list written as text is looked at."""
    items = (item for cell in first_cells(cells) for item in (cell if is_list(cell) else [cell]))
    return [item.removeprefix("['").removeprefix('["') if isinstance(item, str) else item for item in items]


def series_of(columns: Columns) -> Iterable[tuple[str, list[str]]]:
    """Columns whose names differ only in a last letter or number that counts up, with the start that they share."""
    by_start: dict[str, dict[str, str]] = {}
    for name in columns:
        if match := _SERIES.fullmatch(plain_name(name)):
            by_start.setdefault(match[1], {})[match[2]] = name
    for start, members in by_start.items():
        orders = [list(ascii_lowercase), *([str(n) for n in range(first, 27)] for first in (0, 1) if start)]
        found = max(([members[key] for key in takewhile(members.__contains__, order)] for order in orders), key=len)
        if len(found) > 1 and all(is_single(columns[name]) for name in found):
            yield start, found


def verdict_numbers(cells: Any) -> pd.Series | None:
    """None for a column of something else. A stray cell that is no number is a verdict that is missing."""
    items = [_mean_verdict(cell) if is_list(cell) else cell for cell in as_list(cells)]
    if set(map(type, items)) <= {int, float, bool}:
        numbers = pd.Series(items, dtype=float)
        return numbers.where(np.isfinite(numbers))
    filled = {place: str(getattr(item, "value", item)) for place, item in enumerate(items) if not is_blank(item)}
    texts = pd.Series(filled, dtype="str")
    texts = texts.str.normalize("NFKC").str.strip().str.lower().str.replace(",", ".")
    numbers = pd.to_numeric(texts.replace(_WORDS), errors="coerce").astype(float)
    numbers = numbers[np.isfinite(numbers)]
    return numbers.reindex(range(len(items))) if len(numbers) > len(texts) / 2 else None


def _mean_verdict(verdicts: Any) -> Any:
    """A judge may have been asked several times."""
    if len(verdicts) == 1:
        return verdicts[0]
    with suppress(TypeError, ValueError, ZeroDivisionError):
        return sum(map(float, verdicts)) / len(verdicts)
    return None


def are_verdicts(cells: Any, *, sure: bool) -> bool:
    """Whether they run from 0 to 1, or are the -1 of a judge that failed.

    Args:
        sure: whether the column's name or source says so. If not, they must also be unlike confidences.
    """
    numbers = verdict_numbers(first_cells(cells))
    if numbers is None or numbers.isna().all():
        return False
    known = numbers[numbers != -1].dropna()
    whole = known.isin([0, 1])
    unlike_confidences = whole.all() or (whole.mean() > 0.5 and (known == 0).any())
    return bool(known.between(0, 1).all() and (sure or unlike_confidences))
