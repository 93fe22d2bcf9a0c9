"""Parts of a run's rows: their ids, their summaries, and which of them a `where=` means."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.errors import InputError, name_some
from vqakit.runs.groups import group_codes, summarise


def ids_by_group(rows: pd.DataFrame, codes: np.ndarray, groups: int) -> list[list[Any]]:
    """The question ids of each group. Rows with a negative code are in none."""
    order = np.argsort(codes, kind="stable")
    parts = np.split(rows["question_id"].to_numpy()[order], np.searchsorted(codes[order], np.arange(groups + 1)))
    return [part.tolist() for part in parts[1:-1]]


def is_table_row(where: Any) -> bool:
    return isinstance(where, pd.Series) and not {"questions", "question_ids", "value"}.isdisjoint(where.index[:20])


def flags_of(rows: pd.DataFrame, where: Any) -> np.ndarray:
    """The rows meant by ids, a mask, a function of the rows, or a row or rows of a summary or an analysis."""
    where = where(rows) if callable(where) else where
    by = getattr(where, "attrs", {}).get("by", [])
    is_metric = "highest" in getattr(where, "attrs", {})
    if is_table_row(where):
        where = pd.DataFrame([where.to_dict()], index=[where.name])
    if isinstance(where, pd.DataFrame):
        if is_metric:
            # A row of `run.metrics` is named by its metric, and then by its group.
            keys = [(key[1:] if len(key) > 2 else key[1]) if isinstance(key, tuple) else "all" for key in where.index]
            where = pd.DataFrame(index=pd.Index(list(dict.fromkeys(keys)), tupleize_cols=False))
        names = [name for name in ("question_id", "question_ids") if name in where]
        if not names and by and all(name in rows for name in by):
            codes, groups = group_codes(rows, by)
            return groups.isin(where.index.tolist())[codes]
        if not names and where.index.tolist() == ["all"]:
            return np.ones(len(rows), dtype=bool)
        if not names:
            raise InputError(f"where needs a table with question_id or question_ids; it has {name_some(where.columns)}")
        where = where[names[0]]
    if isinstance(where, pd.Series) and where.name == "question_ids":
        where = where.explode().dropna().tolist()
    return mask_of(rows, where) if np.size(where) else np.zeros(len(rows), dtype=bool)


def summarise_subsets(subsets: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`questions`, `accuracy`, `low`, `high` and `question_ids` for each named set of rows."""
    table = pd.concat([summarise(rows, rows["score"]) for rows in subsets.values()]).set_axis(list(subsets))
    return table.assign(question_ids=[rows["question_id"].tolist() for rows in subsets.values()])
