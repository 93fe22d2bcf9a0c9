"""The options of multiple-choice questions, wherever a table has them."""

import re
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.tables import names
from vqakit.data.tables.opening import Given
from vqakit.data.tables.references import parse_list
from vqakit.data.tables.refusals import UnclearError
from vqakit.errors import name_some
from vqakit.io.cells import Columns, as_list, as_text, find_column, is_blank, is_list

Options = list[list[str] | None]

WITHOUT_OPTIONS = "To treat the questions as open, pass columns={'options': None}."
AS_OPEN: list[Given] = [{"options": None}]
_MARKS = (r"\({}\)", r"{}\.", r"{}\)", "{}:")
_LABEL = re.compile(r"\s*(?:\(([A-Za-z])\)|([A-Z])[.):])(?:\s+|(?<=:)(?=\S\S))")
_FIRST_LABELS = ("A.", "A)", "A:", "(A", "(a")
_ODD_LABEL = re.compile(r"^[(\uff08]?[A-Z][)\uff09]\s*")
_SMALL_MARK = re.compile(r"(?<!\S)(?:\([a-j]\)|[a-j][.)])(?=\s)")
LABEL_WORD = "(?i:option|choice|caption|sentence|statement)"
_WORDED_LABEL = re.compile(rf"(?m)^{LABEL_WORD} ([A-Z1-9]):")
_HEADING = r"(?i:(?:options|choices)\s*:)"
_FIRST_MARK = re.compile(rf"(?:^|\n|{_HEADING})[ \t]*(\(A\)|A[.):])[ \t]*|[?:.][ \t]+(\(A\)|A[.)])[ \t]+")
_MAY_HAVE_OPTIONS = r"(?s)\bA[.):].*\bB[.):]|\n\w+ 1:.*\n\w+ 2:"
_LAST_HEADING = re.compile(rf"{_HEADING}$")
_INSTRUCTION = re.compile(r"(?i)\n[ \t]*(please|answer|respond|reply|select|choose|give|output|only|think)\b")


def read_options(columns: Columns, where: str) -> Options | None:
    """A list of texts for each question, or None for an open one. A missing option keeps its place, as ""."""
    if len(columns) > 1:
        texts = (as_text(cells, where).fillna("").str.strip().tolist() for cells in columns.values())
        lists = list(map(list, zip(*texts, strict=True)))
    elif columns:
        lists = [_options_in(cell, where) for cell in as_list(next(iter(columns.values())))]
    else:
        return None
    if (most := max(map(len, lists), default=0)) > len(ascii_uppercase):
        raise UnclearError(f"{where} has {most} options for one question; the limit is 26. {WITHOUT_OPTIONS}", AS_OPEN)
    options = [texts if any(texts) else None for texts in lists]
    return options if any(options) else None


def _options_in(cell: Any, where: str) -> list[str]:
    if type(cell) is not list:
        cell = _as_items(parse_list(cell, where, lists_expected=True), where)
    if len(cell) == 1 and is_list(cell[0]):
        cell = list(cell[0])
    if not all(type(item) is str for item in cell):
        cell = as_text(list(map(_option_text, cell)), where).fillna("")
    texts = list(map(str.strip, cell))
    return _without_labels(texts) if len(texts) > 1 and texts[0][:2] in _FIRST_LABELS else texts


def _option_text(item: Any) -> Any:
    key = find_column(item, names.OPTION_TEXT) if isinstance(item, dict) else None
    return item if key is None else item[key]


def _without_labels(texts: list[str]) -> list[str]:
    """Among several options, one may have its label in an odd form, or have the wrong one."""
    labels = list(map(_LABEL.match, texts))
    letters = [label and (label[1] or label[2]).upper() for label in labels]
    odd = sum(letter != own for letter, own in zip(letters, ascii_uppercase, strict=False))
    if odd > (len(texts) > 3):
        return texts
    return [
        text[label.end() :] if label else _ODD_LABEL.sub("", text) for text, label in zip(texts, labels, strict=True)
    ]


def _as_items(cell: Any, where: str) -> list[Any]:
    if is_list(cell):
        return list(cell)
    if is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in ("nan", "none", "null")):
        return []
    if isinstance(cell, dict):
        by_letter = {str(key).strip("(). ").upper(): text for key, text in cell.items()}
        if set(by_letter) == set(letters := ascii_uppercase[: len(cell)]):
            return [by_letter[letter] for letter in letters]
        for first in (0, 1):
            if set(by_letter) == set(numbers := list(map(str, range(first, first + len(cell))))):
                return [by_letter[number] for number in numbers]
        if is_list(cell.get("text")):
            return list(cell["text"])
    elif isinstance(cell, str):
        if cell.lstrip().startswith(("(a)", "a)", "a.")):
            cell = _SMALL_MARK.sub(lambda mark: mark[0].upper(), cell)
        if (parts := split_options(f"Options: {cell}")) is not None:
            return parts[1]
        if mark := next((mark for mark in "\n|;" if mark in cell), None):
            return cell.strip().split(mark)
    raise UnclearError(
        f"{where}: cannot read {name_some([repr(cell)])} as options. Write them as a list, like ['cat', 'dog'], or in "
        f"columns A, B and so on. {WITHOUT_OPTIONS}",
        AS_OPEN,
    )


def options_in_questions(questions: pd.Series) -> Iterator[tuple[int, str, list[str]]]:
    """The place, the bare question and the options, for each question that ends in lettered options."""
    places = np.flatnonzero(pc.match_substring_regex(pa.array(questions.fillna("")), _MAY_HAVE_OPTIONS))
    for place, text in zip(places.tolist(), questions.iloc[places].tolist(), strict=True):
        if (parts := split_options(text)) is not None:
            yield place, *parts


def split_options(text: str) -> tuple[str, list[str]] | None:
    text = _WORDED_LABEL.sub(_as_letter, text)
    # A passage may have a lettered list of its own, so the last one counts. Only a few are tried, to stay linear.
    for first in reversed(list(_FIRST_MARK.finditer(text))[-5:]):
        group = 1 if first[1] else 2
        style = next(mark for mark in _MARKS if re.fullmatch(mark.format("A"), first[group]))
        # Options that have a line each may well mention a letter inside, or lack the space after their own.
        for mark in (rf"\n[ \t]*{style}(?![A-Z]\.)", rf"[,;]?\s{style}(?:[ \t]|$)"):
            options = _following_options(text, first.end(), mark)
            if len(options) > 1:
                return _LAST_HEADING.sub("", text[: first.start(group)].rstrip()).rstrip(), options
    return None


def _as_letter(label: re.Match[str]) -> str:
    """`Caption B:` and `Option 2:` give `B:`."""
    return (ascii_uppercase[int(label[1]) - 1] if label[1].isdigit() else label[1]) + ":"


def _following_options(text: str, start: int, mark: str) -> list[str]:
    options = []
    for letter in ascii_uppercase[1:]:
        if (following := re.compile(mark.format(letter)).search(text, start)) is None:
            break
        options.append(text[start : following.start()].strip())
        start = following.end()
    return [*options, _INSTRUCTION.split(text[start:], maxsplit=1)[0].strip()]


def without_absent(options: Options, letters: np.ndarray | None) -> Options:
    """Drop the empty places at the end of each list, which pandas writes as nan, unless one is the right answer."""
    for place, texts in enumerate(options):
        if texts and texts[-1] in ("", "nan"):
            needed = ascii_uppercase.index(max(letters[place])) + 1 if letters is not None and letters[place] else 0
            while len(texts) > needed and texts[-1] in ("", "nan"):
                texts.pop()
            options[place] = texts or None
    return options
