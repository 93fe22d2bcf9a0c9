"""Nested records as a flat table with one row for each question."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from vqakit.data.tables import names
from vqakit.data.tables.chat_records import batch_output_columns, conversation_lists
from vqakit.data.tables.harness_logs import are_records, fields_of, log_columns
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, find_column, first_cells, is_list, plain_name
from vqakit.published.catalogue import BENCHMARKS

_WHOLE_RECORDS = (*names.ANSWER, *names.OPTIONS, *names.IMAGE)
_WHOLE_LISTS = (*_WHOLE_RECORDS, *names.IMAGE_ID)
_MOST_FIELDS, _DEEPEST = 100, 4


def flatten(columns: Columns, where: object, given: Mapping[str, Any]) -> Columns:
    """`given` is `columns=`, which may name the question inside the records."""
    named = given.get("question")
    asked = (plain_name(named),) if isinstance(named, str) else names.QUESTION
    columns = _arranged(batch_output_columns(log_columns(columns, where)), given)
    if not any(isinstance(cell, str) for cell in first_cells(columns.get(find_column(columns, asked) or "", ()))):
        columns = _row_for_each_record(conversation_lists(columns, where), asked, where)
        columns = _row_for_each_item(columns, asked, where)
    whole = {plain_name(name) for role in ("answers", "options", "image") if isinstance(name := given.get(role), str)}
    for _ in range(_DEEPEST):
        columns, before = _with_fields(columns, {*whole, *_WHOLE_RECORDS}), columns
        if columns.keys() == before.keys():
            break
    return {
        name: cells if plain_name(name) in (*whole, *_WHOLE_LISTS) else _unwrapped(cells)
        for name, cells in columns.items()
    }


def _arranged(columns: Columns, given: Mapping[str, Any]) -> Columns:
    """A benchmark may know how to make the usual table of its own. Whoever names the columns has done that."""
    if given.keys() - {"prediction", "group", "context", "split"}:
        return columns
    for benchmark in BENCHMARKS:
        for needed, arrange in benchmark.arrange.items():
            columns = arrange(columns) if columns.keys() >= set(needed) else columns
    return columns


def _row_for_each_record(columns: Columns, asked: tuple[str, ...], where: object) -> Columns:
    """Where each row is an image with a list of its questions."""

    def holds_questions(cells: Any) -> bool:
        first = next((cell[0] for cell in first_cells(cells) if is_list(cell) and len(cell)), None)
        return isinstance(first, dict) and find_column(first, asked) is not None

    if (name := next((name for name, cells in columns.items() if holds_questions(cells)), None)) is None:
        return columns
    lists: list[Any] = [cell if is_list(cell) else [] for cell in columns[name]]
    inner = fields_of(chain.from_iterable(lists), where)
    owners = np.repeat(np.arange(len(lists)), list(map(len, lists))).tolist()
    outer = {key: list(map(as_list(cells).__getitem__, owners)) for key, cells in columns.items() if key != name}
    # The outer id is the image's.
    if key := find_column(outer, names.QUESTION_ID):
        ids = outer.pop(key)
        if not find_column([*outer, *inner], (*names.IMAGE_ID, *names.IMAGE)):
            outer["image_id"] = ids
    return inner | {key: cells for key, cells in outer.items() if not find_column(inner, [plain_name(key)])}


def _row_for_each_item(columns: Columns, asked: tuple[str, ...], where: object) -> Columns:
    """Where each row has a list of questions, and lists of as many answers and other things."""
    name = find_column(columns, asked)
    if name is None or not all(map(is_list, columns[name])):
        return columns
    sizes = list(map(len, columns[name]))
    if set(sizes) == {1}:
        return columns
    key, truth = find_column(columns, names.QUESTION_ID), find_column(columns, names.ANSWER)
    flat: Columns = {}
    for column, cells in columns.items():
        pairs = list(zip(as_list(cells), sizes, strict=True))
        shared = plain_name(column) in (*names.IMAGE, *names.IMAGE_ID)
        if not shared and all(is_list(cell) and len(cell) == size for cell, size in pairs):
            flat[column] = list(chain.from_iterable(cells))
        elif column == truth and first_cells(cells):
            odd = next(row for row, (cell, size) in enumerate(pairs) if not is_list(cell) or len(cell) != size)
            raise InputError(f"{where}: row {odd + 1} has {sizes[odd]} questions, but not as many {name_some([truth])}")
        elif column == key:
            flat[key] = [cell if size == 1 else f"{cell}-{n + 1}" for cell, size in pairs for n in range(size)]
        else:
            flat[column] = [cell for cell, size in pairs for _ in range(size)]
    return flat


def _with_fields(columns: Columns, whole: set[str]) -> Columns:
    """A column of records becomes a column for each field, such as `metadata.source`."""
    flat: Columns = {}
    for name, cells in columns.items():
        if plain_name(name) in whole or not are_records(cells) or "bytes" in first_cells(cells)[0]:
            flat[name] = cells
        elif len(keys := dict.fromkeys(chain.from_iterable(first_cells(cells)))) <= _MOST_FIELDS:
            records = [cell if isinstance(cell, dict) else {} for cell in cells]
            keys = dict.fromkeys(chain.from_iterable(records)) if len(set(map(len, records))) > 1 else keys
            for key in list(keys)[:_MOST_FIELDS]:
                flat[f"{name}.{key}"] = [record.get(key) for record in records]
    return flat


def _unwrapped(cells: Any) -> Any:
    """Lists of one, as their item."""
    sample = first_cells(cells)
    if not sample or not all(is_list(cell) and len(cell) == 1 and not isinstance(cell[0], dict) for cell in sample):
        return cells
    return [cell[0] if is_list(cell) and len(cell) == 1 else cell for cell in cells]
