"""The Parquet parts of a stored run. A part holds whole rows and their kept outputs, so one rename commits both."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from vqakit.data.rows import COMPLEMENT, QUESTION_COLUMNS, RUN_COLUMNS
from vqakit.errors import InputError, name_some
from vqakit.io.atomic import replacing
from vqakit.io.files import DataFile
from vqakit.io.gc_pause import gc_paused
from vqakit.io.parquet_files import open_parquet
from vqakit.runs.store.outputs import Outputs
from vqakit.scoring.references import References

POSITION = "__position"
EMPTY_PART = "part-empty.parquet"
PART_ROWS = 8192
PART_BYTES = 16 * 2**20
_OUTPUT = "__output_"


def part_path(folder: Path, name: str) -> Path:
    return folder / f"part-{name}.parquet"


def rows_to_arrow(rows: pd.DataFrame, references: References) -> pa.Table:
    columns = {}
    for name in rows.columns:
        try:
            columns[str(name)] = references.to_arrow() if name == "answers" else pa.array(rows[name], from_pandas=True)
        except pa.ArrowException:
            # A column that the user added may mix types.
            columns[str(name)] = pa.array(rows[name].astype("str"))
    return pa.table(columns)


def write_part(path: Path, rows: pa.Table, positions: np.ndarray, outputs: Mapping[str, np.ndarray]) -> None:
    table = rows.append_column(POSITION, pa.array(positions, pa.int64()))
    for name, values in outputs.items():
        column = pa.FixedSizeListArray.from_arrays(values.reshape(-1), values[0].size)
        shape = {"shape": json.dumps(values.shape[1:])}
        table = table.append_column(pa.field(_OUTPUT + name, column.type, metadata=shape), column)
    with replacing(path) as temporary:
        pq.write_table(table, temporary, compression="zstd", use_dictionary=["answers.list.element", "prediction"])


class StoredPart:
    def __init__(self, path: Path) -> None:
        self.file = DataFile(path)

    def read_rows(self) -> tuple[pa.Table, list[str]]:
        """The rows with their positions, and the names of the outputs."""
        with open_parquet(self.file) as parquet:
            names = parquet.schema_arrow.names
            if lacking := [name for name in (*QUESTION_COLUMNS, *RUN_COLUMNS[:5], POSITION) if name not in names]:
                raise InputError(f"{self.file} is not a part of a run: it lacks {name_some(lacking)}")
            rows = parquet.read([name for name in names if not name.startswith(_OUTPUT)], use_threads=False)
        return rows, [name.removeprefix(_OUTPUT) for name in names if name.startswith(_OUTPUT)]

    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        with open_parquet(self.file) as parquet:
            table = parquet.read([POSITION, _OUTPUT + name], use_threads=False)
        if table.num_columns < 2:
            raise InputError(f"{self.file} has no {name!r}; the folder has changed since the run was opened")
        shape = json.loads(table.schema.field(1).metadata[b"shape"])
        return table[0].to_numpy(), table[1].combine_chunks().flatten().to_numpy().reshape(-1, *shape)


def read_parts(folder: Path) -> tuple[pd.DataFrame, References, Outputs]:
    """All stored rows, each question once and in the data set's order."""
    parts = [StoredPart(path) for path in sorted(folder.glob("part-*.parquet"))]
    contents = [part.read_rows() for part in parts]
    if not parts:
        raise InputError(f"{folder} has no rows: its part files are missing")
    try:
        table = pa.concat_tables([rows for rows, _ in contents], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The parts in {folder} do not belong to one run: {error}") from error
    positions, order = np.unique(table[POSITION].to_numpy(), return_index=True)
    if not np.array_equal(order, np.arange(len(table))):
        table = table.take(order)
    references = References.from_lists(table["answers"].combine_chunks())
    names = [name for name in table.column_names if name not in RUN_COLUMNS and name != POSITION]
    names += [name for name in RUN_COLUMNS if name in table.column_names]
    rows = table.select([name for name in names if name != "answers"]).to_pandas(use_threads=False)
    with gc_paused():
        rows.insert(names.index("answers"), "answers", pd.Series(references.to_lists(), dtype=object))
    for name in names:
        if pa.types.is_integer(table[name].type) and (name in ("batch", COMPLEMENT) or table[name].null_count):
            rows[name] = table[name].to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    sizes: Sequence[int] = [len(part_rows) for part_rows, _ in contents]
    part_of = np.repeat(np.arange(len(parts)), sizes)[order]
    output_names = list(dict.fromkeys(name for _, part_names in contents for name in part_names))
    return rows, references, Outputs(positions, output_names, parts, part_of)
