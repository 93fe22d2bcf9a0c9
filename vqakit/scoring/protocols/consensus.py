"""VQA accuracy: the published protocols that score an answer by how many people gave it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.scoring.normalise import Clean, Normaliser, unchanged
from vqakit.scoring.one_by_one import ScoreOne, one_by_one
from vqakit.scoring.protocol import Graded, Protocol, could_move_a_point
from vqakit.scoring.questions import VOTERS, Questions, has_votes, yes_or_no
from vqakit.scoring.references import References, equal_references


def consensus_score(matches: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Leave each reference out in turn, score a third for each match among the rest up to 1, and average.

    Each of the `matches` that agree takes a vote away when it sits out, and each of the others takes none.
    """
    thirds = matches * np.clip(matches - 1, 0, 3) + (references - matches) * np.minimum(matches, 3)
    return thirds / (3 * np.maximum(references, 1))


@dataclass(frozen=True, repr=False)
class Consensus(Protocol):
    """How to clean (the answer, the references), and how to do it instead where the references all agree."""

    name: str
    cleaning: tuple[Clean, Clean]
    when_unanimous: tuple[Clean, Clean] | None = None
    expects_bare_answer = True
    compares_text = True

    def suits(self, questions: Questions) -> bool:
        return has_votes(questions.rows)

    def refusal(self, questions: Questions) -> str | None:
        references = questions.references
        if references.counts.max(initial=0) > 1 or not references.labelled.any():
            return None
        return (
            f"The {self.name!r} protocol needs several references for a question, and these have a single one. "
            "Use protocol='normalised', or for h5/json files load the ten answers with annotations=."
        )

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return consensus_score(self._matches(answers, questions.references), questions.references.counts)

    def one_by_one(self, questions: Questions) -> ScoreOne:
        cached = cache(lambda clean: lru_cache(maxsize=2**16)(clean))
        score_of = cache(lambda matches, count: float(consensus_score(matches, count)))

        def grade(place: int, answer: str, references: Sequence[str]) -> float:
            cleaning = self.cleaning
            if self.when_unanimous and len(set(map(cached(self.when_unanimous[1]), references))) == 1:
                cleaning = self.when_unanimous
            matches = list(map(cached(cleaning[1]), references)).count(cleaning[0](answer))
            return score_of(matches, len(references))

        return one_by_one(questions, yes_or_no(questions), grade, bare=True)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        references, how = question.references, "after normalising"
        if self.when_unanimous and references.cleaned(self.when_unanimous[1]).unanimous[0]:
            how = "as written (references that all agree are not normalised)"
        matches = int(self._matches(pd.Series([answer], dtype="str"), references)[0])
        return f"{matches} of {references.counts[0]} references {'matches' if matches == 1 else 'match'} {how}"

    def caveats(self, graded: Graded) -> dict[str, str]:
        counts = graded.questions.references.counts
        few = counts[counts > 0] < VOTERS
        if not could_move_a_point(few):
            return {}
        questions = counted(int(few.sum()), "question")
        return {"references": f"{questions} with under four references cannot score 100% under this protocol"}

    def _matches(self, answers: pd.Series, references: References) -> np.ndarray:
        matches = references.count(equal_references(answers, references, *self.cleaning))
        if self.when_unanimous is None:
            return matches
        unanimous = references.cleaned(self.when_unanimous[1]).unanimous
        return np.where(
            unanimous, references.count(equal_references(answers, references, *self.when_unanimous)), matches
        )


_FULL = Normaliser()
_TRIM = Normaliser(punctuation=False, words=False)
_EVALAI = Normaliser(evalai_tokens=True)
_VLMEVALKIT = Normaliser(keep_period_after_digit=True)
OFFICIAL = Consensus("official", (_FULL, _FULL), when_unanimous=(_TRIM, _TRIM))
EVALAI = Consensus("evalai", (_EVALAI, _EVALAI))
VIZWIZ = Consensus("vizwiz", (_FULL, unchanged))
CONSENSUS_RULES = (
    OFFICIAL,
    Consensus("official-2016", (_FULL, Normaliser(whitespace=False, words=False)), (_FULL, unchanged)),
    EVALAI,
    Consensus("lmms-eval", (_FULL, _FULL)),
    Consensus("vlmevalkit", (_VLMEVALKIT, _VLMEVALKIT)),
)
