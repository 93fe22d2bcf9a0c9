"""The protocol `judge`: grades from the verdicts that a language model has given. `vk.judge` asks for them."""

import hashlib
from dataclasses import dataclass

import msgspec
import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.published.prompts import full_questions
from vqakit.runs.store.journal import Entry, Journal
from vqakit.scoring.protocol import Graded, Protocol
from vqakit.scoring.questions import Questions

JUDGE = "judge"
_EXACT = {"score": 1.0, "reason": "The answer is a reference, so the judge was not asked"}
_EMPTY = {"score": 0.0, "reason": "The reply is empty, so the judge was not asked"}


@dataclass(frozen=True)
class Case:
    """All that a judge is shown. Questions that are alike in this share one verdict."""

    question: str
    references: tuple[str, ...]
    reply: str


class Judged(Protocol):
    """`details` has the judge's name, prompt and digest. Verdicts of another judge or prompt never count."""

    name = JUDGE

    def __init__(self, details: dict[str, str], verdicts: Journal) -> None:
        self.details, self._verdicts = details, verdicts
        self._key = _digest(details)

    @classmethod
    def stored(cls, verdicts: Journal) -> "Judged":
        judges = [entry["details"] for entry in verdicts.entries() if "details" in entry]
        if len(judges) != 1:
            found = f"those of {name_some(judge[JUDGE] for judge in judges)}" if judges else "none"
            raise InputError(f"Verdicts come from vk.judge(run, model), and this run has {found}. Call it with yours.")
        return cls(judges[0], verdicts)

    def refusal(self, questions: Questions) -> str | None:
        return None if questions.references.counts.any() else "A judge needs references, and these questions have none"

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        unread = [verdict is not None and verdict["score"] is None for verdict in self._of(replies, questions)]
        return replies.mask(np.array(unread, dtype=bool))

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return np.array([verdict and verdict["score"] for verdict in self._of(answers, questions)], dtype=float)

    def reasons(self, graded: Graded) -> pd.Series:
        verdicts = self._of(graded.answers.fillna(""), graded.questions)
        return pd.Series([verdict and verdict["reason"] for verdict in verdicts], dtype="str")

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"{self.details[JUDGE]} gave this verdict"

    def notes(self, graded: Graded) -> list[str]:
        waiting = np.isnan(graded.scores) & ~graded.unread & graded.questions.references.labelled
        remarks = {
            "{} could not be read, and left out of the score": counted(int(graded.unread.sum()), "verdict"),
            "{} not judged yet; call vk.judge again": counted(int((waiting & graded.answers.notna()).sum()), "answer"),
        }
        return [f"judged by {self.details[JUDGE]}"] + [
            remark.format(count) for remark, count in remarks.items() if not count.startswith("0 ")
        ]

    def open_cases(self, answers: pd.Series, questions: Questions) -> list[Case]:
        """The distinct cases that have no verdict yet."""
        cases = _cases(answers, questions)
        verdicts = self._of(answers, questions)
        return list(
            dict.fromkeys(c for c, verdict in zip(cases, verdicts, strict=True) if c.references and not verdict)
        )

    def record(self, case: Case, score: float | None, reason: str) -> list[Entry]:
        """The entries to store for one verdict."""
        return [{"id": self._key, "details": self.details}, {"id": self._id(case), "score": score, "reason": reason}]

    def _id(self, case: Case) -> str:
        return _digest([self._key, case])

    def _of(self, answers: pd.Series, questions: Questions) -> list[Entry | None]:
        stored, cases = {entry["id"]: entry for entry in self._verdicts.entries()}, _cases(answers, questions)
        verdicts = {case: _without_asking(case) or stored.get(self._id(case)) for case in set(cases)}
        return [verdicts[case] for case in cases]


def _cases(answers: pd.Series, questions: Questions) -> list[Case]:
    references = (tuple(texts or ()) for texts in questions.references.to_lists())
    return list(map(Case, full_questions(questions.rows), references, answers.str.strip()))


def _without_asking(case: Case) -> Entry | None:
    if not case.reply:
        return _EMPTY
    given = _plain(case.reply)
    matches = sum(_plain(text) == given for text in case.references)
    # Among votes, one stray answer is no proof: it takes the three that give full marks in VQA.
    votes = len(set(case.references)) < len(case.references) > 3
    return _EXACT if matches >= (3 if votes else 1) else None


def _plain(text: str) -> str:
    return " ".join(text.lower().split()).removesuffix(".")


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:24]
