"""Average normalised Levenshtein similarity (Biten et al., 2019), the rule of DocVQA."""

import numpy as np
import pandas as pd

from vqakit.scoring.matching import measure_references
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.questions import Questions


class Anls(Protocol):
    name = "anls"
    trims = True

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return questions.references.best(measure_references(answers, questions.references, _anls))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"The nearest reference is {f'{score:.0%}' if score else 'under 50%'} alike by edit distance"


def _anls(prediction: str, reference: str) -> float:
    from rapidfuzz.distance import Levenshtein

    prediction, reference = " ".join(prediction.lower().split()), " ".join(reference.lower().split())
    longest = max(len(prediction), len(reference), 1)
    similarity = 1 - Levenshtein.distance(prediction, reference, score_cutoff=longest // 2) / longest
    return similarity if similarity >= 0.5 else 0.0
