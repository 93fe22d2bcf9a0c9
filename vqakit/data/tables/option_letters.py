"""Turning references into letters, whether the file gives a letter, a number or the option's text."""

import re
from collections.abc import Callable
from string import ascii_uppercase

import numpy as np

from vqakit.data.tables.options import WITHOUT_OPTIONS, Options
from vqakit.data.tables.references import GivenAnswers
from vqakit.errors import InputError, name_some

# Each gives the letters that a reference stands for among some options, or "" if it stands for none.
Reading = Callable[[str, list[str]], str]

_LETTER = re.compile(r"(?i)\s*(?:option\s+|choice\s+)?\(?([a-z])\)?[.:]?\s*")
_LETTER_AND_TEXT = re.compile(r"(?s)\s*\(?([A-Z])[.):]\s*(.+)")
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
