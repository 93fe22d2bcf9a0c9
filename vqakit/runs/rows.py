"""`run.rows`: the join of a run's parts, and what a user may do to their copy of it."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.media_paths import without_paths
from vqakit.data.rows import RUN_COLUMNS
from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.io.gc_pause import gc_paused
from vqakit.runs.store.replies import FAILED, OK, UNREAD
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

_REPLY_COLUMNS = ("reasoning", "prompt_tokens", "reply_tokens", "latency")
_LIST_COLUMNS = ("answers", "options", "image_ids")
_OTHER_ANSWERS = (
    "To read answers another way use run.rescore(extract=...); for other answers, vk.score(table, run.data)."
)
_OTHER_QUESTIONS = "To change the questions, edit data.rows and score or validate again."
# Whatever is not listed here may be edited, and the edit counts everywhere.
_FIXED = {
    **dict.fromkeys(
        ("question_id", "image_id", "image_ids", "group_id", "question", "context", "options"), _OTHER_QUESTIONS
    ),
    **dict.fromkeys(("prediction", "raw_prediction", "reply_status", "reason"), _OTHER_ANSWERS),
    "answers": "For better references use run.review.correct(question_id, answers), and then run.reviewed().",
    "score": "For your own scores use run.rescore(function); for a verdict, run.review.mark and run.reviewed().",
    "batch": "Put your values in a column of another name.",
}
_UNDO = "`del run.rows` undoes all edits."


def questions_of(data: Dataset) -> Questions:
    """The data set's questions as they are now. A column named like one of a run gets the prefix `source_`."""
    rows = without_paths(data.rows).reset_index(drop=True)
    for name in list(rows.columns):
        free = name
        while free in RUN_COLUMNS or str(free).startswith("__") or (free != name and free in rows):
            free = f"source_{free}"
        rows = rows if free == name else rows.rename(columns={name: free})
    return Questions(rows, References.from_lists(rows["answers"]))


def join(questions: Questions, replies: pd.DataFrame, grades: pd.DataFrame) -> pd.DataFrame:
    status = replies["status"]
    silent = replies["reply"].isna() & (status != FAILED)
    columns = {
        **grades[["prediction", "score"]],
        **replies[["confidence", "cost", "batch"]],
        "reply_status": status.mask((grades["unread"] | silent) & (status == OK), UNREAD),
    }
    if not replies["reply"].equals(grades["prediction"]):
        columns["raw_prediction"] = replies["reply"]
    if "reason" in grades or replies.get("failure", status[:0]).count():
        none = pd.Series(index=status.index, dtype="str")
        columns["reason"] = replies.get("failure", none).fillna(grades.get("reason", none))
    return questions.rows.assign(**columns, **replies.filter(_REPLY_COLUMNS), **own_columns(questions, replies))


def own_columns(questions: Questions, replies: pd.DataFrame) -> dict[str, pd.Series]:
    """Those that the model gave with its replies. One whose name is taken gets the prefix `reply_`."""
    if "columns" not in replies:
        return {}
    records = msgspec.json.decode(f"[{','.join(replies['columns'].fillna('{}').tolist())}]")
    columns = {}
    for name, values in pd.DataFrame(records, index=replies.index).items():
        while name in questions.rows or name in RUN_COLUMNS or name in columns:
            name = f"reply_{name}"
        columns[str(name)] = values
    return columns


def split(table: pd.DataFrame, questions: Questions, replies: pd.DataFrame) -> tuple[Questions, pd.DataFrame]:
    """The questions and the replies again, with the user's own columns and values. An edited list is refused."""
    lists = questions.rows.filter(_LIST_COLUMNS)
    for name in lists.columns:
        if not _same(table[name], lists[name]):
            raise edit_refused(name)
    asked = table.drop(columns=[name for name in (*RUN_COLUMNS, *own_columns(questions, replies)) if name in table])
    edited = {name: table[name] for name in ("confidence", "cost", *_REPLY_COLUMNS) if name in table}
    return Questions(asked.assign(**lists), questions.references), replies.assign(**edited)


class UserRows:
    """The frame that the user holds, beside the join that it began as. It may be sorted, and gain columns."""

    def __init__(self, joined: pd.DataFrame, from_model: Sequence[str] = ()) -> None:
        self._joined = joined
        self._fixed = {*_FIXED, *from_model}
        self.frame: pd.DataFrame | None = None

    def handed_out(self) -> pd.DataFrame:
        if self.frame is None:
            # Open runs share their questions, and a list can be edited in place.
            with gc_paused():
                lists = {name: self._joined[name].map(copy) for name in _LIST_COLUMNS if name in self._joined}
            self._joined = self._joined.assign(**lists)
            self.frame = self._joined.copy(deep=False)
        return self.frame

    def table(self) -> pd.DataFrame:
        """The user's frame in the data set's order. An edit to a column that the run depends on is refused."""
        if self.frame is None:
            return self._joined.copy(deep=False)
        table, places = self._frame(), self._places()
        table = (table if places is None else table.iloc[places]).reset_index(drop=True)
        for name in self._joined.columns:
            if name not in table:
                table[name] = self._joined[name]
            elif name in self._fixed and not _same(table[name], self._joined[name]):
                raise edit_refused(name)
            elif name in self._fixed:
                table[name] = self._joined[name]
        if taken := [name for name in RUN_COLUMNS if name in _FIXED and name in table and name not in self._joined]:
            raise InputError(f"A run keeps the column name {taken[0]!r} for itself; rename yours. {_UNDO}")
        return table

    def aligned(self, values: Any) -> Any:
        """A Series or array over the user's frame, in the data set's order. Anything else is returned as it is."""
        is_flags = isinstance(values, list) and bool(values) and isinstance(values[0], bool | np.bool_)
        if not (isinstance(values, pd.Series | np.ndarray) or is_flags) or len(values) != len(self._joined):
            return values
        index = self._joined.index if self.frame is None else self._frame().index
        if isinstance(values, pd.Series):
            values = in_order_of(index, values)
        if (places := self._places()) is not None:
            values = values.iloc[places] if isinstance(values, pd.Series) else np.asarray(values)[places]
        return values.reset_index(drop=True) if isinstance(values, pd.Series) else values

    def as_shown(self, values: Any) -> Any:
        """A frame or Series in the data set's order, with the order and the index of the user's frame."""
        if self.frame is None:
            return values
        places = self._places()
        return (values if places is None else values.iloc[np.argsort(places)]).set_axis(self.frame.index)

    def _frame(self) -> pd.DataFrame:
        assert self.frame is not None
        return self.frame

    def _places(self) -> np.ndarray | None:
        """Where each question is in the user's frame; None if they are in order."""
        if self.frame is None:
            return None
        frame, wanted = self.frame, self._joined["question_id"]
        if "question_id" not in frame and "question_id" not in frame.index.names:
            raise InputError(f"run.rows has lost its question_id column. {_UNDO}")
        ids = pd.Index(frame["question_id"] if "question_id" in frame else frame.index.get_level_values("question_id"))
        if len(ids) != len(wanted):
            raise InputError(f"Rows were added to or dropped from run.rows. For a part, use run.select(...). {_UNDO}")
        if ids.equals(pd.Index(wanted)):
            return None
        if not ids.is_unique or ((places := locate(wanted, ids)) < 0).any():
            raise edit_refused("question_id")
        return places


def in_order_of(index: pd.Index, values: pd.Series) -> pd.Series:
    """A Series made from sorted rows still says, in its index, which row each value is for."""
    if values.index.equals(index) or not (values.index.is_unique and values.index.isin(index).all()):
        return values
    return values.reindex(index)


def edit_refused(name: str) -> InputError:
    return InputError(
        f"run.rows[{name!r}] was edited, and the run cannot follow that. {_FIXED.get(name, _FIXED['batch'])} {_UNDO}"
    )


def _same(mine: pd.Series, theirs: pd.Series) -> bool:
    # Equal pointers settle it for lists, which are slow to compare.
    if mine.dtype == object == theirs.dtype and mine.to_numpy().tobytes() == theirs.to_numpy().tobytes():
        return True
    if mine.dtype == theirs.dtype:
        return mine.equals(theirs)
    return mine.isna().equals(theirs.isna()) and mine.dropna().tolist() == theirs.dropna().tolist()
