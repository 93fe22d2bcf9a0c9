"""What a reader returns."""

import re
from typing import NamedTuple

_LONGEST_PATTERN = 200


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
