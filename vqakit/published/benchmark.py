"""What every published benchmark is: one object that knows its files, its rule, its prompt and its submissions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import pandas as pd

from vqakit.scoring.protocol import Protocol

SHORT_ANSWER = "Answer the question using a single word or phrase."
LETTER_ANSWER = "Answer with the option's letter from the given choices directly."


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of a data set as a whole when it is loaded.

    Attributes:
        layout: the name of the layout that read it.
        names: in lower case, the names of its file and of the folders above, nearest first, and any that it states.
    """

    rows: pd.DataFrame
    layout: str
    names: tuple[str, ...] = ()


class Benchmark(ABC):
    """Only `name`, `title`, `protocol` and `recognises` are required.

    Attributes:
        protocol: the default rule.
        raw_protocol: the default for a chat model's raw replies, where that is another.
        circular: whether the rows of a group are rotations of one question, which must all be right.
        instruction, choice_instruction: what follows an open question, and one with options.
        reply_tokens: how long a reply may need to be, reasoning aside.
    """

    name: str
    title: str
    protocol: Protocol
    raw_protocol: Protocol | None = None
    circular = False
    instruction = SHORT_ANSWER
    choice_instruction = LETTER_ANSWER
    reply_tokens = 64

    @abstractmethod
    def recognises(self, evidence: Evidence) -> bool: ...

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The same questions in the same order, with what the benchmark's rule needs, such as their groups."""
        return rows

    def submission(self, rows: pd.DataFrame) -> Any:
        """A run's rows as the JSON that the benchmark's server takes."""
        return official_results(rows)


def official_results(rows: pd.DataFrame, key: str = "question_id", column: str = "question_id") -> list[dict[str, Any]]:
    pairs = zip(rows[column].tolist(), rows["prediction"].fillna("").tolist(), strict=True)
    return [{key: name, "answer": answer} for name, answer in pairs]
