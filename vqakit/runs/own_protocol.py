"""A user's function as a protocol."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.questions import Questions

Grader = Callable[[pd.DataFrame], Any]


class OwnProtocol(Protocol):
    """A stored run has the name and the grades, and not the function."""

    needs_references = False

    def __init__(self, name: str, function: Grader | None = None) -> None:
        self.name, self.function = name, function

    def refusal(self, questions: Questions) -> str | None:
        if self.function is not None:
            return None
        return f"The code of {self.name!r} is not stored with the run. Pass it again: run.rescore({self.name}, ...)."

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        if self.function is None or not len(answers):
            return np.full(len(answers), np.nan)
        return checked_scores(self.name, self.function, questions.rows.assign(prediction=answers))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return "Your own function gave this score"


def checked_scores(name: str, function: Grader, rows: pd.DataFrame) -> np.ndarray:
    given = function(rows.copy(deep=False))
    if isinstance(given, pd.Series) and given.index.is_unique and given.index.isin(rows.index).all():
        given = given.reindex(rows.index) if len(given) == len(rows) else given
    wanted = f"{name} must take the rows and return one score from 0 to 1 for each"
    try:
        scores = pd.Series(given if hasattr(given, "__len__") else list(given)).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}; it returned {given!r:.80}") from error
    if len(scores) != len(rows):
        raise InputError(f"{wanted}; it returned {len(scores):,} for {len(rows):,} rows")
    if (outside := (scores < 0) | (scores > 1)).any():
        raise InputError(f"{wanted}; it returned {name_some(scores[outside])}")
    return scores
