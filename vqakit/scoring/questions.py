"""The questions as a protocol sees them, and what form they take: with options, with votes, or yes or no."""

from collections.abc import Sequence
from functools import cached_property, partial
from operator import le, length_hint
from typing import Self

import numpy as np
import pandas as pd

from vqakit.scoring.normalise import UnicodeNormaliser
from vqakit.scoring.references import References

NORMALISE = UnicodeNormaliser()
VOTERS = 4
_NUMBER = r"\s*-?(?:\d+\.?\d*|\.\d+)\s*"
_BOX = rf"^\s*(?:<[|\w]+>)?\s*[\[(]+{_NUMBER}[,\s]{_NUMBER}(?:[\])]\s*,\s*[\[(]|[,\s]){_NUMBER}[,\s]{_NUMBER}[\])]+"
_BARE_BOX = rf"^{_NUMBER}(?:,{_NUMBER}){{3}}$|^\s*<[|\w]+>{_NUMBER}(?:[,\s]{_NUMBER}){{3}}<"
_BILLIONS = r"^-?\d{1,3}(?:,\d{3}){3}(?:\.\d+)?$"
OPEN_QUESTION = r"\s*(?:what|which|who|whose|where|when|why|how)\b"
_CLOSED_AFTER_ALL = r"(?i)\byes\b|[,.] (?:is|are|was|were|do|does|did|can|could|will|would|should|may) "


class Questions:
    """A table of questions, indexed from 0, that nobody edits.

    Attributes:
        rows: the columns of `data.rows`. `references` is its `answers` column as integer codes.
        settled: flags for each question that were decided on a whole data set, and that its parts keep.
    """

    def __init__(self, rows: pd.DataFrame, references: References | None = None) -> None:
        self.rows = rows
        self.settled: dict[str, np.ndarray] = {}
        if references is not None:
            self.references = references

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def references(self) -> References:
        return References.from_lists(self.rows["answers"])

    def take(self, positions: np.ndarray) -> Self:
        if np.array_equal(positions, np.arange(len(self))):
            return self
        known = vars(self).get("references")
        part = type(self)(self.rows.iloc[positions].reset_index(drop=True), known and known.take(positions))
        part.settled = {name: flags[positions] for name, flags in self.settled.items()}
        return part


def options_of(rows: pd.DataFrame) -> list[Sequence[str]]:
    """Each question's options; an open question has none."""
    if "options" not in rows:
        return [()] * len(rows)
    return [cell if isinstance(cell, list | tuple) else () for cell in rows["options"].tolist()]


def with_options(rows: pd.DataFrame) -> np.ndarray:
    if "options" not in rows:
        return np.zeros(len(rows), dtype=bool)
    return np.fromiter(map(len, options_of(rows)), dtype=bool, count=len(rows))


def has_options(rows: pd.DataFrame) -> bool:
    return "options" in rows and bool(rows["options"].notna().any())


def has_votes(rows: pd.DataFrame) -> bool:
    """Whether the references are several people's answers, rather than the accepted spellings of one answer.

    A list of spellings may hold one twice by accident, so one repeat is proof only where no list is short.
    """
    cells = rows["answers"].to_numpy()
    # The hint is 0 for a missing cell, which has no length.
    if not any(map(partial(le, VOTERS), map(length_hint, cells))):
        return False
    repeats = False
    short = False
    for answers in filter(length_hint, cells):
        if len(answers) < VOTERS:
            short = True
        elif (repeated := len(answers) - len(set(answers))) > 1:
            return True
        else:
            repeats = repeats or repeated > 0
    return repeats and not short


def refer_to(questions: Questions, word: str) -> np.ndarray:
    """Which questions have this word among their references."""
    references = questions.references.cleaned(NORMALISE)
    return references.count((references.texts == word)[references.codes]) > 0


def refer_to_yes_or_no(questions: Questions) -> np.ndarray:
    return refer_to(questions, "yes") | refer_to(questions, "no")


def yes_or_no(questions: Questions) -> np.ndarray:
    """Which questions are answered with yes or no. `What does the sign say?` is not one, even if it says no."""
    flags = refer_to_yes_or_no(questions)
    opened = asked_with(questions, flags, f"(?i)^{OPEN_QUESTION}")
    return (flags & ~opened) | asked_with(questions, opened, _CLOSED_AFTER_ALL)


def asked_with(questions: Questions, among: np.ndarray, pattern: str) -> np.ndarray:
    """Which of some questions have this in their text, whatever kind of space it was typed with."""
    flags = np.zeros(len(questions), dtype=bool)
    if "question" in questions.rows and among.any():
        texts = (
            questions.rows["question"][among]
            .fillna("")
            .str.replace("[\\s\u00a0\u2000-\u200a\u202f\u3000]+", " ", regex=True)
        )
        flags[among] = texts.str.contains(pattern).to_numpy(bool)
    return flags


def question_texts(rows: pd.DataFrame) -> list[str]:
    return rows["question"].fillna("").tolist() if "question" in rows else [""] * len(rows)


def has_shapes(questions: Questions) -> bool:
    """Whether the references are boxes, points or spans. A stray `[10, 20, 50, 80]` is likelier a list of numbers."""
    if "answer_shape" in questions.rows and "answer_scale" in questions.rows:
        return True
    boxes = questions.references.matching(f"{_BOX}|{_BARE_BOX}") & ~questions.references.matching(_BILLIONS)
    return bool(boxes.any() and boxes.mean() >= 0.1)


def are_short_answers(questions: Questions) -> bool:
    return not has_options(questions.rows) and not has_votes(questions.rows) and not has_shapes(questions)
