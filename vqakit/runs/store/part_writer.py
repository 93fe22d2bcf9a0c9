"""Collecting a validation's finished batches into a Run, in memory or in a folder."""

import threading
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.data.dataset import Dataset
from vqakit.runs.run import Run
from vqakit.runs.store.header import Header
from vqakit.runs.store.outputs import Outputs
from vqakit.runs.store.parts import EMPTY_PART, PART_BYTES, PART_ROWS, part_path, rows_to_arrow, write_part
from vqakit.scoring.references import References

_FLUSH_SECONDS = 1.0


@dataclass(eq=False)
class Answered:
    """One finished batch. `columns` holds `prediction`, `score`, `confidence`, `cost` and perhaps `raw_prediction`."""

    number: int
    positions: np.ndarray
    columns: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray] = field(default_factory=dict)

    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.positions, self.outputs[name]


def answer_columns(batches: list[Answered]) -> pd.DataFrame:
    def joined(name: str, kind: type) -> np.ndarray:
        columns = [batch.columns.get(name, np.full(len(batch.positions), None)) for batch in batches]
        return np.concatenate([np.empty(0, dtype=kind), *columns])

    numbers = np.repeat([batch.number for batch in batches], [len(batch.positions) for batch in batches] or 0)
    columns = {
        "prediction": pd.Series(joined("prediction", object), dtype="str"),
        **{name: joined(name, float) for name in ("score", "confidence", "cost")},
        "batch": pd.Series(numbers, dtype="Int64"),
    }
    if any("raw_prediction" in batch.columns for batch in batches):
        columns["raw_prediction"] = pd.Series(joined("raw_prediction", object), dtype="str")
    return pd.DataFrame(columns)


def positions_of(batches: list[Answered]) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype=np.int64), *(batch.positions for batch in batches)])


def run_from_batches(batches: list[Answered], header: Header, data: Dataset, references: References) -> Run:
    positions = positions_of(batches)
    order = np.argsort(positions)
    answers = answer_columns(batches).iloc[order].reset_index(drop=True)
    rows = data.rows.iloc[positions[order]].reset_index(drop=True).assign(**answers)
    part_of = np.repeat(np.arange(len(batches)), [len(batch.positions) for batch in batches] or 0)[order]
    kept = Outputs(positions[order], list(batches[0].outputs) if batches else [], batches, part_of)
    return Run(rows, header, references if len(rows) == len(data) else references.take(positions[order]), kept, data)


class PartWriter:
    """Puts finished batches on disk within a second or so, however long the next batch takes.

    The newest part is written again as it grows, so a slow run of many hours still ends with few files.
    """

    def __init__(self, folder: Path, data: Dataset, references: References) -> None:
        # A name of its own keeps this writer's parts apart from those of other ranks and of earlier jobs.
        self._folder, self._name, self._part = folder, uuid.uuid4().hex[:12], 0
        self._questions = rows_to_arrow(data.rows, references)
        self._batches: list[Answered] = []
        self._written = self._rows = self._bytes = 0
        self._failure: Exception | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._flush_regularly, name="vqakit writer", daemon=True)
        self._thread.start()

    def add(self, batch: Answered) -> None:
        with self._lock:
            self._batches.append(batch)
            self._rows += len(batch.positions)
            self._bytes += sum(values.nbytes for values in batch.outputs.values())
            if self._failure is not None:
                raise self._failure
            if self._rows >= PART_ROWS or self._bytes >= PART_BYTES:
                self._flush()
                self._part, self._batches = self._part + 1, []
                self._written = self._rows = self._bytes = 0

    def flush(self) -> None:
        with self._lock:
            self._flush()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.flush()

    def _flush_regularly(self) -> None:
        try:
            while not self._closing.wait(_FLUSH_SECONDS):
                self.flush()
        except Exception as error:  # raised again by `add`, in the thread that can report it
            self._failure = error

    def _flush(self) -> None:
        if self._written < len(self._batches):
            _write_batches(part_path(self._folder, f"{self._name}-{self._part:05d}"), self._questions, self._batches)
            self._written = len(self._batches)


def write_empty_part(folder: Path, data: Dataset, references: References) -> None:
    """Record the columns, so that the folder opens before any batch has finished."""
    _write_batches(folder / EMPTY_PART, rows_to_arrow(data.rows, references), [])


def _write_batches(path: Path, questions: pa.Table, batches: list[Answered]) -> None:
    positions = positions_of(batches)
    rows = questions.take(positions)
    for name, column in answer_columns(batches).items():
        rows = rows.append_column(name, pa.array(column, from_pandas=True))
    names = batches[0].outputs if batches else ()
    write_part(path, rows, positions, {name: np.concatenate([b.outputs[name] for b in batches]) for name in names})
