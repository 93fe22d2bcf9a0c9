"""The table of questions that every reader ends in."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import as_ids, as_text, first_cells, is_list, list_column, locate, plain_columns

QUESTION_COLUMNS = ("question_id", "image_id", "question", "answers", "answer_type", "question_type")
OPTIONAL_COLUMNS = ("options", "context", "group_id", "image_ids")
RUN_COLUMNS: tuple[str, ...] = ("prediction", "score", "confidence", "cost", "batch", "raw_prediction", "reply_status")
RUN_COLUMNS += ("reason", "reasoning", "prompt_tokens", "reply_tokens", "latency")
COMPLEMENT = "complement_id"


def build_rows(
    where: object,
    *,
    question_id: Any,
    image_id: Any,
    question: Any,
    answers: np.ndarray | None = None,
    answer_type: Any = None,
    question_type: Any = None,
    options: np.ndarray | None = None,
    context: Any = None,
    group_id: Any = None,
    image_ids: np.ndarray | None = None,
    others: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Check the columns that a reader found, and give them their standard names, types and order.

    Of the `others`, all are kept but those of records and of bytes.
    """
    size = len(question)
    if not size:
        raise InputError(f"{where} holds no questions")
    ids = pd.Series(np.arange(size)) if question_id is None else as_ids(question_id, f"{where}: the question id")
    if not ids.is_unique:
        repeated = ids[ids.duplicated()].unique()
        raise InputError(f"{where} repeats {counted(len(repeated), 'question id')}: {name_some(repeated)}")
    text = as_text(question, f"{where}: the question")
    if text.isna().any():
        raise InputError(f"{where} has no question text for the ids {name_some(ids[text.isna()])}")

    def category(values: Any, name: str) -> pd.Series:
        if values is None:
            return pd.Series(index=range(size), dtype="str")
        if any(map(is_list, first_cells(values))):
            values = [", ".join(sorted(map(str, cell))) if is_list(cell) else cell for cell in values]
        cells = as_text(values, f"{where}: {name}").str.strip()
        return cells.where(cells != "")

    columns = {
        "question_id": ids,
        "image_id": ids if image_id is None else as_ids(image_id, f"{where}: the image id", allow_empty=True),
        "question": text,
        "answers": pd.Series(np.full(size, None) if answers is None else answers, dtype=object),
        "answer_type": category(answer_type, "answer_type"),
        "question_type": category(question_type, "question_type"),
    }
    if options is not None:
        columns["options"] = pd.Series(options, dtype=object)
    columns |= _context_and_group(context, group_id, ids, where)
    if image_ids is not None:
        columns["image_ids"] = pd.Series(image_ids, dtype=object)
    kept = plain_columns(others or {})
    listed = {name: list_column(cells) for name, cells in (others or {}).items() if name not in kept}
    kept |= {name: cells for name, cells in listed.items() if cells is not None}
    for name, values in kept.items():
        name = name.encode(errors="replace").decode()  # JSON can spell half a character, which Arrow cannot hold
        while name in columns or name in (*OPTIONAL_COLUMNS, *RUN_COLUMNS, COMPLEMENT) or name.startswith("__"):
            name = f"source_{name}"
        columns[name] = values
    return pd.DataFrame(columns)


def cannot_hold(others: Mapping[str, Any], rows: pd.DataFrame) -> list[str]:
    """Which of the columns that `build_rows` was given are not in its rows."""
    return [name for name in others if name not in rows and f"source_{name}" not in rows]


def with_roles(rows: pd.DataFrame, context: Any, group_id: Any, where: object) -> pd.DataFrame:
    return rows.assign(**_context_and_group(context, group_id, rows["question_id"], where))


def _context_and_group(context: Any, group_id: Any, ids: pd.Series, where: object) -> dict[str, pd.Series]:
    columns = {}
    if context is not None:
        hints = as_text(context, f"{where}: the context").str.strip()
        # pandas writes a missing hint as nan.
        if (hints := hints.where(~hints.isin(["", "nan"]))).notna().any():
            columns["context"] = hints
    if group_id is not None:
        groups = as_ids(group_id, f"{where}: the group", allow_empty=True)
        # A question without a group is alone in its own.
        columns["group_id"] = (
            groups.where(groups != "", "question-" + ids.astype("str")) if groups.dtype == "str" else groups
        )
    return columns


def object_array(cells: Sequence[Any]) -> np.ndarray:
    """One cell for each row, where NumPy would make a matrix of equally long lists."""
    return np.fromiter(cells, dtype=object, count=len(cells))


def image_lists(rows: pd.DataFrame) -> list[list[Any]]:
    """The ids of each question's images."""
    return rows["image_ids"].tolist() if "image_ids" in rows else [[name] for name in rows["image_id"].tolist()]


def all_image_ids(rows: pd.DataFrame) -> pd.Series:
    """The distinct images, in the order of their first use."""
    if "image_ids" not in rows:
        return rows["image_id"].drop_duplicates().reset_index(drop=True)
    return pd.Series(list(dict.fromkeys(chain.from_iterable(rows["image_ids"]))), dtype=rows["image_id"].dtype)


def linked_questions(rows: pd.DataFrame) -> np.ndarray:
    """A number from 0 for each question, shared by all that are linked through a common image or group."""
    links = [(np.arange(len(rows)), pd.factorize(rows[name])[0]) for name in ("image_id", "group_id") if name in rows]
    if "image_ids" in rows:
        owners = np.repeat(np.arange(len(rows)), list(map(len, rows["image_ids"])))
        links.append((owners, pd.factorize(object_array(list(chain.from_iterable(rows["image_ids"]))))[0]))
    if len(links) == 1:
        return links[0][1]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Each question is tied to the first one that has the same key.
    firsts = [owners[np.unique(keys, return_index=True)[1]][keys] for owners, keys in links]
    edges = np.concatenate([owners for owners, _ in links]), np.concatenate(firsts)
    graph = coo_array((np.ones(len(edges[0]), dtype=bool), edges), shape=(len(rows), len(rows)))
    return connected_components(graph, directed=False)[1]


def mask_of(rows: pd.DataFrame, ids_or_mask: Any) -> np.ndarray:
    """Which rows are meant by a list of question ids, or by one flag for each row."""
    if isinstance(ids_or_mask, pd.DataFrame) and "question_id" in ids_or_mask:
        ids_or_mask = ids_or_mask["question_id"]
    if getattr(ids_or_mask, "ndim", 1) > 1:
        raise InputError(f"Wanted a list of question ids or of flags, got a table shaped {tuple(ids_or_mask.shape)}")
    chosen = pd.Series(list(ids_or_mask) if isinstance(ids_or_mask, set | frozenset | range) else ids_or_mask)
    if pd.api.types.is_bool_dtype(chosen):
        if len(chosen) != len(rows):
            raise InputError(f"The mask has {len(chosen):,} flags for {counted(len(rows), 'question')}")
        # A mask made from sorted rows still says, in its index, which row each flag is for.
        if isinstance(ids_or_mask, pd.Series) and chosen.index.is_unique and chosen.index.isin(rows.index).all():
            chosen = chosen.reindex(rows.index)
        return chosen.to_numpy(dtype=bool, na_value=False)
    ids = as_ids(chosen, "the question id")
    places = locate(ids, rows["question_id"])
    if (places < 0).any():
        unknown = ids[places < 0]
        raise InputError(f"{counted(len(unknown), 'question id')} not found: {name_some(unknown)}")
    mask = np.zeros(len(rows), dtype=bool)
    mask[places] = True
    return mask
