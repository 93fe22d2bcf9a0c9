"""A small copy of the start of a large table, which is itself a whole file of the same kind."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from vqakit.errors import InputError
from vqakit.io.files import UNREADABLE, DataFile
from vqakit.io.parquet_files import open_arrow, open_parquet
from vqakit.io.table_files import JSON_SUFFIXES

HEAD_BYTES = 2**20
_HEAD_ROWS = 200
# Rows may hold whole images, so more is read until there are enough of them.
_SIZES = (HEAD_BYTES, 2**23, 2**26)
_ENOUGH_ROWS = 20
_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+(?:"|\\?\Z)|[\[\]{},]', re.DOTALL)
_CLOSING = {"[": "]", "{": "}"}


def is_small(file: DataFile, most_bytes: int = HEAD_BYTES) -> bool:
    """Whether reading all of it is about as quick. A workbook is packed, and slow to read for its size."""
    if not file.packed:
        return file.path.stat().st_size <= (most_bytes // 4 if file.suffix == ".xlsx" else most_bytes)
    with file.open() as stream:
        return len(stream.read(most_bytes + 1)) <= most_bytes


def write_head(file: DataFile, target: Path) -> None:
    """`target` is not packed, whether or not the file is."""
    if file.suffix == ".parquet":
        _parquet_head(file, target)
    elif file.suffix == ".arrow":
        with open_arrow(file) as table, pa.ipc.new_stream(target, table.schema) as writer:
            writer.write_table(table.slice(0, _HEAD_ROWS))
    elif file.suffix == ".xlsx":
        _workbook_head(file, target)
    else:
        target.write_bytes(_text_head(file).encode(errors="surrogateescape"))


def _parquet_head(file: DataFile, target: Path) -> None:
    from pyarrow import parquet

    with open_parquet(file, buffer_size=HEAD_BYTES) as source:
        first = islice(source.iter_batches(batch_size=_HEAD_ROWS, use_threads=False), 1)
        parquet.write_table(pa.Table.from_batches(first, source.schema_arrow), target, compression="none")


def _workbook_head(file: DataFile, target: Path) -> None:
    import openpyxl

    copy = openpyxl.Workbook(write_only=True)
    try:
        with file.open() as stream:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()
                    rows = copy.create_sheet(sheet.title)
                    for row in islice(sheet.iter_rows(values_only=True), _HEAD_ROWS):
                        rows.append(row)
    except (*UNREADABLE, KeyError, SyntaxError) as error:
        raise InputError(f"{file} is not a readable xlsx file: {error!r}") from error
    copy.save(target)


def _text_head(file: DataFile) -> str:
    for size in _SIZES:
        with file.open() as stream:
            start = stream.read(size)
        encoding = json.detect_encoding(start)
        # What is not UTF-8 is kept as it is, for the reader to refuse.
        text = start.decode(encoding, errors="surrogateescape" if encoding.startswith("utf-8") else "ignore")
        if len(start) < size:
            return text
        head, rows = _whole_json(text) if file.suffix in JSON_SUFFIXES else _whole_rows(text)
        if rows >= _ENOUGH_ROWS:
            break
    return head


def _whole_rows(text: str) -> tuple[str, int]:
    """Up to the last line break that is outside quotation marks, and the number of such rows."""
    length = 0
    quotes = 0
    ends = []
    for line in text.split("\n")[:-1]:
        length += len(line) + 1
        quotes += line.count('"')
        if quotes % 2 == 0:
            ends.append(length)
    return text[: max(ends, default=0)], len(ends)


def _whole_json(text: str) -> tuple[str, int]:
    """Up to the end of a record, with the open brackets closed, and the number of records."""
    breaks = list(_json_breaks(text))
    # What comes before the records, such as a licence, is less deep than they are, but is short.
    late = [len(closing) for place, closing in breaks if place > len(text) / 2]
    depth = min(late, default=-1)
    ends = [(place, closing) for place, closing in breaks if len(closing) == depth]
    return (text[: ends[-1][0]] + ends[-1][1], len(ends)) if ends else (text, 0)


def _json_breaks(text: str) -> Iterator[tuple[int, str]]:
    """Each place where a value has ended, with the brackets that would close the text there."""
    closing = ""
    for token in _JSON_TOKEN.finditer(text):
        mark = text[token.start()]
        if mark in _CLOSING:
            closing = _CLOSING[mark] + closing
        elif mark in "]}":
            closing = closing[1:]
            if not closing:
                yield token.end(), ""
        elif mark == ",":
            yield token.start(), closing
