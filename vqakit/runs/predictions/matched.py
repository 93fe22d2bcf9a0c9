"""Predictions beside their questions, and how they are to be graded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.schema import Schema
from vqakit.scoring.protocol import Protocol


@dataclass(frozen=True, eq=False, kw_only=True)
class Matched:
    """Predictions, in the order of their questions.

    Attributes:
        positions: the places in `data` of the questions that are to have a row, in rising order.
        table: a row for each position. `reply` is missing where a question has none. It may also have `confidence`,
            `extraction` (the answer that the file's author read from the reply), `failed` and `cut` flags, and a
            server's `reasoning`, `prompt_tokens` and `reply_tokens`. `source_score` is the file's own score for a row,
            and `verdict` is the same where the protocol is to use it.
        model: its `name`, its `file`, and its `prompt` where the file shows it.
        served_model: the model's name as the file gives it.
        schema: how the predictions were read.
        where: names them in errors.
        total: the score that the file states for itself, as a fraction or in per cent.
        notes: what the summary should say about the file.
        protocol: the default, which follows the benchmark, the harness that wrote the file and its verdicts.
        raw: whether these are a chat model's raw replies, as in a harness's log, and not a submission as it stands.
    """

    data: Dataset
    positions: np.ndarray
    table: pd.DataFrame
    model: dict[str, Any]
    schema: Schema
    where: str
    served_model: str | None = None
    total: float | None = None
    notes: list[str] = field(default_factory=list)
    protocol: str | Protocol | Callable[[pd.DataFrame], Any] = ""
    raw: bool = False
