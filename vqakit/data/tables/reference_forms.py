"""The forms in which a reference names an option: a letter, its text or a position. All become letters."""

import re
from collections.abc import Callable
from dataclasses import replace
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from vqakit.data.rows import object_array
from vqakit.data.tables.options import AS_OPEN, LABEL_WORD, WITHOUT_OPTIONS, Options
from vqakit.data.tables.references import GivenAnswers
from vqakit.data.tables.refusals import UnclearError
from vqakit.errors import InputError, name_some

# A question's references, and its options.
Pair = tuple[list[str], list[str]]
# Each gives the letters that a reference stands for among some options, or "" if it stands for none.
Reading = Callable[[str, list[str]], str]

_LETTER = re.compile(r"(?i)\s*(?:option\s+|choice\s+)?\(?([a-z])\)?[.:]?\s*")
_LETTER_AND_TEXT = re.compile(rf"(?s)\s*(?:{LABEL_WORD} )?\(?([A-Z])[.):]\s*(.+)")
_NUMBERED = re.compile(rf"(?s)\s*{LABEL_WORD} ([1-9])(?::.*)?")
_SEVERAL_LETTERS = re.compile(r"[A-H](?:, ?[A-H])+|(?=..)A?B?C?D?E?F?G?H?")
_RARE = 20
_PLACES = {letter: place for place, letter in enumerate(ascii_uppercase)}


def _by_letter(answer: str, options: list[str]) -> str:
    if answer in _PLACES:
        return answer if _PLACES[answer] < len(options) else ""
    if match := _LETTER.fullmatch(answer):
        return _by_letter(letter, options) if (letter := match[1].upper()) in _PLACES else ""
    if match := _NUMBERED.fullmatch(answer):
        return _by_letter(ascii_uppercase[int(match[1]) - 1], options)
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


class Form(NamedTuple):
    read: Reading
    meaning: str


FORMS = {
    "answer_letter": Form(_by_letter, "letters"),
    "answer_text": Form(_by_text, "the options' texts"),
    "answer_index": Form(_counting_from(0), "positions from 0"),
    "answer_number": Form(_counting_from(1), "positions from 1"),
}


def fitting_forms(pairs: list[Pair]) -> list[str]:
    """Those that nearly every reference has."""
    misfits = {role: sum(_read_all(form.read, [pair]) is None for pair in pairs) for role, form in FORMS.items()}
    return [role for role, count in misfits.items() if count <= len(pairs) / _RARE]


def letters_without_options(given: GivenAnswers, where: object) -> GivenAnswers:
    """Where the user has named the form, and the options are in the picture or are not in the file."""
    if given.lists is None or given.role == "answer_text":
        return given

    def letter(answer: str) -> str:
        labelled = _LETTER_AND_TEXT.fullmatch(answer) if given.role == "answer_letter" else None
        found = labelled[1] if labelled else FORMS[given.role].read(answer, list(ascii_uppercase))
        # Open questions may lie among those with letters.
        if not found and given.role != "answer_letter":
            raise InputError(
                f"{where}: the references in {given.column!r} must be positions, but one is {answer!r:.80}"
            )
        return found or answer

    return replace(given, lists=object_array([answers and list(map(letter, answers)) for answers in given.lists]))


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


def as_letters(given: GivenAnswers, options: Options, where: object, *, stated: bool) -> tuple[np.ndarray, str | None]:
    """The references as letters, and their form, unless it varies. `stated` says that the user has named it.

    One form must fit the whole column, so that no row is read by chance.
    """
    assert given.lists is not None
    places = [place for place, texts in enumerate(options) if texts and given.lists[place]]
    pairs = [(given.lists[place], options[place] or []) for place in places]
    roles = list(FORMS)
    if given.role in FORMS:
        roles = [given.role] if stated else ["answer_index", "answer_number"]
    fitting = {role: letters for role in roles if (letters := _read_all(FORMS[role].read, pairs)) is not None}
    form = next(iter(fitting), None)
    chosen = fitting.get(form or "")
    if chosen is None and given.role not in FORMS:
        chosen = _read_all(_by_letter_or_text, pairs)
    if chosen is None:
        raise _unfitting(given, places, pairs, roles, where)
    if given.role not in FORMS and any(letters != chosen for letters in fitting.values()):
        meanings = " or as ".join(FORMS[role].meaning for role in fitting)
        raise UnclearError(
            f"{where}: the references in {given.column!r} ({name_some(pair[0][0] for pair in pairs)}) can be read in "
            f"several ways, which name different options: as {meanings}.",
            [{role: given.column} for role in fitting],
        )
    lists = given.lists.copy()
    for place, right in zip(places, chosen, strict=True):
        lists[place] = list(right)
    return lists, form if pairs else None


def _by_letter_or_text(answer: str, options: list[str]) -> str:
    letter, text = _by_letter(answer, options), _by_text(answer, options)
    return "" if letter and text and letter != text else letter or text


def _read_all(read: Reading, pairs: list[Pair]) -> list[str] | None:
    results = []
    for answers, options in pairs:
        letters = [read(answer, options) for answer in answers]
        if not all(letters):
            return None
        results.append("".join(letters))
    return results


def _unfitting(
    given: GivenAnswers, places: list[int], pairs: list[Pair], roles: list[str], where: object
) -> InputError:
    """Names the first row that spoils the reading which fits best."""
    misfits = [[n for n, pair in enumerate(pairs) if _read_all(FORMS[role].read, [pair]) is None] for role in roles]
    fewest = min(misfits, key=len)
    answers, options = pairs[fewest[0]]
    return UnclearError(
        f"{where}: in {len(fewest):,} of the rows, the reference in {given.column!r} is not one of the options. Row "
        f"{places[fewest[0]] + 1} has {name_some(map(repr, answers))} for the options {name_some(map(repr, options))}. "
        f"Give each reference as a letter, a position or the option's text. {WITHOUT_OPTIONS}",
        AS_OPEN,
    )
