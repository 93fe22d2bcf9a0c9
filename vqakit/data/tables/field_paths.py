"""The fields inside cells that `columns=` names by their paths."""

import re
from typing import Any

from vqakit.data.tables.chat_records import text_of, value_at
from vqakit.data.tables.opening import Given, named_columns
from vqakit.io.cells import Columns, first_cells, is_list


def named_fields(columns: Columns, given: Given) -> Columns:
    """A name such as `reply.choices.0.text` is a path through a column's records and lists."""
    fields = {}
    for path in named_columns(given):
        if not isinstance(path, str) or path in columns:
            continue
        for name in (name for name in columns if path.startswith(f"{name}.")):
            keys = path.removeprefix(f"{name}.").split(".")
            cells = [_field_at(cell, keys) for cell in columns[name]]
            if first_cells(cells):
                fields[path] = cells
    return fields


def _field_at(cell: Any, keys: list[str]) -> Any:
    for key in keys:
        cell = value_at(cell, int(key) if is_list(cell) and re.fullmatch(r"-?\d+", key) else key)
    is_content = keys[-1] == "content" and is_list(cell)
    return text_of(cell) if is_content else cell
