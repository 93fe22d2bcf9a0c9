"""Finding the column that tells a table's questions apart."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.tables import names
from vqakit.data.tables.roles import Roles
from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import as_ids, find_column, first_cells, is_list, plain_name

# Where a source's ids repeat and the questions are numbered instead, its own stay in this column.
SOURCE_IDS = "source_question_id"
# MathVista's problem id is a patient's in medical data, and a counter may start again in each part.
_MAY_REPEAT = ("pid", "idx", "sampleindex")
_PLACEHOLDERS = ("", "-1", "0", "none", "null", "nan", "n/a", "na", "-")


def take_question_ids(roles: Roles, questions: pd.Series) -> tuple[pd.Series, tuple[str, ...]]:
    """The first id column without repeats, or else row numbers; and a note where the source's ids were set aside."""
    numbers = pd.Series(np.arange(roles.size))
    if "question_id" in roles.given:
        given = roles.given["question_id"]
        return (as_ids(next(iter(given.values())), roles.place(given)) if given else numbers), ()
    # The logs of several tasks each count from 0.
    one_log = find_column(roles.found, names.LOG_REPLY) and "subtask" not in roles.found
    usual = (*names.QUESTION_ID, "docid") if one_log else names.QUESTION_ID
    candidates = [name for plain in usual if (name := find_column(roles.rest, [plain]))]
    candidates = [
        name for name in candidates if plain_name(name) not in _MAY_REPEAT or _tell_apart(roles.rest[name], name)
    ]
    if not candidates:
        return numbers, ()
    first, where = candidates[0], f"{roles.where}: the question id"
    ids = as_ids(roles.rest[first], where, allow_empty=True)
    placeholder = are_placeholders(ids)
    if ids.is_unique and not placeholder:
        cells = roles.rest.pop(first)
        return (as_ids(cells, where) if ids.dtype == "str" else ids), ()
    for name in candidates[1:]:
        if _tell_apart(roles.rest[name], where):
            return as_ids(roles.rest.pop(name), where), ()
    if not placeholder:
        _refuse_accidents(as_ids(roles.rest[first], where), questions, roles)
    roles.rest[SOURCE_IDS] = ids
    del roles.rest[first]
    return numbers, (f"{first!r} repeats, so the questions are numbered from 0",)


def are_placeholders(ids: pd.Series) -> bool:
    """Whether every row has the same filler, such as -1. One row may well have the id 0."""
    first = str(ids.iat[0]).lower()
    return first in _PLACEHOLDERS and bool((ids == ids.iat[0]).all()) and (len(ids) > 1 or first != "0")


def _tell_apart(cells: Any, where: str) -> bool:
    plain = not any(is_list(cell) or isinstance(cell, dict) for cell in first_cells(cells))
    return plain and as_ids(cells, where, allow_empty=True).is_unique


def _refuse_accidents(ids: pd.Series, questions: pd.Series, roles: Roles) -> None:
    """Ids that name an image or restart in each subset repeat throughout. A few repeats or copied rows are a fault."""
    repeats = ids.duplicated()
    rows = pd.DataFrame({"id": ids, "question": questions})
    if image := find_column(roles.rest, (*names.IMAGE_ID, *names.IMAGE)):
        rows["image"] = [cell if isinstance(cell, str | int) else None for cell in roles.rest[image]]
    copies = rows.duplicated().sum()
    names_the_image = "image" in rows and rows["image"].nunique() == len(rows[["id", "image"]].drop_duplicates())
    if copies == repeats.sum() or not (names_the_image or repeats.sum() >= max(2, len(ids) / 5)):
        repeated = ids[repeats].unique()
        raise InputError(
            f"{roles.where} repeats {counted(len(repeated), 'question id')}: {name_some(repeated)}. Mend them, or "
            "number the questions instead with columns={'question_id': None} (--columns question_id=null)."
        )
