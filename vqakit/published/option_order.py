"""Another order for a question's options, in which each still means what it did.

Where that is in doubt the order stays, which only makes the change a little smaller.
"""
# ruff: noqa: RUF001

import re
import unicodedata
from string import ascii_uppercase

import numpy as np

_NO_WORD_BEFORE = r"(?<![A-Za-z\d\u00c0-\u024f\u0400-\u04ff'\u2019])"
_NO_WORD_AFTER = r"(?![A-Za-z\d\u00c0-\u024f\u0400-\u04ff]|['\u2019]\w)"
_AND_OR = r"and|n?or|und|oder|noch|et|ou|ni|y|e|o|en|и|или"
# A capital is a label unless it opens the text as an article does. A small letter needs a bracket or a partner.
_LABEL = re.compile(
    rf"{_NO_WORD_BEFORE}(?:(?!^A (?!(?:{_AND_OR}|as|but|is|only|plus|with)\b)[a-z])([A-Z]){_NO_WORD_AFTER}"
    r"|([a-z])(?=[)）]))"
)
_SMALL_PAIR = re.compile(
    rf"{_NO_WORD_BEFORE}([a-z])\)? ?(?:[,&+/、和与與或及]|\b(?:{_AND_OR})\b) ?\(?([a-z]){_NO_WORD_AFTER}"
)
_CYRILLIC_LABELS = re.compile(r"(?i)\b[абвгдс]\)? ?(?:[,+/]|и|или) ?\(?[абвгдсb-e]\b")
_RUN_OF_LABELS = re.compile(r"(?=..)A?B?C?D?E?F?G?H?")
# With these, even one letter is an option's.
_SPEAKS_OF_OPTIONS = re.compile(
    r"(?i)\b(?:options?|choices?|answers?|same as|only|not|except|but|correct|true|than|antwort|nur|réponse"
    r"|respuesta|resposta|opción|opção|alternativa|вариант|только)\b|选项|選項|選択肢|只有|仅|僅|同|のみ|보기|\([a-z]\)"
)
_BY_NUMBER = re.compile(
    r"(?i)\b(?:both|options?|choices?|answers?|neither|either) \(?[1-9]\b|\([1-9]\) ?(?:[,&+]|and|or) ?\([1-9]\)"
    r"|\b(?:first|second|third|last)(?: two| three)? (?:options?|choices?|answers?)\b"
    r"|\b(?:first|last) (?:two|three)\W*$|\b(?:previous|preceding|next) (?:option|choice|answer)\b|前两|前三|后两"
)
_OF_THOSE_BEFORE = re.compile(
    r"(?i)\b(?:of|as|all) (?:the )?(?:above|former|latter|preceding|previous|following|foregoing|rest|others)\b"
    r"|^\W*(?:all|none|both|neither|any|either)\b(?:\W*$|.*\b(?:these|them|options?|choices|answers|others?|above|below)\b)"
    r"|以上(?:都|皆|均|全|所有|选项|答案|说法|のすべて|のいずれ)|上述|上記"
    r"|^都(?:是|不|对|正确)|위의? (?:모두|보기|모든)|모두 (?:맞|정답|아니)"
    r"|\b(?:oben ?genannt\w*|obigen?|genannten|ci-dessus|précédentes|ces réponses|anteriores|acima)\b"
    r"|перечисленн|вышеуказанн"
    r"|^\W*(?:beide[s]?|alle|keine[rs]?|les deux|toutes|aucune?|amb[ao]s|todas|ningun[ao]|nenhuma|оба|все)\W*$"
)


def new_order(texts: list[str], seed: int) -> np.ndarray:
    """The old place of each new option. "All of the above" keeps its place, and the same options above it."""
    order = np.arange(len(texts))
    if any(_names_others(text, place, len(texts)) for place, text in enumerate(texts)):
        return order
    sums_up = np.array([_OF_THOSE_BEFORE.search(text) is not None for text in texts])
    # An option that is just its own letter is a label in the picture.
    own_letters = zip(texts, ascii_uppercase, strict=False)
    is_label = np.array([text.strip(" ().").upper() in ("", letter) for text, letter in own_letters])
    parts, random = np.cumsum(sums_up), np.random.default_rng(seed)
    for part in np.unique(parts):
        free = np.flatnonzero(~sums_up & ~is_label & (parts == part))
        order[free] = random.permutation(free)
    return order


def _names_others(text: str, place: int, count: int) -> bool:
    """As `both (a) and (b)`, `A+B`, `A和B` and `the first two` do."""
    text = unicodedata.normalize("NFKC", text)
    if _BY_NUMBER.search(text) or _CYRILLIC_LABELS.search(text):
        return True
    found = [*_LABEL.findall(text), *_SMALL_PAIR.findall(text)]
    named = {letter.upper() for letters in found for letter in letters if letter}
    if _RUN_OF_LABELS.fullmatch(text):
        named = set(text)
    others = named & set(ascii_uppercase[:count]) - {ascii_uppercase[place]}
    return len(others) > 1 or (len(others) == 1 and _SPEAKS_OF_OPTIONS.search(text) is not None)
