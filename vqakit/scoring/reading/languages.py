"""A stated choice, or yes or no, in the languages of languages.toml."""

import re
import tomllib
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from vqakit.scoring.reading.found import Found, lowered
from vqakit.scoring.reading.letters import ARROW, NO_SINGLE_OPTION, OptionTexts, sole

_LANGUAGES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")).values()


def _words(kind: str) -> list[str]:
    return sorted({word for language in _LANGUAGES for word in language.get(kind, ())}, key=lambda w: (-len(w), w))


def _any(kind: str) -> str:
    return f"(?i:{'|'.join(map(re.escape, _words(kind)))})"


YES_OR_NO = dict.fromkeys(_words("yes"), "yes") | dict.fromkeys(_words("no"), "no")
PLAIN_YES_OR_NO = {language[answer][0]: answer for language in _LANGUAGES for answer in ("yes", "no")}
HOW_MANY, RETRACTIONS, NO_ANSWER = _any("how_many"), _any("retract"), _any("no_answer")

# Latin and Cyrillic words end at a space. Chinese, Japanese and Korean ones need none.
_ALPHABET = r"A-Za-z\u00c0-\u024f\u0400-\u04ff"
_START, _END = rf"(?<![{_ALPHABET}])", rf"(?:(?<![{_ALPHABET}])|(?![{_ALPHABET}]))"
_GAP = r"[\s*_`\"'“”„«»:\uff1a,\uff0c、(\uff08\[【「『\u2013\u2014-]{0,6}"
_SHUT = r"[*_`\"'“”»)\uff09\]】」』]{0,4}"
# Cyrillic Ve looks like B and is the third letter of its own alphabet, so it stays unread.
_CYRILLIC = {"\u0410": "A", "\u0411": "B", "\u0421": "C", "\u0413": "D"}
_LETTER = rf"(?P<letter>[A-Z\uff21-\uff3a{''.join(_CYRILLIC)}]|[a-z](?=[)\uff09]))(?![{_ALPHABET}\d]|['\u2019]\w)"
_ASCII_CUES = [word for word in _words("announce") + _words("praise") if word.isascii()]
# An answer is stated as a reply starts or as it ends.
_EDGE = 300
_NEARBY = 40


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    """Compiled on first use, since most replies are in English."""
    cue = rf"{_START}{_any('announce')}{_END}(?:{_GAP}{_any('link')}{_END}){{0,4}}{_GAP}"
    answer = rf"(?P<word>(?i:{'|'.join(map(re.escape, YES_OR_NO))}))"
    closed = rf"(?:です|입니다)?{_SHUT}(?:\s?[.,;:!。、\uff0c\uff01\uff1b\n\u2013\u2014]| -|\s*$)"
    patterns = {
        "cue": cue,
        "announced": cue + _LETTER,
        "only named": rf"{_any('noun')}[\s*_(\uff08\[«\"“„]{{0,4}}",
        "ends clause": rf"{_SHUT}(?:\s?[.,;:!。\uff0c\uff1a\n)]|(?<=[)\uff09])|\s*$)",
        "disowned": rf"(?:{_START}{_any('disown')}{_END}(?:{_GAP}{_any('link')}{_END}){{0,2}}\s?"
        rf"|{_START}{_any('suppose')}{_END}[^.,;:!?。\uff0c、\n]{{0,24}})$",
        "instead": rf"{_START}{_any('instead')}{_END}(?:{_GAP}{_any('link')}{_END}){{0,2}}{_GAP}{_LETTER}",
        "praised": rf"{_START}{_LETTER}{_SHUT}\s?(?={_any('praise')})",
        "denied": rf"{_SHUT}[^\S\n]?(?:[?\uff1f]|{_any('deny')}(?:(?<![a-z])|(?<=[a-z]{{3}})|\b))",
        "joined": rf"{_SHUT}\s?(?:[,\uff0c、/]|{ARROW}|{_any('join')})\s?"
        rf"(?:{_any('link')}\s?){{0,2}}[(\uff08]?{_LETTER}",
        "joined before": rf"{_START}[A-Z]{_SHUT}\s?(?:[、/]|{_any('join')})\s?[(\uff08]?$",
        "a word": rf" (?!{_any('because')}\b|{_any('join')}\b|{_any('praise')})[{_ALPHABET}]",
        "phrase": r"([^\n.。!,\uff0c]{1,80}?)(?:です|입니다)?\s*(?:[\n.。!,\uff0c]|$)",
        "opening answer": rf"[¡\s]?{_GAP}{answer}{closed}",
        "announced answer": rf"{cue}{answer}{closed}",
    }
    return {name: re.compile(pattern) for name, pattern in patterns.items()}


def stated_choice(text: str, options: Sequence[str]) -> Found | None:
    """The last letter or option's text that is announced, or else the one letter that is called right."""
    for start, end in _edges(text):
        patterns = _patterns()
        for cue in reversed(_cues(text, start, end)):
            stated = patterns["announced"].match(text, cue.start())
            if patterns["only named"].fullmatch(text, cue.start(), stated.start("letter") if stated else cue.end()):
                continue
            if stated and (found := _chosen(text, stated, options)):
                return found
            phrase = patterns["phrase"].match(text, cue.end())
            if phrase and not stated and (letter := OptionTexts(options).equal_to(phrase[1])):
                return Found(letter, *phrase.span(1))
        praised = [
            NO_SINGLE_OPTION
            if patterns["joined before"].search(text, max(each.start() - 12, 0), each.start())
            else found
            for each in patterns["praised"].finditer(text, start, end)
            if (found := _chosen(text, each, options)) and not _is_disowned(text, each.start())
        ]
        if praised:
            return sole(praised)
    return None


def mentioned_choice(text: str, options: Sequence[str]) -> Found | None:
    """`Réponse C.` names an option without saying what it is. That counts where nothing else is said of it."""
    named = []
    for start, end in _edges(text):
        patterns = _patterns()
        for cue in _cues(text, start, end):
            stated = patterns["announced"].match(text, cue.start())
            if (
                stated
                and patterns["ends clause"].match(text, stated.end())
                and (found := _chosen(text, stated, options))
            ):
                named.append(found)
    return sole(named)


def is_disowned_letter(text: str, place: int) -> bool:
    """Whether the letter at this place is announced as a wrong answer."""
    start = max(place - _NEARBY, 0)
    if not _may_have_cues(text[start:place]):
        return False
    cues = _patterns()["cue"].finditer(text, start, place)
    return any(cue.end() == place and _is_disowned(text, cue.start()) for cue in cues)


def _cues(text: str, start: int, end: int) -> list[re.Match[str]]:
    """The announcements, without those of a wrong answer or within a supposition."""
    cues = _patterns()["cue"].finditer(text, start, end)
    return [cue for cue in cues if not _is_disowned(text, cue.start())]


def _is_disowned(text: str, start: int) -> bool:
    return _patterns()["disowned"].search(text, max(start - _NEARBY, 0), start) is not None


def restated_choice(text: str, options: Sequence[str]) -> Found | None:
    """After a retraction, fewer words announce a letter."""
    led_to = _patterns()["instead"].search(text, 0, _EDGE)
    return stated_choice(text, options) or (led_to and _chosen(text, led_to, options))


def stated_yes_or_no(text: str) -> Found | None:
    """The last that is announced, or else one that opens the reply. It must be a clause of its own."""
    patterns = _patterns()
    for start, end in _edges(text):
        stated = patterns["announced answer"].finditer(text, start, end)
        if announced := [each for each in stated if not _is_disowned(text, each.start())]:
            return _answer(announced[-1])
    opening = patterns["opening answer"].match(text)
    # English has its own reading of `no`.
    return _answer(opening) if opening and opening["word"].lower() != "no" else None


def _answer(match: re.Match[str]) -> Found | None:
    word = YES_OR_NO.get(lowered(match["word"]))
    return Found(word, *match.span("word")) if word else None


def _chosen(text: str, match: re.Match[str], options: Sequence[str]) -> Found | None:
    patterns, end = _patterns(), match.end("letter")
    letter = unicodedata.normalize("NFKC", _CYRILLIC.get(match["letter"], match["letter"])).upper()
    if patterns["denied"].match(text, end) or (letter in "AEIOY" and patterns["a word"].match(text, end)):
        return None
    other = patterns["joined"].match(text, end)
    if (other and not patterns["denied"].match(text, other.end())) or ord(letter) - ord("A") >= len(options):
        return NO_SINGLE_OPTION
    return Found(letter, *match.span("letter"))


def _edges(text: str) -> list[tuple[int, int]]:
    """The end of the reply and then its start, where they may hold one of the words."""
    spans = [(0, len(text))] if len(text) <= 2 * _EDGE else [(len(text) - _EDGE, len(text)), (0, _EDGE)]
    return spans if not text.isascii() or any(_may_have_cues(text[start:end]) for start, end in spans) else []


def _may_have_cues(text: str) -> bool:
    return not text.isascii() or any(map(text.lower().__contains__, _ASCII_CUES))
