"""A run's tables as Parquet files. Each row carries its question's place in the data set.

Replies are stored in parts. A part has its kept outputs too, so one rename commits both.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.data.rows import COMPLEMENT
from vqakit.errors import InputError, name_some
from vqakit.io.atomic import replacing
from vqakit.io.files import DataFile
from vqakit.io.gc_pause import gc_paused
from vqakit.io.parquet_files import open_parquet
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.lazy_table import LONG_COLUMNS, MOST_TEXT_HELD, text_bytes_in
from vqakit.runs.store.replies import FAILED, ChangedFolderError, Outputs
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

PART_ROWS = 32768
PART_BYTES = 16 * 2**20
POSITION = "__position"
OUTPUT = "__output_"
# In a file's metadata, since Parquet's own sizes are those of the encoded text.
TEXT_BYTES = "text_bytes"
WRITING = {
    "compression": "zstd",
    "use_dictionary": ["answers.list.element", "reply", "status", "prediction"],
    "column_encoding": {POSITION: "DELTA_BINARY_PACKED"},
}
_NULLABLE_INTEGERS = ("batch", "prompt_tokens", "reply_tokens", COMPLEMENT)


def to_arrow(rows: pd.DataFrame, references: References | None = None) -> pa.Table:
    columns = {}
    for name in rows.columns:
        try:
            coded = references if name == "answers" else None
            columns[str(name)] = pa.array(rows[name], from_pandas=True) if coded is None else coded.to_arrow()
        except (pa.ArrowException, OverflowError):
            # A column that the user added may mix types.
            columns[str(name)] = pa.array(rows[name].astype("str"))
    return pa.table(columns)


def to_frame(table: pa.Table) -> pd.DataFrame:
    lists = [field.name for field in table.schema if pa.types.is_nested(field.type)]
    rows = table.drop_columns(lists).to_pandas(use_threads=False)
    for place, field in enumerate(table.schema):
        column = table[field.name]
        if field.name in lists:
            rows.insert(place, field.name, pd.Series(column.to_pylist(), dtype=object))
        elif pa.types.is_integer(field.type) and (field.name in _NULLABLE_INTEGERS or column.null_count):
            rows[field.name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    return rows


def to_questions(table: pa.Table) -> Questions:
    references = References.from_lists(table["answers"].combine_chunks())
    with gc_paused():
        rows = to_frame(table.drop_columns("answers"))
        rows.insert(table.column_names.index("answers"), "answers", pd.Series(references.to_lists(), dtype=object))
    return Questions(rows, references)


def with_positions(table: pa.Table, positions: np.ndarray) -> pa.Table:
    return table.append_column(POSITION, pa.array(positions, pa.int64()))


def write_table(path: Path, table: pa.Table, positions: np.ndarray, text_bytes: int = 0) -> None:
    import pyarrow.parquet as pq

    table = with_positions(table, positions).replace_schema_metadata({TEXT_BYTES: str(text_bytes)})
    with replacing(path) as temporary:
        pq.write_table(table, temporary, **WRITING)


@dataclass(frozen=True)
class Contents:
    """What was read of one file.

    Attributes:
        rows: with their positions.
        outputs, text_left: the names of the kept outputs, and of the columns of text that were not read.
    """

    rows: pa.Table
    outputs: list[str]
    text_left: list[str]
    text_bytes: int


def read_table(path: Path, required: tuple[str, ...], most_text: float = float("inf")) -> Contents:
    """The long text is left out if it takes more bytes than `most_text`."""
    with open_parquet(DataFile(path)) as parquet:
        names = parquet.schema_arrow.names
        if lacking := [name for name in (*required, POSITION) if name not in names]:
            raise InputError(f"{path} is not a part of a run: it lacks {name_some(lacking)}")
        text_bytes = int((parquet.metadata.metadata or {}).get(TEXT_BYTES.encode(), 0))
        text_left = [name for name in names if name in LONG_COLUMNS and text_bytes > most_text]
        wanted = [name for name in names if not name.startswith(OUTPUT) and name not in text_left]
        rows = parquet.read(wanted, use_threads=False).replace_schema_metadata()
    outputs = [name.removeprefix(OUTPUT) for name in names if name.startswith(OUTPUT)]
    return Contents(rows, outputs, text_left, text_bytes)


def rows_at(table: pa.Table, positions: np.ndarray) -> pa.Table:
    """The rows for these positions, without the column of positions; nulls where the table has none."""
    stored = table[POSITION].to_numpy()
    if not np.array_equal(stored, positions):
        places = pd.Index(stored).get_indexer(positions)
        table = table.take(pa.array(places, mask=places < 0))
    return table.drop_columns(POSITION)


def write_part(path: Path, replies: pd.DataFrame, positions: np.ndarray, outputs: Mapping[str, np.ndarray]) -> None:
    table = to_arrow(replies)
    for name, values in outputs.items():
        column = pa.FixedSizeListArray.from_arrays(values.reshape(-1), values[0].size)
        shape = {"shape": json.dumps(values.shape[1:])}
        table = table.append_column(pa.field(OUTPUT + name, column.type, metadata=shape), column)
    write_table(path, table, positions, text_bytes_in(replies))


class StoredPart:
    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name

    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        table = self.read_columns([OUTPUT + name])
        if table.num_columns < 2:
            raise ChangedFolderError
        shape = json.loads(table.schema.field(1).metadata[b"shape"])
        return table[0].to_numpy(), table[1].combine_chunks().flatten().to_numpy().reshape(-1, *shape)

    def read_columns(self, names: Sequence[str]) -> pa.Table:
        """The positions, and those of these columns that the part has."""
        if not (path := self._folder.path / self._name).exists():
            raise ChangedFolderError
        with open_parquet(DataFile(path)) as parquet:
            return parquet.read([POSITION, *names], use_threads=False).replace_schema_metadata()


@dataclass(frozen=True)
class StoredText:
    """The columns of long text that were left in a run's parts."""

    names: list[str]
    size: int
    parts: list[StoredPart]
    part_of: np.ndarray
    positions: np.ndarray

    def read(self, rows: np.ndarray) -> pd.DataFrame:
        if not len(rows):
            return pd.DataFrame({name: pd.Series(dtype="str") for name in self.names})
        pieces, places = [], []
        for number, wanted in pd.Series(rows).groupby(self.part_of[rows]).indices.items():
            part = self.parts[number].read_columns(self.names)
            pieces.append(rows_at(part, self.positions[rows[wanted]]))
            places.append(wanted)
        table = _in_order(pa.concat_tables(pieces, promote_options="permissive"), np.argsort(np.concatenate(places)))
        return to_frame(table).reindex(columns=self.names).astype("str")


def read_parts(
    folder: Folder, paths: Sequence[Path], required: tuple[str, ...]
) -> tuple[pa.Table, Outputs, StoredText | None]:
    """All stored rows, each question once and in the data set's order. A reply wins over a failed request."""
    if not paths:
        raise InputError(f"{folder.path} has no rows: its part files are missing")
    contents: list[Contents] = []
    text_bytes = 0
    for path in paths:
        contents.append(read_table(path, required, MOST_TEXT_HELD - text_bytes))
        text_bytes += contents[-1].text_bytes
    try:
        table = pa.concat_tables([each.rows for each in contents], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The parts in {folder.path} do not belong to one run: {error}") from error
    text_left: list[str] = []
    if text_bytes > MOST_TEXT_HELD:
        seen = {*table.column_names, *(name for each in contents for name in each.text_left)}
        text_left = [name for name in LONG_COLUMNS if name in seen]
        table = table.drop_columns([name for name in text_left if name in table.column_names])

    failed = table["status"].to_pandas().eq(FAILED) if "status" in required else np.zeros(len(table), dtype=bool)
    ranked = np.argsort(np.asarray(failed), kind="stable")
    positions, first = np.unique(table[POSITION].to_numpy()[ranked], return_index=True)
    order = ranked[first]
    part_of = np.repeat(np.arange(len(paths)), [len(each.rows) for each in contents])[order]
    parts = [StoredPart(folder, path.name) for path in paths]
    outputs = list(dict.fromkeys(name for each in contents for name in each.outputs))
    text = StoredText(text_left, text_bytes, parts, part_of, positions) if text_left else None
    return _in_order(table, order).drop_columns(POSITION), Outputs(positions, outputs, parts, part_of), text


def _in_order(table: pa.Table, order: np.ndarray) -> pa.Table:
    return table if np.array_equal(order, np.arange(len(table))) else table.take(order)
