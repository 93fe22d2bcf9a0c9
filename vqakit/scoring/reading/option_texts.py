"""Finding the options' own words in a reply."""

import re
from collections.abc import Sequence
from functools import cached_property
from string import ascii_uppercase

from vqakit.scoring.normalise import NUMBER_WORDS
from vqakit.scoring.reading.found import Found, lowered

_TOKEN = re.compile(r"(?<![\w)])[-\u2212]?\d+(?:[.,/:]\d+)*|[^\W_]+|[+<>=√π^]")
_ARTICLES = frozenset({"a", "an", "the"})
_DECIMAL = re.compile(r"-?[\d,]+\.\d+")
# `one` is as often a pronoun.
_DIGITS = {word: str(value) for value, word in enumerate(NUMBER_WORDS) if word != "one"}
Words = tuple[str, ...]


class OptionTexts:
    """One question's options as words, without case, articles or punctuation."""

    def __init__(self, options: Sequence[str]) -> None:
        self.options = options

    @cached_property
    def words(self) -> list[Words]:
        return [_words(text) for text in self.options]

    def quotes(self, text: str, letter: str) -> bool:
        """Whether this is the text of that option."""
        option = self.options[ord(letter) - ord("A")]
        return text.strip(" .):*\r") == option.strip(" .") or (bool(option) and _words(text) == _words(option))

    def equal_to(self, text: str) -> str | None:
        """The letter of the only option with just these words."""
        words = _words(text)
        return ascii_uppercase[self.words.index(words)] if words and self.words.count(words) == 1 else None

    def within(self, text: str, start: int, end: int) -> list[Found]:
        """Each option that a passage holds, in order. Of two that start together, the longer is meant."""
        # Splitting a passage into words is slow, and most hold no option.
        low = lowered(text[start:end])
        if not any(all(word in low or not word.isalpha() for word in words) for words in self.words if words):
            return []
        tokens = _tokens(text, start, end)
        said = tuple(word for word, _, _ in tokens)
        firsts = {words[0] for words in self.words if words}
        found, place = [], 0
        while place < len(said):
            size = 0
            if said[place] in firsts:
                size = max((len(words) for words in self.words if said[place : place + len(words)] == words), default=0)
            if size:
                span = tokens[place][1], tokens[place + size - 1][2]
                wanted = said[place : place + size]
                found += [Found(ascii_uppercase[at], *span) for at, words in enumerate(self.words) if words == wanted]
            place += size or 1
        return found


def _words(text: str) -> Words:
    if "A" in text[1:]:
        return tuple(word for word, _, _ in _tokens(text, 0, len(text)))
    return tuple(_plain(word) for word in _TOKEN.findall(lowered(text)) if word not in _ARTICLES)


def _tokens(text: str, start: int, end: int) -> list[tuple[str, int, int]]:
    return [
        (_plain(token[0]), start + token.start(), start + token.end())
        for token in _TOKEN.finditer(lowered(text[start:end]))
        # The capital in `sample A` is a name.
        if token[0] not in _ARTICLES or (text[start + token.start()] == "A" == token[0].upper() and token.start())
    ]


def _plain(word: str) -> str:
    """One spelling for a number, and one form for singular and plural."""
    if word[-1].isdigit():
        word = word.replace("\u2212", "-")
        return (word.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(word) else word).replace(",", "")
    return word[:-1] if len(word) > 3 and word[-1] == "s" else _DIGITS.get(word, word)
