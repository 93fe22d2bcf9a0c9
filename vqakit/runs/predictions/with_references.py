"""Predictions that come with their own references, and catching one of the two that was taken for the other."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.load import AnyBenchmark, Opened, as_dataset, open_in_memory, open_source
from vqakit.data.tables import names
from vqakit.data.tables.build import FlatTable, rows_of_split, split_dataset
from vqakit.data.tables.roles import REFERENCE_ROLES, Request, Roles
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_text, find_column, first_cells, plain_name
from vqakit.io.files import DataFile
from vqakit.io.splits import ALL, SplitError
from vqakit.published.benchmark import Benchmark
from vqakit.runs.predictions.reading import Predictions, columns_in_memory, is_plain, model_of, prediction_paths
from vqakit.runs.predictions.reply_columns import Replies, take_replies
from vqakit.scoring.normalise import fold_case

_WITH_DATA = "Give the data set too, as in vk.score(predictions, vk.load(...))"


def read_with_references(
    source: Any, given: Mapping[str, Any], benchmark: AnyBenchmark
) -> tuple[Dataset, Replies, pd.Series | None, dict[str, str]]:
    """The questions, a reply for each, their prompts if the file has them, and what is known of the model."""
    opened = _open(source, Request(columns={"prediction": None, **given}))
    table = opened.content
    if not isinstance(table, FlatTable):
        raise InputError(f"The {table.layout} layout holds questions, and no predictions. {_WITH_DATA}.")
    roles = Roles(table.columns, given, table.where)
    if not roles.size:
        raise InputError(f"{table.where} holds no predictions")
    named = next(iter(roles.given.get("prediction", ())), None)
    replies = take_replies(table.columns if named else roles.rest, table.where, named)
    request = Request(columns={**given, "prediction": replies.used}, keep_lists=isinstance(benchmark, Benchmark))
    if names.question_column([name for name in roles.rest if name not in replies.used] + list(given)) is None:
        request.columns.setdefault("question", None)
    request, kept = _one_split(table, request)
    data = as_dataset(opened, request, benchmark)
    if data.rows["answers"].isna().all():
        raise InputError(
            f"{table.where} has no references beside its predictions in {replies.column!r}; it has "
            f"{name_some(roles.found, 15)}. {_WITH_DATA}, or name the two columns, as in "
            "columns={'prediction': '...', 'answers': '...'} (--columns)."
        )
    prompt = find_column(
        [name for name, cells in roles.rest.items() if is_plain(first_cells(cells))], ["prompt", "input"]
    )
    prompts = as_text(roles.rest[prompt], roles.place([prompt])) if prompt else None
    if kept is not None:
        replies = replace(replies, table=replies.table[kept].reset_index(drop=True))
        prompts = None if prompts is None else prompts[kept].reset_index(drop=True)
    if named is None and plain_name(replies.column) == "answer":
        _refuse_doubtful_answer(replies, data, roles)
    return data, replies, prompts, model_of(replies, opened.files)


def _open(source: Any, request: Request) -> Opened:
    if (held := columns_in_memory(source)) is not None:
        return open_in_memory(*held, request)
    return open_source(prediction_paths(source), request)


def _one_split(table: FlatTable, request: Request) -> tuple[Request, np.ndarray | None]:
    try:
        return request, rows_of_split(table, request)[1]
    except SplitError as error:
        rows = split_dataset(table, replace(request, split=ALL)).rows
        kept = {name: rows_of_split(table, replace(request, split=name))[1] for name in error.splits if name != ALL}
        labelled = [name for name, flags in kept.items() if rows["answers"][flags].notna().any()]
        # MMMU's dev rows are worked examples for prompts, and its published figure is on val.
        if len(labelled) != 1 and set(labelled) != {"dev", "val"}:
            raise InputError(
                f"{table.where} has several splits. Choose one of {name_some(error.splits)}, as in "
                f"vk.score(file, vk.load(file, split={error.splits[0]!r}), extra='ignore')."
            ) from None
    split = "val" if len(labelled) > 1 else labelled[0]
    return replace(request, split=split), kept[split]


def _refuse_doubtful_answer(replies: Replies, data: Dataset, roles: Roles) -> None:
    """`answer` is a model's in some files and the truth in others, where it would score itself."""
    share = reference_share(replies.table["reply"][sampled(len(data))], data.rows[sampled(len(data))])
    if roles.given.keys() & set(REFERENCE_ROLES):
        return
    if share > 0.98 or (share == 0 and not find_column(roles.rest, set(names.TRUTH) - {"annotation"})):
        raise InputError(
            f"{roles.where}: 'answer' {'agrees with the references throughout' if share else 'never is a reference'}, "
            f"so it may be no model's. The columns are {name_some(roles.found, 15)}. Name the predictions with column= "
            "(--column), even if they are in 'answer'."
        )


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
