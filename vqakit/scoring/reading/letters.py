"""How a reply names an option: by its letter, which may also be an article or an initial, or by its words."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from string import ascii_uppercase

from vqakit.scoring.normalise import NUMBER_WORDS
from vqakit.scoring.reading.found import Found, lowered

# The answer of a reply that chose several options, or something that is no option. It ends the search.
NO_SINGLE_OPTION = Found("", 0, 0)
LISTED = re.compile(r"[ \t*#>-]{0,8}(?:Option )?\(?([A-Z])(?:[.):]|\*\*)")
ARROW = r"(?:--?>|==?>|[→⇒⟶➜➔➡]\ufe0f?|\\(?:[rR]ightarrow|to)\b)"
_LATER_LISTED = re.compile(r"\n" + LISTED.pattern)

_DRESS = (
    r"(?:<b>|[\s*_`\"'“\u2018(\uff08\[{<$#>:]|\\(?:text|textbf|mathrm|mathbf|boxed)\{|\\[(\[]|- "
    r"|[选择✅✔✓→👉\ufe0f]){0,16}"
)
_NAMED = rf"(?:(?i:the )?(?P<named>(?i:option|choice|letter|选项))s?{_DRESS})?"
_LETTER = (
    r"(?P<letter>[A-Za-z])(?![A-Za-z\d\u00c0-\u024f]|['\u2019][a-z]|[-+=^_&][A-Za-z\d{(]|\.[A-Z]\.|\. [A-Z]\. ?[A-Z])"
)
_LABEL = re.compile(_DRESS + _NAMED + _LETTER)
_CLOSED = re.compile(
    r"[*_`\"'”\u2019$]{0,3}(?:[)\uff09\]}<>.。:\uff1a,\uff0c;!/]| ?\\[)\]]|[ \t]*(?:\r?\n|$)| [-\u2013\u2014(])|\*\*"
)
_CONTINUED = re.compile(r" (?:because|since|as|which|is|seems|appears|with|and|or|but|given|based|for)\b")
_REASONED = re.compile(r" (?:because|since|(?:and|or) [A-Z]\b)")
_JOINED = re.compile(
    r"[*_)\]}\"']{0,4}(?:\.? ?\([^()\n]{1,60}\))?(?:,? (?:and/or|and|or|&)(?: possibly| maybe)? |[,;] ?| ?/ ?)"
    r"|[)\]] ?(?=[(\[][A-Z][)\]])|\*\* (?=\*\*[A-Z]\*\*)"
)
_ARROW = re.compile(ARROW)
_TO_ARROW = re.compile(rf"(?:[^\n.]|\.(?! [A-Z][a-z]+ )){{0,40}}?{ARROW}")
_JOINED_LATER = re.compile(
    r"(?:,| and| or|;)\s+(?:\(([A-Z])\)|([A-Z])[.):] |(?i:option) ([A-Z])\b)|(?<!option)(?<!not) ([A-Z])\) \w"
)
_REST_OF_SENTENCE = re.compile(r"[^\w\n]{0,4}(?:[^.\n]|\.(?=\S)|(?<=\b[A-Z])\.){0,160}")
_DENIED = r"(?:\b(?:not|incorrect|wrong|false|unlikely|ruled out|eliminated)\b|n['\u2019]t\b)"
_REJECTED = re.compile(rf"\.?(?:(?! (?:because|since|as|but|while)\b)[^.,;\n]){{0,60}}?{_DENIED}", re.IGNORECASE)
_END_OF_LINE = re.compile(r"(?: \([^()\n]{1,60}\))?[.*_ \r]{0,6}(?:\n|$)")
_ALONE = re.compile(r"([A-Z])(?=\n|$)")
_ASIDE = re.compile(r" is an? ")
_INITIAL = re.compile(r"[A-Z]\. ?[^\W\d_]{2,}")
_LONGEST_LINE = 700

_TOKEN = re.compile(r"(?<![\w)])[-\u2212]?\d+(?:[.,/:]\d+)*|[^\W_]+|[+<>=√π^]")
_ARTICLES = frozenset({"a", "an", "the"})
_DECIMAL = re.compile(r"-?[\d,]+\.\d+")
_THOUSANDS_COMMA = re.compile(r",(?=\d{3}(?!\d))")
# `one` is as often a pronoun.
_DIGITS = {word: str(value) for value, word in enumerate(NUMBER_WORDS) if word != "one"}
Words = tuple[str, ...]


def label_at(text: str, start: int, options: Sequence[str], *, announced: bool) -> Found | None:
    """The option's letter that stands at this place. After `the answer is`, less is needed to be sure of it."""
    if not (label := _LABEL.match(text, start)):
        return None
    letter, (first, end) = label["letter"], label.span("letter")
    if (place := ord(letter.upper()) - ord("A")) >= len(options):
        return None
    closed, sure = _CLOSED.match(text, end), False
    if letter.islower():
        if closed and not text[closed.end() : closed.end() + 1].isalpha():
            sure = announced or ")" in closed[0] or bool(label["named"]) or len(text) - end < 4
            sure = sure or _starts_with(text, closed.end() + 1, options[place])
    elif closed:
        initial = _INITIAL.match(text, first)
        sure = not (initial and any(initial[0] in option for option in options))
    elif announced:
        sure = letter not in "AI" or bool(label["named"] or _CONTINUED.match(text, end))
    else:
        sure = bool(label["named"] or _REASONED.match(text, end))
        # `A table` is an option under its letter where it fills its line. In a sentence, A is the article.
        quoted = _starts_with(text, end + 1, options[place])
        sure = sure or (quoted and (letter not in "AI" or _fills_line(text, end + 1, options[place])))
    return Found(letter.upper(), first, end) if sure else None


def has_company(text: str, label: Found, options: Sequence[str]) -> bool:
    """Whether another option is chosen along with this one, as in `A and C` or `(A) red or (C) blue`."""
    if _leads_to_another(text, label, options):
        return True
    joined = _JOINED.match(text, label.end)
    if joined and (
        other := label_at(text, joined.end(), options, announced=not joined[0].endswith((",", ", ", ";", "; ")))
    ):
        return other.answer != label.answer and not (is_rejected(text, other.end) or _ASIDE.match(text, other.end))
    sentence = _REST_OF_SENTENCE.match(text, label.end)
    for later in _JOINED_LATER.finditer(text, label.end, sentence.end() + 1 if sentence else label.end):
        letter, own = later[later.lastindex or 0], options[ord(label.answer) - ord("A")]
        is_other = letter != label.answer and ord(letter) - ord("A") < len(options)
        if is_other and later[0] not in own and not is_rejected(text, later.end()):
            return True
    return False


def _leads_to_another(text: str, label: Found, options: Sequence[str]) -> bool:
    """`A -> B` may be a correction or a route. Arrows are also what an option about a food chain is made of."""
    arrow = _TO_ARROW.match(text, label.end)
    other = arrow and label_at(text, arrow.end(), options, announced=True)
    return bool(other and other.answer != label.answer) and not any(map(_ARROW.search, options))


def listed_lines(text: str) -> list[re.Match[str]]:
    """The lines that start with a letter, which is group 1. A later line's match starts at the break before it."""
    return [*filter(None, [LISTED.match(text)]), *_LATER_LISTED.finditer(text)]


def starts_list(text: str, label: Found) -> bool:
    """Whether the next line also starts with a letter, and not merely to dismiss that option."""
    line, _, rest = text[label.end : label.end + _LONGEST_LINE].partition("\n")
    rest = rest.lstrip("\r\n")
    following = LISTED.match(rest) or _ALONE.match(rest)
    if not following or following[1] <= label.answer:
        return False
    return not is_rejected(rest, following.end()) or is_rejected(line, 0)


def is_rejected(text: str, end: int) -> bool:
    """Whether the words after an option say that it is not the answer."""
    return _REJECTED.match(text, end) is not None


def sole(named: Sequence[Found]) -> Found | None:
    """The option that all of these agree on."""
    if not named:
        return None
    return named[-1] if len({each.answer for each in named}) == 1 else NO_SINGLE_OPTION


def _starts_with(text: str, start: int, option: str) -> bool:
    option = option.strip(" .").lower()
    return bool(option) and text[start : start + len(option)].lower() == option


def _fills_line(text: str, start: int, option: str) -> bool:
    return _END_OF_LINE.match(text, start + len(option.strip(" ."))) is not None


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


@lru_cache(maxsize=4096)
def _plain(word: str) -> str:
    """One spelling for a number, and one form for singular and plural."""
    if word[-1].isdigit():
        word = word.replace("\u2212", "-")
        return _THOUSANDS_COMMA.sub("", word.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(word) else word)
    return word[:-1] if len(word) > 3 and word[-1] == "s" else _DIGITS.get(word, word)
