"""The protocols that use vqakit's own readers: `normalised`, `choice` and `yes-no`."""

import re
from collections.abc import Sequence
from functools import cache
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.scoring.answers import find_in_reply, read_choices, read_replies, unspoilt, yes_or_no_in_other_words
from vqakit.scoring.one_by_one import ScoreOne, one_by_one
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.protocols.text import token_metrics
from vqakit.scoring.questions import (
    NORMALISE,
    Questions,
    are_short_answers,
    asked_with,
    has_options,
    has_votes,
    options_of,
    refer_to,
    refer_to_yes_or_no,
    with_options,
    yes_or_no,
)
from vqakit.scoring.reading.found import Found, read_distinct
from vqakit.scoring.references import equal_references

# Numbers between commas are a point or a sequence, and a long item is a clause.
_SEVERAL_ITEMS = r"^(?:[^\d\s,;]+(?: [^\d\s,;]+){0,2}[,;] ?)+(?:and )?[^\d\s,;]+(?: [^\d\s,;]+){0,2}$"
_BETWEEN_ITEMS = re.compile(r"[,;&]| and ")
_ASKS_FOR_ORDER = r"(?i)order|sort|rank|sequence|arrange|\bfrom\b.{1,40}\bto\b|respectively|written|\b(?:say|read)s?\b"


class _Reading(Protocol):
    """Reads each reply as its question asks: as an option, as yes or no, or as a short answer."""

    compares_text = True

    def closed(self, questions: Questions) -> np.ndarray:
        return yes_or_no(questions)

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        if with_options(questions.rows).all():
            return read_choices(replies, questions.rows)
        return unspoilt(read_replies(replies, questions, self.closed(questions)), replies, questions, self.grade)

    def find(self, reply: str, question: Questions) -> Found | None:
        return find_in_reply(reply, question, closed=self.closed(question)[0])

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        references, lettered = questions.references, with_options(questions.rows)
        if lettered.any():
            # An unread reply is here as it stands, and `the B` must not pass for B.
            answers = answers.mask(lettered & (answers.str.len() > 1), "")
        same = equal_references(answers, references, NORMALISE, NORMALISE)
        scores = references.best(same | _same_sets(answers, questions))
        if ((meant := yes_or_no_in_other_words(questions)) != "").any():
            scores[(meant != "") & (answers.to_numpy(dtype=object) == meant) & ~lettered] = 1
        return scores

    def one_by_one(self, questions: Questions) -> ScoreOne | None:
        references, meant = questions.references, yes_or_no_in_other_words(questions)
        # Sets of things are left to the table.
        has_sets = references.count(references.matching(_SEVERAL_ITEMS)) > 0

        def grade(place: int, answer: str, wanted: Sequence[str]) -> float:
            return NORMALISE(answer) in map(NORMALISE, wanted) or answer == meant[place] != ""

        score = one_by_one(questions, self.closed(questions), grade, bare=False)
        return lambda place, reply: None if has_sets[place] else score(place, reply)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if len(options_of(question.rows)[0]):
            return explain_choice(answer, score, question)
        if self.closed(question)[0]:
            return explain_yes_no(answer, score)
        return f"{'A' if score else 'No'} reference matches after normalising"


class Normalised(_Reading):
    name = "normalised"

    def suits(self, questions: Questions) -> bool:
        return are_short_answers(questions) and not _all_yes_or_no(questions)

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        chosen = _open_questions(graded.questions)
        return token_metrics(graded, chosen) if chosen.any() else {}

    def notes(self, graded: Graded) -> list[str]:
        chosen = _open_questions(graded.questions)
        partly = 0 < chosen.sum() < graded.questions.references.labelled.sum()
        return [f"token_recall and token_f1 cover the {counted(int(chosen.sum()), 'open question')}"] if partly else []


class Choice(_Reading):
    name = "choice"

    def refusal(self, questions: Questions) -> str | None:
        # vk.metrics.vqa_accuracy has no questions, and compares letters as they stand.
        if has_options(questions.rows) or questions.rows.empty:
            return None
        return (
            "The 'choice' protocol needs questions with options, and these have none. Name their column with "
            "vk.load(..., columns={'options': NAME}), or use protocol='normalised'."
        )

    def suits(self, questions: Questions) -> bool:
        return has_options(questions.rows)


class YesNo(_Reading):
    name = "yes-no"

    def closed(self, questions: Questions) -> np.ndarray:
        """However a question is worded, and all of them on an unlabelled split."""
        return refer_to_yes_or_no(questions) | ~questions.references.labelled

    def refusal(self, questions: Questions) -> str | None:
        if questions.rows.empty or self.closed(questions).any():
            return None
        return f"The {self.name!r} protocol needs references that are yes or no. For these, use protocol='normalised'."

    def suits(self, questions: Questions) -> bool:
        return not has_votes(questions.rows) and _all_yes_or_no(questions)

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        counts = yes_no_counts(graded)
        return {name: Metric(counts, figure) for name, figure in YES_NO_FIGURES.items()}


def _same_sets(answers: pd.Series, questions: Questions) -> np.ndarray:
    """For each reference, whether it lists several things and the answer has just those, in whatever order."""
    references = questions.references
    same = np.zeros(len(references.codes), dtype=bool)
    if (several := references.matching(_SEVERAL_ITEMS)).any():
        places = np.flatnonzero(several)
        owners, items = references.owners[places], cache(_items)
        pairs = zip(answers.iloc[owners].tolist(), references.texts[references.codes[places]], strict=True)
        same[places] = [items(answer) == items(reference) for answer, reference in pairs]
        same &= ~asked_with(questions, references.count(same) > 0, _ASKS_FOR_ORDER)[references.owners]
    return same


def _items(text: str) -> set[str]:
    return {NORMALISE(item) for item in _BETWEEN_ITEMS.split(text) if item.strip()}


def explain_choice(answer: str, score: float, question: Questions) -> str:
    wanted = " or ".join(question.references.texts)
    if len(answer) != 1 or answer not in ascii_uppercase:
        return f"No single option could be read from the reply, and the right one is {wanted}"
    return f"The reply chose {answer}, " + ("which is right" if score else f"and the right option is {wanted}")


def explain_yes_no(answer: str, score: float) -> str:
    if answer not in ("yes", "no"):
        return "A reference matches after normalising" if score else "Neither yes nor no could be read from the reply"
    return f"The reply was read as {answer}, which is {'right' if score else 'wrong'}"


def yes_no_counts(graded: Graded) -> np.ndarray:
    """For each yes/no question: a true yes, a yes said, a yes wanted, and 1. NaN for any other question."""
    said = (read_distinct(graded.answers, NORMALISE) == "yes").to_numpy()
    wanted = refer_to(graded.questions, "yes")
    counts = np.column_stack([said & wanted, said, wanted, np.ones(len(said))])
    counts[np.isnan(graded.scores) | ~refer_to_yes_or_no(graded.questions)] = np.nan
    return counts


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


YES_NO_FIGURES = {
    "f1": lambda sums: ratio(2 * sums[..., 0], sums[..., 1] + sums[..., 2]),
    "precision": lambda sums: ratio(sums[..., 0], sums[..., 1]),
    "recall": lambda sums: ratio(sums[..., 0], sums[..., 2]),
    "yes_ratio": lambda sums: ratio(sums[..., 1], sums[..., 3]),
}


def _open_questions(questions: Questions) -> np.ndarray:
    closed = yes_or_no(questions) | with_options(questions.rows)
    if "answer_type" in questions.rows:
        closed |= (questions.rows["answer_type"].astype("str").str.lower() == "closed").to_numpy()
    return ~closed & questions.references.labelled


def _all_yes_or_no(questions: Questions) -> bool:
    return set(questions.references.cleaned(NORMALISE).texts[:3]) in ({"yes"}, {"no"}, {"yes", "no"})
