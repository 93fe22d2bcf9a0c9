"""What every protocol is: one object that reads an answer, grades it, gives its reason and names its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.found import Found, find_text
from vqakit.scoring.reading.wrapping import bounds


@dataclass(frozen=True, eq=False)
class Graded:
    """What a protocol made of some replies, with one value for each question in every field.

    Attributes:
        answers: what was graded; missing where there is no reply. An unread reply is here as it stands.
        scores: from 0 to 1; NaN where the question is not scored.
        unread: where no answer could be read from the reply.
        extracted: where the answer had been read already, by the author of the predictions or by `extract=`.
    """

    questions: Questions
    answers: pd.Series
    scores: np.ndarray
    unread: np.ndarray
    extracted: np.ndarray


@dataclass(frozen=True, eq=False)
class Metric:
    """A figure that follows from sums over questions, so that any group of them has a value and an interval.

    Attributes:
        parts: shaped (questions,) for a plain mean, or else (questions, k). A question with a NaN does not count.
        combine: from the sums of the parts, shaped (..., k), to the figure, shaped (...). NaN where it is undefined.
        highest: the best possible value. Figures with 1 print as percentages.
        reach: from the sums to the best value for just those questions, where that may be under `highest`.
    """

    parts: np.ndarray
    combine: Callable[[np.ndarray], np.ndarray] | None = None
    highest: float = 1.0
    reach: Callable[[np.ndarray], float] | None = None

    def best(self, parts: np.ndarray) -> float:
        return self.reach(parts.sum(axis=0)) if self.reach else self.highest


class Protocol(ABC):
    """A way to grade. Only `name`, `grade` and `explain` are required.

    Attributes:
        headline: the metric that papers report under this protocol.
        needs_references: whether a question without references goes unscored.
        trims: whether it expects a bare answer, so that the replies of a chat model are trimmed for it.
        compares_text: whether it compares answers as text, which is meaningless for boxes.
        approximate: whether it only stands in for a judge or a parser, so that a file's own verdicts come first.
        uses_verdicts: whether its scores are the verdicts that came with the replies.
    """

    name: str
    headline = "accuracy"
    needs_references = True
    trims = False
    compares_text = False
    approximate = False
    uses_verdicts = False

    def refusal(self, questions: Questions) -> str | None:
        """Why this protocol cannot grade these questions, and what would work; None if it can."""
        return None

    def suits(self, questions: Questions) -> bool:
        """Whether people use this protocol on such data, so that a summary should compare it with the run's own."""
        return self.refusal(questions) is None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        """The answer in each reply, or a missing value where none can be read. Reasoning is already gone."""
        return replies

    def read_extracted(self, answers: pd.Series, questions: Questions) -> pd.Series:
        """The same, for answers that somebody has already taken out of the replies."""
        return self.read(answers, questions)

    def find(self, reply: str, question: Questions) -> Found | None:
        """What `read` makes of one reply, and from which words. Needed only where it is not a quotation."""
        return None

    def span(self, reply: str, answer: str, question: Questions) -> tuple[int, int] | None:
        """Which part of a whole reply gave the answer, as `reply[start:end]`; None if no part can be named."""
        start, end = bounds(reply)
        found = self.find(reply[start:end], question)
        if not found or found.answer != answer:
            found = find_text(reply[start:end], answer)
            # Of several quotations, nothing says which one a reader of its own went by.
            if found and type(self).read is not Protocol.read and find_text(reply[start + found.end : end], answer):
                return None
        return found and (start + found.start, start + found.end)

    @abstractmethod
    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        """A score from 0 to 1 for each answer. None is missing, and there may be no questions at all."""

    @abstractmethod
    def explain(self, answer: str, score: float, question: Questions) -> str:
        """How the score of one question came about, as a clause without a full stop."""

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        """The metrics besides `accuracy`, which every run has."""
        return {}

    def notes(self, graded: Graded) -> list[str]:
        """What a summary must say for its figures to be understood."""
        return []

    def __repr__(self) -> str:
        return f"<Protocol {self.name}>"
