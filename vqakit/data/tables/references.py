"""Finding a table's references."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from vqakit.data.answer_cells import parse_list, read_answers
from vqakit.data.tables import names
from vqakit.data.tables.roles import REFERENCE_ROLES, Roles
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, find_column, is_blank, is_list, plain_name

_WITHHELD = ("?", "hidden")
_BRACKETED_LETTER = re.compile(r" *\([A-Za-z]\) *")
_JOINED = re.compile("[|;,\n]")
# VQA-Med's way to list accepted answers. "C#", "#1" and "item #4" are left alone.
_ALTERNATIVE = re.compile(r"(?<=\w[\w)])#(?=[^\W\d]\w)")


@dataclass(frozen=True, eq=False)
class GivenAnswers:
    """`role` is the one that `columns=` or the column's name gives, which says how the references name an option."""

    lists: np.ndarray | None
    column: str = ""
    role: str = "answers"
    notes: tuple[str, ...] = ()


def take_answers(roles: Roles, *, has_options: bool = False) -> GivenAnswers:
    role, columns = _reference_columns(roles, has_options)
    if not columns:
        return GivenAnswers(None)
    name, where = next(iter(columns)), roles.place(columns)
    if len(columns) > 1:
        rows = zip(*map(as_list, columns.values()), strict=True)
        return GivenAnswers(read_answers([[cell for cell in row if not is_blank(cell)] for row in rows], where), name)
    cells, plural = as_list(columns[name]), plain_name(name) in names.SEVERAL_ANSWERS
    cells = _without_withheld(cells, roles, has_options)
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    joined = [text for text in texts if not text.lstrip().startswith("[") and _JOINED.search(text)] if plural else []
    if len(joined) > len(texts) / 2 and role not in roles.given:
        raise InputError(
            f"{where}: {name_some(joined, 1)} could be one answer or several. Write several as a list, like "
            f"['red', 'dark red'], or in columns answer1, answer2 and so on. For one, pass "
            f"columns={{'answers': {name!r}}}."
        )
    split = {} if has_options else {text: _ALTERNATIVE.split(text) for text in texts if _has_alternatives(text)}
    if texts and not has_options and all(map(_BRACKETED_LETTER.fullmatch, texts)):
        cells = [cell.strip(" ()").upper() if isinstance(cell, str) else cell for cell in cells]
    if split:
        cells = [split.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
    notes = (f"# separates accepted alternatives, as in {name_some(split, 1)}",) if split else ()
    return GivenAnswers(read_answers(cells, where, lists_expected=plural), name, role, notes)


def _without_withheld(cells: list[Any], roles: Roles, has_options: bool) -> list[Any]:
    """A test split may have a mark in place of every reference. A single `hidden` among others is an answer."""
    marked = np.array([isinstance(cell, str) and cell.strip().lower() in _WITHHELD for cell in cells], dtype=bool)
    if not marked.any():
        return cells
    split = find_column(roles.source, ["split"])
    splits = np.array(list(map(str, roles.source[split]))) if split else np.zeros(len(cells))
    whole = np.isin(splits, splits[~marked], invert=True)
    return [None if flag or (has_options and cell == "?") else cell for cell, flag in zip(cells, whole, strict=True)]


def pop_answers(columns: Columns, where: object) -> np.ndarray | None:
    """Read the references of a layout that has no options, and remove their columns."""
    roles = Roles(columns, {}, where)
    answers = take_answers(roles).lists
    for name in columns.keys() - roles.rest.keys():
        del columns[name]
    return answers


def _has_alternatives(text: str) -> bool:
    return "#" in text and "://" not in text and not text.lstrip().startswith("[") and bool(_ALTERNATIVE.search(text))


def _ever_agree(answers: Any, truths: Any) -> bool:
    for answer, truth in zip(answers, truths, strict=True):
        listed = parse_list(truth, "", lists_expected=False)
        texts = (
            item.get("answer") if isinstance(item, dict) else item for item in (listed if is_list(listed) else [listed])
        )
        if not is_blank(answer) and str(answer).lower().strip(" .") in (
            str(text).lower().strip(" .") for text in texts
        ):
            return True
    return False


def _reference_columns(roles: Roles, has_options: bool) -> tuple[str, Columns]:
    if given := [role for role in REFERENCE_ROLES if role in roles.given]:
        role = max(given, key=lambda role: len(roles.given[role]))
        return role, roles.given[role]
    name = find_column(roles.rest, names.ANSWER)
    if name is None and find_column(roles.found, ["instruction"]):
        name = find_column(roles.rest, ["output"])
    answer = find_column(roles.rest, ["answer"])
    if name and answer and plain_name(name) == "annotation" and not _ever_agree(roles.rest[answer], roles.rest[name]):
        name = answer  # the annotation is somebody's remark
    if has_options and (letter := find_column(roles.rest, names.ANSWER_LETTER)):
        return "answers", roles.pop([letter])
    # A-OKVQA has free answers too, which belong to its other task.
    index = find_column(roles.rest, names.ANSWER_INDEX)
    if has_options and index and (name is None or plain_name(name) in names.SEVERAL_ANSWERS):
        return "answer_index", roles.pop([index])
    numbered = [name for name in roles.rest if names.NUMBERED_ANSWER.fullmatch(plain_name(name))]
    if not numbered or plain_name(name) in names.SEVERAL_ANSWERS:
        return "answers", roles.pop([name] if name else [])
    if name is not None and plain_name(name) != "multiplechoiceanswer":
        raise InputError(
            f"{roles.where}: the references could be in {name!r} or in {name_some(numbered, 3)}. Say which, as in "
            f"columns={{'answers': {name!r}, 'options': {numbered}}} or columns={{'answers': {numbered}}}."
        )
    return "answers", roles.pop(numbered)
