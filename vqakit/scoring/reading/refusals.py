"""Replies that decline to answer."""

import re

_CANNOT = r"(?:can ?not|can['\u2019]t|could not|couldn['\u2019]t|unable to|not able to|won['\u2019]t be able to)"
_KNOW = r"(?:answer|determin|tell|say|identif|assist|help|provid|know|confirm|conclud|decid|solv|assess|verif)"
_SEE = r"(?:see|view|read|make|do|access|process)\b"
_REFUSAL = re.compile(
    "|".join(
        [
            rf"\b(?:i|we)(?:['\u2019]m| am| are)? (?:\w+ly )?{_CANNOT} (?:\w+ly )?(?:{_KNOW}|{_SEE})",
            rf"^\W*(?:sorry\W+)?(?:but )?(?:unable|{_CANNOT}) (?:to )?{_KNOW}",
            rf"\b{_CANNOT} be (?:\w+ly )?(?:answered|determined|provided|identified|solved|inferred|known|told)",
            rf"\b(?:impossible|not possible|difficult|hard|no way) (?:for me )?to (?:\w+ly )?{_KNOW}",
            r"\b(?:not?|n['\u2019]t)(?: \w+)? (?:enough|sufficient) (?:\w+ )?(?:information|context|details?|data)",
            r"\binsufficient (?:information|context|data)",
            r"(?:\bnot|n['\u2019]t) (?:provide|give|contain) (?:any |the )?(?:\w+ )?(?:information|details)",
            r"\bi (?:do not|don['\u2019]t) (?:know|have (?:access|the ability))|\bi have no (?:idea|way)",
            r"\bi(?:['\u2019]m| am) (?:not (?:sure|certain)|unsure|uncertain)|^\W*(?:not sure|no idea)\b",
            r"\b(?:it is|it['\u2019]s) (?:unclear|not clear|uncertain)|\bas an ai\b",
            r"\bno (?:image|picture) (?:was |is |has been )?(?:provided|attached|given)",
            r"\bplease (?:provide|upload|share) (?:the|an?|more)\b|无法(?:确定|回答|判断)",
        ]
    )
)
# A model that declines says so as it starts or as it finishes.
_EDGE = 300


def declines(text: str) -> bool:
    """Whether some words of this passage, given in lower case, decline to answer."""
    return _REFUSAL.search(text) is not None


def is_refusal(reply: str) -> bool:
    """Whether a reply declines to answer. One that hedges and then answers also does, so ask this of unread replies.

    >>> [is_refusal(reply) for reply in ["I'm sorry, but I can't help with that.", "The cat cannot fly."]]
    [True, False]
    """
    return declines(reply[:_EDGE].lower()) or (len(reply) > _EDGE and declines(reply[-_EDGE:].lower()))
