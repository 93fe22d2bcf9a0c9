"""Tables that say one thing in several columns, or several things in one, as tables with a column for each."""

import re
from collections.abc import Callable
from string import ascii_uppercase
from typing import Any

from vqakit.data.tables import names
from vqakit.io.cells import Columns, as_list, find_column, first_cells, is_blank, is_list, plain_name, row_count
from vqakit.io.twins import twins_among

_NUMBERED = re.compile(r"(.*?)[\W_]*(\d{1,2})")
_FLAG_KEYS = ("iscorrect", "correct", "isright", "isanswer")
_TRUE = ("true", "1", "1.0", "yes")
_SYNONYMS: tuple[Callable[[str], bool], ...] = (
    names.is_reply_name,
    lambda name: plain_name(name) in names.ANSWER,
    lambda name: plain_name(name) in names.QUESTION,
)


def with_copies_dropped(columns: Columns) -> Columns:
    """Joining two tables side by side repeats the columns that they share."""
    for name, twins in twins_among(columns).items():
        first, *others = (list(map(str, columns[twin])) for twin in twins)
        if all(cells == first for cells in others):
            columns = {name if key == twins[0] else key: each for key, each in columns.items() if key not in twins[1:]}
    return columns


def tidied(columns: Columns) -> Columns:
    return _with_flagged_options(_one_question_a_row(_with_synonyms_merged(columns)))


def _with_synonyms_merged(columns: Columns) -> Columns:
    """Two runs of a script may have written `prediction` and `response`. No row then has both."""
    for is_of_the_kind in _SYNONYMS:
        first, *others = [name for name in columns if is_of_the_kind(name)] or [""]
        for other in others:
            pairs = zip(columns[first], columns[other], strict=True)
            if all(is_blank(own) or is_blank(cell) for own, cell in pairs) and all(
                map(first_cells, (columns[first], columns[other]))
            ):
                cells = [
                    cell if is_blank(own) else own for own, cell in zip(columns[first], columns[other], strict=True)
                ]
                columns = {name: cells if name == first else each for name, each in columns.items() if name != other}
    return columns


def _one_question_a_row(columns: Columns) -> Columns:
    """`question_2` beside `answer_2` is a second question, and so no further answer to the first."""
    sets: dict[int, dict[str, str]] = {}
    for name in columns:
        if match := _NUMBERED.fullmatch(name):
            sets.setdefault(int(match[2]), {})[match[1]] = name
    sets = {n: own for n, own in sets.items() if find_column(own, names.QUESTION) and find_column(own, names.ANSWER)}
    stems = dict.fromkeys(stem for own in sets.values() for stem in own)
    if sets and find_column((stem for stem in stems if stem in columns), names.QUESTION):
        sets[min(sets) - 1] = {stem: stem for stem in stems if stem in columns}
    if len(sets) < 2:
        return columns
    cells = {name: as_list(each) for name, each in columns.items()}
    asked = str(find_column(stems, names.QUESTION))
    places = [
        (row, number)
        for row in range(row_count(columns))
        for number in sorted(sets)
        if asked in sets[number] and not is_blank(cells[sets[number][asked]][row])
    ]
    numbered = {name for own in sets.values() for name in own.values()}
    flat = {name: [each[row] for row, _ in places] for name, each in cells.items() if name not in numbered}
    if key := find_column(flat, names.QUESTION_ID):
        flat[key] = [f"{cells[key][row]}-{number}" for row, number in places]
    return flat | {
        stem: [cells[sets[number][stem]][row] if stem in sets[number] else None for row, number in places]
        for stem in stems
    }


def _with_flagged_options(columns: Columns) -> Columns:
    """A list of records, each an option's text and whether it is right, becomes the options and the letters."""
    name = find_column(columns, (*names.OPTIONS, "answers"))
    first = (
        next((cell[0] for cell in first_cells(columns[name]) if is_list(cell) and len(cell)), None) if name else None
    )
    if name is None or not isinstance(first, dict):
        return columns
    text = find_column(first, names.OPTION_TEXT)
    flag = find_column(first, _FLAG_KEYS)
    if text is None or flag is None:
        return columns
    lists: list[Any] = [
        [each for each in cell if isinstance(each, dict)] if is_list(cell) else [] for cell in columns[name]
    ]
    letters = [
        [
            letter
            for letter, option in zip(ascii_uppercase, cell, strict=False)
            if str(option.get(flag)).lower() in _TRUE
        ]
        for cell in lists
    ]
    others = {key: cells for key, cells in columns.items() if key != name}
    return others | {"options": [[option.get(text) for option in cell] for cell in lists], "answer_letter": letters}
