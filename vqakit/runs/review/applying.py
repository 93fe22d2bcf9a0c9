"""`run.reviewed()`: the questions and scores as people left them."""

import numpy as np
import pandas as pd

from vqakit.runs.review.judgements import Review
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols.consensus import Consensus
from vqakit.scoring.questions import Questions


def corrected_questions(questions: Questions, review: Review, rule: Protocol) -> Questions:
    if not (corrections := review.standing("correction")):
        return questions
    answers = questions.references.to_lists()
    for place, texts in corrections.items():
        # Under a rule that counts votes, one typed answer would score 0. Each must stand for enough people.
        votes = isinstance(rule, Consensus) and len(set(texts)) == len(texts)
        answers[place] = texts * max(questions.references.counts[place] // len(texts), 4) if votes else texts
    return Questions(questions.rows.assign(answers=pd.Series(answers, dtype=object)))


def with_verdicts(grades: pd.DataFrame, review: Review) -> pd.DataFrame:
    verdicts = review.verdicts
    if not (given := ~np.isnan(verdicts)).any():
        return grades
    reasons = grades.get("reason", pd.Series(index=grades.index, dtype="str")).mask(given, "A person gave this verdict")
    return grades.assign(score=grades["score"].mask(given, verdicts), unread=grades["unread"] & ~given, reason=reasons)
