"""The rule of GQA (Hudson and Manning, 2019), after the clean-up that LLaVA's converter applies."""

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.scoring.protocol import Graded, Protocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import equal_references


class Gqa(Protocol):
    name = "gqa"
    trims = True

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
        return [f"{counted(left_out, 'unbalanced question')} not scored, as in GQA's own scorer"] * bool(left_out)


def clean_for_gqa(text: str) -> str:
    return text.strip().rstrip(".").lower()


def _unbalanced(questions: Questions) -> np.ndarray:
    if "isBalanced" not in questions.rows:
        return np.zeros(len(questions), dtype=bool)
    return questions.rows["isBalanced"].isin([False, "False", "false", "FALSE", "0"]).to_numpy()
