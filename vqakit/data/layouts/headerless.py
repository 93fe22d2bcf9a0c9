"""Text files without a header: cells between bars or tabs (VQA-Med), or question and answer lines (DAQUAR)."""

import re
from dataclasses import replace

from vqakit.data.layouts.layout import Rank, TableLayout, refuse_other_columns
from vqakit.data.media.image_files import IMAGE_SUFFIXES
from vqakit.data.tables.names import DATA_SHAPE
from vqakit.data.tables.roles import Request
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns
from vqakit.io.found import Found
from vqakit.io.records import end_to_end
from vqakit.io.table_files import DELIMITED_SUFFIXES, even_separator, read_table, split_lines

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

    def columns(self, files: list[Found], request: Request) -> Columns:
        parts = [read_table(item.file, replace(DATA_SHAPE, headerless=True)) for item in files]
        refuse_other_columns(files, parts)
        numbered = end_to_end(parts)
        if request.columns:
            return numbered
        cells = [[cell.strip() for cell in column] for column in numbered.values() if any(map(str.strip, column))]
        asking = [place for place, column in enumerate(cells) if _are_questions(column[:_LINES_TRIED])]
        if len(asking) != 1 or len(cells) - asking[0] > 2:
            raise InputError(
                f"{files[0].file} has no header, and its columns could be read in several ways. The first row is: "
                f"{name_some((column[0] for column in cells), 12)}. Give their positions, from 0, as in "
                f"columns={{'image': 0, 'question': {asking[0] if asking else 1}, 'answers': {len(cells) - 1}}}."
            )
        before, (question, *answer) = cells[: asking[0]], cells[asking[0] :]
        if answer and answer[0][0].lower().endswith(IMAGE_SUFFIXES):
            before.append(answer.pop())
        return _leading_columns(before) | {"question": question} | dict(zip(["answer"], answer, strict=False))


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

    def columns(self, files: list[Found], request: Request) -> Columns:
        lines = [line.strip() for item in files for line in item.file.read_text().splitlines() if line.strip()]
        questions, answers = lines[::2], lines[1::2]
        # After one missing line, every answer would belong to another question.
        if odd := [line for line in answers if line.endswith("?")] + questions[len(answers) :]:
            raise InputError(f"{files[0].file}: an answer line is missing before or after {name_some(odd, 1)}")
        images = [match and match[0] for match in map(_IMAGE_MENTION.search, questions)]
        return {"question": questions, "answer": answers, "image": images}
