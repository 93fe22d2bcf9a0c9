"""The replies: all that a model said and cost, with its kept outputs, and nothing of how it was graded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.runs.store.digests import DIGEST, STAMP

TOP_LABELS = "top_labels"
OK, UNREAD, CUT, FAILED = "ok", "unread", "cut", "failed"
ALWAYS = {"reply": "str", "status": "str", "confidence": "float64", "cost": "float64", "batch": "Int64"}
# `failure` says why there is no reply, or no answer in it. `extraction`, `verdict` and `source_score` are what the
# replies' own source read in them and made of them. `transcript`, `tool_calls`, `opening` and `columns` hold JSON.
SOMETIMES = {
    "extraction": "str",
    "verdict": "float64",
    "source_score": "float64",
    "failure": "str",
    "prompt": "str",
    "transcript": "str",
    "tool_calls": "str",
    "served_model": "str",
    "system_fingerprint": "str",
    "opening": "str",
    "reasoning": "str",
    "prompt_tokens": "Int64",
    "reply_tokens": "Int64",
    "latency": "float64",
    "columns": "str",
}


def reply_table(columns: Mapping[str, Any], size: int) -> pd.DataFrame:
    """Give the columns their types and order, and fill in those that every run has."""
    given = {"status": OK} | dict(columns)
    kinds = ALWAYS | {name: kind for name, kind in SOMETIMES.items() if name in columns}
    kinds |= {name: "UInt32" for name in sorted(columns) if name.startswith((DIGEST, STAMP))}
    index = pd.RangeIndex(size)
    return pd.DataFrame({name: pd.Series(given.get(name), index=index, dtype=kind) for name, kind in kinds.items()})


class ChangedFolderError(InputError):
    def __init__(self) -> None:
        super().__init__("The run's folder has changed since it was opened; open it again")


class Part(Protocol):
    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the part's questions in the data set, and one array with a row for each."""


@dataclass(eq=False)
class Outputs:
    """Finds the part that holds each row's logits, descriptor, attention map or top answers.

    Attributes:
        positions: each row's place in the data set.
        part_of: each row's place in `parts`.
        find_again: gives the outputs as the folder now has them, after the same replies were saved over it.
    """

    positions: np.ndarray
    names: Sequence[str] = ()
    parts: Sequence[Part] = ()
    part_of: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    find_again: Callable[[], "Outputs"] | None = None

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, positions=self.positions[rows], part_of=self.part_of[rows] if self.parts else self.part_of)

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        try:
            return self._read(name, rows)
        except ChangedFolderError:
            if self.find_again is None:
                raise
            now = self.find_again()
            if ((places := pd.Index(now.positions).get_indexer(self.positions)) < 0).any():
                raise
            self.parts, self.part_of = now.parts, now.part_of[places]
            return self._read(name, rows)

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Read one part at a time, so that memory holds little more than the result."""
        if not len(rows):
            return self._read(name, np.zeros(1, dtype=np.int64))[:0]
        result = None
        for number, wanted in pd.Series(rows).groupby(self.part_of[rows]).indices.items():
            positions, values = self.parts[number].read_output(name)
            places = pd.Index(positions).get_indexer(self.positions[rows[wanted]])
            if (places < 0).any():
                raise ChangedFolderError
            if result is None:
                result = np.empty((len(rows), *values.shape[1:]), dtype=values.dtype)
            result[wanted] = values[places]
        assert result is not None
        return result


@dataclass(eq=False, slots=True)
class Answered:
    """The replies to some questions of one batch, with their kept outputs."""

    number: int
    positions: np.ndarray
    columns: dict[str, np.ndarray | Sequence[Any]]
    outputs: dict[str, np.ndarray] = field(default_factory=dict)

    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.positions, self.outputs[name]

    def only(self, chosen: np.ndarray) -> "Answered":
        """`chosen` has a flag for each of the positions."""
        columns = {name: list(compress(values, chosen)) for name, values in self.columns.items()}
        outputs = {name: values[chosen] for name, values in self.outputs.items()}
        return Answered(self.number, self.positions[chosen], dict(columns), outputs)


def stacked(batches: list[Answered]) -> tuple[pd.DataFrame, np.ndarray]:
    """The replies in the order given, and their positions."""
    sizes = np.array([len(batch.positions) for batch in batches], dtype=np.int64)
    names = dict.fromkeys(chain.from_iterable(batch.columns for batch in batches))
    columns = {name: _column(name, batches) for name in names}
    columns["batch"] = np.repeat(np.array([batch.number for batch in batches], dtype=np.int64), sizes)
    positions = np.concatenate([np.empty(0, dtype=np.int64), *(batch.positions for batch in batches)])
    return reply_table(columns, len(positions)), positions


def _column(name: str, batches: list[Answered]) -> np.ndarray | list[Any]:
    parts = [batch.columns[name] if name in batch.columns else [None] * len(batch.positions) for batch in batches]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays)
    return list(chain.from_iterable(parts))


def collected(batches: list[Answered]) -> tuple[pd.DataFrame, Outputs]:
    """The latest reply to each question, in the data set's order."""
    replies, positions = stacked(batches)
    positions, from_end = np.unique(positions[::-1], return_index=True)
    order = len(replies) - 1 - from_end
    part_of = np.repeat(np.arange(len(batches)), [len(batch.positions) for batch in batches] or 0)[order]
    names = list(batches[0].outputs) if batches else []
    return replies.iloc[order].reset_index(drop=True), Outputs(positions, names, batches, part_of)
