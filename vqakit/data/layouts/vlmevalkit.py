"""VLMEvalKit's TSV files. They can be gigabytes of base64, so only the place of each image is kept."""

import csv
import hashlib
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.request import Request
from vqakit.data.layouts.survey import Found
from vqakit.data.layouts.table import QUESTION_ID_NAMES, table_dataset
from vqakit.data.media.embedded_images import TsvImages
from vqakit.errors import InputError, name_some
from vqakit.io.cells import find_column
from vqakit.io.files import DataFile, refuse_oversized
from vqakit.io.table_files import refuse_repeated_names, split_lines

# A cell this short is the index of the row that holds the image.
_LONGEST_INDEX = 64
_MAX_ROW_BYTES = 64 * 2**20


def read_vlmevalkit(found: Found, request: Request) -> Dataset:
    file = found.file
    lines = _rows_with_offsets(file)
    header = [name.strip() for name in next(lines)[1]]
    if not {"index", "image"} <= set(header):
        raise InputError(f"{file} has no 'index' and 'image' columns; it has {name_some(header, 12)}")
    refuse_repeated_names(file, header)
    index, image = header.index("index"), header.index("image")
    rows: list[list[str]] = []
    holders: dict[str, str] = {}
    offsets: dict[str, int] = {}
    seen: dict[bytes, str] = {}
    for offset, row in lines:
        if len(row) != len(header):
            raise InputError(f"{file}: row {len(rows) + 2} has {len(row)} cells, not {len(header)}")
        own, holder = row[index].strip(), row[image].strip()
        if own in holders:
            raise InputError(f"{file} repeats the index {name_some([own])}")
        if len(holder) > _LONGEST_INDEX:
            holder = seen.setdefault(hashlib.sha256(holder.encode()).digest(), own)
            offsets.setdefault(holder, offset)
        holders[own], row[image] = holder, ""
        rows.append(row)
    # A row may point at one whose image is a repeat of an earlier one.
    image_ids = pd.Series([holders.get(holder) for holder in holders.values()], dtype=object)
    if (dangling := ~image_ids.isin(list(offsets))).any():
        indices = name_some(own for own, flag in zip(holders, dangling, strict=True) if flag)
        raise InputError(f"{file}: 'image' is neither an image nor the index of a row with one, at index {indices}")
    columns = {name: [row[place] for row in rows] for place, name in enumerate(header) if name and place != image}
    # The ids of the set that the file was made from need not be distinct; `index` always is.
    while (name := find_column(columns, QUESTION_ID_NAMES)) and len(set(columns[name])) < len(rows):
        columns[f"source_{name}"] = columns.pop(name)
    store = TsvImages(file, image, image_ids, image_ids.map(offsets))
    data = table_dataset(columns, store.image_ids, file, request, found.split)
    return replace(data, layout="VLMEvalKit TSV", image_store=store)


def _rows_with_offsets(file: DataFile) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the byte at which it begins."""
    with file.open() as stream:
        offset = 0

        def next_line() -> str:
            line = stream.readline(_MAX_ROW_BYTES + 1)
            if stream.tell() - offset > _MAX_ROW_BYTES:
                raise InputError(f"{file} has a row of more than the limit of {_MAX_ROW_BYTES // 2**20} MiB")
            refuse_oversized(file, stream.tell() * file.packed)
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
