"""Reading the result of a worked solution, which may be a formula."""

import re

from vqakit.scoring.formulas import is_number
from vqakit.scoring.reading.numbers import find_number
from vqakit.scoring.reading.short import find_announced, find_answer
from vqakit.scoring.reading.statements import first_and_last

_WORD = re.compile(r"(?<![\\A-Za-z])(?!sqrt|sin|cos|tan|log|exp|and\b)[A-Za-z]{3}|\b(?:is|so)\b|[^\x00-\u2e7f]")
_DELIMITED = re.compile(r"\$\$?([^$]{1,300})\$|\\[(\[](.{1,300}?)\\[)\]]", re.DOTALL)
# A fraction, a root, a power or a comparison in plain text, of which `find_number` would take a part or nothing.
_UNDELIMITED = re.compile(
    r"(?<![A-Za-z\d.])(?:[a-z] ?[<>≤≥=]=? ?)?-?[\d√π(](?:[\d.√π/^()]|,(?=\d{3}))*(?<![.(])"
    r"(?: ?(?:hundred|thousand|[mb]illion|trillion|[千万亿]))?"
)
_BOUND = re.compile(r"\b(?:(?:less|more|greater|fewer|smaller|larger) than|at (?:least|most)|not) \W{0,2}$")


def find_result(reply: str, *, numeric: bool) -> str | None:
    """The final answer. Where that is a sentence, the formula that it ends on, or for a `numeric` one its number."""
    found = find_answer(reply)
    if found is None or not _is_prose(found.answer):
        return found and found.answer
    start, end = first_and_last(found.answer)[1]
    if formula := _closing_formula(found.answer[start:end]):
        return formula
    if not numeric:
        return found.answer
    # In `\boxed{12 \text{ apples}}`, the number is found once the markup is gone.
    text = found.answer if find_announced(reply) else reply
    number = find_number(text) or find_number(reply)
    return number.answer if number and not _BOUND.search(text, 0, number.start) else None


def _is_prose(answer: str) -> bool:
    """A formula, such as `x < 3` or `2x + 3`, is the answer as it stands."""
    name, _, value = answer.rpartition("=")
    return bool(_WORD.search(name) or (_WORD.search(value) and not is_number(value)))


def _closing_formula(sentence: str) -> str | None:
    """The last in a sentence, if no number follows it and it is more than a number or a name."""
    delimited = list(_DELIMITED.finditer(sentence))
    last = next(reversed(delimited or list(_UNDELIMITED.finditer(sentence))), None)
    if last is None or re.search(r"\d", sentence[last.end() :]) or _BOUND.search(sentence, 0, last.start()):
        return None
    formula = last[last.lastindex or 0].strip()
    is_plain = re.fullmatch(r"[\d.,()-]+|[A-Za-z]+", formula) or not re.search(r"\d|π|\\pi", formula)
    return None if is_plain or _is_prose(formula) else formula
