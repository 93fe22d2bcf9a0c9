"""Applying a reader to a column of replies."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from vqakit.scoring.reading.found import Found

_CHUNK = 4096


def read_distinct(replies: pd.Series, read: Callable[[str], str | None]) -> pd.Series:
    """For a reader that needs only the reply."""
    codes, distinct = pd.factorize(replies)
    answers = pd.array([*map(read, _texts(distinct)), None], dtype="str")
    return pd.Series(answers.take(codes), index=replies.index)


def read_each(replies: pd.Series, read: Callable[..., str | None], *columns: Sequence[Any]) -> pd.Series:
    """For a reader that also takes something of the reply's own question."""
    return pd.Series(list(map(read, _texts(replies), *columns)), index=replies.index, dtype="str")


def answer_of(find: Callable[..., Found | None]) -> Callable[..., str | None]:
    def read(*arguments: Any) -> str | None:
        found = find(*arguments)
        return found.answer if found else None

    return read


def _texts(replies: pd.Series | pd.Index) -> Iterator[str]:
    """A few at a time, since Python's copy of long replies would double the memory."""
    for start in range(0, len(replies), _CHUNK):
        yield from replies.array[start : start + _CHUNK].to_numpy().tolist()
