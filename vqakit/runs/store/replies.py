"""The table of replies: all that a model said and cost, and nothing of how it was graded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vqakit.runs.store.outputs import Outputs

OK, UNREAD, CUT, FAILED = "ok", "unread", "cut", "failed"
ALWAYS = {"reply": "str", "status": "str", "confidence": "float64", "cost": "float64", "batch": "Int64"}
# `failure` says why there is no reply, or no answer in it. `extraction` is the answer that the replies' own source
# read. A stamp and a digest tell if the media have changed.
SOMETIMES = {
    "extraction": "str",
    "failure": "str",
    "reasoning": "str",
    "prompt_tokens": "Int64",
    "reply_tokens": "Int64",
    "latency": "float64",
    **{f"{media}_{mark}": "str" for media in ("images", "features") for mark in ("stamp", "digest")},
}


def reply_table(columns: Mapping[str, Any], size: int) -> pd.DataFrame:
    """Give the columns their types and order, and fill in those that every run has."""
    given = {"status": OK} | dict(columns)
    kinds = ALWAYS | {name: kind for name, kind in SOMETIMES.items() if name in columns}
    index = pd.RangeIndex(size)
    return pd.DataFrame({name: pd.Series(given.get(name), index=index, dtype=kind) for name, kind in kinds.items()})


@dataclass(eq=False)
class Answered:
    """The replies to some questions of one batch, with their kept outputs."""

    number: int
    positions: np.ndarray
    columns: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray] = field(default_factory=dict)

    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.positions, self.outputs[name]


def stacked(batches: list[Answered]) -> tuple[pd.DataFrame, np.ndarray]:
    """The replies in the order given, and their positions."""
    sizes = np.array([len(batch.positions) for batch in batches], dtype=np.int64)
    columns = {
        name: np.concatenate([batch.columns.get(name, np.full(len(batch.positions), None)) for batch in batches])
        for name in dict.fromkeys(name for batch in batches for name in batch.columns)
    }
    columns["batch"] = np.repeat(np.array([batch.number for batch in batches], dtype=np.int64), sizes)
    positions = np.concatenate([np.empty(0, dtype=np.int64), *(batch.positions for batch in batches)])
    return reply_table(columns, len(positions)), positions


def collected(batches: list[Answered]) -> tuple[pd.DataFrame, Outputs]:
    """The latest reply to each question, in the data set's order."""
    replies, positions = stacked(batches)
    positions, from_end = np.unique(positions[::-1], return_index=True)
    order = len(replies) - 1 - from_end
    part_of = np.repeat(np.arange(len(batches)), [len(batch.positions) for batch in batches] or 0)[order]
    names = list(batches[0].outputs) if batches else []
    return replies.iloc[order].reset_index(drop=True), Outputs(positions, names, batches, part_of)
