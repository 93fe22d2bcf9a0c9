"""The overlap of words between an answer and its reference, counted as SQuAD does (Rajpurkar et al., 2016)."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from vqakit.scoring.forms import NORMALISE
from vqakit.scoring.matching import measure_references
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.columns import read_distinct

Measure = Callable[[str, str], float]


@dataclass(frozen=True, repr=False)
class Tokens(Protocol):
    name: str
    headline: str = field()
    measure: Measure

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return _best(read_distinct(answers, NORMALISE), questions, self.measure)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        given = NORMALISE(answer)
        nearest = max(map(NORMALISE, question.references.texts), key=lambda text: self.measure(given, text), default="")
        shared, said, wanted = _overlap(given, nearest)
        return f"The answer holds {shared} of the reference's {wanted} words, among {said} of its own"

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        return token_metrics(graded, np.ones(len(graded.scores), dtype=bool))


def token_metrics(graded: Graded, counted: np.ndarray) -> dict[str, Metric]:
    """Both figures, over the questions that are flagged."""
    counted = counted & ~np.isnan(graded.scores)
    answers = read_distinct(graded.answers.where(counted), NORMALISE).fillna("")
    return {
        rule.headline: Metric(np.where(counted, _best(answers, graded.questions, rule.measure), np.nan))
        for rule in (TOKEN_RECALL, TOKEN_F1)
    }


def _best(answers: pd.Series, questions: Questions, measure: Measure) -> np.ndarray:
    references = questions.references.cleaned(NORMALISE)
    return references.best(measure_references(answers, references, measure))


def _overlap(answer: str, reference: str) -> tuple[int, int, int]:
    given, wanted = answer.split(), reference.split()
    shared = 0 if set(wanted).isdisjoint(given) else (Counter(given) & Counter(wanted)).total()
    return shared, len(given), len(wanted)


def _f1(answer: str, reference: str) -> float:
    shared, said, wanted = _overlap(answer, reference)
    return shared and 2 * shared / (said + wanted)


def _recall(answer: str, reference: str) -> float:
    shared, _, wanted = _overlap(answer, reference)
    return shared and shared / wanted


TOKEN_F1 = Tokens("token-f1", "token_f1", _f1)
TOKEN_RECALL = Tokens("token-recall", "token_recall", _recall)
