"""A table's question ids: the first usual column that tells its rows apart, or else their numbers."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media_paths import without_folder
from vqakit.data.tables import names
from vqakit.data.tables.opening import Given
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import is_plain, is_single
from vqakit.errors import counted, name_some
from vqakit.io.cells import as_ids, find_column, plain_name

# Where a source's ids repeat and the questions are numbered instead, its own stay in this column.
SOURCE_IDS = "source_question_id"
# What joins the parts of an id that is made of several columns.
SEPARATOR = "_"
# MathVista's problem id is a patient's in medical data, and a counter may start again in each part.
_MAY_REPEAT = ("pid", "idx", "sampleindex")
_PLACEHOLDERS = ("", "-1", "0", "none", "null", "nan", "n/a", "na", "-")


def question_ids(roles: Roles, questions: pd.Series) -> pd.Series:
    if roles.is_open("question_id"):
        ids = _usual_ids(roles, questions)
    else:
        ids = named_ids(roles) if roles.names("question_id") else None
    return pd.Series(np.arange(len(roles))) if ids is None else without_folder(ids)


def named_ids(roles: Roles, *, allow_empty: bool = False) -> pd.Series:
    where = roles.place("question_id")
    first, *others = (as_ids(cells, where, allow_empty=allow_empty) for cells in roles.columns("question_id").values())
    return first.astype("str").str.cat([ids.astype("str") for ids in others], sep=SEPARATOR) if others else first


def _usual_ids(roles: Roles, questions: pd.Series) -> pd.Series | None:
    where = f"{roles.where}: the question id"
    # The logs of several tasks each count from 0.
    one_log = find_column(roles.source, names.LOG_REPLY) and "subtask" not in roles.source
    usual = (*names.QUESTION_ID, "docid") if one_log else names.QUESTION_ID
    found = [name for plain in usual if (name := find_column(roles.rest, [plain]))]
    found = [name for name in found if plain_name(name) not in _MAY_REPEAT or _tell_apart(roles.rest[name], where)]
    if not found:
        return None
    first = found[0]
    ids = as_ids(roles.source[first], where, allow_empty=True)
    placeholder = are_placeholders(ids)
    if ids.is_unique and not placeholder:
        roles.assign("question_id", [first])
        return as_ids(roles.source[first], where) if ids.dtype == "str" else ids
    if other := next((name for name in found[1:] if _tell_apart(roles.source[name], where)), None):
        roles.assign("question_id", [other])
        if not placeholder:
            roles.readings.append(f"{first!r} repeats, so each {other!r} is a question of its own")
        return as_ids(roles.source[other], where)
    if not placeholder:
        _refuse_accidents(as_ids(roles.source[first], where), first, questions, roles)
    del roles.rest[first]
    roles.rest[SOURCE_IDS] = ids
    roles.readings.append(f"{first!r} repeats, so the questions are numbered from 0")
    return None


def other_ids(roles: Roles, column: str) -> list[str]:
    """The usual columns, apart from this one, that tell all the rows apart."""
    usual = (find_column(roles.rest, [plain]) for plain in (*names.QUESTION_ID, "docid"))
    return [name for name in usual if name and name != column and _tell_apart(roles.source[name], name)]


def are_placeholders(ids: pd.Series) -> bool:
    """Whether every row has the same filler, such as -1. One row may well have the id 0."""
    first = str(ids.iat[0]).lower()
    return first in _PLACEHOLDERS and bool((ids == ids.iat[0]).all()) and (len(ids) > 1 or first != "0")


def _tell_apart(cells: Any, where: str) -> bool:
    return is_single(cells) and as_ids(cells, where, allow_empty=True).is_unique


def _refuse_accidents(ids: pd.Series, column: str, questions: pd.Series, roles: Roles) -> None:
    """Ids that name an image or restart in each subset repeat throughout. A few repeats or copied rows are a fault."""
    repeats = ids.duplicated()
    rows = pd.DataFrame({"id": ids, "question": questions})
    if image := roles.name(roles.filled(["image_id", "image", "video", "document"])):
        rows["image"] = [cell if isinstance(cell, str | int) else None for cell in roles.source[image]]
    are_copies = rows.duplicated().sum() == repeats.sum()
    names_the_image = "image" in rows and rows["image"].nunique() == len(rows[["id", "image"]].drop_duplicates())
    restarts = repeats.sum() >= max(2, len(ids) / 5)
    parts = parts_that_tell_apart(ids, column, roles)
    if not are_copies and (names_the_image or restarts or names.PART in parts or "subtask" in parts):
        return
    repeated = ids[repeats].unique()
    choices: list[Given] = [{"question_id": [name, column]} for name in parts[:2]]
    raise UnclearError(
        f"{roles.where} repeats {counted(len(repeated), 'question id')}: {name_some(repeated)}. Mend them, or "
        "number the questions instead with columns={'question_id': None}.",
        [*choices, {"question_id": None}],
    )


def parts_that_tell_apart(ids: pd.Series, column: str, roles: Roles) -> list[str]:
    """The columns, such as a video's name, within each of whose values no id repeats."""
    described = [name for name in roles.source if name != column and names.DESCRIPTION.search(plain_name(name))]
    plain = [name for name in described if is_plain(roles.source[name])]
    pairs = {name: pd.DataFrame({"id": ids, "part": list(map(str, roles.source[name]))}) for name in plain}
    return [name for name, rows in pairs.items() if not rows.duplicated().any()]
