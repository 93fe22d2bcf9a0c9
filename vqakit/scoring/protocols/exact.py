"""An answer must equal a reference, apart from case and outer space."""

import numpy as np
import pandas as pd

from vqakit.scoring.forms import has_options, has_votes
from vqakit.scoring.matching import equal_references
from vqakit.scoring.normalise import fold_case
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.questions import Questions


class Exact(Protocol):
    name = "exact"
    trims = True

    def suits(self, questions: Questions) -> bool:
        return not has_options(questions.rows) and not has_votes(questions.rows)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return questions.references.best(equal_references(answers, questions.references, fold_case, fold_case))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"{'A' if score else 'No'} reference matches, ignoring case and outer space"
