"""A run's grades in one Parquet file. Where answers are as long as their replies, they pass through in pieces."""

import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.io.atomic import replacing
from vqakit.runs.store.lazy_table import LONG_COLUMNS, MOST_TEXT_HELD, LazyTable, text_bytes_in
from vqakit.runs.store.tables import (
    POSITION,
    TEXT_BYTES,
    WRITING,
    read_table,
    to_arrow,
    to_frame,
    with_positions,
    write_table,
)

GRADE_COLUMNS = ("prediction", "score", "unread", "extracted")


def read_grades(path: Path) -> tuple[LazyTable, np.ndarray]:
    """The grades, and the positions of their questions."""
    contents = read_table(path, GRADE_COLUMNS, MOST_TEXT_HELD)
    if contents.text_left:
        return _OpenGrades(path.open("rb")).table()
    return LazyTable(to_frame(contents.rows.drop_columns(POSITION))), contents.rows[POSITION].to_numpy()


def write_grades(path: Path, grades: LazyTable, positions: np.ndarray) -> None:
    if not grades.on_disk:
        write_table(path, to_arrow(grades.held), positions, text_bytes_in(grades.held))
        return
    with replacing(path) as temporary, temporary.open("wb") as file:
        _write_pieces(file, ((grades.rows(rows), positions[rows]) for rows in grades.chunks()))


def set_aside(pieces: Iterable[tuple[pd.DataFrame, np.ndarray]]) -> LazyTable:
    """Grades that are made a piece at a time, with their text in a temporary file."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the table)
    _write_pieces(file, pieces)
    return _OpenGrades(file).table()[0]


def _write_pieces(file: IO[bytes], pieces: Iterable[tuple[pd.DataFrame, np.ndarray]]) -> None:
    import pyarrow.parquet as pq

    writer, text_bytes = None, 0
    for grades, positions in pieces:
        table = with_positions(to_arrow(grades), positions)
        writer = writer or pq.ParquetWriter(file, table.schema, **WRITING)
        writer.write_table(table)
        text_bytes += text_bytes_in(grades)
    assert writer is not None
    writer.add_key_value_metadata({TEXT_BYTES: str(text_bytes)})
    writer.close()


class _OpenGrades:
    """The file stays open, so its text still fits the scores after another call has graded the folder again."""

    def __init__(self, file: IO[bytes]) -> None:
        import pyarrow.parquet as pq

        weakref.finalize(self, file.close)
        self._parquet = pq.ParquetFile(file)
        self._one_reader = threading.Lock()
        self._names = [name for name in self._parquet.schema_arrow.names if name != POSITION]
        self._long_names = [name for name in self._names if name in LONG_COLUMNS]
        sizes = [self._parquet.metadata.row_group(group).num_rows for group in range(self._parquet.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])

    def table(self) -> tuple[LazyTable, np.ndarray]:
        short_names = [name for name in self._names if name not in self._long_names]
        short = self._parquet.read([*short_names, POSITION], use_threads=False)
        text_bytes = int(self._parquet.metadata.metadata[TEXT_BYTES.encode()])
        grades = LazyTable(to_frame(short.drop_columns(POSITION)), self._read_text, self._names, text_bytes)
        return grades, short[POSITION].to_numpy()

    def _read_text(self, rows: np.ndarray) -> pd.DataFrame:
        groups = np.searchsorted(self._starts, rows, side="right") - 1
        pieces = [self._parquet.schema_arrow.empty_table().select(self._long_names)]
        for group in np.unique(groups):
            with self._one_reader:
                text = self._parquet.read_row_group(group, self._long_names, use_threads=False)
            pieces.append(text.take(rows[groups == group] - self._starts[group]))
        table = pa.concat_tables(pieces)
        if (np.diff(groups) < 0).any():
            table = table.take(np.argsort(np.argsort(groups, kind="stable")))
        return to_frame(table)
