"""Relaxed accuracy, the rule of ChartQA: a number may be 5% off."""

import numpy as np
import pandas as pd

from vqakit.scoring.matching import measure_references
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.questions import Questions


class Relaxed(Protocol):
    name = "relaxed"
    trims = True

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return questions.references.best(measure_references(answers, questions.references, _relaxed))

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
