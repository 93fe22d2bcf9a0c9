"""A run's tables as Parquet files. Each row carries its question's place in the data set.

Replies are stored in parts. A part has its kept outputs too, so one rename commits both.
"""

import json
from collections.abc import Mapping, Sequence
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
from vqakit.runs.store.replies import FAILED, ChangedFolderError, Outputs
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

PART_ROWS, PART_BYTES = 8192, 16 * 2**20
POSITION = "__position"
OUTPUT = "__output_"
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
    for field in table.schema:
        column = table[field.name]
        if field.name in lists:
            rows[field.name] = pd.Series(column.to_pylist(), dtype=object)
        elif pa.types.is_integer(field.type) and (field.name in _NULLABLE_INTEGERS or column.null_count):
            rows[field.name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    return rows[table.column_names]


def to_questions(table: pa.Table) -> Questions:
    references = References.from_lists(table["answers"].combine_chunks())
    with gc_paused():
        rows = to_frame(table.drop_columns("answers"))
        rows.insert(table.column_names.index("answers"), "answers", pd.Series(references.to_lists(), dtype=object))
    return Questions(rows, references)


def write_table(path: Path, table: pa.Table, positions: np.ndarray) -> None:
    import pyarrow.parquet as pq

    with replacing(path) as temporary:
        pq.write_table(
            table.append_column(POSITION, pa.array(positions, pa.int64())),
            temporary,
            compression="zstd",
            use_dictionary=["answers.list.element", "reply", "status", "prediction"],
            column_encoding={POSITION: "DELTA_BINARY_PACKED"},
        )


def read_table(path: Path, required: tuple[str, ...]) -> tuple[pa.Table, list[str]]:
    """The rows with their positions, and the names of the outputs that lie beside them."""
    with open_parquet(DataFile(path)) as parquet:
        names = parquet.schema_arrow.names
        if lacking := [name for name in (*required, POSITION) if name not in names]:
            raise InputError(f"{path} is not a part of a run: it lacks {name_some(lacking)}")
        rows = parquet.read([name for name in names if not name.startswith(OUTPUT)], use_threads=False)
    return rows, [name.removeprefix(OUTPUT) for name in names if name.startswith(OUTPUT)]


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
    write_table(path, table, positions)


class StoredPart:
    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name

    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if not (path := self._folder.path / self._name).exists():
            raise ChangedFolderError
        with open_parquet(DataFile(path)) as parquet:
            table = parquet.read([POSITION, OUTPUT + name], use_threads=False)
        if table.num_columns < 2:
            raise ChangedFolderError
        shape = json.loads(table.schema.field(1).metadata[b"shape"])
        return table[0].to_numpy(), table[1].combine_chunks().flatten().to_numpy().reshape(-1, *shape)


def read_parts(folder: Folder, paths: Sequence[Path], required: tuple[str, ...]) -> tuple[pa.Table, Outputs]:
    """All stored rows, each question once and in the data set's order. A reply wins over a failed request."""
    contents = [read_table(path, required) for path in paths]
    if not contents:
        raise InputError(f"{folder.path} has no rows: its part files are missing")
    try:
        table = pa.concat_tables([rows for rows, _ in contents], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The parts in {folder.path} do not belong to one run: {error}") from error
    failed = table["status"].to_pandas().eq(FAILED) if "status" in required else np.zeros(len(table), dtype=bool)
    ranked = np.argsort(np.asarray(failed), kind="stable")
    positions, first = np.unique(table[POSITION].to_numpy()[ranked], return_index=True)
    if not np.array_equal(order := ranked[first], np.arange(len(table))):
        table = table.take(order)
    part_of = np.repeat(np.arange(len(paths)), [len(rows) for rows, _ in contents])[order]
    names = list(dict.fromkeys(name for _, part_names in contents for name in part_names))
    parts = [StoredPart(folder, path.name) for path in paths]
    return table.drop_columns(POSITION), Outputs(positions, names, parts, part_of)
