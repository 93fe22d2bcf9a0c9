"""Replies that offer several answers. A scorer may find the right one there, and a model in training learns that."""

import re
from collections.abc import Sequence

from vqakit.scoring.questions import NORMALISE
from vqakit.scoring.reading.found import lowered
from vqakit.scoring.reading.short import find_announced, find_answer
from vqakit.scoring.reading.statements import statements

_ALTERNATIVES = re.compile(r"(?i)\bor\b")
_LETTERS_IN_A_ROW = re.compile(r"\(?[A-J][.)]?(?:[\s,;/|&]+\(?[A-J][.)]?)+")
_LETTER_AND_TEXT = re.compile(r"(?<!\w)(?P<letter>[A-Z])[.):]\s*(?P<text>.+)")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_YES_AND_NO = re.compile(r"(?i)\W*(?:yes\W+no|no\W+yes)\W*(?:$|yes\b|no\b)")
# The words with which a sentence presents an answer.
_FRAMING = frozenset(
    NORMALISE(
        "it this that there is are was be in on of image picture photo sign text word number says reads written shown "
        "shows answer final so thus therefore about approximately"
    ).split()
)


def lists_several(reply: str, references: Sequence[str], question: str, *, searched: bool) -> bool:
    """`searched` is for a protocol that looks for the reference inside the reply, and ignores the rest."""
    if len(_announced(reply)) > 1:
        return True
    found = find_answer(reply)
    answer, allowed = found.answer if found else reply, " ".join(references)
    if any(NORMALISE(answer) == NORMALISE(reference) for reference in set(references)):
        return False
    if _LETTERS_IN_A_ROW.fullmatch(answer) and all(len(reference) == 1 for reference in references):
        return True
    if _YES_AND_NO.match(answer):
        return True
    if not searched:
        return False
    if _ALTERNATIVES.search(answer) and not _ALTERNATIVES.search(allowed):
        return True
    searched_text = answer if find_announced(reply) else reply
    if len(set(_NUMBER.findall(searched_text))) > max(len(_NUMBER.findall(reference)) for reference in references):
        return True
    known = _FRAMING | set(NORMALISE(f"{allowed} {question}").split())
    return any(word not in known and not _NUMBER.search(word) for word in NORMALISE(searched_text).split())


def pairs_letter_with_another_text(reply: str, options: Sequence[str]) -> bool:
    """As `A. blue` does, where blue is option B."""
    if not (found := _LETTER_AND_TEXT.search(reply.strip().rpartition("\n")[2])):
        return False
    texts = list(map(NORMALISE, options))
    own = ord(found["letter"]) - ord("A")
    said = NORMALISE(found["text"])
    return bool(said) and said in texts and said not in texts[own : own + 1]


def _announced(reply: str) -> set[str]:
    """The different things that are put in a box, or else called the answer, each reduced to its first word."""
    stated = [statement for statement in statements(lowered(reply)) if statement.firm]
    if len(stated) < 2:
        return set()
    boxed = [statement for statement in stated if statement.boxed]
    starts = (reply[statement.start : statement.start + 200] for statement in boxed or stated)
    words = (NORMALISE(text.partition("}")[0] if boxed else text.strip().partition("\n")[0]) for text in starts)
    return {text if boxed else "".join(text.split()[:1]) for text in words} - {""}
