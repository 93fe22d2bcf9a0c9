"""What a reader returns, and applying a reader to a column of replies."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

_LONGEST_PATTERN, _CHUNK = 200, 4096


class Found(NamedTuple):
    """An answer, and where the words that gave it start and end in the text that was read."""

    answer: str
    start: int
    end: int

    def moved(self, offset: int) -> "Found":
        return Found(self.answer, self.start + offset, self.end + offset)


def find_text(text: str, answer: str) -> Found | None:
    """Where an answer is first quoted as whole words, in its own letter case if possible."""
    if not (words := answer.strip()) or len(words) > len(text):
        return None
    if len(words) > _LONGEST_PATTERN:
        start = text.find(words)
        return Found(answer, start, start + len(words)) if start >= 0 else None
    pattern = rf"(?<![^\W_]){re.escape(words)}(?![^\W_])"
    quoted = re.search(pattern, text) or re.search(pattern, text, re.IGNORECASE)
    return Found(answer, *quoted.span()) if quoted else None


def lowered(text: str) -> str:
    """Lower case with every character in its place. `str.lower` turns the Turkish dotted I into two."""
    return text.replace("\u0130", "I").lower()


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
