"""The parts that hold a run's replies. A part has its kept outputs too, so one rename commits both."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.errors import InputError
from vqakit.io.files import DataFile
from vqakit.io.parquet_files import open_parquet
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.frames import OUTPUT, POSITION, read_table, to_arrow, write_table
from vqakit.runs.store.outputs import ChangedFolderError, Outputs

PART_ROWS = 8192
PART_BYTES = 16 * 2**20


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
    failed = table["status"].to_pandas().eq("failed") if "status" in required else np.zeros(len(table), dtype=bool)
    ranked = np.argsort(np.asarray(failed), kind="stable")
    positions, first = np.unique(table[POSITION].to_numpy()[ranked], return_index=True)
    if not np.array_equal(order := ranked[first], np.arange(len(table))):
        table = table.take(order)
    part_of = np.repeat(np.arange(len(paths)), [len(rows) for rows, _ in contents])[order]
    names = list(dict.fromkeys(name for _, part_names in contents for name in part_names))
    parts = [StoredPart(folder, path.name) for path in paths]
    return table.drop_columns(POSITION), Outputs(positions, names, parts, part_of)
