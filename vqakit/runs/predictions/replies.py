"""A model's part of a table, built from the roles of its columns: the replies, and what was logged with them."""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.tables import names
from vqakit.data.tables.harnesses.vlmevalkit import FAILED_CALL
from vqakit.data.tables.opening import GRADE_ROLES, PREDICTION_ROLES, Given
from vqakit.data.tables.references import parse_list, refuse_long_answers
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import is_single, verdict_numbers
from vqakit.data.tables.shapes import shape_replies
from vqakit.data.tables.weighted import highest, weighted_answers
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Reformatted, as_text, find_column, first_cells, is_blank, is_list, plain_name
from vqakit.published.catalogue import BENCHMARKS

# Which of these columns is an extraction depends on the benchmark, so they wait in the table until that is known.
WAITING = "file:"
_EXTRACTIONS = tuple(dict.fromkeys(name for benchmark in BENCHMARKS for name in benchmark.extractions))
_STATUS_WORDS = {"failed": ("failed", "error"), "cut": ("cut", "length", "max_tokens")}
_LISTED = re.compile(r"""\[(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\]""")
_NO_NUMBER = ("", "nan", "na", "n/a", "#n/a", "null", "none")


@dataclass(frozen=True, eq=False)
class Replies:
    """What a file says of each reply.

    Attributes:
        table: `reply`, whichever other columns of `Matched.table` the file has, and its grades under their roles.
        column: the reply's own name in the file; empty if it has only verdicts.
        model: the model's name, where the file gives it.
        raw: whether a chat model wrote them, and nobody has cleaned them.
        harness: the one that wrote the file, if its columns show that.
        has_option_columns: whether the file has a column for each option.
    """

    table: pd.DataFrame
    column: str
    model: str | None
    raw: bool
    harness: str | None
    has_option_columns: bool


def read_replies(roles: Roles, *, shapes: bool) -> Replies:
    """`shapes` says that the references are boxes, points or spans, so that a list of numbers is one reply."""
    role = roles.filled(PREDICTION_ROLES)
    column = roles.name(role) or ""
    reply = _reply_texts(roles, role, shapes) if role else pd.Series([""] * len(roles), dtype="str")
    table: dict[str, Any] = {"reply": reply}
    for name in ("confidence", "prompt_tokens", "reply_tokens"):
        if roles.names(name):
            table[name] = _numbers(roles, name)
    for name in ("extraction", "reasoning"):
        if roles.names(name):
            table[name] = as_text(_lists_as_text(roles.cells(name)), roles.place(name))
    table |= _flags(roles, reply) | _grades(roles) | _waiting_extractions(roles, column)
    harness = roles.table.harness
    return Replies(
        table=pd.DataFrame(table),
        column=column,
        model=_last_name(next(iter(first_cells(roles.cells("model"))), None)) if roles.names("model") else None,
        raw=harness is not None or bool(names.WHOLE_REPLY.search(plain_name(column))),
        harness=harness.name if harness else None,
        has_option_columns={"A", "B"} <= roles.source.keys(),
    )


def _reply_texts(roles: Roles, role: str, shapes: bool) -> pd.Series:
    name = str(roles.name(role))
    where = roles.place(role)
    cells = roles.source[name]
    if role == "prediction_best":
        cells = _best_answers(cells, where)
    elif shapes:
        cells = shape_replies(cells)
    elif not is_single(cells) and weighted_answers(cells):
        problem = f"{where} gives each of several answers a number. prediction_best takes the one with the highest."
        raise UnclearError(problem, [{"prediction_best": name}])
    elif plain_name(name) == "answers":
        cells = [
            json.dumps(list(cell), ensure_ascii=False) if is_list(cell) and len(cell) > 1 else cell for cell in cells
        ]
    # A table library writes a list of one reply as text.
    sample = first_cells(cells)
    if not shapes and sample and all(isinstance(cell, str) and _LISTED.fullmatch(cell) for cell in sample):
        cells = [parse_list(cell, where, lists_expected=False) for cell in cells]
        cells = [json.dumps(cell, ensure_ascii=False) if is_list(cell) and len(cell) > 1 else cell for cell in cells]
    if any(map(is_list, first_cells(cells))):
        cells = [_single_reply(cell, name, where) for cell in cells]
    reply = as_text(cells, where).fillna("")
    refuse_long_answers(reply, where)
    return reply


def _best_answers(cells: Any, where: str) -> list[str | None]:
    """Of answers with the same number, the first counts."""
    if (weighted := weighted_answers(cells)) is None:
        raise InputError(f"{where} must give each answer a number, as {{'red': 0.9, 'pink': 0.1}} does")
    return [next(iter(highest(pairs)), None) for pairs in weighted]


def _lists_as_text(cells: Any) -> Any:
    if not any(map(is_list, cells)):
        return cells
    return [json.dumps(list(cell), ensure_ascii=False, default=str) if is_list(cell) else cell for cell in cells]


def _single_reply(cell: Any, name: str, where: str) -> Any:
    """Harnesses, and `batch_decode`, wrap a reply in a list."""
    while is_list(cell) and len(cell) == 1:
        cell = cell[0]
    if is_list(cell) and len(cell):
        choices: list[Given] = [{"prediction": f"{name}.0"}, {"prediction": f"{name}.-1"}]
        problem = f"{where} must hold text or numbers, but has {len(cell)} responses to one question."
        raise UnclearError(f"{problem} Its first or its last can be scored.", choices)
    return None if is_list(cell) else cell


def _flags(roles: Roles, reply: pd.Series) -> dict[str, pd.Series]:
    """`failed` and `cut`, where any reply is."""
    flags = {"failed": reply.str[:200].str.contains(FAILED_CALL, regex=False), "cut": pd.Series(False, reply.index)}
    if roles.names("status"):
        status = as_text(roles.cells("status"), roles.place("status")).str.lower()
        flags = {name: flags[name] | status.isin(words) for name, words in _STATUS_WORDS.items()}
    if roles.names("failure"):
        flags["failed"] |= (reply == "") & np.array(
            [not is_blank(cell) and bool(cell) for cell in roles.cells("failure")]
        )
    for name in flags:
        if roles.names(name) and (marked := verdict_numbers(roles.cells(name))) is not None:
            flags[name] |= marked == 1
    return {name: marked for name, marked in flags.items() if marked.any()}


def _grades(roles: Roles) -> dict[str, pd.Series]:
    grades = {}
    for role in filter(roles.names, GRADE_ROLES):
        if (numbers := verdict_numbers(roles.cells(role))) is not None:
            grades[role] = numbers
        elif role in roles.given:
            found = name_some(map(repr, first_cells(roles.cells(role))), 3)
            raise InputError(f"{roles.place(role)} must hold verdicts, such as 1 and 0 or yes and no, but has {found}")
    return grades


def _waiting_extractions(roles: Roles, column: str) -> dict[str, pd.Series]:
    is_usual = "prediction" not in roles.given or names.is_reply_name(column) or plain_name(column) in names.SURE_REPLY
    if not is_usual or not roles.is_open("extraction") or find_column(roles.source, ["replystatus"]):
        return {}
    waiting = {}
    for plain in _EXTRACTIONS:
        if (name := find_column(roles.unused, [plain])) and is_single(roles.source[name]):
            cells = [cell.value if isinstance(cell, Reformatted) else cell for cell in roles.source[name]]
            texts = [None if cell is None else str(cell) for cell in cells]
            waiting[WAITING + name] = as_text(texts, f"{roles.where}: {name}")
    return waiting


def _last_name(model: Any) -> str | None:
    """A checkpoint's path would name the user's folders wherever the run is shown."""
    if not isinstance(model, str):
        return None
    return re.split(r"[/\\]", model.strip().rstrip("/\\"))[-1].encode(errors="replace").decode() or None


def _numbers(roles: Roles, role: str) -> pd.Series:
    where = roles.place(role)
    if not is_single(roles.cells(role)):
        raise UnclearError(f"{where} must hold one number for each reply.", [{role: None}])
    numbers = [cell.value if isinstance(cell, Reformatted) else cell for cell in roles.cells(role)]
    text = as_text(numbers, where).fillna("").str.strip()
    # A confidence never runs to thousands, so a comma in it is a decimal comma.
    values = pd.to_numeric(text.str.rstrip("% ").str.replace(",", "."), errors="coerce").astype(float)
    unreadable = ~np.isfinite(values) & ~text.str.lower().isin(_NO_NUMBER)
    if unreadable.any():
        raise UnclearError(
            f"{where} must hold numbers, but has {name_some(text[unreadable].unique())}.", [{role: None}]
        )
    return values.where(~text.str.endswith("%"), values / 100)
