"""Images that are held inside a table: in a DataFrame's cells, in Parquet, or as base64 in a TSV."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.images import ImageStore, upright_rgb
from vqakit.errors import InputError
from vqakit.io.cells import as_ids, locate
from vqakit.io.files import DataFile, refuse_oversized
from vqakit.io.stamps import file_stamp
from vqakit.io.table_files import split_lines

# How JPEG, PNG, WebP, GIF, BMP and TIFF files begin.
_BASE64_IMAGE = re.compile(r"(\[')?(data:image/\w+;base64,)?(/9j/|iVBO|UklG|R0lG|Qk|SUkq|TU0A)[A-Za-z0-9+/]{60}")


def is_image(cell: Any) -> bool:
    """Whether a cell holds an image itself, and not the name of one."""
    if isinstance(cell, str):
        return _BASE64_IMAGE.match(cell) is not None
    return hasattr(cell, "convert") or image_bytes(cell) is not None


def number_by_content(contents: Iterable[bytes | None]) -> list[int]:
    """Give equal images one number, so that their questions are batched and clustered together."""
    seen: dict[bytes, int] = {}
    return [seen.setdefault(hashlib.sha256(content or b"").digest(), len(seen)) for content in contents]


class _ImagesInRows(ImageStore):
    """Reads an image from the first row that has its id."""

    def __init__(self, image_ids: Any, where: str) -> None:
        self.where = where
        self.image_ids = as_ids(image_ids, f"{where}: the image id", allow_empty=True)
        self._first = self.image_ids.drop_duplicates()

    def __str__(self) -> str:
        return self.where

    def read_bytes(self, image_id: Any) -> bytes:
        place = locate([image_id], self._first)[0]
        content = None if place < 0 else self._read_row(int(self._first.index[place]))
        if not content:
            raise InputError(f"Image {image_id} is not in {self.where}")
        return content

    def _read_row(self, row: int) -> bytes | None:
        raise NotImplementedError

    def _rows_of(self, image_ids: Iterable[Any]) -> np.ndarray:
        """The row of each image, or -1."""
        places = locate(list(image_ids), self._first)
        return np.where(places < 0, -1, self._first.index.to_numpy()[places])


class ImagesInMemory(_ImagesInRows):
    def __init__(self, cells: list[Any], image_ids: Any, where: str) -> None:
        self.cells = cells
        if image_ids is None:
            image_ids = number_by_content(map(_content, cells))
        super().__init__(image_ids, where)

    def _read_row(self, row: int) -> bytes | None:
        if isinstance(cell := self.cells[row], str):
            return _from_base64(cell, row, self.where)
        if not hasattr(cell, "convert"):
            return image_bytes(cell)
        buffer = io.BytesIO()
        upright_rgb(cell).save(buffer, "BMP")
        return buffer.getvalue()


class ParquetImages(_ImagesInRows):
    """Parquet is read a row group at a time, so the last group is kept: its neighbours are usually wanted next."""

    def __init__(self, groups: list[tuple[DataFile, int, int]], column: str, image_ids: Any) -> None:
        """`groups` holds the file, the number and the size of every row group."""
        self.groups, self.column = groups, column
        self.starts = np.cumsum([0] + [size for _, _, size in groups])
        self._last: tuple[int, Any] = (-1, None)
        if image_ids is None:
            cells = (cell for group in range(len(groups)) for cell in self._read_group(group).to_pylist())
            image_ids = number_by_content(map(image_bytes, cells))
        super().__init__(image_ids, str(groups[0][0]))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": (-1, None)}

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        rows = self._rows_of(image_ids)
        files = [file_stamp(file.path) for file, _, _ in self.groups]
        groups = np.searchsorted(self.starts, rows, side="right") - 1
        return [f"{files[group]}:{self.column}:{row}" for group, row in zip(groups, rows, strict=True)]

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        # In the file's order, so that each row group is read once.
        image_ids = list(image_ids)
        order = np.argsort(self._rows_of(image_ids))
        digests = super().digests(image_ids[place] for place in order)
        return [digests[place] for place in np.argsort(order)]

    def _read_row(self, row: int) -> bytes | None:
        group = int(np.searchsorted(self.starts, row, side="right")) - 1
        if (last := self._last)[0] != group:
            last = self._last = group, self._read_group(group)
        return image_bytes(last[1][row - self.starts[group]].as_py())

    def _read_group(self, group: int) -> Any:
        from vqakit.io.parquet_files import open_parquet

        file, number, size = self.groups[group]
        with open_parquet(file) as parquet:
            refuse_oversized(f"A row group of {file}", parquet.metadata.row_group(number).total_byte_size)
            images = parquet.read_row_group(number, columns=[self.column], use_threads=False)[self.column]
        if len(images) != size:
            raise InputError(f"{file}: {self.column!r} is damaged, or has changed since the data set was loaded")
        return images


class TsvImages(_ImagesInRows):
    def __init__(self, file: DataFile, column: int, image_ids: Any, offsets: pd.Series) -> None:
        """`offsets` holds, for each row, where the line with its image begins."""
        self.file, self.column, self.offsets = file, column, offsets.to_numpy()
        super().__init__(image_ids, str(file))

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        stamp = file_stamp(self.file.path)
        return [f"{stamp}:{self.column}:{row}" for row in self._rows_of(image_ids)]

    def _read_row(self, row: int) -> bytes | None:
        with self.file.open() as stream:
            stream.seek(self.offsets[row])
            try:
                cell = next(split_lines(map(bytes.decode, stream), "\t"))[self.column]
            except (StopIteration, IndexError, csv.Error):
                raise InputError(f"{self.file} has changed since it was loaded; load it again") from None
        return _from_base64(cell, row, self.where)


def _from_base64(cell: str, row: int, where: str) -> bytes:
    if cell.startswith("[") and "," in cell:
        raise InputError(f"Row {row + 1} of {where} has several images; vqakit takes one for each question")
    try:
        return base64.b64decode(cell.rpartition("base64,")[2].strip("[]'\""))
    except ValueError as error:
        raise InputError(f"The image in row {row + 1} of {where} is not valid base64: {error}") from error


def _content(cell: Any) -> bytes | None:
    if hasattr(cell, "convert"):
        image = upright_rgb(cell)
        return f"{image.size}".encode() + image.tobytes()
    return cell.encode(errors="replace") if isinstance(cell, str) else image_bytes(cell)


def image_bytes(cell: Any) -> bytes | None:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else None
