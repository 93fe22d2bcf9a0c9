"""Reading any table (CSV, TSV, xlsx, JSON, jsonl, Parquet) into columns of untouched cells."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, Reformatted, plain_name
from vqakit.io.files import MAX_FILE_BYTES, MAX_ROWS, MAX_TITLE_ROWS, UNREADABLE, DataFile, refuse_oversized
from vqakit.io.records import HeaderTest, TableShape, json_columns, json_documents
from vqakit.io.twins import told_apart

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *JSON_SUFFIXES, ".xlsx", ".parquet")
# An exported CSV has an apostrophe before such text, so that spreadsheets do not run it. Reading takes it off.
FORMULA_START = r"'*[=+\-@\t\r]"
_GUARDED_FORMULA = re.compile(f"^'(?={FORMULA_START})")
_SEPARATORS = "\t|;,"
_QUOTING = 'Put such a cell in quotes and double the quotes inside it, as in """Stop"" sign".'
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
_FIXED_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")


class NoHeaderError(InputError):
    """No row has the names that were looked for. `rows` are those that are not empty."""

    def __init__(self, message: str, rows: Sequence[list[Any]] = ()) -> None:
        super().__init__(message)
        self.rows = rows


def files_at(path: Path) -> Iterator[DataFile]:
    """The file itself, or the JSON and table files inside a zip."""
    if path.suffix.lower() != ".zip":
        yield DataFile(path)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = [DataFile(path, name) for name in archive.namelist()]
    except UNREADABLE as error:
        raise InputError(f"{path} is not a readable zip file; its download may be cut short: {error}") from error
    yield from (member for member in members if member.suffix in TABLE_SUFFIXES and not member.name.startswith("."))


def read_table(file: DataFile, shape: TableShape) -> Columns:
    if file.suffix == ".parquet":
        from vqakit.io.parquet_files import read_parquet_columns

        return read_parquet_columns(file, shape.value)
    if file.suffix == ".xlsx":
        sheets = sheet_tables(file, shape)
        if len(sheets) > 1:
            raise InputError(f"{file} has several sheets that fit ({name_some(sheets)}); keep one in the file")
        return next(iter(sheets.values()))
    if file.suffix in JSON_SUFFIXES:
        return json_columns(json_documents(file), file, shape)
    if file.suffix not in DELIMITED_SUFFIXES:
        raise InputError(f"{file}: cannot read {file.suffix or 'such'} files; use one of {', '.join(TABLE_SUFFIXES)}")
    text = file.read_text()
    separator = find_separator(text, shape.is_header)
    if separator is None and (mark := even_separator(text)) and mark in "\t|" and '"' + mark not in text:
        # Such files are written without quoting, and their text may begin with a quotation mark.
        rows = [line.split(mark) for line in re.split(r"\r\n?|\n", text)]
    elif separator is None and file.suffix == ".txt" and not even_separator(text):
        rows = [[line] for line in re.split(r"\r\n?|\n", text) if line]
    else:
        rows = _delimited_rows(file, text, separator or _likely_separator(text))
    columns = _columns_under_header(file, rows, shape)
    if shape.guarded and list(map(plain_name, columns))[: len(shape.guarded)] == list(map(plain_name, shape.guarded)):
        return {name: [_GUARDED_FORMULA.sub("", cell) for cell in cells] for name, cells in columns.items()}
    return columns


def sheet_tables(file: DataFile, shape: TableShape) -> dict[str, Columns]:
    """The sheets that have the header, or else the first."""
    sheets = read_sheets(file)
    fitting = [name for name, rows in sheets.items() if _header_place(rows, shape.is_header) is not None]
    return {name: _columns_under_header(file, sheets[name], shape) for name in fitting or list(sheets)[:1]}


def frame_columns(frame: pd.DataFrame) -> Columns:
    """A DataFrame's columns, with a named index among them and empty rows left out."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.dropna(how="all").reset_index(drop=True)
    names = list(map(str, frame.columns))
    names = names if len(set(names)) == len(names) else told_apart(names)
    return {name: frame.iloc[:, place] for place, name in enumerate(names)}


def find_separator(text: str, is_header: HeaderTest) -> str | None:
    """The separator under which one of the first lines is the header, with the space that was typed after each."""
    for line in text[: 2**16].splitlines()[: MAX_TITLE_ROWS + 1]:
        splits = {mark: _cells_of(line, mark) for mark in reversed(_SEPARATORS)}
        fitting = [mark for mark, cells in splits.items() if is_header(cells)]
        if fitting:
            mark = max(fitting, key=lambda mark: len(splits[mark]))
            return f"{mark} " if line.count(f"{mark} ") == line.count(mark) else mark
    return None


def header_of(file: DataFile, head: str, is_header: HeaderTest) -> list[str]:
    """Of a workbook, or of a delimited file that starts with `head`. It is empty if there is none."""
    rows: list[list[Any]] = []
    if file.suffix == ".xlsx":
        with suppress(InputError):
            rows = [row for sheet in read_sheets(file).values() for row in sheet[: MAX_TITLE_ROWS + 1]]
    elif separator := find_separator(head, is_header):
        rows = [_cells_of(line, separator[0]) for line in head.splitlines()[: MAX_TITLE_ROWS + 1]]
    return next(filter(is_header, ([str(cell) for cell in row] for row in rows)), [])


def even_separator(text: str) -> str | None:
    """Where there is no header: the separator that cuts each of the first lines into two cells or more."""
    lines = [line for line in text[: 2**16].splitlines() if line.strip()]
    lines = (lines[:-1] or lines)[:MAX_TITLE_ROWS]  # the last may be cut
    return next((mark for mark in _SEPARATORS if lines and all(mark in line for line in lines)), None)


def _likely_separator(text: str) -> str:
    """Where no header is known: the separator that cuts the most rows into the same number of cells."""

    def even_rows(mark: str) -> int:
        rows = split_lines(io.StringIO(text[: 2**16], newline=""), mark, strict=False)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    return even_separator(text) or max(reversed(_SEPARATORS), key=even_rows)


def _cells_of(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def split_lines(lines: Iterable[str], separator: str, *, skip_space: bool = False, strict: bool = True) -> Any:
    # A cell may hold a whole image.
    csv.field_size_limit(min(MAX_FILE_BYTES, 2**31 - 1))
    return csv.reader(lines, delimiter=separator, skipinitialspace=skip_space, strict=strict)


def _delimited_rows(file: DataFile, text: str, separator: str) -> list[list[Any]]:
    reader = split_lines(io.StringIO(text, newline=""), separator[0], skip_space=len(separator) > 1)
    rows: list[list[Any]] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise InputError(
            f"{file}: row {len(rows) + 1} has a quotation mark that does not close with its cell ({error}). {_QUOTING}"
        ) from error
    if len(rows) > 2 and 0 < len(rows[-1]) < len(rows[-2]) and any(rows[-1]) and not text.endswith(("\n", "\r")):
        raise InputError(f"{file} ends in the middle of row {len(rows)}, so it may be cut short")
    # TSV is often written without any quoting. Then a cell that begins with a quotation mark swallows whole rows.
    if separator == "\t" and reader.line_num > len(rows):
        tabs = {line.count("\t") for line in text.splitlines() if line}
        if len(tabs) == 1:
            number = next(n for n, row in enumerate(rows, 1) if any("\n" in cell or "\r" in cell for cell in row))
            raise InputError(f"{file}: a quotation mark in row {number} runs on into the next row. {_QUOTING}")
    return rows


def _header_place(rows: Sequence[Sequence[Any]], is_header: HeaderTest) -> int | None:
    starts = enumerate(islice(rows, MAX_TITLE_ROWS + 1))
    return next((place for place, row in starts if is_header([str(cell) for cell in row])), None)


def _columns_under_header(file: DataFile, rows: list[list[Any]], shape: TableShape) -> Columns:
    place = _header_place(rows, shape.is_header)
    if place is None:
        filled = [row for row in rows if any(str(cell).strip() for cell in row)]
        if shape.headerless and filled:
            return _numbered_columns(file, filled)
        problem = f"{file}: found no header row with {shape.wanted}."
        if not filled:
            raise InputError(f"{problem} The file is empty.")
        raise NoHeaderError(f"{problem} Its first row is: {name_some(filled[0], 12)}. {shape.advice}".strip(), filled)
    header = told_apart([str(cell).strip() for cell in rows[place]])
    body = list(_body_rows(file, rows, place, header))
    return {name: [row[column] for row in body] for column, name in enumerate(header) if name}


def _numbered_columns(file: DataFile, rows: list[list[Any]]) -> Columns:
    width = len(rows[0])
    if file.suffix == ".xlsx":
        width = max(map(len, rows))
    elif odd := next((row for row in rows if len(row) != width), None):
        raise InputError(f"{file}: the first row has {width} cells, but this one has {len(odd)}: {name_some(odd, 8)}")
    return {str(place): [row[place] if place < len(row) else "" for row in rows] for place in range(width)}


def _body_rows(file: DataFile, rows: list[list[Any]], place: int, header: list[str]) -> Iterator[list[Any]]:
    width = max(column for column, name in enumerate(header) if name) + 1
    is_text = file.suffix != ".xlsx"
    for number, row in enumerate(rows[place + 1 :], start=place + 2):
        # A table of one column writes an empty cell as two quotation marks, and so not as an empty line.
        is_empty_cell = is_text and row == [""] and len(header) == 1
        # Files that were joined end to end repeat their header.
        if row == rows[place] or not (is_empty_cell or any(str(cell).strip() for cell in row)):
            continue
        if is_text and len(row) > width and any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"{file}: row {number} has {len(row)} cells under a header of {width}: {name_some(row, 8)}. "
                "A cell that holds the separator must be in quotes."
            )
        yield row + [""] * (width - len(row))


def read_sheets(file: DataFile) -> dict[str, list[list[Any]]]:
    """The rows of each visible sheet. An empty cell is an empty string."""
    content = io.BytesIO(file.read_bytes())
    if not zipfile.is_zipfile(content):
        raise InputError(
            f"{file} is not an xlsx workbook: it is empty, cut short, locked with a password, or another format renamed"
        )
    try:
        refuse_oversized(file, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
        sheets = _read_cells(file, content, results=False)
        if any(isinstance(cell, _Formula) for rows in sheets.values() for row in rows for cell in row):
            _fill_in_results(sheets, _read_cells(file, content, results=True))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError(f"{file} is not a readable xlsx file: {error!r}") from error
    if not sheets:
        raise InputError(f"{file} has no visible sheet")
    return sheets


class _Formula(str):
    __slots__ = ()


def _read_cells(file: DataFile, content: io.BytesIO, *, results: bool) -> dict[str, list[list[Any]]]:
    import openpyxl

    sheets: dict[str, list[list[Any]]] = {}
    cells = 0
    for sheet in openpyxl.load_workbook(content, read_only=True, data_only=results).worksheets:
        if sheet.sheet_state != "visible":
            continue
        # Some writers declare a wrong size, which would drop rows or add a million empty ones.
        sheet.reset_dimensions()
        rows = sheets[sheet.title] = []
        for row in sheet.iter_rows():
            if (cells := cells + len(row) + 1) > MAX_ROWS:
                raise InputError(f"{file} has more than the limit of {MAX_ROWS:,} cells")
            rows.append([_shown(cell) for cell in row])
    return sheets


def _fill_in_results(sheets: dict[str, list[list[Any]]], results: dict[str, list[list[Any]]]) -> None:
    """A formula without a stored result was never calculated: it is an answer that begins with `=`."""
    for name, rows in sheets.items():
        for row, calculated in zip(rows, results[name], strict=True):
            for column, cell in enumerate(row):
                if isinstance(cell, _Formula):
                    row[column] = str(cell) if calculated[column] == "" else calculated[column]


def _shown(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "f":
        return _Formula(value)
    if isinstance(value, str):
        # The format spells control characters like _x000D_.
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int | float):
        if cell.number_format in ("General", "@"):
            return f"{value:.15g}" if isinstance(value, float) else str(value)
        if fixed := _FIXED_FORMAT.fullmatch(cell.number_format):
            digits, decimals, percent = len(fixed[1]), len(fixed[2] or ""), fixed[3]
            number = value * 100 if percent else value
            if abs(round(number, decimals) - number) < 1e-9:
                return f"{number:0{digits + decimals + bool(decimals)}.{decimals}f}{percent}"
    return Reformatted(value, cell.coordinate)
