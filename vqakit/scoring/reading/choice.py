"""Reading which option a reply chose. Each step is tried only if those before it found nothing."""

import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase

from vqakit.scoring.reading.corrections import last_commitment
from vqakit.scoring.reading.found import Found
from vqakit.scoring.reading.languages import mentioned_choice, restated_choice, stated_choice
from vqakit.scoring.reading.letters import (
    LISTED,
    NO_SINGLE_OPTION,
    has_company,
    is_rejected,
    label_at,
    listed_lines,
    sole,
    starts_list,
)
from vqakit.scoring.reading.prose import Prose
from vqakit.scoring.reading.statements import CONCLUDING, declines, first_and_last, first_turn, sentence_end, statements

_PHRASE = re.compile(r"[\s*_\"'`]{0,12}((?:[^\n.]|\.(?=\S)){1,300})")
_NONE = re.compile(r"\W{0,6}(?:none|neither|not (?:listed|among|one|in|provided|given)|both|all of|either)\b")
_VERDICT = re.compile(r"[)*]{0,3}[:,.]? (?:(?:is|are|does|can|would)(?:n|\b)|[-\u2013\u2014]|incorrect|wrong)")
_SURVEY = re.compile(r"\b(?:each|every|the|all) (?:of the )?(?:option|choice)s?\b[^.\n]{0,30}:")
_SURVEY_IN_LINE = re.compile(r"( [-\u2013\u2014]|:) [^.;]{1,40}[.;,] B\1 ")
_LAST_LETTER = re.compile(
    r"(?:[a-z][.!:] |[A-Z]{2}: |\b(?i:probably|definitely|likely|clearly|get) )"
    r"[*(]{0,3}([A-Z])[)*.!。]{0,4}\s*$"
)
_LEADS_TO_CHOICE = re.compile(
    r"(?:\b(?:it|that|this)(?:['\u2019]s| is| was| looks like"
    r"| (?:must|should|could|might|may|has to)(?: also| actually)? be)"
    r"|\bis it|\b(?:(?:go|stick) with|switch to|choose|pick|say|think|guess|meant?|answer to|maybe|perhaps))"
    r"(?: (?:actually|really|clearly|in fact|probably|definitely|more likely))? "
    r"(?!(?:it|that|this)\b)"
)
_CLAUSE = re.compile(r"(?:(?! after all| instead| though)[^\n.,;!?]){1,100}")
_FINAL = re.compile(r"(?:\nAnswer: |\\boxed\{)([A-Z])[}$.]{0,3}\s*\Z")
_LETTER_AND_TEXT = re.compile(r"\(?([A-Z])[.):] (.+?)\.?")
_NUMBERED = re.compile(r"[\s*]{0,4}(?:[Oo]ption|[Cc]aption|[Ss]entence) ([1-9A-Z])\b")
_LAST_WORDS = 60
_SHORT = 300
_LONGEST_LINE = 700


def find_choice(text: str, options: Sequence[str], question: str = "") -> Found | None:
    """The letter of the one option that a reply chose; None if it chose several or none, or if that is unclear."""
    if len(text) == 1 and text in ascii_uppercase[: len(options)]:
        return Found(text, 0, 1)
    text = first_turn(text)
    # The ending that prompts ask for settles it, and spares a search of the reasoning.
    if (final := _FINAL.search(text, max(len(text) - 20, 0))) and final[1] in ascii_uppercase[: len(options)]:
        return Found(final[1], *final.span(1))
    # In `B. wait`, the word is the option and takes nothing back.
    quoted = _LETTER_AND_TEXT.fullmatch(text.strip()) if len(text) <= _SHORT else None
    if quoted and dict(zip(ascii_uppercase, options, strict=False)).get(quoted[1]) == quoted[2]:
        return Found(quoted[1], text.find(quoted[1]), text.find(quoted[1]) + 1)
    return last_commitment(
        text,
        lambda part: _first_reading(Prose(part, options, question)),
        lambda part: _outright(Prose(part, options, question)),
    )


def find_concluded_choice(text: str, options: Sequence[str]) -> Found | None:
    """The option that the last sentence of some reasoning calls the answer, or concludes with."""
    if not text.strip():
        return None
    start, end = first_and_last(text)[1]
    last = Prose(text[start:end], options, "")
    found = _announced(last, []) or last.praised()
    if not found and CONCLUDING.match(last.low):
        found = sole(last.lettered(0, end - start))
    return found.moved(start) if found and found.answer else None


def _first_reading(reply: Prose) -> Found | None:
    suppositions: list[int] = []
    found = (
        _whole(reply)
        or _announced(reply, suppositions)
        or stated_choice(reply.text, reply.options)
        or _opening(reply)
        or _closing(reply)
        or _supposed(reply, suppositions)
        or mentioned_choice(reply.text, reply.options)
        or _numbered(reply)
        or reply.dismissed()
        or reply.praised()
        or _own_line(reply)
        or _first_line(reply)
        or reply.named()
    )
    return found if found and found.answer else None


def _outright(reply: Prose) -> Found | None:
    """After a turn of thought, an option counts if it is called the answer, and not if it is only discussed."""
    led_to = (_named_at(reply, lead.end()) for lead in reversed(list(_LEADS_TO_CHOICE.finditer(reply.low))))
    found = (
        _announced(reply, [])
        or next(filter(None, led_to), None)
        or _closing(reply)
        or reply.praised()
        or _named_at(reply, 0, alone=True)
        or restated_choice(reply.text, reply.options)
    )
    return found if found and found.answer else None


def _named_at(reply: Prose, start: int, *, alone: bool = False) -> Found | None:
    """A letter, or a clause that is an option's text. One that must be `alone` is not the subject of a sentence."""
    text = reply.text
    if label := label_at(text, start, reply.options, announced=not alone):
        several = has_company(text, label, reply.options) or starts_list(text, label)
        discussed = is_rejected(text, label.end) or (alone and _VERDICT.match(reply.low, label.end))
        return None if several or discussed else label
    clause = _CLAUSE.match(text, start)
    letter = clause and reply.texts.equal_to(clause[0])
    return Found(letter, *clause.span()) if clause and letter else None


def _whole(reply: Prose) -> Found | None:
    """A reply that is one letter, or one option's text."""
    text, options = reply.text, list(reply.options)
    if len(text) > _SHORT:
        return None
    bare = text.strip(" \t\r\n.*_`\"'()[]")
    if len(bare) == 1 and (narrow := unicodedata.normalize("NFKC", bare)) in list(ascii_uppercase[: len(options)]):
        letter: str | None = narrow
    elif bare and options.count(bare) == 1:
        letter = ascii_uppercase[options.index(bare)]
    elif LISTED.match(text) and label_at(text, 0, options, announced=False):
        return None
    else:
        letter = reply.texts.equal_to(bare)
    return Found(letter, text.find(bare), text.find(bare) + len(bare)) if letter else None


def _numbered(reply: Prose) -> Found | None:
    """`Option 2`, where the question listed its options so. `Caption B` is read in the same way."""
    named = _NUMBERED.match(reply.text)
    if not named or _NUMBERED.search(reply.text, named.end()) or is_rejected(reply.text, named.end()):
        return None
    if any(map(_NUMBERED.search, reply.options)):  # they speak of numbered things in the image
        return None
    letter = named[1] if named[1].isalpha() else ascii_uppercase[int(named[1]) - 1]
    return Found(letter, *named.span(1)) if letter in ascii_uppercase[: len(reply.options)] else None


def _closing(reply: Prose) -> Found | None:
    """A letter that ends the reply as a sentence of its own."""
    last = _LAST_LETTER.search(reply.text, max(len(reply.text) - _LAST_WORDS, 0))
    return last and label_at(reply.text, last.start(1), reply.options, announced=False)


def _announced(reply: Prose, suppositions: list[int]) -> Found | None:
    """The last firm announcement that names anything. Those that are not firm are noted for later."""
    for start, firm, _ in statements(reply.low):
        if not firm:
            suppositions.append(start)
        elif found := _chosen_at(reply, start):
            return found
    return None


def _supposed(reply: Prose, suppositions: list[int]) -> Found | None:
    for start in suppositions:
        if found := _chosen_at(reply, start):
            # `It could be A, but it could also be B.`
            return sole([found, *reply.lettered(found.end, sentence_end(reply.text, found.end))])
    return None


def _chosen_at(reply: Prose, start: int) -> Found | None:
    text, options = reply.text, reply.options
    label = label_at(text, start, options, announced=True)
    if (label and len(text) - label.end < 3 and not has_company(text, label, options)) or not (
        phrase := _PHRASE.match(text, start)
    ):
        return label
    several = label and (has_company(text, label, options) or starts_list(text, label))
    if label and not several and text[label.end] != " ":
        return label
    # `B cells` and `A and B` can be the text of an option.
    if (not label or len(phrase[1].strip("* ")) > 1) and (letter := reply.texts.equal_to(phrase[1])):
        return Found(letter, *phrase.span(1))
    if label:
        return NO_SINGLE_OPTION if several else label
    span, letters = phrase.span(1), ascii_uppercase[: len(options)]
    if (beyond := label_at(text, start, ascii_uppercase, announced=False)) and beyond.answer not in letters:
        return sole(reply.worded(*span)) or NO_SINGLE_OPTION  # a letter past the last option
    if _NONE.match(reply.low, start):
        worded = [found for found in reply.worded(*span) if _NONE.match(reply.low, found.start)]
        return sole(worded) or NO_SINGLE_OPTION
    return sole(reply.lettered(*span)) or reply.yes_or_no(*span) or sole(reply.worded(*span))


def _opening(reply: Prose) -> Found | None:
    """A reply that starts with a letter, unless it goes through the options in turn."""
    text = reply.text
    label = label_at(text, 0, reply.options, announced=False)
    if not label:
        return None
    if starts_list(text, label):
        return NO_SINGLE_OPTION if text[label.end] == "\n" else None
    line = text[label.end : label.end + _LONGEST_LINE].partition("\n")[0]
    below = label_at(text, label.end + len(line) + 1, reply.options, announced=False)
    if below and below.answer > label.answer and text[label.end] == text[below.end : below.end + 1] == " ":
        return NO_SINGLE_OPTION  # a list without stops, as in `A table`, `B chair`
    if not line.strip(".):* \r") or reply.texts.quotes(line, label.answer):
        return label
    if has_company(text, label, reply.options):
        return NO_SINGLE_OPTION
    own = reply.texts.within(text, label.end, label.end + len(line))
    if label.answer == "A" and line.startswith(":") and not own and declines(line[1:].lower()):
        return None  # as in `Q: ... A: ...`
    after = own[0].end if own and own[0].answer == label.answer and own[0].start - label.end < 9 else label.end
    surveyed = label.answer == "A" and (
        any(line[1] == "B" for line in listed_lines(text))
        or (text[label.start] == "a" and "(b)" in text)
        or _SURVEY_IN_LINE.match(line)
    )
    return None if surveyed or (_VERDICT.match(reply.low, after) and is_rejected(text, after)) else label


def _first_line(reply: Prose) -> Found | None:
    """An option's text as a paragraph of its own, above an explanation that comes to no other."""
    first, gap, rest = reply.text.partition("\n\n")
    letter = reply.texts.equal_to(first) if gap and len(first) <= _SHORT and not first.endswith(":") else None
    if not letter or reply.texts.equal_to(rest[:_SHORT].partition("\n")[0]):
        return None
    named = reply.named()
    return None if named and named.answer not in ("", letter) else Found(letter, 0, len(first))


def _own_line(reply: Prose) -> Found | None:
    """A letter on a line of its own, perhaps with its option's text: the last line, or the only such line."""
    text = reply.text
    if not (start := text.rstrip().rfind("\n") + 1):
        return None
    lines = listed_lines(text)
    if len(lines) == 1 and text[: lines[0].start()].rstrip("* \r\n").endswith(":"):
        start = lines[0].start() + 1 if not _SURVEY.search(reply.low, 0, lines[0].start()) else start
    if not start or not (label := label_at(text, start, reply.options, announced=False)):
        return None
    rest = text[label.end : label.end + _LONGEST_LINE].partition("\n")[0]
    above = [line[1] for line in lines if line.end() <= start]
    # The first or the next item of a list that was cut off is no answer.
    next_item = ord(above[-1]) + 1 == ord(label.answer) if above else label.answer == "A" and _SURVEY.search(reply.low)
    if next_item and rest.strip() and not (above and text[:start].rstrip("* \r\n").endswith(":")):
        return None
    return label if not rest.strip(".):*]$\\} \r") or reply.texts.quotes(rest, label.answer) else None
