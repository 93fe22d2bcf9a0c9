"""The options of multiple-choice questions, wherever a table has them, and its references as their letters."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.tables import names
from vqakit.data.tables.references import GivenAnswers, parse_list
from vqakit.data.tables.roles import Roles
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, as_text, first_cells, is_blank, is_list, plain_name

Options = list[list[str] | None]

_SERIES = re.compile(r"(option|choice|opt|)([a-z]|\d{1,2})")
_MARKS = (r"\({}\)", r"{}\.", r"{}\)", "{}:")
_LABEL = re.compile(r"\s*(?:\(([A-Za-z])\)|([A-Z])[.):])(?:\s+|(?<=:)(?=\S\S))")
_SMALL_MARK = re.compile(r"(?<!\S)(?:\([a-j]\)|[a-j][.)])(?=\s)")
_HEADING = r"(?i:(?:options|choices)\s*:)"
_FIRST_MARK = re.compile(rf"(?:^|\n|{_HEADING})[ \t]*(\(A\)|A[.):])[ \t]*|[?:.][ \t]+(\(A\)|A[.)])[ \t]+")
_MAY_HAVE_OPTIONS = r"(?s)\bA[.):].*\bB[.):]"
_LAST_HEADING = re.compile(rf"{_HEADING}$")
_INSTRUCTION = re.compile(r"(?i)\n[ \t]*(please|answer|respond|reply|select|choose|give|output|only|think)\b")


def take_options(roles: Roles) -> Options | None:
    """A list of texts for each question, or None for an open one. A missing option keeps its place, as ""."""
    columns = roles.take("options", names.OPTIONS)
    if not columns and "options" not in roles.given:
        columns = roles.pop(_lettered_columns(roles.rest))
    where = roles.place(columns)
    if len(columns) > 1:
        texts = (as_text(cells, where).fillna("").str.strip().tolist() for cells in columns.values())
        lists = list(map(list, zip(*texts, strict=True)))
    elif columns:
        lists = [_options_in(cell, where) for cell in as_list(next(iter(columns.values())))]
    else:
        return None
    if (most := max(map(len, lists), default=0)) > len(ascii_uppercase):
        raise InputError(f"{where} has {most} options for one question; the limit is 26. {WITHOUT_OPTIONS}")
    options = [texts if any(texts) else None for texts in lists]
    return options if any(options) else None


WITHOUT_OPTIONS = "To treat the questions as open, pass columns={'options': None}."


def _lettered_columns(columns: Columns) -> list[str]:
    """A, B, C; option_a, option_b; choice1, choice2."""
    series: dict[str, dict[str, str]] = {}
    for name in columns:
        if match := _SERIES.fullmatch(plain_name(name)):
            series.setdefault(match[1], {})[match[2]] = name
    for prefix, members in series.items():
        orders = [list(ascii_uppercase.lower())] + [list(map(str, range(start, 27))) for start in (0, 1) if prefix]
        for order in orders:
            found = [members[key] for key in takewhile(members.__contains__, order)]
            if len(found) > 1 and not any(is_list(cell) for name in found for cell in first_cells(columns[name])):
                return found
    return []


def _options_in(cell: Any, where: str) -> list[str]:
    if type(cell) is not list:
        cell = _as_items(parse_list(cell, where, lists_expected=True), where)
    if len(cell) == 1 and is_list(cell[0]):
        cell = list(cell[0])
    if not all(type(item) is str for item in cell):
        cell = as_text([item.get("text", item) if isinstance(item, dict) else item for item in cell], where).fillna("")
    texts = list(map(str.strip, cell))
    if len(texts) > 1 and texts[0][:2] in ("A.", "A)", "A:", "(A", "(a"):
        labels = list(map(_LABEL.match, texts))
        if [label and (label[1] or label[2]).upper() for label in labels] == list(ascii_uppercase[: len(texts)]):
            return [text[label.end() :] for text, label in zip(texts, labels, strict=True) if label]
    return texts


def _as_items(cell: Any, where: str) -> list[Any]:
    if is_list(cell):
        return list(cell)
    if is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in ("nan", "none", "null")):
        return []
    if isinstance(cell, dict):
        by_letter = {str(key).strip("(). ").upper(): text for key, text in cell.items()}
        if set(by_letter) == set(letters := ascii_uppercase[: len(cell)]):
            return [by_letter[letter] for letter in letters]
        if is_list(cell.get("text")):
            return list(cell["text"])
    elif isinstance(cell, str):
        if cell.lstrip().startswith(("(a)", "a)", "a.")):
            cell = _SMALL_MARK.sub(lambda mark: mark[0].upper(), cell)
        if (parts := split_options(f"Options: {cell}")) is not None:
            return parts[1]
        if mark := next((mark for mark in "\n|;" if mark in cell), None):
            return cell.strip().split(mark)
    raise InputError(
        f"{where}: cannot read {name_some([repr(cell)])} as options. Write them as a list, like ['cat', 'dog'], or in "
        f"columns A, B and so on. {WITHOUT_OPTIONS}"
    )


def options_in_questions(questions: pd.Series) -> Iterator[tuple[int, str, list[str]]]:
    """The place, the bare question and the options, for each question that ends in lettered options."""
    places = np.flatnonzero(pc.match_substring_regex(pa.array(questions.fillna("")), _MAY_HAVE_OPTIONS))
    for place, text in zip(places.tolist(), questions.iloc[places].tolist(), strict=True):
        if (parts := split_options(text)) is not None:
            yield place, *parts


def split_options(text: str) -> tuple[str, list[str]] | None:
    # A passage may have a lettered list of its own, so the last one counts. Only a few are tried, to stay linear.
    for first in reversed(list(_FIRST_MARK.finditer(text))[-5:]):
        group = 1 if first[1] else 2
        style = next(mark for mark in _MARKS if re.fullmatch(mark.format("A"), first[group]))
        # Options that have a line each may well mention a letter inside.
        for gap in (r"\n[ \t]*", r"[,;]?\s"):
            options = _following_options(text, first.end(), gap + style + r"(?:[ \t]|$)")
            if len(options) > 1:
                return _LAST_HEADING.sub("", text[: first.start(group)].rstrip()).rstrip(), options
    return None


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


# Each gives the letters that a reference stands for among some options, or "" if it stands for none.
Reading = Callable[[str, list[str]], str]

_LETTER = re.compile(r"(?i)\s*(?:option\s+|choice\s+)?\(?([a-z])\)?[.:]?\s*")
_LETTER_AND_TEXT = re.compile(r"(?s)\s*\(?([A-Z])[.):]\s*(.+)")
_SEVERAL_LETTERS = re.compile(r"[A-H](?:, ?[A-H])+|(?=..)A?B?C?D?E?F?G?H?")
_RARE = 20
_PLACES = {letter: place for place, letter in enumerate(ascii_uppercase)}


def _by_letter(answer: str, options: list[str]) -> str:
    if answer in _PLACES:
        return answer if _PLACES[answer] < len(options) else ""
    if match := _LETTER.fullmatch(answer):
        return _by_letter(letter, options) if (letter := match[1].upper()) in _PLACES else ""
    match = _LETTER_AND_TEXT.fullmatch(answer)
    return match[1] if match and match[1] in _by_text(match[2], options) else ""


def _by_text(answer: str, options: list[str]) -> str:
    """Options that say the same are equally right."""
    for tidy in (str.strip, _loosely):
        wanted = tidy(answer)
        if letters := [letter for letter, text in zip(_PLACES, options, strict=False) if text and tidy(text) == wanted]:
            return "".join(letters)
    return ""


def _loosely(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".")


def _counting_from(first: int) -> Reading:
    def read(answer: str, options: list[str]) -> str:
        match = re.fullmatch(r"\s*([0-9]{1,2})(?:\.0)?\s*", answer)
        place = int(match[1]) - first if match else -1
        return ascii_uppercase[place] if 0 <= place < len(options) and options[place] not in ("", "nan") else ""

    return read


_READINGS: dict[str, tuple[Reading, str]] = {
    "answer_letter": (_by_letter, "letters"),
    "answer_text": (_by_text, "the options' texts"),
    "answer_index": (_counting_from(0), "positions from 0"),
    "answer_number": (_counting_from(1), "positions from 1"),
}


def names_an_option(answers: list[str], options: list[str]) -> bool:
    """Whether lettered lines in a question are its options. A number proves nothing, since it may be a count."""
    return all(_by_letter(answer, options) or _by_text(answer, options) for answer in answers)


def without_one_option(given: GivenAnswers, options: Options) -> list[int]:
    """The rows whose reference is several letters, and the rare rows among many lettered ones where it is no option."""
    if given.lists is None:
        return []
    pairs = {place: (given.lists[place], texts) for place, texts in enumerate(options) if texts and given.lists[place]}
    odd = [place for place, pair in pairs.items() if not all(_by_letter(answer, pair[1]) for answer in pair[0])]
    if len(odd) > len(pairs) / _RARE and not any(_SEVERAL_LETTERS.fullmatch(pairs[place][0][0]) for place in odd):
        return []
    unnamed = [place for place in odd if not names_an_option(*pairs[place])]
    several = [place for place in unnamed if _SEVERAL_LETTERS.fullmatch(pairs[place][0][0])]
    return unnamed if len(unnamed) - len(several) <= len(pairs) / _RARE else several


def as_open_questions(
    questions: pd.Series, options: Options, given: GivenAnswers, places: list[int]
) -> tuple[pd.Series, Options, GivenAnswers]:
    """These rows keep their options as lines of the question, and their references as text."""
    assert given.lists is not None
    questions, options, lists, strays = questions.copy(), list(options), given.lists.copy(), []
    for place in places:
        lines = [f"{letter}. {text}" for letter, text in zip(_PLACES, options[place] or (), strict=False) if text]
        questions.iat[place], options[place] = "\n".join([questions.iat[place], *lines]), None
        if _SEVERAL_LETTERS.fullmatch(lists[place][0]):
            lists[place] = [", ".join(re.findall("[A-H]", answer)) for answer in lists[place]]
        else:
            strays.append(place + 1)
    notes = (
        (f"the reference is none of the options in row {name_some(strays)}, so no option is right",) if strays else ()
    )
    return questions, options, replace(given, lists=lists, notes=(*given.notes, *notes))


def as_letters(given: GivenAnswers, options: Options, where: object, *, stated: bool) -> np.ndarray | None:
    """One reading must fit the whole column, so that no row is read by chance. `stated` marks the user's own role."""
    if given.lists is None:
        return None
    places = [place for place, texts in enumerate(options) if texts and given.lists[place]]
    pairs = [(given.lists[place], options[place] or []) for place in places]
    roles = list(_READINGS)
    if given.role in _READINGS:
        roles = [given.role] if stated else ["answer_index", "answer_number"]
    fitting = {role: letters for role in roles if (letters := _read_all(_READINGS[role][0], pairs)) is not None}
    results = list(fitting.values())
    if given.role == "answers" and any(result != results[0] for result in results):
        calls = " or ".join(f"columns={{{role!r}: {given.column!r}}} for {_READINGS[role][1]}" for role in fitting)
        raise InputError(
            f"{where}: the references in {given.column!r} ({name_some(pair[0][0] for pair in pairs)}) can be read in "
            f"several ways, which name different options. Pass {calls} (--columns)."
        )
    if not results:
        mixed = _read_all(_by_letter_or_text, pairs) if given.role == "answers" else None
        if mixed is None:
            raise _unfitting(given, places, pairs, roles, where)
        results = [mixed]
    lists = given.lists.copy()
    for place, chosen in zip(places, results[0], strict=True):
        lists[place] = list(chosen)
    return lists


def _by_letter_or_text(answer: str, options: list[str]) -> str:
    letter, text = _by_letter(answer, options), _by_text(answer, options)
    return "" if letter and text and letter != text else letter or text


def _read_all(read: Reading, pairs: list[tuple[list[str], list[str]]]) -> list[str] | None:
    results = []
    for answers, options in pairs:
        letters = [read(answer, options) for answer in answers]
        if not all(letters):
            return None
        results.append("".join(letters))
    return results


def _unfitting(
    given: GivenAnswers, places: list[int], pairs: list[tuple[list[str], list[str]]], roles: list[str], where: object
) -> InputError:
    """Names the first row that spoils the reading which fits best."""
    misfits = [[n for n, pair in enumerate(pairs) if _read_all(_READINGS[role][0], [pair]) is None] for role in roles]
    fewest = min(misfits, key=len)
    answers, options = pairs[fewest[0]]
    return InputError(
        f"{where}: in {len(fewest):,} of the rows, the reference in {given.column!r} is not one of the options. Row "
        f"{places[fewest[0]] + 1} has {name_some(map(repr, answers))} for the options {name_some(map(repr, options))}. "
        f"Give each reference as a letter, a position or the option's text. {WITHOUT_OPTIONS}"
    )
