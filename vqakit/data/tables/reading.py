"""The one way in: any file or object in memory, of questions or of predictions, as a table."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pandas as pd

from vqakit.data.tables.dialogues import visdial_records
from vqakit.data.tables.names import ANSWER, QUESTION, has_usual_role, is_reply_name
from vqakit.data.tables.opening import RECORDS, Given, shape_for
from vqakit.data.tables.refusals import refusal
from vqakit.data.tables.samples import is_file_name, is_question, is_single
from vqakit.data.tables.table import FlatTable
from vqakit.data.tables.totals import NUMBER, stated_total
from vqakit.data.tables.trees import nested_table
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, find_column, row_count
from vqakit.io.files import MAX_TITLE_ROWS, DataFile
from vqakit.io.records import TableShape, json_columns, json_documents, object_columns, record_columns, rows_under_names
from vqakit.io.table_files import JSON_SUFFIXES, NoHeaderError, frame_columns, read_table, sheet_tables
from vqakit.io.twins import told_apart


def file_table(file: DataFile, given: Given, usual: TableShape) -> FlatTable:
    shape = shape_for(given, usual)
    try:
        if file.suffix in JSON_SUFFIXES:
            return _json_table(file, given, shape)
        if file.suffix == ".xlsx":
            return _sheet_table(file, given, shape)
        return FlatTable(read_table(file, shape), file)
    except NoHeaderError as error:
        return _table_to_show(error, file)


def memory_table(source: Any, given: Given, usual: TableShape) -> FlatTable | None:
    """None for what is no DataFrame, dict or list of records."""
    if isinstance(source, pd.DataFrame):
        return FlatTable(frame_columns(source), "The DataFrame")
    if isinstance(source, Mapping):
        where = "The dict"
        content = dict(source)
        if (named := rows_under_names(content, where)) is not None:
            return FlatTable(named, where, total=stated_total(content))
        table = nested_table(content, where, given)
        table = table or FlatTable(object_columns(content, where, shape_for(given, usual)), where)
        return replace(table, total=stated_total(content))
    if isinstance(source, list | tuple) and source and all(isinstance(item, dict) for item in source):
        where = "The list"
        return nested_table(source, where, given) or FlatTable(record_columns(list(source), where), where)
    return None


def _json_table(file: DataFile, given: Given, shape: TableShape) -> FlatTable:
    documents = json_documents(file)
    content = documents[0] if len(documents) == 1 else documents
    if (named := rows_under_names(content, file)) is not None:
        return FlatTable(named, file, total=stated_total(content))
    if (lists := _lists_beside_totals(content)) is not None:
        unread = tuple(name for name in content if name not in lists)
        return FlatTable(lists, file, unread=unread, total=stated_total(content))
    if (dialogues := visdial_records(content, file)) is not None:
        return FlatTable(record_columns(dialogues, file), file)
    if isinstance(content, list) and content and set(map(type, content)) <= {str, int, type(None)}:
        problem = None if shape.headerless else f"{file} is a list of texts, without ids or names."
        return FlatTable({"0": content}, file, fault=problem, headerless=True)
    if not shape.headerless and _are_bare_rows(content):
        problem = f"{file} has lists of cells without names. Give their positions, from 0, in columns=."
        return FlatTable(
            json_columns([content], file, replace(shape, headerless=True)), file, fault=problem, headerless=True
        )
    table = nested_table(content, file, given) or FlatTable(json_columns(documents, file, shape), file)
    is_one_row = table.size == 1 and isinstance(content, dict) and content.keys() <= table.columns.keys()
    return table if is_one_row or not isinstance(content, dict) else replace(table, total=stated_total(content))


def _lists_beside_totals(content: Any) -> Columns | None:
    """A list of replies and one of references, among members that are about the whole run."""
    if not isinstance(content, dict) or isinstance(content.get(find_column(content, QUESTION)), str):
        return None
    lists = {name: cells for name, cells in content.items() if isinstance(cells, list) and len(cells) > 1}
    reply = next((name for name in lists if is_reply_name(name) and is_single(lists[name])), None)
    if reply is None:
        return None
    columns = {name: cells for name, cells in lists.items() if len(cells) == len(lists[reply])}
    return columns if len(columns) < len(content) and find_column(columns, ANSWER) else None


def _are_bare_rows(content: Any) -> bool:
    rows = content[:MAX_TITLE_ROWS] if isinstance(content, list) else []
    return bool(rows) and all(isinstance(row, list) and len(row) > 1 and isinstance(row[0], str | int) for row in rows)


def _sheet_table(file: DataFile, given: Given, shape: TableShape) -> FlatTable:
    sheets = sheet_tables(file, shape)
    chosen = None if "=" in str(given.get(RECORDS)) else given.get(RECORDS)
    if chosen is None and len(sheets) > 1:
        problem = f"{file} has several sheets that fit ({name_some(sheets)})."
        raise refusal(problem, [{RECORDS: name} for name in sheets], given)
    if chosen is not None and str(chosen) not in sheets:
        raise InputError(f"{file} has no sheet {chosen!r} with {shape.wanted}; it has {name_some(sheets)}")
    columns = sheets.pop(next(iter(sheets)) if chosen is None else str(chosen))
    return FlatTable(columns, file).leaving_out("on other sheets", sum(map(row_count, sheets.values())))


def _table_to_show(error: NoHeaderError, file: DataFile) -> FlatTable:
    """Names in another language, or none at all. The table is refused, but its columns can be shown and offered."""
    rows = [row[: _width(row)] for row in error.rows]
    width = Counter(map(len, rows[MAX_TITLE_ROWS:] or rows[1:] or rows)).most_common(1)[0][0]
    start = next((place for place, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if len(row) >= width), None)
    if start is None:
        raise InputError(str(error))
    first = [str(cell).strip() for cell in rows[start]]
    are_names = not any(NUMBER.fullmatch(cell) or is_question(cell) or is_file_name(cell) for cell in first)
    # Nothing but its name tells the heading of a single column from a cell.
    are_names &= width > 1 or has_usual_role(first[0])
    body = rows[start + 1 :] if are_names else rows[start:]
    header = told_apart(first) if are_names else list(map(str, range(len(first))))
    padded = [list(islice(chain(row, [""] * len(header)), len(header))) for row in body]
    columns = {name: [row[place] for row in padded] for place, name in enumerate(header) if name}
    if not body:
        raise InputError(str(error))
    return FlatTable(columns, file, fault=str(error), headerless=not are_names)


def _width(row: list[Any]) -> int:
    return max(place for place, cell in enumerate(row) if str(cell).strip()) + 1
