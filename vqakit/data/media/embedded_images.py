"""Images that are held inside a table: in a DataFrame's cells, in Parquet or Arrow, or as base64 in a TSV."""

import base64
import hashlib
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.data.media.images import ImageStore, upright_rgb
from vqakit.errors import InputError
from vqakit.io.cells import Columns, locate
from vqakit.io.files import MISSING, DataFile, file_stamp, refuse_oversized
from vqakit.io.parquet_files import holds_bytes, is_list_type, open_arrow, open_parquet

# How JPEG, PNG, WebP, GIF, BMP and TIFF files begin.
_BASE64_IMAGE = re.compile(r"(data:image/\w+;base64,)?(/9j/|iVBO|UklG|R0lG|Qk|SUkq|TU0A)[A-Za-z0-9+/]{60}")


class ImageHolder(Protocol):
    """A file that has images in its rows. `stamp` changes whenever the file does, and is None without a file."""

    def read(self, place: Any) -> Any: ...

    def stamp(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class StoredImage:
    """A cell that stands for an image, which stays in its file until it is wanted."""

    holder: ImageHolder
    place: Any


def is_image(cell: Any) -> bool:
    """Whether a cell holds an image itself, and not the name of one."""
    if isinstance(cell, str):
        return _BASE64_IMAGE.match(cell) is not None
    return isinstance(cell, StoredImage) or hasattr(cell, "convert") or _image_bytes(cell) is not None


def number_by_content(cells: Iterable[Any]) -> list[int]:
    """Give equal images one number, so that their questions are batched and clustered together."""
    seen: dict[bytes, int] = {}
    return [seen.setdefault(hashlib.sha256(_content(cell) or b"").digest(), len(seen)) for cell in cells]


class EmbeddedImages(ImageStore):
    """Reads an image from the first cell that has its id."""

    def __init__(self, cells: list[Any], image_ids: pd.Series, where: str) -> None:
        self.where = where
        first = image_ids.reset_index(drop=True).drop_duplicates()
        self._ids, self._cells = pd.Index(first), [cells[place] for place in first.index]

    def __str__(self) -> str:
        return self.where

    def read_bytes(self, image_id: Any) -> bytes:
        place = locate([image_id], self._ids)[0]
        cell = None if place < 0 else _fetched(self._cells[place])
        if isinstance(cell, str):
            try:
                return base64.b64decode(cell.rpartition("base64,")[2])
            except ValueError as error:
                raise InputError(f"Image {image_id} in {self.where} is not valid base64: {error}") from error
        if hasattr(cell, "convert"):
            buffer = io.BytesIO()
            upright_rgb(cell).save(buffer, "BMP")  # type: ignore[arg-type]
            return buffer.getvalue()
        if not (content := _image_bytes(cell)):
            raise InputError(f"Image {image_id} is not in {self.where}")
        return content

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        image_ids = list(image_ids)
        holders = {cell.holder for cell in self._cells if isinstance(cell, StoredImage)}
        files = {holder: holder.stamp() for holder in holders}
        if not all(isinstance(cell, StoredImage) for cell in self._cells) or None in files.values():
            return self.digests(image_ids)
        cells = (self._cells[place] if place >= 0 else None for place in locate(image_ids, self._ids))
        return [f"{files[cell.holder]}:{cell.place}" if cell else MISSING for cell in cells]

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        # In the file's order, so that each row group is read once.
        image_ids = list(image_ids)
        order = np.argsort(locate(image_ids, self._ids))
        digests = super().digests(image_ids[place] for place in order)
        return [digests[place] for place in np.argsort(order)]


def _fetched(cell: Any) -> Any:
    return cell.holder.read(cell.place) if isinstance(cell, StoredImage) else cell


def _content(cell: Any) -> bytes | None:
    if hasattr(cell := _fetched(cell), "convert"):
        image = upright_rgb(cell)
        return f"{image.size}".encode() + image.tobytes()
    return cell.encode(errors="replace") if isinstance(cell, str) else _image_bytes(cell)


def _image_bytes(cell: Any) -> bytes | None:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else None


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
        fields = [field for field in parquet.schema_arrow if holds_bytes(field) or _holds_base64(parquet, field)]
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


def _holds_base64(parquet: Any, field: pa.Field) -> bool:
    if field.name.lower() not in ("image", "bytes") or field.type not in (pa.string(), pa.large_string()):
        return False
    first = next(parquet.iter_batches(batch_size=8, columns=[field.name], use_threads=False), None)
    return first is not None and all(map(is_image, first[0].to_pylist()))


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
