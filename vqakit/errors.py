"""The error for faults in a user's input, and wording that its messages share."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A file or argument is not what was wanted. The message names it, what was found and what would work.

    Attributes:
        suggestions: dicts of keywords, each of which lets the refused call go further. The likeliest comes first.
    """

    def __init__(self, *message: object, suggestions: Iterable[Mapping[str, Any]] = ()) -> None:
        super().__init__(*message)
        self.suggestions = [dict(keywords) for keywords in suggestions]


class InterruptedWarning(UserWarning):
    """A long call was interrupted, and returns what it had finished."""


def name_some(values: Iterable[object], limit: int = 5) -> str:
    """List the first few values for a message, shortening long ones.

    >>> name_some(range(9), 3)
    '0, 1, 2, ...'
    """
    shown = [str(value) for value in islice(values, limit + 1)]
    names = [text if len(text) <= 100 else text[:97] + "..." for text in shown[:limit]]
    return ", ".join([*names, "..."] if len(shown) > limit else names)


def counted(number: int, noun: str) -> str:
    """Give a number with its noun, as in `1 image` and `2,000 images`."""
    plural = noun[:-1] + "ies" if noun.endswith("ly") else noun + ("es" if noun.endswith(("tch", "s")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def require_positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a positive integer, got {value!r}")


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f"{name} must be one of {name_some(map(repr, choices), 30)}; got {value!r}")
