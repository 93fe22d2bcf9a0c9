"""The many ways in which a cell holds references."""

import ast
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.tables import names
from vqakit.data.tables.joined_references import doubt_joined_references, split_references
from vqakit.data.tables.opening import TEXT_REFERENCE_ROLES
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import first_items
from vqakit.data.tables.weighted_references import text_key, without_weights
from vqakit.errors import InputError, name_some
from vqakit.io.cells import (
    as_list,
    as_text,
    find_column,
    first_cells,
    is_blank,
    is_list,
    is_missing,
    plain_name,
)
from vqakit.io.files import MAX_ANSWER_CHARACTERS
from vqakit.scoring.reading.wrapping import unwrap
from vqakit.scoring.references import References

_WRAPPED = re.compile(r"(?i)</(?:answer|think)>|<\|\w+\|>\s*$|.</s>\s*$")
_MARKS = {"0", "1", "false", "true"}
_WITHHELD = ("?", "hidden")
_BRACKETED_LETTER = re.compile(r" *\([A-Za-z]\) *")
# VQA-Med's way to list accepted answers. "C#", "#1" and "item #4" are left alone.
_ALTERNATIVE = re.compile(r"(?<=\w[\w)])#(?=[^\W\d]\w)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
# NumPy prints a list without commas, and Python's parser would glue its items into one string.
_QUOTED_LIST = re.compile(rf"\[\s*+(?:(?:{_QUOTED.pattern})[\s,]*+)*+\]")
_NUMBER = re.compile(r"-?\d{1,9}(?:\.\d+)?(?:e-\d+)?")
_NUMBER_LIST = re.compile(rf"\[\[?{_NUMBER.pattern}(?:, ?{_NUMBER.pattern}){{3}}\](?:\]?\Z|, ?\[)")
_SIMPLE_LIST = re.compile(r"\['[^'\\]*+'(?:, '[^'\\]*+')*+\]")


@dataclass(frozen=True, eq=False)
class GivenAnswers:
    """`role` is the one that `columns=` or the column's name gives, which says how the references name an option."""

    lists: np.ndarray | None
    column: str = ""
    role: str = "answers"
    notes: tuple[str, ...] = ()


def read_references(roles: Roles, *, has_options: bool = False) -> GivenAnswers:
    if (role := roles.filled(TEXT_REFERENCE_ROLES)) is None:
        return GivenAnswers(None)
    name = str(roles.name(role))
    where = roles.place(role)
    if len(roles.names(role)) > 1:
        rows = zip(*map(as_list, roles.columns(role).values()), strict=True)
        return GivenAnswers(read_answers([[cell for cell in row if not is_blank(cell)] for row in rows], where), name)
    cells = _without_withheld(as_list(roles.cells(role)), roles, has_options)
    cells = without_weights(cells, roles, role)
    if role == "answer_list" and not has_options:
        return GivenAnswers(_whole_lists(cells, where), name, role)
    cells = _without_wrapping(cells, roles)
    plural = role == "answer_list" or plain_name(name) in names.SEVERAL_ANSWERS
    texts = list(filter(str.strip, _distinct_texts(cells)))
    if role == "answer_joined":
        return GivenAnswers(read_answers(split_references(cells, texts, roles), where), name)
    if role not in roles.given:
        doubt_joined_references(cells, roles, role, plural=plural)
    split = {} if has_options else {text: _ALTERNATIVE.split(text) for text in texts if _has_alternatives(text)}
    if texts and not has_options and all(map(_BRACKETED_LETTER.fullmatch, texts)):
        cells = [cell.strip(" ()").upper() if isinstance(cell, str) else cell for cell in cells]
    if split:
        cells = [split.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
        roles.readings.append("# separates accepted alternatives")
    notes = (f"# separates accepted alternatives, as in {name_some(split, 1)}",) if split else ()
    return GivenAnswers(read_answers(cells, where, lists_expected=plural), name, role, notes)


def _without_wrapping(cells: list[Any], roles: Roles) -> list[Any]:
    """Training sets write a reference as a model should, with its reasoning and tags. Replies are read without them."""
    if not any(map(_is_wrapped, chain(_distinct_texts(cells), first_items(cells)))):
        return cells
    roles.readings.append("the references are read without their reasoning and tags")
    return [list(map(_unwrapped, cell)) if is_list(cell) else _unwrapped(cell) for cell in cells]


def _is_wrapped(cell: Any) -> bool:
    return isinstance(cell, str) and "<" in cell and _WRAPPED.search(cell) is not None


def _unwrapped(cell: Any) -> Any:
    return unwrap(cell) or cell if _is_wrapped(cell) else cell


def _whole_lists(cells: list[Any], where: str) -> np.ndarray:
    """Each list is one answer, all of whose items are wanted."""
    lists = [_answers_in(cell, where, lists_expected=True) for cell in cells]
    return read_answers([[", ".join(as_text(items, where))] if items else None for items in lists], where)


def _distinct_texts(cells: list[Any]) -> list[str]:
    """References have few spellings, so each is looked at once."""
    texts = cells if set(map(type, cells)) == {str} else (cell for cell in cells if isinstance(cell, str))
    return list(dict.fromkeys(texts))


def _without_withheld(cells: list[Any], roles: Roles, has_options: bool) -> list[Any]:
    """A test split may have a mark in place of every reference. A single `hidden` among others is an answer."""
    if not any(text.strip().lower() in _WITHHELD for text in _distinct_texts(cells)):
        return cells
    marked = np.array([isinstance(cell, str) and cell.strip().lower() in _WITHHELD for cell in cells], dtype=bool)
    split = find_column(roles.source, ["split"])
    splits = np.array(list(map(str, roles.source[split]))) if split else np.zeros(len(cells))
    whole = np.isin(splits, splits[~marked], invert=True)
    return [None if flag or (has_options and cell == "?") else cell for cell, flag in zip(cells, whole, strict=True)]


def _has_alternatives(text: str) -> bool:
    return "#" in text and "://" not in text and not text.lstrip().startswith("[") and bool(_ALTERNATIVE.search(text))


def refuse_long_answers(texts: pd.Series, where: str) -> None:
    if (longest := texts.str.len().max()) > MAX_ANSWER_CHARACTERS:
        raise InputError(f"{where} has an answer of {longest:,.0f} characters; the limit is {MAX_ANSWER_CHARACTERS:,}")


def group_answers(flat: Iterable[Any], counts: Any, where: str) -> np.ndarray:
    """Cut answers that are laid end to end into a list for each question. No answers means unlabelled."""
    counts = np.asarray(counts, dtype=np.int64)
    # Two million answers have few spellings, so each is checked once, and the lists share their strings.
    places: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, flat), dtype=np.int32, count=counts.sum())
    texts = as_text(list(places), where)
    if texts.isna().any():
        raise InputError(f"{where} has a null among its answers")
    refuse_long_answers(texts, where)
    return References(texts.to_numpy(dtype=object), codes, counts, counts > 0).to_lists()


def read_answers(cells: Any, where: str, *, lists_expected: bool = False) -> np.ndarray:
    """Take, for each question: one answer, a list of them or of records, a record of lists, or a list as text."""
    lists = _with_boxes_as_text(list(cells), where)
    if set(map(type, lists)) == {str} and are_bare_texts(lists):
        return group_answers(lists, np.ones(len(lists)), where)
    if not _are_filled_lists(lists):
        lists = [_answers_in(cell, where, lists_expected) for cell in lists]
        # As text first, since True equals 1 and a record has no hash.
        texts = as_text(list(chain.from_iterable(lists)), where).to_numpy(dtype=object)
        return group_answers(texts, list(map(len, lists)), where)
    return group_answers(chain.from_iterable(lists), list(map(len, lists)), where)


def are_bare_texts(texts: list[str]) -> bool:
    """Whether none is blank or may be a list."""
    trimmed = list(map(str.lstrip, texts))
    return all(trimmed) and "[" not in set(map(itemgetter(0), trimmed))


def _with_boxes_as_text(cells: list[Any], where: str) -> list[Any]:
    """Four numbers are one box, unless they lie as close together as four people's counts would."""
    sample = [
        parse_list(cell, where, lists_expected=_NUMBER_LIST.match(cell) is not None) if isinstance(cell, str) else cell
        for cell in first_cells(cells)
    ]
    several = [cell for cell in sample if is_list(cell) and (len(cell) > 1 or any(map(is_list, cell)))]
    if not several or not all(map(_boxes_in, several)):
        return cells
    corners = np.sort([list(map(float, box)) for cell in several for box in _boxes_in(cell)])
    whole = (corners == corners.round()).all(axis=1)
    agreeing = (
        (corners[:, 0] == corners[:, 2]) | (corners[:, 1] == corners[:, 3]) | (whole & (np.ptp(corners, axis=1) <= 3))
    )
    if agreeing.mean() > 0.5:
        return cells
    parsed = (
        parse_list(cell, where, lists_expected=True) if isinstance(cell, str) and _NUMBER_LIST.match(cell) else cell
        for cell in cells
    )
    return [[f"[{', '.join(map(str, box))}]" for box in _boxes_in(cell)] or cell for cell in parsed]


def _boxes_in(cell: Any) -> list[Any]:
    boxes = list(cell) if is_list(cell) and len(cell) and all(map(is_list, cell)) else [cell]
    numbers = all(is_list(box) and len(box) == 4 and all(_NUMBER.fullmatch(str(item)) for item in box) for box in boxes)
    return boxes if numbers else []


def _are_filled_lists(cells: list[Any]) -> bool:
    """The usual case in a large data set, which needs no look at each cell."""
    if set(map(type, cells)) != {list} or set(map(type, chain.from_iterable(cells))) != {str}:
        return False
    return all(map(str.strip, map("".join, cells)))


def _answers_in(cell: Any, where: str, lists_expected: bool) -> list[Any]:
    cell = parse_list(cell, where, lists_expected=lists_expected)
    if isinstance(cell, dict):
        cell = _answer_field(cell, where)
    if not isinstance(cell, list | tuple | np.ndarray):
        cell = [cell]
    answers = [_answer_field(item, where) if isinstance(item, dict) else item for item in cell]
    answers = [answer for answer in answers if not is_missing(answer)]
    # Unlabelled splits often hold ten empty strings.
    return answers if any(not isinstance(answer, str) or answer.strip() for answer in answers) else []


def _answer_field(record: dict[str, Any], where: str) -> Any:
    """From a record such as VQA's or SQuAD's, or one that marks each text as right or wrong."""
    if (key := text_key(record)) is not None:
        return record[key]
    marks = {text: str(mark).lower().removesuffix(".0") for text, mark in record.items()}
    if not set(marks.values()) <= _MARKS:
        raise InputError(f"{where} holds a record without the key 'answer'; it has {name_some(record)}")
    return [text for text, mark in marks.items() if mark in ("1", "true")]


def parse_list(cell: Any, where: str, *, lists_expected: bool) -> Any:
    """A list that is written as text, in JSON or as Python or NumPy prints it. Any other cell is returned as it is."""
    if not (isinstance(cell, str) and cell.lstrip().startswith("[") and len(cell) <= MAX_ANSWER_CHARACTERS):
        return cell
    text = cell.strip()
    if _SIMPLE_LIST.fullmatch(text):
        return text.split("'")[1::2]
    quoted = _QUOTED_LIST.fullmatch(text)
    # Under a singular heading, `[1, 2]` is as likely one answer as two.
    if not quoted and not lists_expected:
        return cell
    # JSON first, since its escapes differ from Python's.
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str)
    try:
        if quoted:
            return [_literal(item) if "\\" in item else item[1:-1] for item in _QUOTED.findall(text)]
        return _literal(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise InputError(
            f"{where}: cannot read {name_some([text])} as a list; write it like ['red', 'dark red']"
        ) from None


def _literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # a stray backslash warns, and is kept
        return ast.literal_eval(text)
