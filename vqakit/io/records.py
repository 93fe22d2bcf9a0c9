"""Records as columns, and what a caller expects of a table."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, plain_name, row_count

HeaderTest = Callable[[list[str]], bool]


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


def record_columns(records: list[dict[str, Any]], where: object, required: tuple[str, ...] = ()) -> dict[str, list]:
    """Records as columns. A key that a record lacks gives None, unless it is required."""
    columns = _transpose(records, where)
    for name in required:
        if records and (name not in columns or None in columns[name]):
            place = columns[name].index(None) if name in columns else 0
            raise InputError(f"{where}: record {place + 1} has no {name!r}; it has {name_some(records[place], 12)}")
        columns.setdefault(name, [])
    return columns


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
    spellings: dict[str, str] = {}
    for name in names:
        other = spellings.setdefault(plain_name(name), name)
        if other != name and not any(name in record and other in record for record in records):
            raise InputError(f"{where}: some records have the key {other!r} and others {name!r}; use one spelling")
    return {str(name): [record.get(name) for record in records] for name in names}
