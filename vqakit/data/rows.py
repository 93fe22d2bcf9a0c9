"""The table of questions that every reader ends in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import as_ids, as_text, locate, plain_columns

QUESTION_COLUMNS = ("question_id", "image_id", "question", "answers", "answer_type", "question_type")
RUN_COLUMNS = ("prediction", "score", "confidence", "cost", "batch", "raw_prediction")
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
    others: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Check the columns that a reader found, and give them their standard names, types and order."""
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
    for name, values in plain_columns(others or {}).items():
        name = name.encode(errors="replace").decode()  # JSON can spell half a character, which Arrow cannot hold
        while name in columns or name in (*RUN_COLUMNS, COMPLEMENT) or name.startswith("__"):
            name = f"source_{name}"
        columns[name] = values
    return pd.DataFrame(columns)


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
