"""What every published benchmark is: one object that knows its files, its rule, its prompt and its submissions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import pandas as pd

from vqakit.published.evidence import Evidence
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols import COMMON_PROTOCOLS

SHORT_ANSWER = "Answer the question using a single word or phrase."
LETTER_ANSWER = "Answer with the option's letter from the given choices directly."


class Benchmark(ABC):
    """Only `name`, `title`, `protocol` and `recognises` are required.

    Attributes:
        protocol: the default rule.
        raw_protocol: the default for a chat model's raw replies, where that is another.
        alternatives: the rules that a run is compared with, where they suit the data.
        circular: whether the rows of a group are rotations of one question, which must all be right.
        instruction, choice_instruction: what follows an open question, and one with options.
        reply_tokens: how long a reply may need to be, reasoning aside.
        note: what a summary under the default rule must add.
    """

    name: str
    title: str
    protocol: Protocol
    raw_protocol: Protocol | None = None
    alternatives: tuple[Protocol, ...] = COMMON_PROTOCOLS
    circular = False
    instruction = SHORT_ANSWER
    choice_instruction = LETTER_ANSWER
    unit: str | None = None
    max_tokens = 64
    reply_tokens = 64
    metrics: Mapping[str, Callable[[pd.DataFrame], float]] = MappingProxyType({})
    headline: str | None = None
    note = ""

    @abstractmethod
    def recognises(self, evidence: Evidence) -> bool: ...

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The same questions in the same order, with what the benchmark's rule needs, such as their groups."""
        return rows

    def as_submitted(self, rows: pd.DataFrame, rule: Protocol) -> pd.DataFrame:
        """The rows of a run under this rule, with any clean-up that people apply before they submit."""
        return rows

    def submission(self, rows: pd.DataFrame) -> Any:
        """A run's rows as the JSON that the benchmark's server takes."""
        return official_results(rows)


def official_results(rows: pd.DataFrame, key: str = "question_id", column: str = "question_id") -> list[dict[str, Any]]:
    pairs = zip(rows[column].tolist(), rows["prediction"].fillna("").tolist(), strict=True)
    return [{key: name, "answer": answer} for name, answer in pairs]


def by_id(rows: pd.DataFrame, values: pd.Series) -> dict[str, Any]:
    return dict(zip(rows["question_id"].astype("str").tolist(), values.tolist(), strict=True))


def whole_replies(rows: pd.DataFrame) -> pd.Series:
    return rows.get("raw_prediction", rows["prediction"]).fillna(rows["prediction"]).fillna("")
