"""Whether two answers are the same mathematics.

SymPy does the mathematics, but never sees a reply's text, and is never asked to simplify. Its own parsers, and
math-verify on top of them, pass text to `eval` or work out `9^9^9^9`, and stop only by a signal, which a worker thread
does not get. Here the work is bounded by the length of the formula and the size of its numbers, so a score does not
depend on a clock.
"""

import re
from functools import lru_cache
from itertools import product

from vqakit.scoring.formulas.spelling import Quantity, is_number, plain_formula, quantities

_WHOLE_NUMBER = re.compile(r"-?[1-9]\d*|0")
_TIME_OF_DAY = re.compile(r"(?i)\d ?[ap]\.? ?m\b")
_WORDS = re.compile(r"[^\W\d_]+(?:[ ,]+[^\W\d_]+)*")

__all__ = ["is_number", "same_formula"]


@lru_cache(maxsize=4096)
def same_formula(answer: str, reference: str) -> bool:
    r"""
    >>> [same_formula(answer, r"\frac12") for answer in ("0.5", "x = 2^{-1}", "50%", "0.51")]
    [True, True, True, False]
    """
    answer, reference = plain_formula(answer), plain_formula(reference)
    if not answer or not reference:
        return False
    if _without_spaces(answer) == _without_spaces(reference):
        return True
    if _TIME_OF_DAY.search(answer) or _TIME_OF_DAY.search(reference):
        return _plain_time(answer) == _plain_time(reference)
    if _WORDS.fullmatch(answer) and _WORDS.fullmatch(reference):
        # As products, `cat` would equal `act`.
        return _without_spaces(answer).casefold() == _without_spaces(reference).casefold()
    if _WHOLE_NUMBER.fullmatch(answer) and _WHOLE_NUMBER.fullmatch(reference):
        return False
    return any(_same_quantity(*pair) for pair in product(quantities(answer), quantities(reference)))


def _same_quantity(answer: Quantity, reference: Quantity) -> bool:
    from vqakit.scoring.formulas.equality import same_text  # SymPy is slow to import

    # What looks like a unit may be a variable, as in `2m`.
    if same_text(answer.whole, reference.whole):
        return True
    if answer.unit and reference.unit:
        return answer.unit == reference.unit and same_text(answer.bare, reference.bare)
    return same_text(answer.bare, reference.bare) or same_text(answer.scaled, reference.scaled)


def _plain_time(text: str) -> str:
    return re.sub(r":00|[. ]", "", text.lower())


def _without_spaces(text: str) -> str:
    """A space between digits stays, since `1 1/2` is not `11/2`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", text)
