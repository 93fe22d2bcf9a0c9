"""Reading a judge's verdict."""

import re
import unicodedata

from vqakit.scoring.reading.wrapping import unwrap

_WORDS = {
    **dict.fromkeys(("yes", "correct", "right", "true"), 1.0),
    **dict.fromkeys(("no", "incorrect", "wrong", "false", "not correct"), 0.0),
    **dict.fromkeys(("partial", "partially correct", "partly correct", "partly right"), 0.5),
}
_OUT_OF = r"(?:/|out of|of|over|on a scale (?:of|from) [01] ?(?:to|-))"
_VALUE = (
    r"(?:(?P<number>\d{0,3}[.,]?\d{1,6})"
    rf"(?: ?(?P<percent>%)| ?{_OUT_OF} ?(?P<whole>\d{{1,3}}(?:\.\d)?))?"
    rf"|(?P<word>{'|'.join(sorted(_WORDS, key=len, reverse=True))}))(?![\w/]|[.,]\d| ?(?:or|to|-|–) ?(?:\d|no\b|yes\b))"
)
_LABEL = (
    r"\b(?:score|verdict|grade|rating|correctness"
    r"|(?:is)?(?:correct|right)(?=[:=?] ?(?:yes|no|true|false|[01])\W*(?:\n|$)))"
)
_LABELLED = re.compile(rf"{_LABEL}(?: is| ?[:=?]|\n)\s{{0,9}}{_VALUE}")
_ALONE = re.compile(rf"{_VALUE}\.?")
# In `Incorrect: no`, the first word is a label and not the verdict.
_OPENING = re.compile(rf"{_VALUE}(?=[.,:;!\n]| -)(?!:\s*(?:yes|no|true|false|\d+)\W*$)")
_DECORATION = re.compile(r"[*_`#\"'\[\](){}]|\\boxed")


def read_verdict(reply: str) -> float | None:
    """A score from 0 to 1, or None where the reply gives none. A bare number above 1 has no known scale.

    >>> [read_verdict(reply) for reply in ["Same animal.\\nScore: 1", "0.4", "No, it is blue.", "7/10", "Score: 7"]]
    [1.0, 0.4, 0.0, 0.7, None]
    """
    text = _DECORATION.sub("", unicodedata.normalize("NFKC", unwrap(reply))).strip().lower()
    labelled = list(_LABELLED.finditer(text))
    found = labelled[-1] if labelled else _ALONE.fullmatch(text.rpartition("\n")[2].strip())
    if found is None:
        opening = _OPENING.match(text)
        # "1." may be the start of a list.
        return _WORDS[opening["word"]] if opening and opening["word"] else None
    if found["word"]:
        return _WORDS[found["word"]]
    whole = 100 if found["percent"] else float(found["whole"] or 1)
    score = float(found["number"].replace(",", "."))
    return score / whole if 0 < whole >= score else None
