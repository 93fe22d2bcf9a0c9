"""The protocol `judge`: grades from the verdicts that a language model has given. `vk.judge` asks for them."""

import hashlib
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.dialogue import HISTORY, read_history
from vqakit.errors import InputError, counted, name_some
from vqakit.published.judged import relative
from vqakit.published.prompts import full_questions
from vqakit.runs.store.header import new_token
from vqakit.runs.store.journal import Entry, Journal
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.wrapping import unwrap_all

JUDGE, ROUND, RATES, COLUMNS = "judge", "round", "rates", "columns"
_EXACT = {"score": 1.0, "reason": "The answer is a reference, so the judge was not asked"}
_EMPTY = {"score": 0.0, "reason": "The reply is empty, so the judge was not asked"}


class Case(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that a judge is shown. Questions that are alike in this share one verdict.

    Attributes:
        cells: the text of each other column that the judge's prompt names.
    """

    question: str
    references: tuple[str, ...]
    reply: str
    cells: tuple[str, ...] = ()


class Judged(Protocol):
    """`details` has the judge's name, prompt and identity, and a `ROUND` where it was asked afresh.

    With `RATES`, the judge rates each reference too. Verdicts that were given under other details never count.
    """

    name = JUDGE

    def __init__(self, details: dict[str, str], verdicts: Journal) -> None:
        self.details, self._verdicts = details, verdicts
        self._key = _digest(details)

    @classmethod
    def stored(cls, verdicts: Journal) -> "Judged":
        """The one judge whose verdicts these are, in the last round that it judged."""
        judges = list(
            {(judge[JUDGE], judge["prompt"], judge["identity"]): judge for judge in judges_in(verdicts)}.values()
        )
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

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        """The ratio, if every scored reply's reference has a rating."""
        if RATES not in self.details:
            return {}
        verdicts = self._of(graded.answers.fillna(""), graded.questions)
        ratings = np.array([verdict and verdict.get("reference_score") for verdict in verdicts], dtype=float)
        return (
            {} if np.isnan(ratings[~np.isnan(graded.scores)]).any() else {"relative": relative(graded.scores, ratings)}
        )

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"{self.details[JUDGE]} gave this verdict"

    def caveats(self, graded: Graded) -> dict[str, str]:
        own = (entry for entry in self._verdicts.entries() if entry.get("caveat_of") == self._key)
        return {entry["code"]: f"for the judge, {entry['caveat']}" for entry in own}

    def notes(self, graded: Graded) -> list[str]:
        waiting = np.isnan(graded.scores) & ~graded.unread & graded.questions.references.labelled
        notes = [f"judged by {self.details[JUDGE]}"]
        if unread := int(graded.unread.sum()):
            notes.append(f"{counted(unread, 'verdict')} could not be read; call vk.judge again")
        if unjudged := int((waiting & graded.answers.notna()).sum()):
            notes.append(f"{counted(unjudged, 'answer')} not judged yet; call vk.judge again")
        return notes

    def open_cases(self, answers: pd.Series, questions: Questions) -> list[Case]:
        """The distinct cases that have no verdict yet, or none that could be read."""
        pairs = zip(self.cases(answers, questions), self._of(answers, questions), strict=True)
        unsettled = (case for case, verdict in pairs if verdict is None or verdict["score"] is None)
        return [case for case in dict.fromkeys(unsettled) if case.references]

    def record(
        self, case: Case, score: float | None, reason: str, served_model: str | None, **more: Any
    ) -> list[Entry]:
        """The entries to store for one verdict. A case may get several, until one can be read."""
        verdict = {"id": new_token(), "case": self._id(case), "score": score, "reason": reason, **more}
        served = [{"id": f"{self._key} {served_model}", "judge": self._key, "served_model": served_model}]
        return [{"id": self._key, "details": self.details}, *(served if served_model else []), verdict]

    def record_caveats(self, caveats: dict[str, str]) -> list[Entry]:
        return [
            {"id": f"{self._key} {code}", "caveat_of": self._key, "code": code, "caveat": text}
            for code, text in caveats.items()
        ]

    def verdicts_on(self, answers: pd.Series, questions: Questions) -> dict[Case, Entry]:
        pairs = zip(self.cases(answers, questions), self._of(answers, questions), strict=True)
        return {case: verdict for case, verdict in pairs if verdict is not None}

    @property
    def served_models(self) -> list[str]:
        """What the judge's server has said that it is."""
        return [entry["served_model"] for entry in self._verdicts.entries() if entry.get("judge") == self._key]

    def cases(self, answers: pd.Series, questions: Questions) -> list[Case]:
        """To rate a reference, the judge needs the data's description of the image."""
        asked, references = full_questions(questions.rows), questions.references.to_lists()
        if HISTORY in questions.rows:
            asked = list(map(_after_history, questions.rows[HISTORY].tolist(), asked))
        if RATES in self.details and "caption" in questions.rows:
            asked = list(map("The image: {}\n{}".format, questions.rows["caption"].fillna(""), asked))
        names = [
            "context" if name == "hint" and name not in questions.rows else name for name in columns_shown(self.details)
        ]
        shown = questions.rows.reindex(columns=names).astype("str").fillna("")
        cells = map(tuple, shown.to_numpy().tolist())
        return list(map(Case, asked, (tuple(texts or ()) for texts in references), answers.str.strip(), cells))

    def _id(self, case: Case) -> str:
        return _digest([self._key, case])

    def _of(self, answers: pd.Series, questions: Questions) -> list[Entry | None]:
        entries = sorted(self._verdicts.entries(), key=lambda entry: entry.get("score") is not None)
        stored, cases = {_case_id(entry): entry for entry in entries}, self.cases(answers, questions)
        # A reference needs its rating, however plain the reply is.
        plain = {} if RATES in self.details else {case: _without_asking(case) for case in set(cases)}
        verdicts = {case: plain.get(case) or stored.get(self._id(case)) for case in set(cases)}
        return [verdicts[case] for case in cases]


def columns_shown(details: dict[str, str]) -> list[str]:
    return details.get(COLUMNS, "").splitlines()


def judges_in(verdicts: Journal) -> list[dict[str, str]]:
    return [entry["details"] for entry in verdicts.entries() if "details" in entry]


def verdicts_on(verdicts: Journal, replies: pd.Series, questions: Questions) -> list[Entry]:
    """The entries that are about these replies, for a copy of the run that must hold nothing of other questions."""
    judges = [Judged(details, verdicts) for details in judges_in(verdicts)]
    own = {judge._id(case) for judge in judges for case in set(judge.cases(as_judged(replies), questions))}
    return [entry for entry in verdicts.entries() if "score" not in entry or _case_id(entry) in own]


def as_judged(replies: pd.Series) -> pd.Series:
    """A judge is shown the whole reply, without its reasoning."""
    return unwrap_all(replies.fillna(""))


def _after_history(history: object, question: str) -> str:
    """A turn such as "And the other one?" means nothing alone."""
    return "\n".join([*(f"{each['role']}: {each['content']}" for each in read_history(history)), question])


def _case_id(entry: Entry) -> str:
    return entry.get("case") or entry["id"]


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
