"""Images in the columns of Parquet and Arrow tables, as cells that are read when they are wanted."""

from typing import Any

import pyarrow as pa

from vqakit.data.media.embedded_images import ImageHolder, StoredImage
from vqakit.errors import InputError
from vqakit.io.arrow_columns import holds_bytes, is_list_type, open_arrow
from vqakit.io.cells import Columns
from vqakit.io.files import DataFile, refuse_oversized
from vqakit.io.parquet_files import open_parquet
from vqakit.io.stamps import file_stamp


class _ParquetHolder:
    """Parquet is read a row group at a time, so the last one is kept: its neighbours are usually wanted next.

    The shards of a data set share `last`, so that one group is held in all, and not one for each shard.
    """

    def __init__(self, file: DataFile, names: list[str], sizes: list[int], last: dict[Any, Any]) -> None:
        self.file, self.names, self.sizes, self.last = file, names, sizes, last

    def stamp(self) -> str:
        return file_stamp(self.file.path)

    def read(self, place: tuple[int, int, str, int | None]) -> Any:
        group, row, name, item = place
        key, table = self.last.get("group", (None, None))
        if key != (self.file, group):
            self.last["group"] = (self.file, group), (table := self._read_group(group))
        return _item(table[name][row], item)

    def _read_group(self, group: int) -> pa.Table:
        with open_parquet(self.file) as parquet:
            refuse_oversized(f"A row group of {self.file}", parquet.metadata.row_group(group).total_byte_size)
            table = parquet.read_row_group(group, columns=self.names, use_threads=False)
        if table.num_rows != self.sizes[group] or table.column_names != self.names:
            raise InputError(f"{self.file}: its images are damaged, or have changed since the data set was loaded")
        return table


class LastRowGroup(dict[Any, Any]):
    """Is empty again when it is sent to another process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class _ArrowHolder:
    def __init__(self, table: pa.Table, file: DataFile | None) -> None:
        self.table, self.file = table, file

    def __getstate__(self) -> dict[str, Any]:
        return {"table": None if self.file else self.table, "file": self.file}

    def stamp(self) -> str | None:
        return file_stamp(self.file.path) if self.file else None

    def read(self, place: tuple[int, int, str, int | None]) -> Any:
        if self.table is None and self.file:
            with open_arrow(self.file) as table:
                self.table = table
        _, row, name, item = place
        return _item(self.table[name][row], item)


def parquet_image_columns(file: DataFile, last: LastRowGroup) -> Columns:
    """Only the images' names are read, which show where a row has none or several."""
    with open_parquet(file) as parquet:
        fields = [field for field in parquet.schema_arrow if holds_bytes(field)]
        sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
        holder = _ParquetHolder(file, [field.name for field in fields], sizes, last)
        leaves = [leaf.path for leaf in parquet.schema if leaf.name == "path"]
        columns: Columns = {}
        for field in fields:
            paths = [leaf for leaf in leaves if leaf.startswith(f"{field.name}.")] or [field.name]
            cells = columns[field.name] = []
            for group in range(len(sizes)):
                refuse_oversized(f"A row group of {file}", parquet.metadata.row_group(group).total_byte_size)
                column = parquet.read_row_group(group, columns=paths, use_threads=False)[field.name]
                cells += _cells(column, holder, group, field.name)
    return {name: _names_if_empty(cells) for name, cells in columns.items()}


def arrow_image_columns(table: pa.Table, file: DataFile | None) -> Columns:
    table = table.select([field.name for field in table.schema if holds_bytes(field)])
    holder = _ArrowHolder(table, file)
    return {name: _names_if_empty(_cells(table[name], holder, 0, name)) for name in table.column_names}


def _item(cell: pa.Scalar, item: int | None) -> Any:
    return (cell if item is None else cell[item]).as_py()


def _cells(column: pa.ChunkedArray, holder: ImageHolder, group: int, name: str) -> list[Any]:
    if not is_list_type(column.type):
        filled = enumerate(column.is_valid().to_pylist())
        return [StoredImage(holder, (group, row, name, None)) if flag else None for row, flag in filled]
    return [
        [StoredImage(holder, (group, row, name, item)) for item, image in enumerate(images) if image.is_valid]
        if images.is_valid
        else []
        for row, images in enumerate(column)
    ]


def _names_if_empty(cells: list[Any]) -> list[Any]:
    """A column whose first image has a path in place of its bytes is one of file names."""

    def record(cell: Any) -> Any:
        return [record(item) for item in cell] if isinstance(cell, list) else cell and cell.holder.read(cell.place)

    first = record(next(filter(None, cells), None))
    first = first[0] if isinstance(first, list) else first
    return list(map(record, cells)) if isinstance(first, dict) and first.get("path") and not first["bytes"] else cells
