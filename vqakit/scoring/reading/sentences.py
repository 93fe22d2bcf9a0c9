"""The sentences in which a reply is likeliest to give its answer."""

import re

Span = tuple[int, int]

CONCLUDING = re.compile(
    r"\W{0,3}(?:therefore|thus|so|hence|in (?:conclusion|summary|total)|overall|this means|finally)\b", re.IGNORECASE
)
LONGEST_SENTENCE = 700
_BREAK = re.compile(r"[.!?](?<!\b[A-Z]\.)\s{1,9}(?=[A-Z*])|\n(?<![:\n]\n)(?<!: \n)\s{0,9}")
_PLEASANTRY = re.compile(
    r"\W{0,3}(?:i hope|hope this|let me know|please let|feel free|do you |would you |is there anything)", re.IGNORECASE
)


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
