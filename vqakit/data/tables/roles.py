"""What the user asked for, and which column plays which role: one named in `columns=`, or one with a usual name."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from vqakit.data.tables.names import ANSWER
from vqakit.errors import InputError, name_some, require_choice
from vqakit.io.cells import Columns, find_column, plain_name, row_count
from vqakit.io.records import TableShape

REFERENCE_ROLES = ("answers", "answer_letter", "answer_text", "answer_index", "answer_number")
ROLES: tuple[str, ...] = ("question", "question_id", *REFERENCE_ROLES, "image", "image_id", "options", "context")
ROLES += ("group", "answer_type", "question_type", "split", "prediction")
_SEVERAL_COLUMNS = ("answers", "image", "options", "prediction")
_OTHER_SPELLINGS = {"answer": "answers", "images": "image", "group_id": "group"}


@dataclass(frozen=True)
class Request:
    """What `vk.load` was asked for, as every reader receives it.

    Attributes:
        downloaded: marks a source that is not the user's own, whose image names may not be absolute paths.
        keep_lists: whether to keep every column of lists, since the user's own benchmark may need any.
    """

    split: str | None = None
    images: Path | None = None
    features: tuple[Path, ...] = ()
    annotations: Path | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    downloaded: bool = False
    keep_lists: bool = False


def checked_roles(columns: Any) -> dict[str, Any]:
    """`columns=` as plain values that can be stored."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise InputError(f'columns must be a dict of role to column, such as {{"question": "Q"}}; got {columns!r}')
    roles: dict[Any, Any] = {}
    for role, given in columns.items():
        role = _OTHER_SPELLINGS.get(role, role)
        require_choice("Each key of columns", role, ROLES)
        several = isinstance(given, list | tuple) and role in _SEVERAL_COLUMNS
        items = list(given) if several else [] if given is None else [given]
        if not all(isinstance(item, str | Integral) and not isinstance(item, bool) for item in items):
            raise InputError(f"columns[{role!r}] must be a column's name or position, or None; got {given!r}")
        items = [item if isinstance(item, str) else int(item) for item in items]
        roles[role] = items if several else items[0] if items else None
    if len(both := [role for role in REFERENCE_ROLES if roles.get(role) is not None]) > 1:
        raise InputError(f"columns gives the references twice, as {' and as '.join(both)}")
    return roles


def shape_for(given: Mapping[str, Any], usual: TableShape) -> TableShape:
    """The header is then the row with the names that were given. With positions there need be none."""
    items = [item for value in given.values() for item in _listed(value)]
    names = {plain_name(item) for item in items if isinstance(item, str)}
    if any(isinstance(item, int) for item in items):
        return replace(usual, headerless=True)

    def is_header(cells: list[str]) -> bool:
        if "prediction" in given and find_column(cells, ANSWER) and sum(bool(cell.strip()) for cell in cells) > 1:
            return True
        return (bool(names) and names <= set(map(plain_name, cells))) or usual.is_header(cells)

    wanted = f"the columns {name_some(items, 12)}" if names else usual.wanted
    return replace(usual, is_header=is_header, wanted=wanted)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


class Roles:
    """Hands out a table's columns, each once.

    Attributes:
        rest: the columns that have no role yet.
        source, found: all the columns, and their names.
    """

    def __init__(self, columns: Columns, given: Mapping[str, Any], where: object) -> None:
        self.where, self.source, self.found, self.size = where, columns, list(columns), row_count(columns)
        self.given = {
            role: {name: columns[name] for name in (self._named(role, item) for item in _listed(value))}
            for role, value in given.items()
        }
        # A column that groups or splits the questions keeps any other role that it has.
        used = {name for role, taken in self.given.items() if role not in ("group", "split") for name in taken}
        self.rest = {name: cells for name, cells in columns.items() if name not in used}

    def take(self, role: str, names: Iterable[str], numbered: re.Pattern[str] | None = None) -> Columns:
        """The role's columns, which may be none. `numbered` matches those of a series, such as image_1."""
        if role in self.given:
            return self.given[role]
        if name := find_column(self.rest, names):
            return self.pop([name])
        return self.pop(name for name in self.rest if numbered and numbered.fullmatch(plain_name(name)))

    def cells(self, role: str, names: Iterable[str]) -> Any:
        return next(iter(self.take(role, names).values()), None)

    def pop(self, names: Iterable[str]) -> Columns:
        return {name: self.rest.pop(name) for name in list(names)}

    def place(self, columns: Iterable[str]) -> str:
        """For errors."""
        return f"{self.where}: column {name_some(map(repr, columns), 3)}"

    def _named(self, role: str, item: str | int) -> str:
        if isinstance(item, int):
            name = self.found[item] if -len(self.found) <= item < len(self.found) else None
        else:
            name = item if item in self.found else find_column(self.found, [plain_name(item)])
        if name is None:
            raise InputError(f"{self.where} has no column {item!r} for {role}; it has {name_some(self.found, 20)}")
        return name
