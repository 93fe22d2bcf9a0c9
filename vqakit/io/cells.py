"""Turning the cells of a column into text, ids and numbers without changing what they say."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, filterfalse, islice
from operator import is_not
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import InputError

Columns = dict[str, Any]

_LISTS = (list, tuple, np.ndarray)
_CELLS_TRIED = 200
# It runs in C, so an empty column of any length is passed quickly.
_IS_NOT_NONE = partial(is_not, None)
_MOST_ID = 10**18
# A longer number would lose digits as a float, and so stays text.
_MOST_EXACT = 10**15
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_DECIMAL = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+([eE][-+]?[0-9]{1,2})?|e-[0-9]{1,2})$"
_PLAIN_NUMBER = r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?"


@dataclass(frozen=True)
class Reformatted:
    """A spreadsheet cell whose typed text is lost, such as `1/2` turned into a date."""

    value: Any
    cell: str


@lru_cache(maxsize=4096)
def plain_name(header: object) -> str:
    """`Question ID`, `questionId` and `question-id` all give `questionid`."""
    return re.sub(r"[\W_]+", "", str(header).lower())


def find_column(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """The column that has the earliest of these plain names."""
    by_name = {plain_name(column): column for column in reversed(list(columns))}
    return next((by_name[name] for name in names if name in by_name), None)


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def is_list(value: Any) -> bool:
    return isinstance(value, _LISTS)


def first_cells(cells: Iterable[Any]) -> list[Any]:
    """Enough filled cells to tell what a column holds."""
    return list(islice(filterfalse(is_blank, filter(_IS_NOT_NONE, cells)), _CELLS_TRIED))


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def as_list(values: Any) -> list[Any]:
    if getattr(values, "dtype", None) == np.float32:
        return list(np.asarray(values))  # as a Python float, 0.1 would be spelled 0.10000000149011612
    return values.tolist() if hasattr(values, "tolist") else values if isinstance(values, list) else list(values)


def as_text(values: Any, where: str) -> pd.Series:
    """Cells as text. Numbers are spelled out and missing cells stay missing; `where` names the column in errors."""
    if isinstance(values, pd.Series) and values.dtype == "str":
        return values.reset_index(drop=True)
    values = as_list(values)
    try:
        try:
            array = pa.array(values, pa.large_string(), from_pandas=True)
        except (pa.ArrowException, OverflowError):
            array = pa.array([cell_text(value, where) for value in values], pa.large_string())
    except UnicodeError as error:
        raise InputError(f"{where} holds text that is not valid Unicode: {error}") from error
    return pd.Series(array, dtype="str")


def cell_text(value: Any, where: str) -> str | None:
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, str | int | float | np.generic):
        return str(value)
    if isinstance(value, Reformatted):
        raise InputError(
            f"{where}: the spreadsheet has turned cell {value.cell} into a date or a formatted number "
            f"({value.value}), so what was typed is unknown. Format the column as Text and fill it again."
        )
    raise InputError(f"{where} must hold text or numbers, but has a {type(value).__name__}: {reprlib.repr(value)}")


def as_ids(values: Any, where: str, *, allow_empty: bool = False) -> pd.Series:
    """int64 where all are plain integers, and otherwise text."""
    if isinstance(values, pd.Series) and values.dtype == np.int64 and not (values.abs() >= _MOST_ID).any():
        return values.reset_index(drop=True)
    values = as_list(values)
    kinds = set(map(type, values))
    if kinds <= {int} and (numbers := _whole_numbers(values, _MOST_ID)) is not None:
        return numbers
    if Reformatted in kinds:
        values = [cell.value if type(getattr(cell, "value", None)) is int else cell for cell in values]
    text = as_text(values, where).fillna("").str.strip()
    if not allow_empty and (empty := np.flatnonzero(text == "")).size:
        raise InputError(f"{where} is empty in {len(empty):,} of the rows, first in row {empty[0] + 1} of the data")
    # A table library writes 42.0 once a column has passed through floats.
    for part in (text.head(_CELLS_TRIED), text):
        whole = pc.replace_substring_regex(pa.array(part), r"^([0-9]+)\.0+$", r"\1")
        if not pc.all(pc.match_substring_regex(whole, _PLAIN_INTEGER)).as_py():
            return text
    return pd.Series(whole.cast(pa.int64()).to_numpy(zero_copy_only=False))


def _whole_numbers(values: list[Any], limit: int) -> pd.Series | None:
    """None if one is missing, or reaches the limit."""
    try:
        numbers = np.fromiter(values, dtype=np.int64, count=len(values))
    except (OverflowError, TypeError):
        return None
    return pd.Series(numbers) if -limit < numbers.min(initial=0) and numbers.max(initial=0) < limit else None


def locate(wanted: Any, known: pd.Series | pd.Index) -> np.ndarray:
    """Each wanted id's place among the distinct known ids, or -1. The text "42" finds the number 42."""
    # An Index keeps its hash table for the next call.
    index = known if isinstance(known, pd.Index) else pd.Index(known)
    keys = pd.Index(wanted)
    if len(keys) and keys.dtype != index.dtype:
        return index.astype("str").get_indexer(keys.astype("str"))
    return index.get_indexer(keys)


def plain_columns(columns: Mapping[str, Any]) -> dict[str, pd.Series]:
    """The columns that hold text, numbers or flags. Text that spells numbers throughout becomes numbers."""
    kept = {}
    for name, values in columns.items():
        if isinstance(values, pd.Series) and (values.dtype.kind in "biuf" or values.dtype == "str"):
            kept[name] = values.reset_index(drop=True)
            continue
        values = as_list(values)
        kinds = set(map(type, values)) - {type(None), type(pd.NA)}
        if Reformatted in kinds:
            values = [str(cell.value) if isinstance(cell, Reformatted) else cell for cell in values]
        elif not kinds or not kinds <= {str, int, float, bool}:
            continue
        if kinds == {bool} and not any(map(is_missing, values)):
            kept[name] = pd.Series(values, dtype=bool)
            continue
        if kinds == {int} and (numbers := _whole_numbers(values, _MOST_EXACT)) is not None:
            kept[name] = numbers
            continue
        text = as_text(values, f"column {name!r}")
        numeric = _spells_numbers(text.head(_CELLS_TRIED)) and _spells_numbers(text) and (text.str.len() > 0).any()
        kept[name] = pd.to_numeric(text.where(text != "")) if numeric else text
    return kept


def _spells_numbers(text: pd.Series) -> bool:
    return bool(text.fillna("").str.fullmatch(f"({_PLAIN_NUMBER})?").all())


def list_column(values: Any) -> pd.Series | None:
    """A column whose cells are lists of numbers or of texts, at any one depth; None for any other."""
    if not any(map(is_list, first_cells(values))):
        return None
    cells = as_list(values)
    if not set(map(type, cells)) <= {list, type(None)}:
        cells = [None if is_blank(cell) else _as_lists(cell if is_list(cell) else [cell]) for cell in cells]
    try:
        lists = _with_one_type(cells)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return pd.Series(np.fromiter(lists, dtype=object, count=len(lists)))


def _with_one_type(items: list[Any]) -> list[Any]:
    """All the items at one depth are taken together. Those that are of one type already are returned as they are."""
    kinds = set(map(type, items)) - {type(None)}
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        return _numbers_or_texts(items, kinds)
    if kinds != {list}:
        items = [None if item is None else _as_lists(item) for item in items]
    inner = list(chain.from_iterable(filter(None, items)))
    if (changed := _with_one_type(inner)) is inner:
        return items
    waiting = iter(changed)
    return [item and list(islice(waiting, len(item))) for item in items]


def _as_lists(cell: Any) -> list[Any]:
    if not is_list(cell):
        raise TypeError(cell)
    return cell.tolist() if isinstance(cell, np.ndarray) else list(cell)


def _numbers_or_texts(items: list[Any], kinds: set[type]) -> list[Any]:
    if not all(issubclass(kind, str | int | float | np.generic) for kind in kinds):
        raise TypeError(kinds)
    if kinds <= {float} or kinds == {bool}:
        return items
    if not any(issubclass(kind, str) for kind in kinds):
        numbers = pa.array(items)
        return items if kinds == {int} else numbers.to_pylist()
    # JSON's decimals arrive as text, so that 2.50 stays as it was typed.
    texts = items if kinds == {str} else [item for item in items if isinstance(item, str)]
    if None not in items and _are_decimals(texts[:_CELLS_TRIED]) and _are_decimals(texts):
        return list(map(float, items))
    if kinds == {str}:
        pa.array(items, pa.large_string())  # refuses half a character
        return items
    return [None if item is None else str(item) for item in items]


def _are_decimals(texts: list[str]) -> bool:
    return bool(pc.all(pc.match_substring_regex(pa.array(texts, pa.large_string()), _DECIMAL)).as_py())
