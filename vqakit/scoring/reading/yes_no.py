"""Reading yes or no from a reply."""

import re

from vqakit.scoring.reading.corrections import last_commitment
from vqakit.scoring.reading.found import Found, lowered
from vqakit.scoring.reading.languages import NO_ANSWER, YES_OR_NO, stated_yes_or_no
from vqakit.scoring.reading.statements import GIVEN_UP, declines, first_turn, is_refusal, statements

_WORDS = {"yes": "yes", "yeah": "yes", "yep": "yes", "yup": "yes", "no": "no", "nope": "no"}
_ALONE = _WORDS | {"y": "yes", "true": "yes", "n": "no", "false": "no"} | YES_OR_NO
_DRESS = r"(?:[\s*_`\"'“\u2018(\[{$#>:-]|\\text(?:bf)?\{){0,12}"
_WORD = r"(yes|yeah|yep|yup|nope|no)(?![^\W_]|-\w|\. ?\d)"
_STATED = re.compile(rf"{_DRESS}(?:(?:[a-z][.)]|\(?[a-z]\)|a|assistant:|well,) {_DRESS})?{_WORD}")
_BOTH = re.compile(r"\W{0,4}(?:or|and|nor|/|,|\n|[-=]>|[→⇒])\W{0,4}(?:yes|no)\b(?! \w)|\W{0,2}\?")
# In `no one` and `no doubt` the word is not an answer.
_DETERMINER = re.compile(r" (?!(?:it|there|the|this|that|they|he|she|i|because|since|as|but|not)\b)[a-z]")
_IDIOM = re.compile(
    r"no (?:doubt|idea|problem|question|way|wait|comment|answer|matter|clue|one (?:can|knows)|image|inform)"
    rf"|{NO_ANSWER}"
)
_GIVEN_UP = re.compile(rf"\b(?:{GIVEN_UP})[^,;.]{{0,20}}$")
_SET_OFF = re.compile(
    rf"(?:[.,:;!\n]|\b(?:so|say|think|therefore|thus|hence|is)\b|\*\*){_DRESS}{_WORD}"
    r"(?=[*_\"'”]{0,3}(?:[.,;!\n]|$))"
)
_LAST_WORD = re.compile(
    rf"(?:[.,:;]|\b(?:so|say|is|it.s|maybe|perhaps)\b){_DRESS}{_WORD}(?=\W{{0,4}}$|[*_]{{0,2}}[.,;!])"
)
_SENTENCE = re.compile(r"[^.!?\n]{1,400}")
_PREAMBLE = re.compile(r"\W*(?:(?:based on|from|in|according to|looking at|if) [^,]{1,80}, )?")
_NEGATION = re.compile(r"\b(?:not?|never|none|neither|cannot|without)\b|n['\u2019]t\b")
_CLAUSE_END = re.compile(r"[,;:]| (?:but|and|because|which|that|while|although|so|as|with|who) ")
_DENIAL = re.compile(
    r"i (?:do not|don['\u2019]t) see |(?!i |we )[\w'-]+(?: [\w'-]+){0,6}?"
    r"(?:['\u2019](?:s|re)| (?:is|are|was|were|does|do|did|has|have|should|appears to be|seems to be))"
    r"(?: not?\b|n['\u2019]t\b)"
)
_AGREEMENT = re.compile(
    r"(?:there|it|they|he|she) (?:is|are|was|were|does|do|did|has|have|can)$|.{0,60}\bindeed\b|correct$"
)
_HEDGE = re.compile(
    r"\b(?:whether|if|may|might|maybe|perhaps|possibl[ey]|could|either|or|clear|sure|certain|known|specified|stated)\b"
)
_TOKEN = re.compile(r"[^\W_]+")
_FILLER = re.compile(
    r"is|are|was|were|does|do|did|has|have|can|an?|the|this|that|these|those|there|any|some|it|they|in|on|of"
    r"|image|picture|photo|shown|visible|present"
)


def find_yes_no(text: str, question: str = "") -> Found | None:
    """The yes or no that a reply states. With the question, a sentence that repeats or denies it also counts."""
    return last_commitment(
        first_turn(text), lambda part: _first_reading(part, question), _outright, no_is_an_answer=True
    )


def _outright(text: str) -> Found | None:
    """After a turn of thought, only a plain yes or no counts."""
    low = lowered(text)
    for word in (_LAST_WORD.search(low), _STATED.match(low)):
        if word and not (word[1] == "no" and _DETERMINER.match(low, word.end())):
            return _unless_both(low, word)
    return stated_yes_or_no(text)


def _first_reading(text: str, question: str) -> Found | None:
    low = lowered(text)
    if (word := low.strip(" \t\r\n.!*_`\"'。")) in _ALONE:
        return Found(_ALONE[word], low.find(word), low.find(word) + len(word))
    for start, firm, _ in statements(low):
        if firm and (stated := _STATED.match(low, start)):
            return _unless_both(low, stated)
    if foreign := stated_yes_or_no(text):
        return foreign
    opening = _STATED.match(low)
    if opening and not (opening[1] == "no" and _DETERMINER.match(low, opening.end())):
        return _unless_both(low, opening)
    if set_off := [each for each in _SET_OFF.finditer(low) if not _is_given_up(low, each.start(1))]:
        agreed = len({_WORDS[each[1]] for each in set_off}) == 1
        return _unless_both(low, set_off[-1]) if agreed and not is_refusal(low) else None
    if opening:
        idiom = _IDIOM.match(low, opening.start(1)) or is_refusal(low)
        return None if idiom else _unless_both(low, opening)
    return _implied(low, question)


def _is_given_up(low: str, place: int) -> bool:
    return _GIVEN_UP.search(low, max(place - 50, 0), place) is not None


def _unless_both(low: str, word: re.Match[str]) -> Found | None:
    other = _BOTH.match(low, word.end())
    return None if other and word[1] not in other[0] else Found(_WORDS[word[1]], *word.span(1))


def _implied(low: str, question: str) -> Found | None:
    """What a first sentence without a yes or a no says."""
    preamble = _PREAMBLE.match(low)
    sentence = _SENTENCE.match(low, preamble.end() if preamble else 0)
    if not sentence or low.startswith("?", sentence.end()) or declines(sentence[0]):
        return None
    clause = _CLAUSE_END.split(sentence[0], maxsplit=1)[0]
    span = sentence.start(), sentence.start() + len(clause)
    asked = question[:1000].lower().partition("?")[0].replace("<image>", "")
    if _HEDGE.search(clause) or _NEGATION.search(asked):
        return None
    if _AGREEMENT.match(clause) and not _NEGATION.search(clause):
        return Found("yes", *span)
    topic, said = _content(asked), _content(clause)
    if _DENIAL.match(clause):
        return Found("no", *span) if not topic or topic & said or len(said) <= 2 else None
    return Found("yes", *span) if topic and topic <= said and not _NEGATION.search(sentence[0]) else None


def _content(text: str) -> set[str]:
    return {word.removesuffix("s") for word in _TOKEN.findall(text) if not _FILLER.fullmatch(word)}
