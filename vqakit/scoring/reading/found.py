"""What a reader returns."""

from typing import NamedTuple


class Found(NamedTuple):
    """An answer, and where the words that gave it start and end in the text that was read."""

    answer: str
    start: int
    end: int

    def moved(self, offset: int) -> "Found":
        return Found(self.answer, self.start + offset, self.end + offset)


def lowered(text: str) -> str:
    """Lower case with every character in its place. `str.lower` turns the Turkish dotted I into two."""
    return text.replace("\u0130", "I").lower()
