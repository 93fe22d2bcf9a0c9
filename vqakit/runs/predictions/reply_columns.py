"""Which columns of a table are a model's, and what their cells say."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.answer_cells import refuse_long_answers
from vqakit.data.tables import names
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, Reformatted, as_text, find_column, first_cells, is_list, plain_name
from vqakit.published.benchmark import VLMEVALKIT
from vqakit.runs.predictions.verdicts import harness_of, waiting_columns

_SURE = ("prediction", *names.LOG_REPLY)
_NESTED_TEXT = re.compile(r"[^.]+\.(text|content|answer)")
_UNLIKELY = re.compile(
    "conf|prob|score|logit|token|time|length|correct|predicate|status|"
    "(id|idx|index|indexs|path|file|dir|type|format|args|by|source|cost)$"
)
_WHOLE_REPLY = re.compile("response|output|generat|completion|reply|resps")
_EXTRACTION = ("extraction", "extractedanswer")
_READ_ANSWER = ("modelanswer", "predictedanswer", "predanswer")
_PARSED = re.compile("parsed|extracted|cleaned|normali[sz]ed")
_FAILED_CALL = "Failed to obtain answer"
_COUNTS = ("prompt_tokens", "reply_tokens")


@dataclass(frozen=True, eq=False)
class Replies:
    """A model's part of a table.

    Attributes:
        table: `reply`, and whichever of the other columns of `Matched.table` the file has.
        used: the file's columns that this came from, the reply's first.
        model: the model's name, where the file gives it.
        raw: whether a chat model wrote them, and nobody has cleaned them.
        harness: the one that wrote the file, if its columns show that.
    """

    table: pd.DataFrame
    used: list[str]
    model: str | None
    raw: bool
    harness: str | None

    @property
    def column(self) -> str:
        return self.used[0]


def take_replies(columns: Columns, where: object, named: str | None) -> Replies:
    column = named or _reply_column(columns, where)
    place = f"{where}: column {column!r}"
    reply = as_text(_single_replies(columns[column], place), place).fillna("")
    refuse_long_answers(reply, place)
    table: dict[str, Any] = {"reply": reply}
    others = [name for name in columns if name != column]
    used = [column]

    def take(*usual: str) -> tuple[Any, str] | None:
        name = find_column(others, usual)
        used.extend([name] if name else [])
        return (columns[name], f"{where}: column {name!r}") if name else None

    if found := take("confidence", "conf", "probability", "prob"):
        table["confidence"] = _numbers(*found)
    # An answer that was read from the usual reply says nothing about a column that the user names in its place.
    if named is None or _WHOLE_REPLY.search(plain_name(named)) or plain_name(named) in _SURE:
        beside_whole = _READ_ANSWER if named is None and _WHOLE_REPLY.search(plain_name(column)) else ()
        if (named is None or plain_name(named) not in _SURE) and (found := take(*_EXTRACTION, *beside_whole)):
            table["extraction"] = as_text(*found)
        table |= waiting_columns({name: columns[name] for name in others}, where)
    table |= {name: _numbers(*found) for name in _COUNTS if (found := take(plain_name(name)))}
    if "reply_tokens" in table and (found := take("reasoning")):
        table["reasoning"] = as_text(*found)
    status = as_text(*found).str.lower() if (found := take("replystatus", "finishreason", "stopreason")) else reply[:0]
    marks = {"failed": ("failed", "error"), "cut": ("cut", "length", "max_tokens")}
    for name, words in marks.items():
        flags = status.isin(words).reindex(reply.index, fill_value=False)
        if name in others and set(map(type, columns[name])) == {bool} and (found := take(name)):
            flags |= np.asarray(found[0])
        if name == "failed":
            flags |= reply.str[:200].str.contains(_FAILED_CALL, regex=False)
        if flags.any():
            table[name] = flags
    model = next(iter(first_cells(found[0])), None) if (found := take("modelid")) else None
    return Replies(pd.DataFrame(table), used, _last_name(model), _are_raw(column, others), harness_of(columns))


def _last_name(model: Any) -> str | None:
    """A checkpoint's path would name the user's folders wherever the run is shown."""
    if not isinstance(model, str):
        return None
    return re.split(r"[/\\]", model.strip().rstrip("/\\"))[-1].encode(errors="replace").decode() or None


def _are_raw(column: str, others: list[str]) -> bool:
    from_llava = plain_name(column) == "text" and find_column(others, ["prompt", "answerid", "modelid"])
    from_vlmevalkit = harness_of(dict.fromkeys([column, *others])) == VLMEVALKIT
    return bool(from_llava or from_vlmevalkit or _WHOLE_REPLY.search(plain_name(column)))


def _reply_column(columns: Columns, where: object) -> str:
    advice = f"Name it with column= (--column); the columns are {name_some(columns, 15)}"
    plain = {name: plain_name(name) for name in columns if "." not in name or _NESTED_TEXT.fullmatch(name)}
    likely = [name for name, text in plain.items() if names.REPLY.search(text) and not _UNLIKELY.search(text)]
    whole = [name for name in likely if _WHOLE_REPLY.search(plain[name]) and not _PARSED.search(plain[name])]
    # Beside an extraction, as in MathVista's files, `prediction` is that extraction after the scorer's clean-up.
    if len(whole) == 1 and find_column(columns, _EXTRACTION):
        return whole[0]
    if found := find_column(columns, _SURE):
        return found
    likely = [name for name in likely if not _PARSED.search(plain[name])] or likely
    # Beside an instruction, `output` is the reference. Beside a whole reply, an answer is what was read from it.
    if len(likely) > 1 and find_column(columns, ["instruction"]):
        likely = [name for name in likely if plain[name] != "output"]
    elif len(likely) == 2 and find_column(likely, ["response"]) and find_column(likely, _READ_ANSWER):
        likely = whole
    if not likely:
        text, answer = find_column(columns, ["text"]), find_column(columns, ["answer", *_EXTRACTION])
        # LLaVA puts the answer in `text`; an `answer` beside it is then the reference.
        from_llava = text and find_column(columns, ["prompt", "answerid", "modelid"])
        likely = [name for name in (text, None if from_llava else answer) if name]
    if len(likely) > 1:
        raise InputError(f"{where}: the prediction could be in any of {name_some(likely)}. {advice}")
    if not likely:
        hint = " It looks like data and not like predictions." if find_column(columns, ["answers", "question"]) else ""
        raise InputError(f"{where} has no prediction or answer column.{hint} {advice}")
    return likely[0]


def is_guess(column: str) -> bool:
    return plain_name(column) not in _SURE


def _single_replies(cells: Any, where: str) -> Any:
    """Harnesses, and `batch_decode`, wrap a reply in a list."""
    if not any(map(is_list, first_cells(cells))):
        return cells
    replies = []
    for cell in cells:
        while is_list(cell) and len(cell) == 1:
            cell = cell[0]
        if is_list(cell) and len(cell):
            raise InputError(f"{where} must hold text or numbers, but has {len(cell)} responses to one question")
        replies.append(None if is_list(cell) else cell)
    return replies


def _numbers(cells: Any, where: str) -> pd.Series:
    numbers = [cell.value if isinstance(cell, Reformatted) else cell for cell in cells]
    text = as_text(numbers, where).fillna("").str.strip()
    # A confidence never runs to thousands, so a comma in it is a decimal comma.
    values = pd.to_numeric(text.str.rstrip("% ").str.replace(",", "."), errors="coerce").astype(float)
    unreadable = ~np.isfinite(values) & ~text.str.lower().isin(["", "nan", "na", "n/a", "#n/a", "null", "none"])
    if unreadable.any():
        raise InputError(
            f"{where} must hold numbers, but has {name_some(text[unreadable].unique())}. Mend or rename it."
        )
    return values.where(~text.str.endswith("%"), values / 100)
