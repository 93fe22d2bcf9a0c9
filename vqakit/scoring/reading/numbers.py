"""Reading a number: the result of a worked solution, or a count."""

import re

from vqakit.scoring.normalise import NUMBER_WORDS
from vqakit.scoring.reading.corrections import first_retraction, last_commitment
from vqakit.scoring.reading.found import Found, lowered
from vqakit.scoring.reading.short import find_announced
from vqakit.scoring.reading.statements import CONCLUDING, first_and_last, is_refusal

_WORDS = (*NUMBER_WORDS, "eleven", "twelve")
_NUMBER = re.compile(
    r"(?<![\w.^{/])(?<!\\frac)[-\u2212]?\$?(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,40})(?:\.\d{1,40})?(?![\d/]|\.\d|\^)"
    rf"|(?<!the )(?<!this )(?<!each )\b(?:{'|'.join(_WORDS)})\b(?! of|-)"
)
_TEENS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = {word: value for value, word in enumerate((*_WORDS, *_TEENS))} | dict(
    zip(_TENS, range(20, 100, 10), strict=True)
)
_COUNT = re.compile(
    r"(?<![a-z\d])(?:(?<![\w)])[-\u2212.])?\d{1,12}(?:[.,:/]\d{1,12}){0,4}(?![a-z\d])"
    rf"|\b(?:(?:{'|'.join(_TENS)})[ -](?:{'|'.join(_WORDS[1:10])})|(?<!the )(?<!this )(?<!each )(?<!no )one(?! of)"
    rf"|{'|'.join(word for word in _VALUES if word != 'one')}|hundreds?|thousands?|dozens?|pairs?|half)\b"
)
_WHOLE = re.compile(r"\d+|[1-9]\d{0,2}(?:,\d{3})+")
_LABEL_BEFORE = re.compile(r"\b(?:image|figure|picture|photo|step)[ _]$")
_BOUND_BEFORE = re.compile(r"(?:\b(?:than|at least|at most|up to|over|under|not)|n['\u2019]t|[<>]) ?$")
_BOUND_AFTER = re.compile(r"\+|%| or (?:more|fewer|less|so)\b")
_NONE = re.compile(
    r"\W{0,3}(?:(?:there (?:are|is)|i see) (no|none)\b(?! way| image)|(none)\b|i (do not|don['\u2019]t) see any )"
)
_RESTATES = re.compile(
    r"(?:[\w ]{1,30}, )?(?:or )?(?:(?:there|it|that)(?:['\u2019]s| are| is| (?:could|might) be)"
    r"|i (?:see|count)|maybe|perhaps|\w+\W*$)"
)
_LONGEST_COUNTING = 2000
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


def find_count(text: str) -> Found | None:
    """The one whole number that a reply to a counting question states, as in `There are three dogs.`"""
    return last_commitment(text, _announced_or_first_count, _restated_count)


def _announced_or_first_count(text: str) -> Found | None:
    if announced := find_announced(text):
        count = _only_count(text[announced.start : announced.end])
        return count and count.moved(announced.start)
    if is_refusal(text):
        return None
    # `There are 3. Wait, there are 4.` has two numbers, and the first stands until it is taken back.
    return _only_count(text) or _only_count(text[: first_retraction(text)])


def _restated_count(text: str) -> Found | None:
    """In `but two of them are hidden`, the number is no new count."""
    return _only_count(text) if _RESTATES.match(lowered(text)) else None


def _only_count(text: str) -> Found | None:
    low = lowered(text[:_LONGEST_COUNTING])
    counts = [
        count
        for count in _COUNT.finditer(low)
        if not _LABEL_BEFORE.search(low, max(count.start() - 12, 0), count.start())
    ]
    values = {_value(count[0]) for count in counts}
    if len(text) > _LONGEST_COUNTING or len(values) > 1 or "" in values:
        return None
    if not counts:
        none = _NONE.match(low)
        return none and Found("0", *none.span(none.lastindex or 0))
    start, end = counts[0].span()
    return (
        None
        if _BOUND_BEFORE.search(low, max(start - 24, 0), start) or _BOUND_AFTER.match(low, end)
        else Found(values.pop(), start, end)
    )


def _value(count: str) -> str:
    """Nothing for what is no whole number, or no exact one."""
    if count[-1].isdigit():
        return str(int(count.replace(",", ""))) if _WHOLE.fullmatch(count) else ""
    words = re.split("[ -]", count)
    return str(sum(map(_VALUES.__getitem__, words))) if set(words) <= _VALUES.keys() else ""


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
