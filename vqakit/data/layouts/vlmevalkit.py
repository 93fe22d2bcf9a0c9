"""VLMEvalKit's TSV files. They can be gigabytes of base64, so only the place of each image is kept."""

import csv
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from vqakit.data.layouts.layout import TableLayout, refuse_other_columns
from vqakit.data.media.embedded_images import StoredImage, is_image
from vqakit.data.tables import names
from vqakit.data.tables.roles import Request
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, find_column
from vqakit.io.files import DataFile, refuse_oversized
from vqakit.io.found import Found
from vqakit.io.records import end_to_end
from vqakit.io.stamps import file_stamp
from vqakit.io.table_files import DELIMITED_SUFFIXES, refuse_repeated_names, split_lines

# A cell this short is the index of the row that holds the image.
_LONGEST_INDEX = 64
_MAX_ROW_BYTES = 64 * 2**20


class VlmEvalKit(TableLayout):
    name = "VLMEvalKit TSV"

    def recognises(self, found: Found) -> bool:
        header = found.head.partition("\n")[0].replace('"', "").strip().split("\t")
        if found.file.suffix not in DELIMITED_SUFFIXES or not {"index", "image", "question"} <= set(header):
            return False
        # Images are found by their byte offsets. A file saved in another encoding is read like any table.
        with found.file.open() as stream:
            encoding = json.detect_encoding(stream.read(4))
        return encoding.startswith("utf-8") and any(map(is_image, re.split("[\"'\t\n]", found.head)))

    def columns(self, files: list[Found], request: Request) -> Columns:
        parts = [_read_file(item.file) for item in files]
        refuse_other_columns(files, parts)
        return end_to_end(parts)


class _TsvHolder:
    def __init__(self, file: DataFile, column: int) -> None:
        self.file, self.column = file, column

    def stamp(self) -> str:
        return file_stamp(self.file.path)

    def read(self, place: tuple[int, int]) -> str:
        offset, item = place
        with self.file.open() as stream:
            stream.seek(offset)
            try:
                return _images_in(next(split_lines(map(bytes.decode, stream), "\t"))[self.column])[item]
            except (StopIteration, IndexError, csv.Error):
                raise InputError(f"{self.file} has changed since it was loaded; load it again") from None


def _images_in(cell: str) -> list[str]:
    cell = cell.strip()
    return re.split("['\"]", cell)[1::2] if cell.startswith("[") else [cell]


def _read_file(file: DataFile) -> Columns:
    lines = _rows_with_offsets(file)
    header = [name.strip() for name in next(lines)[1]]
    if not {"index", "image"} <= set(header):
        raise InputError(f"{file} has no 'index' and 'image' columns; it has {name_some(header, 12)}")
    refuse_repeated_names(file, header)
    index, image = header.index("index"), header.index("image")
    holder = _TsvHolder(file, image)
    rows: list[list[str]] = []
    # For each index: the id and the place of each of its images, or the index of the row that has them.
    held: dict[str, Any] = {}
    seen: dict[bytes, tuple[str, StoredImage]] = {}
    for offset, row in lines:
        if len(row) != len(header):
            raise InputError(f"{file}: row {len(rows) + 2} has {len(row)} cells, not {len(header)}")
        own, cell = row[index].strip(), row[image].strip()
        if own in held:
            raise InputError(f"{file} repeats the index {name_some([own])}")
        if cell and len(cell) <= _LONGEST_INDEX:
            held[own] = cell
        else:
            digests = [hashlib.sha256(text.encode()).digest() for text in _images_in(cell) if text]
            held[own] = [
                seen.setdefault(digest, (f"{own}-{item + 1}" if item else own, StoredImage(holder, (offset, item))))
                for item, digest in enumerate(digests)
            ]
        row[image] = ""
        rows.append(row)
    images = [held.get(cell) if isinstance(cell, str) else cell for cell in held.values()]
    if dangling := [own for own, found in zip(held, images, strict=True) if not isinstance(found, list)]:
        raise InputError(
            f"{file}: 'image' is neither an image nor the index of a row with one, at index {name_some(dangling)}"
        )
    columns: Columns = {name: [row[place] for row in rows] for place, name in enumerate(header) if name}
    while name := find_column(columns, names.IMAGE_ID):
        columns[f"source_{name}"] = columns.pop(name)
    columns["image_id"] = [[image_id for image_id, _ in found or ()] for found in images]
    columns["image"] = [[stored for _, stored in found or ()] for found in images]
    return columns


def _rows_with_offsets(file: DataFile) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the byte at which it begins."""
    with file.open() as stream:
        offset = 0

        def next_line() -> str:
            line = stream.readline(_MAX_ROW_BYTES + 1)
            if stream.tell() - offset > _MAX_ROW_BYTES:
                raise InputError(f"{file} has a row of more than the limit of {_MAX_ROW_BYTES // 2**20} MiB")
            refuse_oversized(file, stream.tell() if file.packed else 0)
            return line.decode("utf-8-sig")

        reader = split_lines(iter(next_line, ""), "\t")
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    yield offset, row
                offset = stream.tell()
        except csv.Error as error:
            raise InputError(f"{file}: cannot read line {reader.line_num}: {error}") from error
        except UnicodeDecodeError:
            raise InputError(f"{file}: line {reader.line_num + 1} is not UTF-8 text; save the file as UTF-8") from None
