"""Catching questions or references that were taken for predictions, and predictions that were taken for references."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.tables import names
from vqakit.errors import InputError, name_some
from vqakit.io.cells import find_column, plain_name
from vqakit.io.files import DataFile
from vqakit.runs.predictions.reading import Predictions
from vqakit.scoring.normalise import fold_case

_ROWS_SAMPLED = 200
ADVICE = "Name the right one with column= (--column)."


def sampled(size: int) -> slice:
    return slice(None, None, max(size // _ROWS_SAMPLED, 1))


def refuse_misread_column(given: Predictions, lines: np.ndarray, data: Dataset, places: np.ndarray) -> None:
    """`lines` of the predictions answer the questions at `places`."""
    sample = sampled(len(lines))
    replies, rows = given.replies.table["reply"].iloc[lines[sample]], data.rows.iloc[places[sample]]
    if len(rows) > 1 and all(rows["question"]) and all(map(str.startswith, replies, rows["question"])):
        warnings.warn(f"The predictions in {given.where} begin with their questions. Are they prompts?", stacklevel=4)
    if given.others is None:
        return
    column, others = given.replies.column, given.others.iloc[lines[sample]]
    if (answer := find_column(others, ["answer"])) and not others[answer].equals(replies):
        filled = others[answer].notna().to_numpy()
        if reference_share(others[answer][filled], rows[filled]) < 0.9:
            raise InputError(
                f"{given.where}: 'answer' does not hold the references, so the predictions could be in it or in "
                f"{column!r}. {ADVICE}"
            )
    elif plain_name(column) == "answer" and reference_share(replies, rows) > 0.98:
        _refuse_references(given, replies, others, rows, same_file=_is_source(given.files, data))


def _refuse_references(
    given: Predictions, replies: pd.Series, others: pd.DataFrame, rows: pd.DataFrame, *, same_file: bool
) -> None:
    """Either the model is perfect, or `answer` is the truth, or the data set took a model's `answer` for the truth."""
    asks = "question" in given.keys
    truths = [name for name in others if plain_name(name) in names.ANSWER]
    if not same_file and (len(rows) <= 2 and not asks):
        return
    if any(reference_share(others[name], rows) > 0.98 for name in truths) and not same_file:
        return
    rivals = [name for name in others if same_file or asks or (name not in rows and name not in truths)]
    if rivals or same_file:
        elsewhere = f", so the predictions may be in another column ({name_some(rivals)})" if rivals else ""
        raise InputError(
            f"{given.where}: 'answer' holds the references{elsewhere}. {ADVICE} If 'answer' is the model's, load the "
            "data with its true references, as in columns={'answers': '...'}, or confirm it with column='answer'."
        )
    if asks:
        warnings.warn(f"'answer' in {given.where} holds the references. Is it the data set?", stacklevel=5)


def _is_source(files: list[DataFile], data: Dataset) -> bool:
    source = data.load_options.get("source")
    sources = {Path(path).resolve() for path in (source if isinstance(source, list) else [source]) if type(path) is str}
    return any(file.path.resolve() in sources for file in files)


def reference_share(cells: pd.Series, rows: pd.DataFrame) -> float:
    """The share of cells that are one of their question's references or list them all; NaN without references."""
    options = rows["options"] if "options" in rows else [None] * len(rows)
    flags = [
        _is_reference(cell, answers, texts)
        for cell, answers, texts in zip(map(fold_case, cells.fillna("")), rows["answers"], options, strict=True)
        if isinstance(answers, list) and answers
    ]
    return float(np.mean(flags)) if flags else np.nan


def _is_reference(cell: str, answers: list[str], options: list[str] | None) -> bool:
    if options:
        place = ord(answers[0][0]) - ord("A")
        return cell in (*map(fold_case, [*answers, *options[place : place + 1]]), str(place), str(place + 1))
    texts = list(map(fold_case, answers))
    return (
        cell in texts
        or cell.strip("()") in texts
        or ((len(texts) > 1 or cell.startswith("[")) and all(text in cell for text in texts))
    )
