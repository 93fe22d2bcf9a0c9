"""Replies that correct themselves. The last commitment counts, and one that ends in doubt is unread."""

import re
from collections.abc import Callable

from vqakit.scoring.reading.found import Found, lowered
from vqakit.scoring.reading.languages import RETRACTIONS

_RETRACTS = (
    r"wait|hold on|h+m+|oops|correction|scratch that|my (?:mistake|bad|apologies)|i apologi[sz]e"
    r"|(?:up)?on (?:second thoughts?|reflection)|let me (?:reconsider|rethink|correct)|(?:edit|update):"
    r"|i (?:made a mistake|misread|miscounted|misspoke|meant?|take that back|change my)"
    r"|(?:that|this)(?: is|['\u2019]s| was) (?:wrong|incorrect|not (?:right|correct))"
    rf"|i (?:was|am|may be|might be) wrong|{RETRACTIONS}"
)
_TURNS = (
    r"actually|in fact|rather|instead|however|but|though|or(?= maybe| perhaps| is it| rather)|maybe|perhaps|then again"
    r"|look(?:ing)? (?:again|closer|more (?:closely|carefully))|(?:up)?on (?:a )?(?:closer|further|second)"
    r"|after (?:re|look)|re-?(?:check|examin|read|count|consider)ing|it (?:could|might|may)"
    r"|sorry|no[,:]|i(?:['\u2019]ll| will)? (?:go with|choose|pick|switch to)"
)
_FILLING = "actually|rather|instead|but|oh|sorry|no[,:]|make that"
_WORD_ENDS = r"(?<![a-z](?=[a-z]))"
_TURN = re.compile(
    r"[.!?\n,;\u2026\u2014。\uff0c\uff01-][ *_(]{0,3}+(?:(?:but|oh|ah|no|okay|ok),? )?"
    rf"(?:(?P<retracts>{_RETRACTS})|(?:{_TURNS})(?!:)){_WORD_ENDS}"
)
_FILLER = re.compile(rf"(?:[\s*_.,:;!\u2026\u2014、\uff0c\uff1a-]|(?:{_RETRACTS}|{_FILLING}){_WORD_ENDS}){{0,24}}")
_SENTENCE_ENDS = re.compile(r"[.!?\n]")
_SAYS_NO = re.compile(r"\bno\b(?!, (?:wait|actually|sorry))")
_DOUBTS = re.compile(
    r"\b(?:maybe|perhaps|possibl[ey]|might|may be|could(?: also| it)? be"
    r"|not (?:sure|certain)|unsure|hard to (?:tell|say))\b"
)
_WEIGHING = ("maybe", "perhaps", "might", "could", " if ")
_SUPPOSES = re.compile(r"\b(?:if|unless|some(?:one)?|one (?:might|could|may)|tempting)\b")
_CONFIRMS = re.compile(
    r"\b(?:stick|stand by|still|confirm\w*|checks out|indeed|i was right"
    r"|(?:that|it|this)(?: is|['\u2019]s) (?:right|correct))\b"
)
# A correction follows the answer at once, or ends the reply. In between, only a model's "wait" is looked for.
_NEAR, _CLAUSE = 400, 80
_MOST_TURNS = 6

Reader = Callable[[str], Found | None]


def last_commitment(text: str, read: Reader, read_anew: Reader, *, no_is_an_answer: bool = False) -> Found | None:
    """What `read` finds in a reply, unless the reply then takes that back.

    Args:
        read_anew: what the words after a turn such as "Wait," state, if they state an answer outright.
        no_is_an_answer: whether the "no" of "Wait, no," may be the new answer itself.
    """
    found = read(text)
    start = found.end if found else 0
    # What was found may itself be only weighed, and a reply may be unread only because it names two answers.
    if (head := _before_turn(text, found)) and (earlier := read(head)):
        found, start = earlier, len(head)
    if len(text) - start < len(". No"):
        return found
    turns = _turns(text, start)
    for turn_start, turn_end, retracts in reversed(turns[-_MOST_TURNS:]):
        words = lowered(text[turn_start : turn_end + _NEAR])
        if not retracts and _SUPPOSES.search(words.partition(". ")[0]):
            continue
        filler = _FILLER.match(words, 1)
        begins = turn_start + (filler.end() if filler else 1)
        said_no = no_is_an_answer and _SAYS_NO.search(words, 0, begins - turn_start)
        if said_no and not read_anew(text[begins : begins + _NEAR]) and not (found and found.answer == "no"):
            begins = turn_start + said_no.start()
        anew = read_anew(text[begins:]) if len(text) - begins <= _NEAR else None
        anew = anew or read_anew(re.split(r"(?<=[a-z][.!?])\s", text[begins : begins + _NEAR], maxsplit=1)[0])
        # A turn that is no retraction may only weigh another answer, and the reply may have begun with several.
        if anew and not (found or retracts):
            continue
        doubted = _DOUBTS.search(words) or words.rstrip("*_) ").endswith("?")
        if anew and found and anew.answer == found.answer:
            return found
        if anew:
            return None if doubted else anew.moved(begins)
        if retracts:
            return found if _CONFIRMS.search(words) and not doubted else None
    return found


def first_retraction(text: str) -> int:
    """Where a reply first takes something back, or corrects it with `actually`; its length if it never does."""
    turns = (
        start for start, end, retracts in _turns(text, 0) if retracts or text[start:end].lower().endswith("actually")
    )
    return next(turns, len(text))


def _before_turn(text: str, found: Found | None) -> str:
    """The reply before the turn in whose clause the answer was found, or before its last turn if none was."""
    begin = max((found.start if found else len(text)) - _CLAUSE, 0)
    low = lowered(text[begin : found.start if found else None])
    if found and not any(map(low.__contains__, _WEIGHING)):
        return ""
    turns = [turn for turn in _TURN.finditer(low) if not found or not _SENTENCE_ENDS.search(low, turn.end())]
    return text[: begin + turns[0].start()] if turns else ""


def _turns(text: str, start: int) -> list[tuple[int, int, bool]]:
    """Where a clause starts with a turn of thought, where its words end, and whether they retract."""
    spans = [(start, len(text))]
    if len(text) - start > 2 * _NEAR:
        spans = [(start, start + _NEAR), (len(text) - _NEAR, len(text))]
        if (wait := text.rfind("Wait", start + _NEAR, len(text) - _NEAR)) >= 0:
            spans.insert(1, (wait - len(". "), wait + len("Wait,")))
    return [
        (begin + turn.start(), begin + turn.end(), turn["retracts"] is not None)
        for begin, end in spans
        for turn in _TURN.finditer(lowered(text[begin:end]))
    ]
