"""What the rules of the multiple-choice benchmarks share. They differ only in how they find the letter."""

from abc import abstractmethod
from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.scoring.normalise import unchanged
from vqakit.scoring.protocol import Graded, Protocol
from vqakit.scoring.protocols.normalised import explain_choice
from vqakit.scoring.questions import Questions, options_of
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.columns import read_each
from vqakit.scoring.reading.found import Found
from vqakit.scoring.references import equal_references


class LetterRule(Protocol):
    """A published scorer's way of finding the letter, faults and all. Where it would guess, the reply is unread."""

    trims = True

    @abstractmethod
    def letter(self, reply: str, options: Sequence[str]) -> str | None: ...

    def refusal(self, questions: Questions) -> str | None:
        references = questions.references
        if not references.labelled.any() or any(map(is_letter, references.texts)) or "options" in questions.rows:
            return None
        return (
            f"The {self.name!r} protocol needs options, or references that are letters, and these questions have "
            "neither. Use protocol='normalised'."
        )

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_each(replies, self.letter, options_of(questions.rows))

    def find(self, reply: str, question: Questions) -> Found | None:
        return find_choice(reply, options_of(question.rows)[0])

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return questions.references.best(equal_references(answers, questions.references, unchanged, unchanged))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return explain_choice(answer, score, question)

    def notes(self, graded: Graded) -> list[str]:
        blind = "options" not in graded.questions.rows and graded.unread.any()
        return ["the data lists no options, so a reply that gives only an option's text cannot be read"] * bool(blind)


def letters_of(options: Sequence[str], *, unknown: int) -> str:
    """`unknown` is the most options that a question can have, for an answer key that does not list them."""
    return ascii_uppercase[: len(options) or unknown]


def is_letter(text: str) -> bool:
    return len(text) == 1 and text in ascii_uppercase
