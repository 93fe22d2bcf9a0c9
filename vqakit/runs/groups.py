"""Grouping a table of questions, by any column or by batch, for summaries."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import COMPLEMENT, RUN_COLUMNS, linked_questions
from vqakit.errors import InputError, name_some
from vqakit.metrics.intervals import ClusteredMeans
from vqakit.runs.rows import in_order_of

NO_VALUE = "(none)"
_MOST_CATEGORIES = 200
_NO_CATEGORIES = ("multiple_choice_answer", "video", "document")
_LISTS = ("answers", "options", "image_ids")


def image_clusters(rows: pd.DataFrame) -> np.ndarray:
    """A code for each row. Questions that share an image or a group are in one cluster."""
    return linked_questions(rows)


def group_codes(rows: pd.DataFrame, by: Any) -> tuple[np.ndarray, pd.Index]:
    """`by` is None, a column name, a list of column names, or a Series or array with a value for each row."""
    if by is None:
        return np.zeros(len(rows), dtype=np.int64), pd.Index(["all"])
    if isinstance(by, pd.Series | np.ndarray):
        if len(by) != len(rows):
            raise InputError(f"by has {len(by):,} values for {len(rows):,} questions")
        keys = [(in_order_of(rows.index, by) if isinstance(by, pd.Series) else pd.Series(by)).reset_index(drop=True)]
    else:
        names = list(by) if isinstance(by, list | tuple) else [by]
        choices = [name for name in rows.columns if name not in _LISTS]
        if not names or any(name not in choices for name in names):
            raise InputError(f"Cannot group by {by!r}. The columns are: {name_some(choices, 30)}")
        keys = [rows[name] for name in names]
    keys = [key.fillna(NO_VALUE) if key.dtype == "str" else key for key in keys]
    grouped = keys[0].groupby(keys, dropna=False, observed=True)
    return grouped.ngroup().to_numpy(), grouped.size().index


def grouped_table(columns: dict[str, Any], index: pd.Index) -> pd.DataFrame:
    """The table notes what it is grouped by, so that a single row of it still leads to its questions."""
    table = pd.DataFrame(columns, index=index)
    table.attrs["by"] = list(index.names)
    return table


def summarise(rows: pd.DataFrame, scores: Any, by: Any = None) -> pd.DataFrame:
    codes, index = group_codes(rows, by)
    means = ClusteredMeans.of(np.asarray(scores, dtype=float), image_clusters(rows), codes, len(index))
    low, high = means.score_interval()
    return grouped_table({"questions": means.questions, "accuracy": means.mean, "low": low, "high": high}, index)


def summarise_tags(rows: pd.DataFrame, scores: np.ndarray, flags: dict[str, np.ndarray]) -> pd.DataFrame:
    """A question counts under each of its tags, so the groups may overlap."""
    untagged = ~np.any([np.zeros(len(rows), dtype=bool), *flags.values()], axis=0)
    flags = flags | ({NO_VALUE: untagged} if untagged.any() or not flags else {})
    table = pd.concat([summarise(rows[chosen], scores[chosen]) for chosen in flags.values()])
    ids = [rows["question_id"][chosen].tolist() for chosen in flags.values()]
    return table.set_axis(pd.Index(flags, name="tag")).assign(question_ids=ids)


def describing_columns(rows: pd.DataFrame) -> list[str]:
    """The plain columns that say something about a question, and nothing about a model's answer to it."""
    fixed = ("question_id", "image_id", "question", "context", "group_id", *_LISTS, COMPLEMENT, *RUN_COLUMNS)
    names = [name for name in rows.columns if name not in fixed]
    return [name for name in names if rows[name].dtype != object or set(map(type, rows[name].dropna())) <= {str, bool}]


def category_columns(rows: pd.DataFrame) -> list[str]:
    """Those of them that have a few distinct values."""
    names = [name for name in describing_columns(rows) if rows[name].dtype.kind != "f"]
    sizes = {name: rows[name].nunique() for name in names if name not in _NO_CATEGORIES}
    return [name for name, size in sizes.items() if 1 < size <= _MOST_CATEGORIES and (size < len(rows) or size < 10)]


def main_category(rows: pd.DataFrame) -> str | None:
    """The column by which a summary is broken down when the user names none."""
    return next((name for name in ("answer_type", "question_type") if rows[name].nunique() > 1), None)


def batch_table(rows: pd.DataFrame) -> pd.DataFrame:
    grouped = rows.groupby("batch")
    table = grouped["cost"].agg(size="size", cost="mean", cost_size="count").assign(error=1 - grouped["score"].mean())
    return table.reset_index().astype({"batch": np.int64})


def running_means(batches: pd.DataFrame) -> pd.DataFrame:
    """`cost`, and `error` if the table has it, over all questions up to each batch. Never a mean of batch means."""
    weights = {"cost": batches.get("cost_size", batches["size"]), "error": batches["size"]}
    means = {}
    for name in filter(batches.__contains__, weights):
        counted = weights[name].where(batches[name].notna(), 0)
        means[name] = (batches[name].fillna(0) * counted).cumsum() / counted.cumsum()
    return pd.DataFrame(means)
