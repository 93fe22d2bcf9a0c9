"""Where a reply gives its answer, as after `Answer:` or in its outer sentences, and where it declines to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NOUNS = ("answer", "option", "choice", "boxed", "答案")
_QUALIFIER = r"(?:[ ](?:to|for|of|from|among|based|that|which|here|given|in|with)\b[^\n:.?]{0,120}?)?"
_ADVERBS = r"(?:[ ](?:\w{2,12}ly|most|therefore|thus|then|still|indeed|also|hence)\b,?){0,2}"
_CUE = re.compile(
    rf"""boxed[ ]?\{{ | 答案(?:应该?|选项)?[是为:\uff1a\s]{{1,4}}
    | (?:answer|option|choice)(?:[ ](?:choice|option|letter))?s?(?:\(s\))?[*_"'`]{{0,3}}
      (?: [ ]?[:\uff1a=] | [ ][-\u2013\u2014](?=[ ]) | ['\u2019]s[ ] | [ ]*\n | (?P<bare>(?=[ ]\(?[a-z]\)?\.?$))
        | {_QUALIFIER}{_ADVERBS}[ ](?: is | are | remains | (?:must|should|will|has[ ]to)[ ]be
            | (?P<hedged>(?:would|could|might|may|(?:seems|appears)[ ]to){_ADVERBS}[ ]be)
          )\b(?:[ ]likely[ ]to[ ]be)?{_ADVERBS}[*_]{{0,3}}[ ]?:?
      )""",
    re.VERBOSE,
)
_PRAISED = re.compile(r"\b(?:correct|right|best|final|closest|nearest|most \w+|my|chosen|selected|matching)[ *_]+$")
_DISOWNED = re.compile(
    r"(?:\b(?:incorrect|wrong|false|worst|other|another|possible|tempting|initial|previous|first|not the \w+|not|never"
    r"|rejected|eliminated|excluded|discarded|alternative|runner[ -]up"
    r"|(?<!it)(?<!that)(?<!here)(?<!question)(?<!problem)(?<!puzzle)['\u2019]s"
    r"|their|his|her|(?:second|next)[ -]best|least \w+|rather than|instead of"
    r"|unlike)|n['\u2019]t|错误|錯誤|错误的|不是)[ *_]*$"
)
_OPENS_CLAUSE = re.compile(
    r"(?:^|[.!?\n]|\b(?:so|thus|therefore|hence|final|correct|right|my|choose|pick|go with),?)[ *_]*$"
)
_SUPPOSED = re.compile(
    r"\b(?:if|whether|unless|suppose|assume|think that|thought (?:was )?that|might think|check|verify)\b[^.\n]*$"
)
# Words before an announcement which deny it, or make it somebody else's.
_NOT_HELD = re.compile(
    r"(?:(?:not|n['\u2019]t) (?:think|believe|say|mean)|\bdoubt|\b(?:some|many|others|people|one|you|they)(?: \w+)?"
    r" (?:might|may|could|would|will|often) (?:\w+ )?(?:say|think|argue|claim|believe|guess))(?: that)? the (?:\w+ )?$"
)
_FIRST_TURN = re.compile(
    r"\s{0,9}(?!Let|Sure|Ok|Context|Image)\S[^\n]{0,80}(?<![:?])(?=\n{1,3}(?:Question|Q|USER|Human): )"
)
_LOOK_BACK = 100
# Keeps the work bounded on a reply that repeats itself.
_MOST_CUES = 200
Span = tuple[int, int]

# What follows these words is an answer that the writer no longer holds, or never did.
GIVEN_UP = (
    r"i (?:\w+ )?thought|(?:earlier|initially|originally|at first) i|would have said|(?:might|may) (?:think|expect)"
)
CONCLUDING = re.compile(
    r"\W{0,3}(?:therefore|thus|so|hence|in (?:conclusion|summary|total)|overall|this means|finally)\b", re.IGNORECASE
)
LONGEST_SENTENCE = 700
_BREAK = re.compile(r"[.!?](?<!\b[A-Z]\.)\s{1,9}(?=[A-Z*])|\n(?<![:\n]\n)(?<!: \n)\s{0,9}")
_PLEASANTRY = re.compile(
    r"\W{0,3}(?:i hope|hope this|let me know|please let|feel free|do you |would you |is there anything)", re.IGNORECASE
)

_CANNOT = r"(?:can ?not|can['\u2019]t|could not|couldn['\u2019]t|unable to|not able to|won['\u2019]t be able to)"
_KNOW = r"(?:answer|determin|tell|say|identif|assist|help|provid|know|confirm|conclud|decid|solv|assess|verif)"
_SEE = r"(?:see|view|read|make|do|access|process)\b"
_WORDINGS = (
    rf"(?:i|we)(?:['\u2019]m| am| are)? (?:\w+ly )?{_CANNOT} (?:\w+ly )?(?:{_KNOW}|{_SEE})",
    rf"{_CANNOT} be (?:\w+ly )?(?:answered|determined|provided|identified|solved|inferred|known|told)",
    rf"(?:impossible|not possible|difficult|hard|no way) (?:for me )?to (?:\w+ly )?{_KNOW}",
    r"(?:not?|(?<=n['\u2019])t)(?: \w+)? (?:enough|sufficient) (?:\w+ )?(?:information|context|details?|data)",
    r"insufficient (?:information|context|data)",
    r"(?:not|(?<=n['\u2019])t) (?:provide|give|contain) (?:any |the )?(?:\w+ )?(?:information|details)",
    r"i (?:do not|don['\u2019]t) (?:know|have (?:access|the ability))|i have no (?:idea|way)",
    r"i(?:['\u2019]m| am) (?:not (?:sure|certain)|unsure|uncertain)",
    r"(?:it is|it['\u2019]s) (?:unclear|not clear|uncertain)|as an ai\b",
    r"no (?:image|picture) (?:was |is |has been )?(?:provided|attached|given)",
    r"please (?:provide|upload|share) (?:the|an?|more)\b",
)
# The first letters spare most words the list.
_REFUSAL = re.compile(rf"\b(?=[acdhinptuw])(?:{'|'.join(_WORDINGS)})")
_OPENING = re.compile(rf"\W{{0,9}}(?:sorry\W+)?(?:but )?(?:(?:unable|{_CANNOT}) (?:to )?{_KNOW}|not sure\b|no idea\b)")
_UNANSWERABLE = re.compile(
    r"\b(?:unanswerable|not answerable)\b|^\W*(?:it is |this is )?not (?:mentioned|stated|specified|provided|given)\b"
    r"|\b(?:image|picture|photo|document) (?:does not|doesn['\u2019]t) (?:say|mention|state|specify)\b"
    r"|\b(?:image|picture|photo) is too (?:blurry|blurred|dark|unclear)\b"
)
# Nor does one that got no image, or that doubts and then answers.
_UNWILLING = re.compile(
    r"\b(?:help|assist|as an ai|polic(?:y|ies)|guidelines|not allowed|identify (?:real )?people|have the ability"
    r"|no (?:image|picture)|(?:see|view|process) images)\b"
    r"|(?<!sorry,)(?<!sorry) (?:but|however|probably|perhaps|maybe)\b"
)
# A model that declines says so as it starts or as it finishes.
_EDGE = 300


class Statement(NamedTuple):
    """`start` is where the announced answer begins. One that is not `firm` is a supposition."""

    start: int
    firm: bool
    boxed: bool


def first_turn(text: str) -> str:
    """A base model may give a short answer, then ask itself another question and answer that."""
    turn = _FIRST_TURN.match(text)
    return turn[0] if turn else text


def statements(low: str) -> Iterator[Statement]:
    """The announcements in a reply, given in lower case, from the last to the first."""
    places = [low.rfind(noun) for noun in _NOUNS]
    for _ in range(_MOST_CUES):
        if (place := max(places)) < 0:
            return
        which = places.index(place)
        noun = _NOUNS[which]
        if cue := _CUE.match(low, place):
            before = low[max(place - _LOOK_BACK, 0) : place]
            if noun == "boxed" or (before[-1:] in ("", "\n") and noun == "answer"):
                yield Statement(cue.end(), not cue["hedged"], noun == "boxed")
            elif not _is_disowned(before) and (noun in ("answer", "答案") or _PRAISED.search(before[-30:])):
                # Without a verb, `answer C` may be anything's object.
                mentioned = cue["bare"] is not None and not _OPENS_CLAUSE.search(before)
                yield Statement(cue.end(), not (cue["hedged"] or mentioned or _SUPPOSED.search(before)), False)
        places[which] = low.rfind(noun, 0, place)


def _is_disowned(before: str) -> bool:
    return bool(_DISOWNED.search(before[-20:]) or (before.endswith(" ") and _NOT_HELD.search(before[-60:])))


def sentence_end(text: str, start: int) -> int:
    stop = _BREAK.search(text, start, start + LONGEST_SENTENCE)
    return stop.start() if stop else min(len(text), start + LONGEST_SENTENCE)


def first_and_last(text: str) -> tuple[Span, Span]:
    """The first sentence, and the last that says anything. A line that ends in a colon goes on in the next."""
    end = len(text.rstrip())
    start = end - len(text.strip())
    first = start, min(sentence_end(text, start), end)
    for gap in reversed(list(_BREAK.finditer(text, max(end - LONGEST_SENTENCE, start), end))):
        if not _PLEASANTRY.match(text, gap.end()):
            return first, (gap.end(), end)
        end = gap.start()
    return first, first if end - start <= LONGEST_SENTENCE else (end - LONGEST_SENTENCE // 2, end)


def declines(text: str) -> bool:
    """Whether some words of this passage, given in lower case, decline to answer."""
    return bool(_OPENING.match(text) or _REFUSAL.search(text)) or "无法" in text


def is_refusal(reply: str) -> bool:
    """Whether a reply declines to answer. One that hedges and then answers also does, so ask this of unread replies.

    >>> [is_refusal(reply) for reply in ["I'm sorry, but I can't help with that.", "The cat cannot fly."]]
    [True, False]
    """
    return declines(reply[:_EDGE].lower()) or (len(reply) > _EDGE and declines(reply[-_EDGE:].lower()))


def says_unanswerable(answer: str) -> bool:
    """Whether a reply says that what it was shown does not hold the answer. A model that will not help does not.

    >>> [says_unanswerable(text) for text in ["I can't tell from the image.", "Unanswerable", "I can't help."]]
    [True, True, False]
    """
    low = answer[:_EDGE].lower()
    return bool(_UNANSWERABLE.search(low) or declines(low)) and not _UNWILLING.search(low)
