"""Which of several runs' answers to a question count as one answer, for a vote."""

import numpy as np
import pandas as pd

from vqakit.experiments.align import Placed
from vqakit.experiments.answers import answer_codes, lenient_codes
from vqakit.scoring.protocol import Protocol, grade_answers
from vqakit.scoring.protocols.consensus import Consensus
from vqakit.scoring.questions import Questions, with_options

# Asking the protocol about every two answers would take the square of their number.
_MOST_LEADERS = 10


def per_question(codes: np.ndarray) -> np.ndarray:
    """From codes shaped (runs, questions), codes from 0 that no two questions share, in order of first use."""
    keys = (codes + 1) * codes.shape[1] + np.arange(codes.shape[1])
    return pd.factorize(keys.ravel())[0].reshape(codes.shape)


def answer_groups(lineup: list[Placed], answers: list[pd.Series]) -> np.ndarray:
    """As `per_question`, with one code for the answers to a question that the protocol equates."""
    first = lineup[0]
    answers = [own.fillna("") for own in answers]
    if first.run.grader.judged or first.run.grader.is_users:
        # These cannot be asked about two answers, so only formatting is set aside.
        return per_question(answer_codes(answers))
    rule = first.run.rule
    rows = first.run.questions.rows.iloc[first.places]
    flat_codes, distinct = pd.factorize(pd.concat(answers))
    codes = flat_codes.reshape(len(lineup), -1)
    texts = distinct.to_numpy(dtype=object)
    if isinstance(rule, Consensus):
        cleaned = pd.factorize(np.array(list(map(rule.cleaning[0], texts)), dtype=object))[0]
        return per_question(np.where(with_options(rows), codes, cleaned[codes]))
    spellings = per_question(codes)
    _, first_uses, uses = np.unique(spellings, return_index=True, return_counts=True)
    candidates = pd.DataFrame({"question": first_uses % len(rows), "code": flat_codes[first_uses], "uses": uses})
    return _leaders(rule, rows, texts, candidates)[spellings]


def _leaders(rule: Protocol, rows: pd.DataFrame, texts: np.ndarray, candidates: pd.DataFrame) -> np.ndarray:
    """For each distinct answer to a question, the number of the one whose group it joins.

    Each joins the commonest that it equals, so that a tolerance cannot chain unlike answers together. After a
    question's commonest answers, the rest are tried only against those that are like them but for formatting.
    """
    leaders = np.arange(len(candidates))
    is_open = ~with_options(rows)[candidates["question"]] & (texts[candidates["code"]] != "")
    waiting = candidates[is_open].sort_values("uses", ascending=False, kind="stable")
    for turn in range(_MOST_LEADERS + 1):
        keys = [waiting["question"].to_numpy()]
        if turn == _MOST_LEADERS:
            codes, distinct = pd.factorize(waiting["code"])
            keys.append(lenient_codes(texts[distinct].tolist())[codes])
        own_leaders = waiting.index.to_series().groupby(keys).transform("first").to_numpy()
        follows = own_leaders != waiting.index
        waiting = waiting[follows]
        own_leaders = own_leaders[follows]
        if waiting.empty:
            break
        leading = texts[candidates["code"].to_numpy()[own_leaders]]
        following = texts[waiting["code"]]
        about = rows.iloc[waiting["question"].to_numpy()]
        same = _accepts(rule, following, leading, about)
        same[same] = _accepts(rule, leading[same], following[same], about[same])
        leaders[waiting.index[same]] = own_leaders[same]
        waiting = waiting[~same]
    return leaders


def _accepts(rule: Protocol, answers: np.ndarray, references: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Whether each answer would get full marks, if the other answer were the question's only reference."""
    lists = pd.Series([[text] for text in references], dtype=object)
    rows = rows.reset_index(drop=True).drop(columns="multiple_choice_answer", errors="ignore").assign(answers=lists)
    return grade_answers(rule, Questions(rows), pd.Series(answers, dtype="str")) >= 1
