"""Replies that decline to answer."""

import re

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
# A model that declines says so as it starts or as it finishes.
_EDGE = 300


def declines(text: str) -> bool:
    """Whether some words of this passage, given in lower case, decline to answer."""
    return bool(_OPENING.match(text) or _REFUSAL.search(text)) or "无法" in text


def is_refusal(reply: str) -> bool:
    """Whether a reply declines to answer. One that hedges and then answers also does, so ask this of unread replies.

    >>> [is_refusal(reply) for reply in ["I'm sorry, but I can't help with that.", "The cat cannot fly."]]
    [True, False]
    """
    return declines(reply[:_EDGE].lower()) or (len(reply) > _EDGE and declines(reply[-_EDGE:].lower()))
