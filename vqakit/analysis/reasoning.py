"""Replies whose reasoning comes to one option, while their answer is another."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from vqakit.scoring.questions import options_of
from vqakit.scoring.reading.choice import find_choice, find_concluded_choice
from vqakit.scoring.reading.wrapping import bounds, without_marks

# A line such as `Answer: B` is shorter than any reasoning.
_SHORTEST_REASONING = 20


def against_reasoning(rows: pd.DataFrame, replies: pd.DataFrame) -> np.ndarray:
    thoughts = replies.get("reasoning", replies["reply"].iloc[:0]).reindex(replies.index).fillna("").tolist()
    cells = zip(
        replies["reply"].fillna("").tolist(), thoughts, rows["prediction"].tolist(), options_of(rows), strict=True
    )
    return np.array(
        [_concluded(reply, thought, options) not in (None, answer) for reply, thought, answer, options in cells],
        dtype=bool,
    )


def _concluded(reply: str, thought: str, options: Sequence[str]) -> str | None:
    """The option with which the text before the answer's own line ends, or else the model's thinking."""
    if not len(options) or len(reply) + len(thought) < _SHORTEST_REASONING:
        return None
    start, end = bounds(reply)
    answer = find_choice(reply[start:end], options)
    before = reply[start : start + answer.start] if answer else ""
    working = before[: max(before.rfind("\n"), before.rfind(". ") + 1, 0)]
    for text in (working, thought or without_marks(reply[:start])):
        if found := find_concluded_choice(text, options):
            # Where the options name labels in the picture, the reasoning's letter may be one of those.
            return None if re.search(rf"\b{found.answer}\b", " ".join(options)) else found.answer
    return None
