"""A file of replies that asks some of its questions again, under the same id."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.tables import names
from vqakit.data.tables.opening import PREDICTION_ROLES, QUESTION_ROLES, Given, with_more
from vqakit.data.tables.question_ids import are_placeholders, other_ids, parts_that_tell_apart
from vqakit.data.tables.refusals import refusal_with
from vqakit.data.tables.roles import Roles
from vqakit.errors import counted, name_some
from vqakit.io.cells import as_list, find_column

REPEATED = "repeated"


def rows_that_count(roles: Roles, repeated: str) -> np.ndarray | None:
    """None if all do. Ids that repeat for different questions are no repeats, and are left to `question_ids`."""
    columns = roles.names("question_id") if "question_id" in roles.given else _usual_id(roles)
    if not columns or _all_differ(roles.source[columns[0]]):
        return None
    ids = _as_texts(roles, columns)
    about_the_question = [name for role in QUESTION_ROLES for name in roles.names(role)]
    about_the_question += [name for name in (names.PART, "subtask", "split") if name in roles.source]
    is_repeat = ids.duplicated()
    is_same_question = _as_texts(roles, [*columns, *about_the_question]).duplicated()
    if not is_repeat.any() or are_placeholders(ids[columns[0]]) or not is_same_question.equals(is_repeat):
        return None
    if repeated != "error":
        return ~ids.duplicated(keep="first" if repeated == "first" else "last").to_numpy()

    replies = [name for role in (*PREDICTION_ROLES, "verdict") for name in roles.names(role)]
    conflicting = is_repeat & ~_as_texts(roles, [*columns, *replies]).duplicated()
    others = [] if "question_id" in roles.given else other_ids(roles, columns[0])
    # A benchmark may ask a question twice, and its harness then counts both.
    if others and (roles.table.harness or not conflicting.any()):
        return None
    parts = [name for name in parts_that_tell_apart(ids[columns[0]], columns[0], roles) if name not in others]
    if not conflicting.any() and not parts:
        return ~is_repeat.to_numpy()
    other_readings: list[Given] = [{"question_id": [name, columns[0]]} for name in parts[:2]]
    other_readings.append({"question_id": others[0] if others else None})
    calls: list[dict[str, Any]] = [{"columns": with_more(roles.given, each)} for each in other_readings]
    again = ids[columns[0]][is_repeat].unique()
    raise refusal_with(
        f"{roles.where} repeats {counted(len(again), 'question id')}: {name_some(again)}. repeated= says which reply "
        "counts, and other ids make each a question of its own.",
        [*calls[:-1], {"repeated": "last"}, {"repeated": "first"}, calls[-1]],
    )


def _all_differ(cells: Any) -> bool:
    """The usual case, told quickly."""
    return set(map(type, cells)) in ({int}, {str}) and len(set(cells)) == len(cells)


def _usual_id(roles: Roles) -> list[str]:
    return [name for name in [find_column(roles.rest, names.QUESTION_ID)] if name]


def _as_texts(roles: Roles, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: list(map(_text, as_list(roles.source[name]))) for name in columns})


def _text(cell: Any) -> str:
    """An image object prints its address, which says nothing about it."""
    return str(cell) if isinstance(cell, str | int | float | list | dict) else ""
