"""What the user asked for, and the roles that `columns=` may give."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from vqakit.data.schema import Named
from vqakit.data.tables.names import ANSWER, is_reply_name
from vqakit.errors import InputError, name_some
from vqakit.io.cells import find_column, plain_name
from vqakit.io.records import TableShape
from vqakit.io.twins import told_apart

# `columns=`, checked.
Given: TypeAlias = dict[str, Named]

TEXT_REFERENCE_ROLES: tuple[str, ...] = ("answers", "answer_letter", "answer_text", "answer_index", "answer_number")
TEXT_REFERENCE_ROLES += ("answer_list", "answer_best", "answer_joined")
SHAPE_ROLES = ("boxes", "points", "spans")
REFERENCE_ROLES = (*TEXT_REFERENCE_ROLES, *SHAPE_ROLES)
PREDICTION_ROLES = ("prediction_index", "prediction_number", "prediction_best", "prediction")
QUESTION_ROLES: tuple[str, ...] = ("question", "question_id", *REFERENCE_ROLES, "options", "image", "image_id")
QUESTION_ROLES += ("video", "start", "end", "document", "evidence_pages")
QUESTION_ROLES += ("context", "group", "answer_type", "question_type", "split")
REPLY_ROLES: tuple[str, ...] = (
    *PREDICTION_ROLES,
    "extraction",
    "confidence",
    "status",
    "failed",
    "failure",
    "cut",
    "model",
)
REPLY_ROLES += ("reasoning", "prompt_tokens", "reply_tokens")
GRADE_ROLES = ("verdict", "source_score", "reference_rating")
# The part of a nested file, or the sheet, to read. It names no column.
RECORDS = "records"
ROLES = (*QUESTION_ROLES, *REPLY_ROLES, *GRADE_ROLES, "prompt", "row", RECORDS)

# Runs of version 0.3 stored all of a model's columns under `prediction`.
_SEVERAL_COLUMNS = ("question_id", "answers", "image", "options", "prediction", *SHAPE_ROLES)
_OTHER_SPELLINGS = {"answer": "answers", "images": "image", "group_id": "group", "verdicts": "verdict"}


@dataclass(frozen=True)
class Opening:
    """What `vk.load` or `vk.score` was asked for, as every reader receives it.

    Attributes:
        downloaded: marks a source that is not the user's own, whose image names may not be absolute paths.
        files: the name or pattern of those files in a folder or zip that are meant.
        repeated: which of several replies to one question counts: "first", "last", or "error" to refuse them.
        published: whether a published benchmark may arrange the table in its own way.
    """

    split: str | None = None
    images: Path | None = None
    features: tuple[Path, ...] = ()
    annotations: Path | None = None
    videos: Path | None = None
    frames: int = 32
    fps: float | None = None
    subtitles: Path | None = None
    documents: Path | None = None
    dpi: float = 144
    pages: int | list[int] | None = None
    box_format: str | None = None
    files: str | None = None
    repeated: str = "error"
    columns: Given = field(default_factory=dict)
    downloaded: bool = False
    published: bool = True


def checked_roles(columns: Any) -> Given:
    """`columns=` as plain values that can be stored."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise InputError(f'columns must be a dict of role to column, such as {{"question": "Q"}}; got {columns!r}')
    roles: Given = {}
    for spelling, given in columns.items():
        role: str = _OTHER_SPELLINGS.get(spelling) or spelling
        if role not in ROLES:
            raise InputError(f"Each key of columns must be one of {', '.join(map(repr, ROLES))}; got {role!r}")
        several = isinstance(given, list | tuple) and role in _SEVERAL_COLUMNS
        items = list(given) if several else [given]
        if given is None:
            roles[role] = None
            continue
        if not all(isinstance(item, str | Integral) and not isinstance(item, bool) for item in items):
            raise InputError(f"columns[{role!r}] must be a column's name or position, or None; got {given!r}")
        items = [item if isinstance(item, str) else int(item) for item in items]
        roles[role] = items if several else items[0]
    if len(both := [role for role in REFERENCE_ROLES if roles.get(role) is not None]) > 1:
        raise InputError(f"columns gives the references twice, as {' and as '.join(both)}")
    return roles


def listed(named: Named) -> list[str | int]:
    if named is None:
        return []
    return named if isinstance(named, list) else [named]


def named_columns(given: Given) -> list[str | int]:
    return [item for role, named in given.items() if role != RECORDS for item in listed(named)]


def with_more(given: Given, more: Given) -> Given:
    """A new way to read the references, or the predictions, replaces the old."""
    replaced = [role for family in (REFERENCE_ROLES, PREDICTION_ROLES) if more.keys() & family for role in family]
    return {role: named for role, named in given.items() if role not in replaced} | more


def shape_for(given: Given, usual: TableShape) -> TableShape:
    """The header is then the row with the names that were given. With positions there need be none."""
    items = named_columns(given)
    if any(isinstance(item, int) for item in items):
        return replace(usual, headerless=True)
    names = set(map(plain_name, items))
    has_no_ids = given.get("question_id", "") is None

    def is_header(cells: list[str]) -> bool:
        if "prediction" in given and find_column(cells, ANSWER) and sum(bool(cell.strip()) for cell in cells) > 1:
            return True
        if has_no_ids and any(re.fullmatch(r"\w+", cell.strip()) and is_reply_name(cell) for cell in cells):
            return True
        return (bool(names) and names <= set(map(plain_name, [*cells, *told_apart(cells)]))) or usual.is_header(cells)

    wanted = f"the columns {name_some(items, 12)}" if names else usual.wanted
    return replace(usual, is_header=is_header, wanted=wanted)
