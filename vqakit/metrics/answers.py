"""Scoring answers without a Run."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.errors import InputError, require_choice
from vqakit.scoring.grading import grade_answers, require_fit
from vqakit.scoring.protocols import GENERAL_PROTOCOLS
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

PROTOCOLS = tuple(protocol.name for protocol in GENERAL_PROTOCOLS)


def vqa_accuracy(predictions: Any, references: Any, *, protocol: str = "official") -> np.ndarray:
    """Score each prediction against its list of references, from 0 to 1, as it stands.

    A question whose references are None is not scored (NaN). An empty list of references scores 0, and so does a
    prediction of None.

    >>> vqa_accuracy(["Two", "3"], [["2"] * 9 + ["3"]] * 2).tolist()
    [1.0, 0.3]
    """
    require_choice("protocol", protocol, PROTOCOLS)
    answers, wanted = _as_answers(predictions), References.from_lists(references)
    if len(answers) != len(wanted):
        raise InputError(f"There are {len(answers):,} predictions and references for {len(wanted):,} questions")
    rule, questions = GENERAL_PROTOCOLS[PROTOCOLS.index(protocol)], Questions(pd.DataFrame(index=answers.index), wanted)
    require_fit(rule, questions)
    return grade_answers(rule, questions, answers)


def _as_answers(predictions: Any) -> pd.Series:
    if isinstance(predictions, str):
        raise InputError("predictions must be a list with one string for each question, not a bare string")
    try:
        return pd.Series(pa.array(predictions, pa.large_string(), from_pandas=True), dtype="str")
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise InputError(f"predictions must hold one string for each question: {error}") from error
