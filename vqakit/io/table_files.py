"""Reading any table (CSV, TSV, xlsx, JSON, jsonl, Parquet) into columns of untouched cells."""

import csv
import io
import json
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from vqakit.errors import InputError, name_some
from vqakit.io.cells import plain_name
from vqakit.io.files import DataFile, invalid_json, too_deep
from vqakit.io.limits import MAX_FILE_BYTES, MAX_TITLE_ROWS
from vqakit.io.records import record_columns

Columns = dict[str, Any]
HeaderTest = Callable[[list[str]], bool]

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *JSON_SUFFIXES, ".xlsx", ".parquet")
# An exported CSV has an apostrophe before such text, so that spreadsheets do not run it. Reading takes it off.
FORMULA_START = r"'*[=+\-@\t\r]"
_GUARDED_FORMULA = re.compile(f"^'(?={FORMULA_START})")
_SEPARATORS = ",\t;|"
_MOST_COLUMNS = 1000
_QUOTING = 'Put such a cell in quotes and double the quotes inside it, as in """Stop"" sign".'
_RECORD_LISTS = ("logs", "results", "predictions", "data", "questions", "annotations", "answers")


def read_table(file: DataFile, is_header: HeaderTest, wanted: str, guarded: tuple[str, ...] = ()) -> Columns:
    """`is_header` tells the header from title rows above it, and `wanted` says in words what it looks for."""
    if file.suffix == ".parquet":
        from vqakit.io.parquet_files import read_parquet_columns

        return read_parquet_columns(file)
    if file.suffix == ".xlsx":
        from vqakit.io.spreadsheets import read_sheets

        sheets = read_sheets(file)
        fitting = [name for name, rows in sheets.items() if _header_place(rows, is_header) is not None]
        if len(fitting) > 1:
            raise InputError(f"{file} has several sheets that fit ({name_some(fitting)}); keep one in the file")
        return _columns_under_header(file, sheets[(fitting or list(sheets))[0]], is_header, wanted)
    if file.suffix in JSON_SUFFIXES:
        return _json_columns(file, is_header)
    if file.suffix in DELIMITED_SUFFIXES:
        text = file.read_text()
        separator = find_separator(text, is_header) or ","
        columns = _columns_under_header(file, _delimited_rows(file, text, separator), is_header, wanted)
        # A header that starts with `guarded` marks our own export, which guards formulas with an apostrophe.
        if guarded and tuple(columns)[: len(guarded)] == guarded:
            return {name: [_GUARDED_FORMULA.sub("", cell) for cell in cells] for name, cells in columns.items()}
        return columns
    raise InputError(f"{file}: cannot read {file.suffix or 'such'} files; use one of {', '.join(TABLE_SUFFIXES)}")


def find_separator(text: str, is_header: HeaderTest) -> str | None:
    """The separator under which one of the first lines is the header, with the space that was typed after each."""
    for line in text[: 2**16].splitlines()[:MAX_TITLE_ROWS]:
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in _SEPARATORS}
        fitting = [mark for mark, cells in splits.items() if is_header(cells)]
        if fitting:
            mark = max(fitting, key=lambda mark: len(splits[mark]))
            return mark + " " * (line.count(f"{mark} ") == line.count(mark))
    return None


def split_lines(lines: Iterable[str], separator: str, *, skip_space: bool = False) -> Any:
    # A cell may hold a whole image.
    csv.field_size_limit(min(MAX_FILE_BYTES, 2**31 - 1))
    return csv.reader(lines, delimiter=separator, skipinitialspace=skip_space, strict=True)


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
    starts = enumerate(islice(rows, MAX_TITLE_ROWS))
    return next((place for place, row in starts if is_header([str(cell) for cell in row])), None)


def _columns_under_header(file: DataFile, rows: list[list[Any]], is_header: HeaderTest, wanted: str) -> Columns:
    place = _header_place(rows, is_header)
    if place is None:
        first = next((row for row in rows if any(row)), None)
        found = f"Its first row is: {name_some(first, 12)}" if first else "The file is empty."
        raise InputError(f"{file}: found no header row with {wanted}. {found}")
    header = [str(cell).strip() for cell in rows[place]]
    refuse_repeated_names(file, header)
    body = list(_body_rows(file, rows, place, header))
    return {name: [row[column] for row in body] for column, name in enumerate(header) if name}


def refuse_repeated_names(file: DataFile, header: list[str]) -> None:
    if repeated := [name for name, count in Counter(map(plain_name, header)).items() if name and count > 1]:
        raise InputError(f"{file} has more than one column named {name_some(repeated)}; rename or remove one")


def _body_rows(file: DataFile, rows: list[list[Any]], place: int, header: list[str]) -> Iterator[list[Any]]:
    width = max(column for column, name in enumerate(header) if name) + 1
    for number, row in enumerate(rows[place + 1 :], start=place + 2):
        # Files that were joined end to end repeat their header.
        if row == rows[place] or not any(str(cell).strip() for cell in row):
            continue
        if file.suffix != ".xlsx" and any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"{file}: row {number} has {len(row)} cells under a header of {width}: {name_some(row, 8)}. "
                "A cell that holds the separator must be in quotes."
            )
        yield row + [""] * (width - len(row))


class _RepeatedKeyError(ValueError):
    pass


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if record.setdefault(key, value) != value:
            raise _RepeatedKeyError(key)
    return record


def _json_documents(file: DataFile) -> list[Any]:
    """One JSON value, or many in a row. Decimals are kept as typed, so that the answer 2.50 is not 2.5."""
    text = file.read_text()
    # Only an object of ids to answers can lose data to a repeated key, and the check would slow long lists.
    hook = _refuse_repeated_keys if text.lstrip()[:1] == "{" else None
    decoder = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None, object_pairs_hook=hook)
    documents, place = [], 0
    try:
        while (place := json.decoder.WHITESPACE.match(text, place).end()) < len(text):  # type: ignore[attr-defined]
            document, place = decoder.raw_decode(text, place)
            documents.append(document)
    except _RepeatedKeyError as error:
        raise InputError(f"{file} has conflicting duplicate values under the key {name_some(error.args)}") from None
    except ValueError as error:
        raise invalid_json(file, error, text, getattr(error, "pos", place)) from error
    except RecursionError:
        raise too_deep(file) from None
    return documents


def _json_columns(file: DataFile, is_header: HeaderTest) -> Columns:
    documents = _json_documents(file)
    if not documents:
        raise InputError(f"{file} is empty")
    if len(documents) == 1 and isinstance(only := documents[0], dict):
        lists = [only[key] for key in _RECORD_LISTS if isinstance(only.get(key), list) and only[key]]
        if not (lists and isinstance(lists[0][0], dict) and only.keys().isdisjoint(("question", "question_id"))):
            return object_columns(only, file, is_header)
        documents = lists[0]
    elif all(isinstance(document, list) for document in documents):
        documents = [record for document in documents for record in document]
    if not set(map(type, documents)) <= {dict}:
        odd = next(document for document in documents if not isinstance(document, dict))
        raise InputError(f"{file} must hold a list of records, but one item is {reprlib.repr(odd)}")
    return record_columns(documents, file)


def object_columns(content: dict[Any, Any], where: object, is_header: HeaderTest) -> Columns:
    """Take `{id: answer}`, `{id: record}`, one record, or columns as pandas writes them."""
    values = list(content.values())
    kinds = set(map(type, values))
    if len(content) > _MOST_COLUMNS or not is_header(list(map(str, content))):
        if values and all(issubclass(kind, dict) for kind in kinds):
            return {"question_id": list(content)} | record_columns(values, where)
        return {"question_id": list(content), "answer": values}
    if kinds == {dict}:
        labels = dict.fromkeys(label for column in values for label in column)
        return {str(name): list(map(column.get, labels)) for name, column in content.items()}
    if not all(isinstance(column, list | tuple) or getattr(column, "ndim", 0) for column in values):
        return record_columns([content], where)
    if len(sizes := set(map(len, values))) > 1:
        raise InputError(f"{where}: its columns have different lengths ({name_some(sorted(sizes))})")
    return {str(name): list(column) for name, column in content.items()}
