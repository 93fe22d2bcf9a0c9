"""Reading a number from a worked solution."""

import re

from vqakit.scoring.normalise import NUMBER_WORDS
from vqakit.scoring.reading.found import Found, lowered
from vqakit.scoring.reading.refusals import is_refusal
from vqakit.scoring.reading.sentences import CONCLUDING, first_and_last
from vqakit.scoring.reading.short import find_announced

_WORDS = (*NUMBER_WORDS, "eleven", "twelve")
_NUMBER = re.compile(
    r"(?<![\w.^{/])(?<!\\frac)[-\u2212]?\$?(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,40})(?:\.\d{1,40})?(?![\d/]|\.\d|\^)"
    rf"|(?<!the )(?<!this )(?<!each )\b(?:{'|'.join(_WORDS)})\b(?! of|-)"
)
_RESULT = re.compile(r"(?:\b(?:is|are|be|was|were|equals?|approximately|about)|[=≈:]|\*\*)[\s*$\\(]{0,6}$")


def find_number(text: str) -> Found | None:
    """The number that a reply announces, concludes with or opens with; None where that is unclear."""
    low = lowered(text).rstrip()
    if announced := find_announced(text):
        bare = announced.answer.replace("\\", "").strip("$ ")
        if _NUMBER.fullmatch(bare):
            return announced._replace(answer=_plain(bare))
        if found := _result(low, announced.start, announced.end):
            return found
    if is_refusal(low):
        return None
    first, last = first_and_last(text)
    if CONCLUDING.match(text, last[0]) and (found := _result(low, *last)):
        return found
    worked = first != last and "=" in low[first[1] :]
    return (None if worked else _result(low, *first)) or _result(low, *last)


def _result(low: str, start: int, end: int) -> Found | None:
    """A sentence's only number, or the last that it gives as a result. `2 cubes and 3 balls` has no one result."""
    numbers = list(_NUMBER.finditer(low, start, end))
    if len({_plain(number[0]) for number in numbers}) > 1:
        if low.startswith(("there are", "there is"), start) and " and " in low[numbers[0].end() : numbers[-1].start()]:
            return None
        numbers = [number for number in numbers if _RESULT.search(low[max(number.start() - 20, 0) : number.start()])]
    if not numbers or re.match(r"\s?(?:[-+*/×]\s?\d|or \d|:\d)", low[numbers[-1].end() : numbers[-1].end() + 5]):
        return None
    return Found(_plain(numbers[-1][0]), *numbers[-1].span())


def _plain(number: str) -> str:
    if number in _WORDS:
        return str(_WORDS.index(number))
    return number.replace("\u2212", "-").replace("$", "").replace(",", "")
