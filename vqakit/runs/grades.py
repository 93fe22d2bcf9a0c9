"""The grades of a run: choosing the protocol, and grading replies with it. It needs no model, so it can be redone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.provenance import function_digest, name_of_function
from vqakit.published.catalogue import ALL_PROTOCOLS, protocol_named
from vqakit.runs.judged import JUDGE, Judged
from vqakit.runs.own_protocol import OwnProtocol
from vqakit.runs.store.header import Header
from vqakit.runs.store.journal import Journal
from vqakit.runs.store.replies import FAILED
from vqakit.scoring.grading import Extract, grade_answers, grade_replies
from vqakit.scoring.protocol import Graded, Protocol
from vqakit.scoring.questions import Questions

AnyProtocol: TypeAlias = str | Callable[[pd.DataFrame], Any] | Protocol
_EXTRACT, _FUNCTION = "extract", "function"


@dataclass(frozen=True, eq=False)
class Grader:
    """A protocol, with the reading that replaces its own.

    Attributes:
        details: what besides the protocol's name decides the grades: a function's digest, a judge, the `extract`.
        extract: None on a stored run, whose grades keep what it read.
    """

    rule: Protocol
    details: dict[str, str]
    extract: Extract | None = None

    @classmethod
    def choose(cls, protocol: AnyProtocol, extract: Extract | None = None, verdicts: Journal | None = None) -> Self:
        if isinstance(protocol, Protocol):
            grader = cls(protocol, protocol.details if isinstance(protocol, Judged) else {})
        elif callable(protocol):
            grader = cls(OwnProtocol(name_of_function(protocol), protocol), {_FUNCTION: function_digest(protocol)})
        elif protocol == JUDGE:
            grader = cls.choose(Judged.stored(verdicts or Journal("")))
        else:
            grader = cls(protocol_named(protocol), {})
        return grader if extract is None else grader.reading_with(extract)

    @classmethod
    def stored(cls, header: Header, verdicts: Journal) -> Self:
        if JUDGE in header.grading:
            return cls(Judged(_rule_details(header.grading), verdicts), header.grading)
        known = _FUNCTION not in header.grading and header.protocol in ALL_PROTOCOLS
        return cls(protocol_named(header.protocol) if known else OwnProtocol(header.protocol), header.grading)

    @property
    def identity(self) -> dict[str, str]:
        """What must be equal for the scores of two runs to be compared."""
        return {"protocol": self.rule.name} | _rule_details(self.details)

    @property
    def needs_code(self) -> bool:
        """Whether a user's function decided the grades, and is not at hand."""
        lost_rule = isinstance(self.rule, OwnProtocol) and self.rule.function is None
        return lost_rule or (self.extract_name is not None and self.extract is None)

    @property
    def extract_name(self) -> str | None:
        return self.details.get(_EXTRACT)

    def reading_with(self, extract: Extract | None) -> Self:
        if extract is not None and not callable(extract):
            raise InputError(f"extract must be a function from one reply to its answer or None, got {extract!r:.80}")
        named = {} if extract is None else {_EXTRACT: name_of_function(extract)}
        return replace(self, details=_rule_details(self.details) | named, extract=extract)

    def reading_like(self, other: "Grader") -> Self:
        named = {} if other.extract_name is None else {_EXTRACT: other.extract_name}
        return replace(self, details=_rule_details(self.details) | named, extract=other.extract)

    def grade(
        self, questions: Questions, replies: pd.DataFrame, *, chat: bool, earlier: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """`earlier` are grades of the same replies, which keep what an `extract` read after its code is gone."""
        if isinstance(self.rule, OwnProtocol):
            shown = dict(replies[["confidence", "cost", "batch"]], raw_prediction=replies["reply"])
            questions = Questions(questions.rows.assign(**shown), questions.references)
        if self.extract_name is None or self.extract is not None:
            extractions = None if isinstance(self.rule, Judged) else replies.get("extraction")
            graded = grade_replies(
                self.rule, questions, replies["reply"], extractions=extractions, extract=self.extract, chat=chat
            )
        elif earlier is not None:
            graded = as_graded(questions, earlier)
            graded = replace(graded, scores=grade_answers(self.rule, questions, graded.answers))
        else:
            nothing = np.zeros(len(replies), dtype=bool)
            graded = Graded(questions, replies["reply"], np.full(len(replies), np.nan), nothing, nothing)
        scores = np.where(replies["status"] == FAILED, np.nan, graded.scores)
        columns = {
            "prediction": graded.answers,
            "score": scores,
            "unread": graded.unread,
            "extracted": graded.extracted,
        }
        return pd.DataFrame(columns | ({"reason": self.rule.reasons(graded)} if isinstance(self.rule, Judged) else {}))


def as_graded(questions: Questions, grades: pd.DataFrame) -> Graded:
    return Graded(
        questions, grades["prediction"], *(grades[name].to_numpy() for name in ("score", "unread", "extracted"))
    )


def _rule_details(details: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in details.items() if name != _EXTRACT}
