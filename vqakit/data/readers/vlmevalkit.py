"""VLMEvalKit's TSV files. They can be gigabytes of base64, so only the place of each image is kept."""

import csv
import hashlib
from dataclasses import replace

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.embedded_images import TsvImages
from vqakit.data.files import refuse_oversized
from vqakit.data.readers.request import Request
from vqakit.data.readers.table import table_dataset
from vqakit.data.survey import Found
from vqakit.data.tables import split_lines
from vqakit.errors import InputError, name_some

# A cell this short is the index of the row that holds the image.
_LONGEST_INDEX = 64
_LONGEST_LINE = 2**28


def read_vlmevalkit(found: Found, request: Request) -> Dataset:
    file = found.file
    rows, holders, offsets, seen = [], {}, {}, {}
    with file.open() as stream:
        lines = iter(lambda: stream.readline(_LONGEST_LINE).decode("utf-8-sig"), "")
        reader = split_lines(lines, "\t")
        try:
            header = [name.strip() for name in next(reader)]
            index, image = header.index("index"), header.index("image")
            offset = stream.tell()
            for row in reader:
                if any(row):
                    if len(row) != len(header):
                        raise InputError(f"{file}: line {reader.line_num} has {len(row)} cells, not {len(header)}")
                    holder = row[image]
                    if len(holder) > _LONGEST_INDEX:
                        holder = seen.setdefault(hashlib.sha256(holder.encode()).digest(), row[index])
                        offsets.setdefault(holder, offset)
                    holders[row[index]], row[image] = holder, ""
                    rows.append(row)
                offset = stream.tell()
                refuse_oversized(file, offset * file.packed)
        except csv.Error as error:
            raise InputError(f"{file}: cannot read line {reader.line_num}: {error}") from error
    # A row may point at one whose image is a repeat of an earlier one.
    image_ids = pd.Series([holders.get(holders[row[index]], "") for row in rows], dtype=object)
    if (dangling := ~image_ids.isin(list(offsets))).any():
        indices = name_some(row[index] for row, flag in zip(rows, dangling, strict=True) if flag)
        raise InputError(f"{file}: 'image' is neither an image nor the index of a row with one, at index {indices}")
    columns = {name: [row[place] for row in rows] for place, name in enumerate(header) if place != image}
    store = TsvImages(file, image, image_ids, image_ids.map(offsets))
    data = table_dataset(columns, store.image_ids, file, request, found.split)
    return replace(data, layout="VLMEvalKit TSV", image_store=store)
