"""The option that a reply names in the course of a sentence, with no label or announcement to go by."""

import re
from collections.abc import Sequence
from functools import cached_property
from string import ascii_uppercase

from vqakit.scoring.normalise import NUMBER_WORDS
from vqakit.scoring.reading.found import Found, lowered
from vqakit.scoring.reading.languages import is_disowned_letter
from vqakit.scoring.reading.letters import (
    LISTED,
    NO_SINGLE_OPTION,
    OptionTexts,
    has_company,
    is_rejected,
    label_at,
    listed_lines,
    sole,
    starts_list,
)
from vqakit.scoring.reading.statements import (
    CONCLUDING,
    GIVEN_UP,
    LONGEST_SENTENCE,
    Span,
    declines,
    first_and_last,
    is_refusal,
)
from vqakit.scoring.reading.yes_no import find_yes_no

_MARKED = re.compile(
    r"\b(?i:option|choice)s? [*(]{0,3}(?P<named>[A-Z])\b|(?<![\w)}])\((?P<bracketed>[A-Z])\)|\*\*(?P<bold>[A-Z])[.):*]"
    r"|(?:\b(?i:is|be|are|choose|select|pick|go with|say|think|guess|so|thus|therefore|hence|it's)\b[,:]?|[:→])"
    r"\s{1,4}(?P<plain>[A-Z])\b"
)
_PRAISE = re.compile(
    r" (?:is|seems|appears|would be)(?: to be)? (?:the |my )?(?:only )?"
    r"(?:correct|right(?= (?:answer|one|choice|option)|\W*$|[.,])|best|answer|most (?:likely|accurate|appropriate))\b"
    r"|(?::| [-\u2013\u2014]) \**correct\b"
)
_PRAISING = (" correct", "*correct", " right", " best", "the answer", "my answer", " most ")
_PRAISED = re.compile(r"\b[A-Z](?:[)*]{0,3}|[).:*]{1,3} [^.,;\n]{1,60}|,? \([^()\n]{1,60}\)|, [^.,;\n]{1,60},)$")
_NAMING = re.compile(r"\b(?:point|vitamin|figure|fig\.|panel|part|step|image|curve|line|type|label\w*|marked) \(?$")
_PREMISE = re.compile(r"(?:based on [^,\n]{1,60}, )?(?:if|when|since|given|although|while) [^,\n]{1,200}, ")
_EXPLORING = re.compile(
    r"\W{0,3}(?:let|to |first|next|now|if |we (?:need|are given|will)|i need|consider|looking at op)"
)
_DENYING = re.compile(
    r"(?:\b(?:not|cannot|no|never|doubt|neither|nor|than|unlike|resembles|instead of|except|other(?= option| choice)"
    rf"|rule out|eliminate|exclude|{GIVEN_UP})\b|n['\u2019]t\b)"
    r"(?:(?!\bbut\b)[^,;:.\n]){0,40}$"
)
_CALLED_WRONG = re.compile(r"\b(?:wrong|incorrect|rejected) (?:answer|option|choice)s?(?: is| are|:)[\s*(]*$")
_DENIED = re.compile(r"-like| (?:is|are)(?: not|n['\u2019]t| incorrect| wrong| unlikely)")
_ASSERTING = re.compile(
    r"(?:\b(?:is|are|be|was|were|of|has|have|shows|equals|get|approximately|about|likely|to|as|will"
    r"|would|may)|[=≈:]|\\approx)"
    r"(?: the| an?)?[\s*$\\(\"]{0,6}$"
)
_SUBJECT_CHOSEN = re.compile(r"\W{0,2}(?:[.,\n]|$)| (?:because|is the (?:most|best|correct|answer))")
_VERB = re.compile(r" (?!only|is)[a-z]|['\u2019]")
_SUM_GOES_ON = re.compile(r"\s?[+*/×=^]\s?[\w(]")
_REASON = re.compile(r"\b(?:because|since|as|which)\b")
_NONE_FITS = re.compile(
    r"\b(?:none of|not (?:\w+ )?(?:among|one of|in|match any of)) the (?:\w+ )?(?:options|choices|answers)"
)
_NEARBY = 60
_LONGEST_SEARCH = 10_000


class Prose:
    """A reply to a question with options."""

    def __init__(self, text: str, options: Sequence[str], question: str) -> None:
        self.text, self.low, self.options, self.question = text, lowered(text), options, question
        self.texts = OptionTexts(options)

    def dismissed(self) -> Found | None:
        """A reply that ends by saying that no option fits, and picks no nearest."""
        none = _NONE_FITS.search(self.low, max(len(self.low) - LONGEST_SENTENCE // 3, 0))
        if not none or any(_NONE_FITS.search(text.lower()) for text in self.options):
            return None
        return sole(self.lettered(none.end(), len(self.text))) or NO_SINGLE_OPTION

    def praised(self) -> Found | None:
        """`B is correct`, anywhere."""
        praised = []
        for praise in _PRAISE.finditer(self.low) if any(map(self.low.__contains__, _PRAISING)) else ():
            subject = _PRAISED.search(self.text, max(praise.start() - _NEARBY, 0), praise.start())
            if not subject or not (label := label_at(self.text, subject.start(), self.options, announced=True)):
                continue
            before = " " + self.low[max(label.start - 20, 0) : label.start]
            if re.search(r"\b[a-z]\)? (?:and|or) \(?$", before):
                return NO_SINGLE_OPTION
            if not _NAMING.search(before) and not re.search(r" (?:if|whether|nor) ", before):
                praised.append(NO_SINGLE_OPTION if has_company(self.text, label, self.options) else label)
        return sole(praised)

    def named(self) -> Found | None:
        """The only option that the first or the last sentence names, by its letter or in its words."""
        first, last = first_and_last(self.text)
        concluded = CONCLUDING.match(self.low, last[0]) is not None
        finished = first == last or concluded or self.text[last[0] : last[1] + 1].rstrip('*) \n"').endswith((".", "!"))
        opening, closing = self._claim(first), self._claim(last) if finished else (0, 0)
        if found := (sole(self.lettered(*closing)) if concluded else None):
            return found
        if found := sole(self.lettered(*opening) + self.lettered(*closing)):
            return found
        said = self.yes_or_no(0, len(self.text))
        return said or self._in_words(opening, closing, concluded=concluded, brief=first == last)

    def yes_or_no(self, start: int, end: int) -> Found | None:
        """Where the options are yes and no, or true and false, the one that a passage says."""
        said = find_yes_no(self.text[start:end], self.question) if self._yes_and_no else None
        return said and said.moved(start)._replace(answer=self._yes_and_no[said.answer])

    def _in_words(self, opening: Span, closing: Span, *, concluded: bool, brief: bool) -> Found | None:
        if (found := sole(self.worded(*closing))) and (concluded or brief):
            return found
        early = self.worded(*opening)
        if not (found or early) or is_refusal(self.low):
            return None
        stated = [each for each in early if self._is_asserted(each)]
        worked_on = stated and self.text[stated[0].start].isdigit() and (concluded or "=" in self.text[opening[1] :])
        if worked_on:
            return None
        if len(stated) == 1:
            rival = found and found.answer not in ("", stated[0].answer) and self._is_asserted(found)
            return None if rival else stated[0]
        # Otherwise it may be a step on the way to another option, unless the reply speaks of no other.
        found = sole(early) if not found and not concluded else found
        return found and sole([found, *self.worded(0, min(len(self.text), _LONGEST_SEARCH))])

    def lettered(self, start: int, end: int) -> list[Found]:
        """The letters in a passage that are set off as options, and are not denied."""
        found = []
        for mark in _MARKED.finditer(self.text, start, end):
            place = mark.start(mark.lastgroup or 0)
            label = label_at(self.text, place, self.options, announced=mark.lastgroup != "plain")
            before = self.low[max(place - _NEARBY, start) : place]
            if not label or _DENYING.search(before) or _NAMING.search(before):
                continue
            if _CALLED_WRONG.search(before) or is_disowned_letter(self.text, place):
                continue
            own = self.options[ord(label.answer) - ord("A")]
            if has_company(self.text, label, self.options) or starts_list(self.text, label):
                found.append(NO_SINGLE_OPTION)
            elif is_rejected(own, 0) or not is_rejected(self.text, label.end):
                found.append(label)
        return found

    def worded(self, start: int, end: int) -> list[Found]:
        """The options whose text a passage holds, and does not deny."""
        found, held = [], self.texts.within(self.text, start, end)
        hedged = bool(held) and declines(self.low[start:end])
        for each in held:
            before, words = self.low[max(each.start - _NEARBY, start) : each.start], self.low[each.start : each.end]
            if _DENYING.search(before) or _DENIED.match(self.low, each.end) or (hedged and not declines(words)):
                continue
            if _SUM_GOES_ON.match(self.low, each.end) or (words == "i" and _VERB.match(self.low, each.end)):
                continue
            if not _is_slight(words) or self._is_result(each, start, end):
                found.append(each)
        return found

    def _is_result(self, number: Found, start: int, end: int) -> bool:
        """A number turns up in any sum, so it counts only as the last that its clause arrives at."""
        after = _REASON.split(self.low[number.end : min(end, number.end + _NEARBY)], maxsplit=1)[0]
        if after.startswith(" or ") or self.low.endswith(" or ", start, number.start):
            return True
        opens = number.start - start < 4 and end - start < _NEARBY and self.low[number.end - 1].isdigit()
        further = re.search(r"(?<![\w^{])\d", after)
        return (opens or self._is_asserted(number)) and not further

    def _is_asserted(self, words: Found) -> bool:
        if not words.start:
            return _SUBJECT_CHOSEN.match(self.low, words.end) is not None
        return _ASSERTING.search(self.low[max(words.start - 24, 0) : words.start]) is not None

    def _claim(self, sentence: Span) -> Span:
        """A sentence without its premise; nothing if it only asks, plans or lists."""
        start, end = sentence
        if premise := _PREMISE.match(self.low, start, end):
            start = premise.end()
        if (result := self.low.rfind(", so ", start, end)) >= 0:
            start = result + len(", ")
        passage = self.text[start : end + 1]
        idle = _EXPLORING.match(self.low, start) or LISTED.match(passage) or passage.rstrip().endswith("?")
        return (0, 0) if idle or len({line[1] for line in listed_lines(passage)}) > 1 else (start, end)

    @cached_property
    def _yes_and_no(self) -> dict[str, str]:
        letters = {
            text.strip(" .").lower(): letter for letter, text in zip(ascii_uppercase, self.options, strict=False)
        }
        if {"true", "false"} <= letters.keys():
            return {"yes": letters["true"], "no": letters["false"]}
        return letters if {"yes", "no"} <= letters.keys() else {}


def _is_slight(words: str) -> bool:
    return len(words) < 2 or words in ("yes", "no", *NUMBER_WORDS) or not any(map(str.isalpha, words))
