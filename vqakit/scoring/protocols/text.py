"""The protocols that compare an answer with each reference: exactly, by edit distance, as numbers or by words."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.scoring.normalise import fold_case
from vqakit.scoring.one_by_one import ScoreOne, one_by_one
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.questions import NORMALISE, Questions, are_short_answers, yes_or_no
from vqakit.scoring.reading.found import read_distinct
from vqakit.scoring.references import equal_references, measure_references


class _ByText(Protocol):
    """Takes the best of an answer's comparisons with each reference."""

    expects_bare_answer = True
    compares_text = True

    @abstractmethod
    def measure(self, answer: str, reference: str) -> float: ...

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return questions.references.best(measure_references(answers, questions.references, self.measure))

    def one_by_one(self, questions: Questions) -> ScoreOne:
        def grade(place: int, answer: str, references: Sequence[str]) -> float:
            return max((self.measure(answer, reference) for reference in references), default=0.0)

        return one_by_one(questions, yes_or_no(questions), grade, bare=True)


class Exact(_ByText):
    name = "exact"

    def measure(self, answer: str, reference: str) -> float:
        return fold_case(answer) == fold_case(reference)

    def suits(self, questions: Questions) -> bool:
        return are_short_answers(questions)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return questions.references.best(equal_references(answers, questions.references, fold_case, fold_case))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"{'A' if score else 'No'} reference matches, ignoring case and outer space"


class Anls(_ByText):
    name = "anls"

    def measure(self, answer: str, reference: str) -> float:
        return anls(answer, reference)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"The nearest reference is {f'{score:.0%}' if score else 'under 50%'} alike by edit distance"


def anls(prediction: str, reference: str) -> float:
    from rapidfuzz.distance import Levenshtein

    prediction, reference = " ".join(prediction.lower().split()), " ".join(reference.lower().split())
    longest = max(len(prediction), len(reference), 1)
    similarity = 1 - Levenshtein.distance(prediction, reference, score_cutoff=longest // 2) / longest
    return similarity if similarity >= 0.5 else 0.0


class Relaxed(_ByText):
    name = "relaxed"

    def measure(self, answer: str, reference: str) -> float:
        return _relaxed(answer, reference)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"{'A' if score else 'No'} reference matches, allowing numbers to be 5% off"


def _relaxed(prediction: str, reference: str) -> float:
    given, wanted = _number(prediction), _number(reference)
    # A reference of zero is compared as text, as the published scorers do.
    if given is not None and wanted:
        return abs(given - wanted) / abs(wanted) <= 0.05
    return prediction.lower() == reference.lower()


def _number(text: str) -> float | None:
    try:
        return float(text.rstrip("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None


Measure = Callable[[str, str], float]


@dataclass(frozen=True, repr=False)
class Tokens(Protocol):
    name: str
    headline: str = field()
    measure: Measure
    compares_text = True

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return _best(read_distinct(answers, NORMALISE), questions, self.measure)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        given = NORMALISE(answer)
        nearest = max(map(NORMALISE, question.references.texts), key=lambda text: self.measure(given, text), default="")
        shared, said, wanted = _overlap(given, nearest)
        return f"The answer holds {shared} of the reference's {wanted} words, among {said} of its own"

    def searches(self, questions: Questions) -> np.ndarray:
        return np.ones(len(questions), dtype=bool)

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


class Gqa(_ByText):
    name = "gqa"

    def measure(self, answer: str, reference: str) -> float:
        return clean_for_gqa(answer) == clean_for_gqa(reference)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        scores = questions.references.best(
            equal_references(answers, questions.references, clean_for_gqa, clean_for_gqa)
        )
        return np.where(_unbalanced(questions), np.nan, scores)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if _unbalanced(question)[0]:
            return "GQA scores only its balanced questions, and this is not one"
        return f"The reference {'matches' if score else 'does not match'}, ignoring case and a final full stop"

    def notes(self, graded: Graded) -> list[str]:
        left_out = int(_unbalanced(graded.questions).sum())
        return [f"{counted(left_out, 'unbalanced question')} not scored, as in GQA's own scorer"] if left_out else []


def clean_for_gqa(text: str) -> str:
    return text.strip().rstrip(".").lower()


def _unbalanced(questions: Questions) -> np.ndarray:
    if "isBalanced" not in questions.rows:
        return np.zeros(len(questions), dtype=bool)
    return questions.rows["isBalanced"].isin([False, "False", "false", "FALSE", "0"]).to_numpy()


class RowRule(Protocol):
    """A benchmark's own comparison of an answer with one reference. It is also given some `columns` of their row."""

    expects_bare_answer = True
    compares_text = True

    def __init__(
        self,
        name: str,
        measure: Callable[[str, str, dict[str, Any]], float],
        reason: str,
        *,
        columns: tuple[str, ...] = (),
        searches: bool = False,
    ) -> None:
        self.name = name
        self._measure = measure
        self._reason = reason
        self._columns = columns
        self._searches = searches

    def searches(self, questions: Questions) -> np.ndarray:
        return np.full(len(questions), self._searches)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        known = {name: questions.rows[name].tolist() for name in self._columns if name in questions.rows}
        references, given = questions.references, answers.tolist()
        values = [
            self._measure(given[row], reference, {name: cells[row] for name, cells in known.items()})
            for row, reference in zip(references.owners, references.texts[references.codes], strict=True)
        ]
        return references.best(np.array(values, dtype=float))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"{'A' if score else 'No'} reference {self._reason}"
