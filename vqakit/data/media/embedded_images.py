"""Images that are held inside a table: in a DataFrame's cells, in Parquet or Arrow, or as base64 in a TSV."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from vqakit.data.media.images import Fact, ImageStore, Size, encoded_image, upright_rgb
from vqakit.data.media.parquet_images import ImageFacts, ImageSpool, ParquetImages, Place
from vqakit.errors import InputError
from vqakit.io.cells import Columns
from vqakit.io.files import DataFile, content_digest, file_stamp
from vqakit.io.parquet_files import (
    holds_bytes,
    is_list_type,
    open_arrow,
    open_parquet,
    refuse_oversized_group,
    streamed_group,
)

_SHORTEST_BASE64 = 60
# How JPEG, PNG, WebP, GIF, BMP and TIFF files begin.
_BASE64_IMAGE = re.compile(
    rf"(data:image/\w+;base64,)?(/9j/|iVBO|UklG|R0lG|Qk|SUkq|TU0A)[A-Za-z0-9+/]{{{_SHORTEST_BASE64}}}"
)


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
    return isinstance(cell, StoredImage) or hasattr(cell, "convert") or encoded_image(cell) is not None


def has_image(cells: list[Any]) -> bool:
    """Whether any cell is one. Names of files are too short to need a look at each."""
    if set(map(type, cells)) == {str} and max(map(len, cells)) < _SHORTEST_BASE64:
        return False
    return any(map(is_image, cells))


def number_by_content(cells: Iterable[Any]) -> list[int]:
    """Give equal images one number, so that their questions are batched and clustered together."""
    cells = list(cells)
    in_parquet = _parquet_facts(cells, keep=False)
    seen: dict[str, int] = {}
    numbers = []
    for place, cell in enumerate(cells):
        digest = in_parquet[place].digest if place in in_parquet else content_digest(_content(cell) or b"")
        numbers.append(seen.setdefault(digest, len(seen)))
    return numbers


class EmbeddedImages(ImageStore):
    """Reads an image from the first cell that has its id."""

    def __init__(self, cells: list[Any], image_ids: pd.Series, where: str) -> None:
        self.where = where
        first = image_ids.reset_index(drop=True).drop_duplicates()
        # As text, so that "42" finds 42.
        self._cells = {str(image_id): cells[place] for place, image_id in first.items()}

    def __str__(self) -> str:
        return self.where

    def read_bytes(self, image_id: Any) -> bytes:
        cell: Any = _fetched(self._cells.get(str(image_id)))
        if hasattr(cell, "convert"):
            buffer = io.BytesIO()
            upright_rgb(cell).save(buffer, "BMP")
            return buffer.getvalue()
        try:
            content = encoded_image(cell)
        except ValueError as error:
            raise InputError(f"Image {image_id} in {self.where} is not valid base64: {error}") from error
        if not content:
            raise InputError(f"Image {image_id} is not in {self.where}, or its cell is damaged")
        return content

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        image_ids = list(image_ids)
        cells = [self._cells.get(str(image_id)) for image_id in image_ids]
        holders = {cell.holder for cell in cells if isinstance(cell, StoredImage)}
        files = {holder: holder.stamp() for holder in holders}
        stamps = []
        for image_id, cell in zip(image_ids, cells, strict=True):
            if isinstance(cell, StoredImage) and files[cell.holder]:
                stamps.append(f"{files[cell.holder]}:{tuple(cell.place)}")
            else:
                stamps += super().digests([image_id])
        return stamps

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        return self._describe(list(image_ids), attrgetter("digest"), super().digests)

    def sizes(self, image_ids: Iterable[Any]) -> list[Size]:
        return self._describe(list(image_ids), attrgetter("size"), super().sizes)

    def expect(self, image_ids: Iterable[Any]) -> None:
        _parquet_facts([self._cells.get(str(image_id)) for image_id in image_ids], keep=True)

    def _describe(
        self, image_ids: list[Any], pick: Callable[[ImageFacts], Fact], read: Callable[[list[Any]], list[Fact]]
    ) -> list[Fact]:
        """A Parquet file describes all its images in one pass. Any others are `read` one by one."""
        in_parquet = _parquet_facts([self._cells.get(str(image_id)) for image_id in image_ids], keep=True)
        others = iter(read([image_id for place, image_id in enumerate(image_ids) if place not in in_parquet]))
        return [pick(in_parquet[place]) if place in in_parquet else next(others) for place in range(len(image_ids))]


def _parquet_facts(cells: list[Any], *, keep: bool) -> dict[int, ImageFacts]:
    """The facts of the images that lie in Parquet files, by their positions among the cells."""
    by_file: dict[ParquetImages, list[int]] = defaultdict(list)
    for position, cell in enumerate(cells):
        if isinstance(cell, StoredImage) and isinstance(cell.holder, ParquetImages):
            by_file[cell.holder].append(position)
    facts: dict[int, ImageFacts] = {}
    for file, positions in by_file.items():
        facts.update(zip(positions, file.facts([cells[at].place for at in positions], keep=keep), strict=True))
    return facts


def _fetched(cell: Any) -> Any:
    return cell.holder.read(cell.place) if isinstance(cell, StoredImage) else cell


def _content(cell: Any) -> bytes | None:
    if hasattr(cell := _fetched(cell), "convert"):
        image = upright_rgb(cell)
        return f"{image.size}".encode() + image.tobytes()
    return cell.encode(errors="replace") if isinstance(cell, str) else encoded_image(cell)


class _ArrowHolder:
    def __init__(self, table: pa.Table, file: DataFile | None) -> None:
        self.table, self.file = table, file

    def __getstate__(self) -> dict[str, Any]:
        return {"table": None if self.file else self.table, "file": self.file}

    def stamp(self) -> str | None:
        return file_stamp(self.file.path) if self.file else None

    def read(self, place: Place) -> Any:
        if self.table is None and self.file:
            with open_arrow(self.file) as table:
                self.table = table
        cell = self.table[place.column][place.row]
        return (cell if place.item is None else cell[place.item]).as_py()


def parquet_image_columns(file: DataFile, spool: ImageSpool) -> Columns:
    """Where the images have names, only those are read. They show where a row has no image or several."""
    with open_parquet(file) as parquet:
        schema = parquet.schema_arrow
        group_rows = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
        leaves = [leaf.path for leaf in parquet.schema if leaf.name == "path"]
        names = [field.name for field in schema if holds_bytes(field) or _holds_base64(file, field)]
        holder = ParquetImages(file, names, group_rows, spool)
        columns: Columns = {}
        for name in names:
            paths = [leaf for leaf in leaves if leaf.startswith(f"{name}.")]
            cells: list[Any] = []
            for group in range(len(group_rows)):
                if paths:
                    refuse_oversized_group(file, parquet, group)
                    parts = parquet.read_row_group(group, columns=paths, use_threads=False)[name].chunks
                else:
                    parts = (batch[name] for batch in streamed_group(file, group, [name]))
                cells += _cells(parts, holder, group, name)
            columns[name] = _records_if_only_named(holder, cells) if paths else cells
    return columns


def _holds_base64(file: DataFile, field: pa.Field) -> bool:
    if field.name.lower() not in ("image", "bytes") or field.type not in (pa.string(), pa.large_string()):
        return False
    first = next(streamed_group(file, 0, [field.name]), None)
    return first is not None and all(map(is_image, first[0][:8].to_pylist()))


def arrow_image_columns(table: pa.Table, file: DataFile | None) -> Columns:
    table = table.select([field.name for field in table.schema if holds_bytes(field)])
    holder = _ArrowHolder(table, file)
    columns: Columns = {}
    for name in table.column_names:
        cells = _cells(table[name].chunks, holder, 0, name)
        first = _first_image(cells)
        columns[name] = _mapped(cells, holder.read) if first and _is_only_named(holder.read(first.place)) else cells
    return columns


def _cells(parts: Iterable[pa.Array], holder: ImageHolder, group: int, name: str) -> list[Any]:
    cells: list[Any] = []
    for part in parts:
        listed = is_list_type(part.type)
        for row, cell in enumerate(part if listed else part.is_valid().to_pylist(), len(cells)):
            if listed:
                items = [item for item, image in enumerate(cell) if image.is_valid] if cell.is_valid else []
                cells.append([StoredImage(holder, Place(group, row, name, item)) for item in items])
            else:
                cells.append(StoredImage(holder, Place(group, row, name, None)) if cell else None)
    return cells


def _records_if_only_named(holder: ParquetImages, cells: list[Any]) -> list[Any]:
    """A column whose first image has a path in place of its bytes is one of file names."""
    if (first := _first_image(cells)) is None:
        return cells
    record = next((cell.as_py() for place, cell in holder.cells(first.place.group) if place == first.place), None)
    if not _is_only_named(record):
        return cells
    records = {
        place: cell.as_py()
        for group in range(len(holder.group_rows))
        for place, cell in holder.cells(group)
        if place.column == first.place.column
    }
    return _mapped(cells, records.get)


def _is_only_named(record: Any) -> bool:
    return isinstance(record, dict) and bool(record.get("path")) and not record["bytes"]


def _first_image(cells: list[Any]) -> StoredImage | None:
    first = next(filter(None, cells), None)
    return first[0] if isinstance(first, list) else first


def _mapped(cells: list[Any], read: Callable[[Place], Any]) -> list[Any]:
    return [_mapped(cell, read) if isinstance(cell, list) else cell and read(cell.place) for cell in cells]
