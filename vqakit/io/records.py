"""Records as columns, and the ways in which JSON holds a table."""

import json
import re
import reprlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import msgspec

from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, plain_name, row_count
from vqakit.io.files import DataFile, invalid_json, too_deep
from vqakit.io.splits import named_split
from vqakit.io.twins import told_apart

HeaderTest = Callable[[list[str]], bool]
_MOST_COLUMNS = 1000
_LISTS_CHECKED = 8
# Decimals are kept as typed, so that 2.50 is not 2.5.
_DECODER = msgspec.json.Decoder(float_hook=str)


@dataclass(frozen=True, kw_only=True)
class TableShape:
    """How to find a table in a file.

    Attributes:
        is_header: tells the header from title rows above it, and a JSON object of columns from one of rows.
        wanted, advice: for errors, what `is_header` looks for, and what to do about a file without it.
        key, value: the names to give the two columns of a JSON object such as `{"1": "a"}`.
        record_lists: where to look first for the records, in a JSON object that has several lists.
        headerless: whether a file without a header is read too, with columns named "0", "1" and so on.
        guarded: how the header begins in a CSV file that has an apostrophe before each formula.
    """

    is_header: HeaderTest
    wanted: str
    key: str
    value: str
    advice: str = ""
    record_lists: tuple[str, ...] = ()
    headerless: bool = False
    guarded: tuple[str, ...] = ()


_RECORDS = TableShape(is_header=lambda names: "question_id" in names, wanted="", key="question_id", value="answer")


def record_columns(records: list[dict[str, Any]], where: object, required: tuple[str, ...] = ()) -> dict[str, list]:
    """Records as columns. A key that a record lacks gives None, unless it is required."""
    columns = _transpose(records, where)
    for name in required:
        if records and (name not in columns or None in columns[name]):
            place = columns[name].index(None) if name in columns else 0
            raise InputError(f"{where}: record {place + 1} has no {name!r}; it has {name_some(records[place], 12)}")
        columns.setdefault(name, [])
    return columns


def fields_of(cells: Iterable[Any], where: object) -> Columns:
    """A column of records as a column for each field."""
    return record_columns([cell if isinstance(cell, dict) else {} for cell in cells], where)


def end_to_end(parts: Sequence[Columns]) -> Columns:
    """Several tables as one. A column that a part lacks gives None."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: [cell for part in parts for cell in (as_list(part[name]) if name in part else [None] * row_count(part))]
        for name in names
    }


def _transpose(records: list[dict[str, Any]], where: object) -> dict[str, list]:
    if len(set(map(len, records))) == 1:
        with suppress(KeyError):
            return {str(name): list(map(itemgetter(name), records)) for name in records[0]}
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(names) * len(records) > 1_000_000 + 50 * sum(map(len, records)):
        raise InputError(f"{where}: its records have {len(names):,} different keys, and do not form a table")
    columns: dict[str, list] = {}
    spellings: dict[str, Any] = {}
    for name in names:
        first = spellings.setdefault(plain_name(name), name)
        # Two spellings that no record has together are one key.
        if first == name or any(name in record and first in record for record in records):
            columns[str(name)] = [record.get(name) for record in records]
        else:
            merged = zip(records, columns[str(first)], strict=True)
            columns[str(first)] = [record.get(name, cell) for record, cell in merged]
    return columns


def read_records(file: DataFile) -> Columns:
    """A JSON table whose layout is known: a list of records, lines of them, or records under their question's id."""
    return json_columns(json_documents(file), file, _RECORDS)


def json_columns(documents: list[Any], file: object, shape: TableShape) -> Columns:
    if len(documents) == 1 and isinstance(only := documents[0], dict):
        if (records := _records_in(only, shape)) is None:
            return object_columns(only, file, shape)
        documents = records
    elif all(isinstance(document, list) for document in documents):
        documents = list(chain.from_iterable(documents))
    if shape.headerless and set(map(type, documents)) == {list}:
        documents = [dict(enumerate(row)) for row in documents]
    if not set(map(type, documents)) <= {dict}:
        odd = next(document for document in documents if not isinstance(document, dict))
        raise InputError(f"{file} must hold a list of records, but one item is {reprlib.repr(odd)}")
    return record_columns(documents, file)


def object_columns(content: dict[Any, Any], where: object, shape: TableShape) -> Columns:
    """Take `{key: value}`, `{key: record}`, one record, or columns as pandas writes them."""
    values = list(content.values())
    kinds = set(map(type, values))
    if len(content) > _MOST_COLUMNS or not shape.is_header(list(map(str, content))):
        if values and all(issubclass(kind, dict) for kind in kinds) and not _are_parts(values):
            return {shape.key: list(content)} | record_columns(values, where)
        if kinds == {dict} and not content.keys() & set(shape.record_lists):
            parts = [
                {"part": [name] * len(part), shape.key: list(part), shape.value: list(part.values())}
                for name, part in content.items()
            ]
            return end_to_end(parts)
        if dict in kinds and len(content) <= _MOST_COLUMNS:
            return _keyed_members(content, where, shape)
        return {shape.key: list(content), shape.value: values}
    if kinds == {dict}:
        labels = dict.fromkeys(label for column in values for label in column)
        return {str(name): list(map(column.get, labels)) for name, column in content.items()}
    if not all(isinstance(column, list | tuple) or getattr(column, "ndim", 0) for column in values):
        return record_columns([content], where)
    if len(sizes := set(map(len, values))) > 1:
        raise InputError(f"{where}: its columns have different lengths ({name_some(sorted(sizes))})")
    return {str(name): list(column) for name, column in content.items()}


def rows_under_names(content: Any, where: object) -> Columns | None:
    """`{"columns": names, "data": rows}`, as pandas' "split" and Weights & Biases write. None for other content."""
    if not isinstance(content, dict):
        return None
    names = content.get("columns")
    rows = content.get("data")
    if not (isinstance(names, list) and isinstance(rows, list) and set(map(type, rows)) == {list}):
        return None
    if odd := next((number for number, row in enumerate(rows, 1) if len(row) != len(names)), None):
        raise InputError(f"{where}: row {odd} has {len(rows[odd - 1])} cells, for {len(names)} columns")
    columns: Columns = dict(zip(told_apart(list(map(str, names))), map(list, zip(*rows, strict=True)), strict=True))
    # The index has lost its name. It may hold ids or only former row numbers, so the user must say which.
    labels = content.get("index")
    if isinstance(labels, list) and len(labels) == len(rows) and labels != list(range(len(rows))):
        columns.setdefault("pandas index", labels)
    return columns


def _are_parts(objects: list[Any]) -> bool:
    """Records share their keys. Objects of `{key: value}`, such as one for each task, have none in common."""
    if not 1 < len(objects) <= _MOST_COLUMNS:
        return False
    return len(set(map(plain_name, chain.from_iterable(objects)))) == sum(map(len, objects)) > len(objects)


def _keyed_members(content: dict[Any, Any], where: object, shape: TableShape) -> Columns:
    """Beside totals and settings, an object may hold its columns as `{key: value}` objects with the same keys."""
    members = {str(name): value for name, value in content.items() if isinstance(value, dict)}
    named = [members[name] for name in shape.record_lists if name in members]
    keys = (named[0] if named else max(members.values(), key=len)).keys()
    columns: Columns = {name: list(map(member.get, keys)) for name, member in members.items() if member.keys() == keys}
    if len(columns) == 1 and set(map(type, cells := next(iter(columns.values())))) == {dict}:
        columns = record_columns(cells, where)
    return {shape.key: list(keys)} | columns


def _records_in(content: dict[str, Any], shape: TableShape) -> list[Any] | None:
    """The list of records that an object wraps. An object that is itself one record has none."""
    lists = {
        name: value for name, value in content.items() if isinstance(value, list) and value and type(value[0]) is dict
    }
    if not lists or shape.is_header([name for name in content if name not in lists]):
        return None
    if all(map(named_split, lists)):
        return [
            {"split": name} | record if type(record) is dict else record for name in lists for record in lists[name]
        ]
    wrapped = [name for name in shape.record_lists if name in lists]
    return lists[(wrapped or list(lists))[0]] if wrapped or len(lists) == 1 else None


class _RepeatedKeyError(ValueError):
    pass


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if record.setdefault(key, value) != value:
            raise _RepeatedKeyError(key)
    return record


def json_documents(file: DataFile) -> list[Any]:
    """One JSON value, or many in a row."""
    if not (documents := _parsed(file)):
        raise InputError(f"{file} is empty")
    return documents


def _may_repeat_a_list(wrapper: dict[str, Any], content: bytes) -> bool:
    """Whether a key of the object's first lists of records is written more than once."""
    keys = (key for key, value in wrapper.items() if isinstance(value, list) and value and isinstance(value[0], dict))
    patterns = (re.escape(msgspec.json.encode(key)) + rb"\s*:\s*\[" for key in islice(keys, _LISTS_CHECKED))
    return any(len(re.findall(pattern, content)) > 1 for pattern in patterns)


def _parsed(file: DataFile) -> list[Any]:
    content = file.read_bytes()
    # The standard parser is slower, but takes NaN, sees a repeated key and says where a fault is.
    with suppress(ValueError, RecursionError):
        documents = _DECODER.decode_lines(content)
        # Only an object whose keys name the rows can lose one to a repeated key.
        if len(documents) != 1 or not isinstance(only := documents[0], dict):
            return documents
        if list in map(type, only.values()) and not _may_repeat_a_list(only, content):
            return documents
    text = file.decode(content)
    del content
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
