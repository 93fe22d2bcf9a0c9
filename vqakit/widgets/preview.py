"""`vk.preview`: how a file is read, to look at and to change."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.data.schema import Schema
from vqakit.data.tables.opening import RECORDS, ROLES, Given, checked_roles, with_more
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import AnyPath
from vqakit.runs.glance import glance
from vqakit.views.questions import shortened
from vqakit.views.transcripts import small_picture
from vqakit.widgets.front_end import Shown, Still, plain_facts

_MOST_COLUMNS = 80
_MOST_IMAGES = 2
_THUMBNAIL_SIDE = 160
_USUAL_ROLES = ("question", "question_id", "answers", "options", "image", "prediction", "verdict", "context")
# Choosing one of these for a further column can mean either: this column instead, or this one too.
_ROLES_OF_SEVERAL = ("question_id", "answers", "image")
_HINTS = {
    "answers": "the reference",
    "answer_letter": "an option's letter",
    "answer_text": "an option's text",
    "answer_index": "an option, counted from 0",
    "answer_number": "an option, counted from 1",
    "answer_list": "a list that is one answer",
    "answer_joined": "several references in one text",
    "answer_best": "answers with scores, of which the highest count",
    "prediction": "the model's reply",
    "prediction_best": "answers with scores, of which the highest counts",
    "prediction_index": "an option, counted from 0",
    "prediction_number": "an option, counted from 1",
    "verdict": "a score from 0 to 1",
}


class Preview(Shown):
    """Made by `vk.preview`. Its members follow the roles that you choose in the widget."""

    _kind = "preview"

    def __init__(self, path: AnyPath, data: Dataset | None, keywords: dict[str, Any]) -> None:
        super().__init__()
        self._path = path
        self._data = data
        self._first_keywords = keywords
        self._read(keywords)

    def __repr__(self) -> str:
        return repr(self._seen)

    @property
    def call(self) -> str:
        """The line of Python that reads the file in this way."""
        return self._seen.call

    @property
    def columns(self) -> Given:
        """The `columns=` of that call."""
        return checked_roles(self._keywords.get("columns"))

    @property
    def schema(self) -> Schema | None:
        """None while the file is refused."""
        return self._seen.schema

    @property
    def score(self) -> str | None:
        """In words, with the questions that it is on; None unless the file has predictions and references."""
        return self._seen.score

    def _read(self, keywords: dict[str, Any]) -> None:
        self._seen = glance(self._path, self._data, **keywords)
        self._keywords = keywords

    def _receive(self, action: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        if action == "rest":
            self._redraw_still()
            return None
        if action == "role":
            self._read(self._keywords | {"columns": self._with_role(**arguments)})
        elif action == "suggestion":
            self._read(self._keywords | arguments["keywords"])
        elif action == "reset":
            self._read(self._first_keywords)
        self._send(**self._traits())
        return None

    def _with_role(self, column: str, role: str | None, also: bool = False) -> Given:
        """`columns=` with this column in this role, or with None in none. `also` keeps the role's other columns."""
        given = self.columns
        current = self._seen.names_by_role()
        for held, names in current.items():
            if column not in names or held == role:
                continue
            if rest := [name for name in names if name != column]:
                given[held] = self._as_given(rest)
            elif role is None:
                given[held] = None
            else:
                # Another column may take the role that this one leaves.
                given.pop(held, None)
        if role is None:
            return given
        chosen = [column, *current.get(role, ())] if also or role == "options" else [column]
        return with_more(given, {role: self._as_given(chosen)})

    def _as_given(self, names: list[str]) -> Any:
        """In the file's order. The columns of a file without a header are named by their positions."""
        order = list(self._seen.rows)
        headerless = order == [str(position) for position in range(len(order))]
        items = [position if headerless else name for position, name in enumerate(order) if name in names]
        return items if len(items) > 1 else items[0]

    def _traits(self) -> dict[str, Any]:
        seen = self._seen
        # Columns with a role are shown however many others there are.
        first = set(list(seen.rows)[:_MOST_COLUMNS])
        names = [name for name in seen.rows if name in first or name in seen.roles]
        size = max(map(len, seen.rows.values()), default=0)
        roles = [*_USUAL_ROLES, *(role for role in ROLES if role not in (*_USUAL_ROLES, RECORDS, "row"))]
        above = {
            "title": self._title(),
            "extent": self._extent(),
            "columns": [{"name": name, "role": seen.roles.get(name), "cells": seen.rows[name]} for name in names],
            "hidden": len(seen.rows) - len(names),
            "pictures": [self._pictures(row) for row in range(size)],
            "roles": [[role, _HINTS.get(role)] for role in roles],
            "usual": len(_USUAL_ROLES),
            "several": _ROLES_OF_SEVERAL,
            "score": seen.score,
            "caveats": {} if seen.run is None else seen.run.caveats,
            "facts": self._facts(),
            "refusal": None if seen.refusal is None else _problem(seen.refusal),
            "suggestions": [[_as_keywords(each), each] for each in seen.refusal.suggestions] if seen.refusal else [],
            "call": seen.call,
            "changed": self._keywords != self._first_keywords,
        }
        return {"above": above}

    def _title(self) -> str:
        return shortened(Path(self._path).name or str(self._path))

    def _extent(self) -> str:
        if (schema := self._seen.schema) is None:
            return ""
        records = counted(schema.records, "record")
        return ", ".join(filter(None, [records if self._seen.whole else f"the first {records}", schema.layout]))

    def _facts(self) -> dict[str, str]:
        seen = self._seen
        if seen.schema is None:
            return {}
        # In a wide table, the columns that matter most may be out of view.
        roles = (
            f"{role} from {name_some(map(repr, names), 4)}" for role, names in seen.names_by_role().items() if names
        )
        facts = {"roles": "; ".join(roles)}
        facts |= {
            name: text for name, text in seen.schema.facts().items() if name in ("read as", "left out", "dropped")
        }
        if seen.data is None and seen.run is None:
            facts["no score"] = "These predictions come without references. Give their data set to vk.preview too."
        elif seen.run is None:
            facts["no score"] = "No column is read as the prediction, so this is a data set."
        if seen.data is not None and seen.data.image_store is None and seen.schema.names_images:
            facts["images"] = "They were not found. Pass their folder as images=."
        return facts

    def _pictures(self, row: int) -> list[dict[str, str]]:
        return [small_picture(image, _THUMBNAIL_SIDE) for image in self._seen.images(row)[:_MOST_IMAGES]]

    def _still(self) -> Still:
        seen = self._seen
        facts = {
            "score": seen.score,
            **({} if seen.run is None else seen.run.caveats),
            **self._facts(),
            "refused": None if seen.refusal is None else _problem(seen.refusal),
            "call": seen.call,
        }
        return Still(plain_facts(": ".join(filter(None, [self._title(), self._extent()])), facts))


def _problem(refusal: InputError) -> str:
    """Without the calls and the columns that the message lists, which the widget shows in their own places."""
    return str(refusal).partition("\nIts columns are:")[0].partition(" Try adding ")[0]


def _as_keywords(keywords: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in keywords.items())


def preview(
    path: AnyPath, data: Dataset | None = None, *, columns: Mapping[str, Any] | None = None, **options: Any
) -> Preview:
    """See how a file of data or predictions is read: its first rows with their roles, its score, and the call to paste.

    End a cell with the result to choose each column's role, or print it. A file that `vk.load` or `vk.score` would
    refuse is shown with the calls that may open it. Of a large file only the start is read.

    Args:
        data: the questions that the file's predictions answer, if it has no references of its own.
        columns: the roles to start with, as for `vk.load`.
        options: those of `vk.load` or `vk.score`, such as `split`, `images` and `benchmark`.
    """
    return Preview(path, data, options | {"columns": checked_roles(columns)})
