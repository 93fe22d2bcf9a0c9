"""Which column of a table has which role, while the schema is being made."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.schema import Schema
from vqakit.data.tables.names import ANSWER
from vqakit.data.tables.opening import GRADE_ROLES, RECORDS, ROLES, SHAPE_ROLES, Given, listed
from vqakit.data.tables.refusals import UnclearError, refusal
from vqakit.data.tables.table import FlatTable
from vqakit.errors import name_some
from vqakit.io.cells import Columns, find_column, plain_name

# A column with one of these roles stays in the rows, and may have another role too.
_SHARED = ("group", "split", "prompt", "row", *GRADE_ROLES)
_NEAR_NAMES = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Settled:
    """The columns that had to be read to settle their roles, so that they are not read twice.

    Attributes:
        options, references: a list for each question, or None. A reference that names an option is its letter.
        notes: what a summary must say about them.
    """

    ids: pd.Series
    questions: pd.Series
    options: np.ndarray | None
    references: np.ndarray | None
    notes: tuple[str, ...]


class Roles:
    """Hands out a table's columns, each once. Those that `columns=` names are handed out first.

    Attributes:
        source: all the columns.
        rest: those that no role has used up.
        readings: what has been decided from the values.
        settled: None for predictions that come without their questions.
        doubts: choices that are refused, unless the data turns out to be a benchmark, which settles them.
    """

    def __init__(self, table: FlatTable, given: Given) -> None:
        self.table = table
        self.given = given
        self.where = table.where
        self.source = table.columns
        self.rest = dict(table.columns)
        self.readings = list(table.readings)
        self.doubts: list[UnclearError] = []
        self.settled: Settled | None = None
        self._names: dict[str, list[str]] = {}
        for role, named in given.items():
            if role != RECORDS:
                self.assign(role, [self._column_named(role, item) for item in listed(named)])

    def __len__(self) -> int:
        return self.table.size

    def is_open(self, *roles: str) -> bool:
        """Whether nothing has been said about any of these roles, not even that it has no column."""
        return not any(role in self._names for role in roles)

    def filled(self, roles: Iterable[str]) -> str | None:
        """The first of these roles that has a column."""
        return next((role for role in roles if self._names.get(role)), None)

    def names(self, role: str | None) -> list[str]:
        return self._names.get(role or "", [])

    def name(self, role: str | None) -> str | None:
        return next(iter(self.names(role)), None)

    def columns(self, role: str | None) -> Columns:
        return {name: self.source[name] for name in self.names(role)}

    def cells(self, role: str | None) -> Any:
        return next(iter(self.columns(role).values()), None)

    def assign(self, role: str, names: list[str]) -> None:
        self._names[role] = names
        is_shared = role in _SHARED or (role == "question_id" and len(names) > 1)
        # The user's own code may read a column such as `bbox`.
        is_shared |= role in SHAPE_ROLES and len(names) == 1 and plain_name(names[0]) not in ANSWER
        for name in names:
            if not is_shared or plain_name(name) == "groupid":
                self.rest.pop(name, None)

    def propose(self, role: str, names: Iterable[str | None]) -> None:
        """Give an open role these columns, if there are any."""
        if self.is_open(role) and (found := [name for name in names if name is not None]):
            self.assign(role, found)

    def propose_usual(self, role: str, usual: Iterable[str]) -> None:
        self.propose(role, [find_column(self.rest, usual)])

    def role_of(self, name: str) -> str | None:
        return next((role for role, names in self._names.items() if name in names), None)

    def release(self, role: str) -> None:
        """Take a role back, so that its columns are ordinary ones again."""
        freed = self._names.pop(role, [])
        self.rest = {name: cells for name, cells in self.source.items() if name in self.rest or name in freed}

    def rename(self, role: str, new: str) -> None:
        self._names[new] = self._names.pop(role)

    def place(self, role: str | None) -> str:
        """For errors."""
        return f"{self.where}: column {name_some(map(repr, self.names(role)), 3)}"

    @property
    def unused(self) -> Columns:
        used = {name for names in self._names.values() for name in names}
        return {name: cells for name, cells in self.source.items() if name not in used}

    def schema(self, dropped: Iterable[str] = ()) -> Schema:
        table = self.table
        columns: Given = {}
        for role in ROLES:
            names = self.names(role)
            if role in self.given and (names or not listed(self.given[role]) or role == RECORDS):
                columns[role] = self.given[role]
            elif names:
                columns[role] = list(names) if len(names) > 1 else names[0]
        unused = (*self.unused, *table.unread)
        lost = {*dropped, *table.unread}
        return Schema(
            layout=table.harness.name if table.harness else table.layout,
            columns=columns,
            records=table.size + sum(table.left_out.values()),
            left_out=table.left_out,
            unused=tuple(map(_storable, unused)),
            dropped=tuple(_storable(name) for name in unused if name in lost),
            readings=tuple(self.readings),
        )

    def _column_named(self, role: str, item: str | int) -> str:
        if (name := column_named(self.source, item)) is not None:
            return name
        from rapidfuzz import process

        near = process.extract(str(item), list(self.source), limit=_NEAR_NAMES, score_cutoff=60)
        choices: list[Given] = [{role: name} for name, _, _ in near if not isinstance(self.given[role], list)]
        problem = f"{self.where} has no column {item!r} for {role}; it has {name_some(self.source, 12)}."
        raise refusal(problem, choices, self.given, self.source)


def column_named(columns: Columns, item: str | int) -> str | None:
    """By position, or by name in any spelling."""
    if isinstance(item, int):
        return list(columns)[item] if -len(columns) <= item < len(columns) else None
    if item in columns:
        return item
    return find_column(columns, [plain_name(item)])


def _storable(name: str) -> str:
    """JSON can spell half a character, which cannot be written again."""
    return name.encode(errors="replace").decode()
