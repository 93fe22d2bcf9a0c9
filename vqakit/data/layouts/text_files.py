"""Text files that are no plain tables: VLMEvalKit's TSV with its images, and lines without a header."""

import csv
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vqakit.data.layouts.layout import Rank, TableLayout, refuse_other_columns
from vqakit.data.media.embedded_images import StoredImage, is_image
from vqakit.data.media.image_files import IMAGE_SUFFIXES
from vqakit.data.tables import names
from vqakit.data.tables.names import DATA_SHAPE
from vqakit.data.tables.opening import Opening, named_columns
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, find_column
from vqakit.io.files import DataFile, file_stamp, refuse_oversized
from vqakit.io.found import Found
from vqakit.io.records import end_to_end
from vqakit.io.table_files import DELIMITED_SUFFIXES, even_separator, read_table, split_lines
from vqakit.io.twins import told_apart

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

    def columns(self, files: list[Found], opening: Opening) -> Columns:
        parts = [_read_vlmevalkit(item.file) for item in files]
        refuse_other_columns(files, parts, opening)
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


def _read_vlmevalkit(file: DataFile) -> Columns:
    lines = _rows_with_offsets(file)
    header = told_apart([name.strip() for name in next(lines)[1]])
    if not {"index", "image"} <= set(header):
        raise InputError(f"{file} has no 'index' and 'image' columns; it has {name_some(header, 12)}")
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


_IMAGE_MENTION = re.compile(r"\bimage\d+\b")
_LINES_TRIED = 50


def _first_lines(found: Found) -> list[str]:
    lines = [line.strip() for line in found.head.splitlines() if line.strip()]
    return lines[:_LINES_TRIED] if found.file.suffix in DELIMITED_SUFFIXES else []


def _are_questions(cells: list[str]) -> bool:
    """Some lack their question mark, but the first must be more than a heading."""
    asking = [cell.strip().strip('"').endswith("?") for cell in cells]
    return bool(cells) and sum(asking) > len(cells) / 2 and (asking[0] or len(cells[0].split()) > 3)


class HeaderlessTable(TableLayout):
    """The question is known by its question mark. An image comes before it, and an answer after."""

    name = "table without a header"
    general = True

    def recognises(self, found: Found) -> bool:
        lines = _first_lines(found)
        if not lines or (mark := even_separator(found.head)) is None:
            return False
        rows = [line.split(mark) if mark in "\t|" else _quoted_cells(line, mark) for line in lines]
        return any(_are_questions([row[place] for row in rows if place < len(row)]) for place in range(len(rows[0])))

    def rank(self, found: Found) -> Rank:
        return Rank.UNSURE

    def records(self, files: list[Found], opening: Opening) -> FlatTable:
        parts = [read_table(item.file, replace(DATA_SHAPE, headerless=True)) for item in files]
        refuse_other_columns(files, parts, opening)
        numbered = end_to_end(parts)
        if any(isinstance(item, int) for item in named_columns(opening.columns)):
            return FlatTable(numbered, files[0].file, headerless=True)
        cells = [[cell.strip() for cell in column] for column in numbered.values() if any(map(str.strip, column))]
        asking = [place for place, column in enumerate(cells) if _are_questions(column[:_LINES_TRIED])]
        if len(asking) != 1 or len(cells) - asking[0] > 2:
            problem = (
                f"{files[0].file} has no header, and its columns could be read in several ways. Give their positions, "
                "from 0, in columns=."
            )
            return FlatTable(numbered, files[0].file, fault=problem, headerless=True)
        before, (question, *answer) = cells[: asking[0]], cells[asking[0] :]
        if answer and answer[0][0].lower().endswith(IMAGE_SUFFIXES):
            before.append(answer.pop())
        columns = _leading_columns(before) | {"question": question} | dict(zip(["answer"], answer, strict=False))
        return FlatTable(
            columns, files[0].file, readings=("there is no header, so the columns are named by their order",)
        )


def _quoted_cells(line: str, mark: str) -> list[str]:
    return next(split_lines([line], mark, strict=False))


def _leading_columns(cells: list[list[str]]) -> Columns:
    """The image is the column of file names, or else the first that is not a count of the rows."""
    columns: Columns = {}
    if len(cells) > 1 and all(map(str.isdigit, cells[0])) and len(set(cells[0])) == len(cells[0]):
        columns["question_id"], *cells = cells
    if cells:
        image = next((place for place, column in enumerate(cells) if column[0].lower().endswith(IMAGE_SUFFIXES)), 0)
        columns["image"] = cells.pop(image)
    return columns | {f"column_{number}": column for number, column in enumerate(cells, 1)}


class AlternatingLines(TableLayout):
    name = "question and answer lines"
    general = True

    def recognises(self, found: Found) -> bool:
        lines = _first_lines(found)
        return len(lines) > 1 and _are_questions(lines[::2]) and not any("?" in line for line in lines[1::2])

    def rank(self, found: Found) -> Rank:
        return Rank.UNSURE

    def columns(self, files: list[Found], opening: Opening) -> Columns:
        lines = [line.strip() for item in files for line in item.file.read_text().splitlines() if line.strip()]
        questions, answers = lines[::2], lines[1::2]
        # After one missing line, every answer would belong to another question.
        if odd := [line for line in answers if line.endswith("?")] + questions[len(answers) :]:
            raise InputError(f"{files[0].file}: an answer line is missing before or after {name_some(odd, 1)}")
        images = [match and match[0] for match in map(_IMAGE_MENTION.search, questions)]
        return {"question": questions, "answer": answers, "image": images}
