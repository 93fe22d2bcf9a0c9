"""A file of replies that asks some of its questions again."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.tables import names
from vqakit.data.tables.opening import PREDICTION_ROLES, QUESTION_ROLES, Given, with_more
from vqakit.data.tables.question_ids import are_placeholders, other_ids, parts_that_tell_apart
from vqakit.data.tables.refusals import refusal_with
from vqakit.data.tables.roles import Roles
from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import as_list, find_column, first_cells

REPEATED = "repeated"
# For loading the questions of a stored run again: the repeats that scoring dropped are dropped, whichever stays.
ANY_OF_THEM = "any"
_MEDIA_ROLES = ("image", "image_id", "video", "document")
# Data sets ask a few questions twice about one image.
_MOST_WITHOUT_IDS = 0.1


def rows_that_count(roles: Roles, repeated: str) -> np.ndarray | None:
    """Their places, in the order in which the questions first come. None if all count."""
    id_columns = _id_columns(roles)
    questions = _repeats_by_id(roles, id_columns) if id_columns else _repeats_without_ids(roles)
    if questions is None:
        return None
    places = pd.Series(np.arange(len(roles))).groupby(questions)
    if repeated in ("first", "last"):
        return (places.first() if repeated == "first" else places.last()).to_numpy()

    replies = [name for role in (*PREDICTION_ROLES, "verdict") for name in roles.names(role)]
    conflict = len(set(zip(questions, _codes(roles, replies), strict=True))) > places.ngroups
    others = other_ids(roles, id_columns[0]) if id_columns and "question_id" not in roles.given else []
    # A benchmark may ask a question twice, and its harness then counts both.
    if others and (roles.table.harness or not conflict or repeated == ANY_OF_THEM):
        return None
    parts = _parts(roles, id_columns[0], others) if id_columns else []
    if repeated == ANY_OF_THEM or (id_columns and not conflict and not parts):
        return places.first().to_numpy()
    raise _refusal(roles, questions, id_columns, parts, others)


def _id_columns(roles: Roles) -> list[str]:
    if "question_id" in roles.given:
        return roles.names("question_id")
    return [name for name in [find_column(roles.rest, names.QUESTION_ID)] if name]


def _repeats_by_id(roles: Roles, id_columns: list[str]) -> np.ndarray | None:
    """A number for each row's question. Ids that repeat for different questions are left to `question_ids`."""
    first = roles.source[id_columns[0]]
    if set(map(type, first)) in ({int}, {str}) and len(set(first)) == len(first):
        return None
    ids = _codes(roles, id_columns)
    if ids.max() + 1 == len(ids) or are_placeholders(pd.Series(list(map(_text, first)))):
        return None
    return ids if np.array_equal(ids, _codes(roles, [*id_columns, *_about_the_question(roles)])) else None


def _repeats_without_ids(roles: Roles) -> np.ndarray | None:
    """Only the name of its image tells a question that is asked again from a common one."""
    media = roles.name(roles.filled(_MEDIA_ROLES))
    if "question_id" in roles.given or roles.table.harness or not media or not roles.names("question"):
        return None
    if not all(isinstance(cell, str | int | list) for cell in first_cells(roles.source[media])):
        return None
    questions = _codes(roles, _about_the_question(roles))
    return questions if 1 - (questions.max() + 1) / len(questions) > _MOST_WITHOUT_IDS else None


def _about_the_question(roles: Roles) -> list[str]:
    columns = [name for role in QUESTION_ROLES for name in roles.names(role)]
    return columns + [name for name in (names.PART, "subtask", "split") if name in roles.source]


def _parts(roles: Roles, column: str, others: list[str]) -> list[str]:
    ids = pd.Series(_codes(roles, [column]))
    return [name for name in parts_that_tell_apart(ids, column, roles) if name not in others]


def _refusal(
    roles: Roles, questions: np.ndarray, id_columns: list[str], parts: list[str], others: list[str]
) -> InputError:
    def call(more: Given) -> dict[str, Any]:
        return {"columns": with_more(roles.given, more)}

    shown = pd.Series(as_list(roles.source[id_columns[0]] if id_columns else roles.cells("question")))
    again = shown.groupby(questions).first()[np.bincount(questions) > 1]
    within_parts = [call({"question_id": [name, id_columns[0]]}) for name in parts[:2]]
    each_its_own = call({"question_id": others[0] if others else None})
    return refusal_with(
        f"{roles.where} repeats {counted(len(again), 'question id' if id_columns else 'question')}: "
        f"{name_some(again)}. repeated= says which reply counts, and other ids make each a question of its own.",
        [*within_parts, {"repeated": "last"}, {"repeated": "first"}, each_its_own],
    )


def _codes(roles: Roles, columns: list[str]) -> np.ndarray:
    """Rows that are equal in these columns get one number, counted from 0 in their order."""
    seen: dict[tuple[str, ...], int] = {}
    rows = zip([""] * len(roles), *(map(_text, as_list(roles.source[name])) for name in columns), strict=True)
    return np.array([seen.setdefault(row, len(seen)) for row in rows])


def _text(cell: Any) -> str:
    """An image object prints its address, which says nothing about it."""
    return str(cell) if isinstance(cell, str | int | float | list | dict) else ""
