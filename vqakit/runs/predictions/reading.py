"""Reading predictions, whatever wrote them, into one table."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import filterfalse, islice
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.layouts.survey import files_at
from vqakit.data.layouts.table import (
    ANSWER_NAMES,
    IMAGE_FILE_NAMES,
    IMAGE_ID_NAMES,
    QUESTION_ID_NAMES,
    QUESTION_NAMES,
    frame_columns,
)
from vqakit.data.rows import QUESTION_COLUMNS
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Reformatted, as_ids, as_text, find_column, is_missing, plain_name, refuse_long_answers
from vqakit.io.files import DataFile, existing_path
from vqakit.io.records import record_columns
from vqakit.io.table_files import TABLE_SUFFIXES, Columns, object_columns, read_table

_IMAGE_NAMES = (*IMAGE_ID_NAMES, *IMAGE_FILE_NAMES)
_KEY_NAMES = (*QUESTION_ID_NAMES, *_IMAGE_NAMES, "docid")
_SURE_NAMES = ("prediction", "filteredresps")
_LIKELY_NAME = re.compile("pred|response|output|generat|completion|modelans")
_UNLIKELY_NAME = re.compile(
    "conf|prob|score|logit|token|time|length|correct|predicate|(id|idx|path|file|dir|type|format|args|by)$"
)
_CONFIDENCE_NAMES = ("confidence", "conf", "probability", "prob")
_CELLS_SAMPLED = 200


@dataclass(eq=False)
class Predictions:
    """What a file says about each of its predictions.

    Attributes:
        table: `prediction`, and whichever of `id`, `index`, `row`, `image`, `question`, `prompt` and `confidence`
            exist. Where the prediction's column is a guess, `answer` holds the one of that name that was passed over.
        columns: the file's own name for each column of `table`.
        rivals: the text columns of unknown meaning, where the prediction was taken from one called just `answer`.
    """

    table: pd.DataFrame
    where: str
    name: str
    columns: dict[str, str]
    rivals: list[str] | None


def read_predictions(source: Any, column: str | None) -> Predictions:
    if isinstance(source, pd.Series) and source.index.nlevels == 1:
        source = source.to_frame("prediction").rename_axis("question_id")
    if isinstance(source, pd.DataFrame):
        return _standardise(frame_columns(source), "The DataFrame", "predictions", column)
    if isinstance(source, Mapping):
        return _standardise(object_columns(dict(source), "The dict", _is_header), "The dict", "predictions", column)
    sources: list[Any] = (
        [source] if isinstance(source, str | PathLike) else list(source) if isinstance(source, Iterable) else []
    )
    if sources and all(isinstance(item, dict) for item in sources):
        return _standardise(record_columns(sources, "The list"), "The list", "predictions", column)
    if not sources or not all(isinstance(item, str | PathLike) for item in sources):
        raise InputError(
            f"predictions must be paths, a dict of id to answer or a DataFrame; got {type(source).__name__}"
        )

    if len(sources) > 1 and not any(map(os.path.exists, sources)) and not re.search(r"[/*.]\w", str(sources[0])):
        raise InputError(
            f"predictions ({name_some(sources, 3)}) are not files, and answers need their ids: pass a dict"
        )
    files = [file for item in sources for file in _files_of(item)]
    wanted = "a question_id column and a prediction or answer column"
    stem = re.sub(r"(?i)\.\w+(\.gz)?$", "", files[0].name)
    shards = [
        _standardise(read_table(file, _is_header, wanted, QUESTION_COLUMNS), str(file), stem, column) for file in files
    ]
    first = shards[0]
    for shard in shards[1:]:
        if differing := (set(shard.table) ^ set(first.table)) & {"id", "row", "image"}:
            raise InputError(f"{shard.where} and {first.where} are keyed differently ({name_some(differing)})")
    table = pd.concat([shard.table for shard in shards], ignore_index=True)
    table = table.astype({name: "str" for name in table if table[name].dtype == object})
    where = first.where + (f" (and {len(files) - 1} more)" if len(files) > 1 else "")
    return Predictions(table, where, first.name, first.columns, first.rivals)


def _is_header(cells: list[str]) -> bool:
    return find_column(cells, _KEY_NAMES) is not None and sum(bool(cell.strip()) for cell in cells) > 1


def _files_of(source: str | PathLike[str]) -> list[DataFile]:
    pattern = os.path.expanduser(source)  # noqa: PTH111  (Path.expanduser raises on `~$book.xlsx`)
    matches = sorted(glob.glob(pattern)) if "*" in pattern else []  # noqa: PTH207  (the pattern may be absolute)
    paths = [existing_path(path, "predictions") for path in matches or [pattern]]
    if paths[0].is_dir():
        if (paths[0] / "run.json").exists():
            raise InputError(f"{paths[0]} is a stored run; open it with vk.open_run")
        paths = [path for path in sorted(paths[0].glob("[!.~]*")) if DataFile(path).suffix in TABLE_SUFFIXES]
        # lmms-eval writes its totals beside its samples.
        paths = [path for path in paths if "_samples_" in path.name] or paths
    if not (files := [file for path in paths for file in files_at(path)]):
        raise InputError(f"{source} holds no predictions file")
    return files


def _standardise(columns: Columns, where: str, name: str, column: str | None) -> Predictions:
    if not columns or not len(next(iter(columns.values()))):
        raise InputError(f"{where} holds no predictions")
    columns = _with_nested_fields(columns)
    guessed = column is None
    column = _prediction_column(columns, where, column)
    cells = columns[column]
    if plain_name(column) == "filteredresps":
        cells = [_only_response(cell, where) for cell in cells]
    table = {"prediction": as_text(cells, f"{where}: column {column!r}").fillna("")}
    refuse_long_answers(table["prediction"], f"{where}: column {column!r}")
    others = [other for other in columns if other != column]
    plain = [other for other in others if _is_plain(columns[other])]
    id_column = find_column(others, QUESTION_ID_NAMES)
    roles = {
        "id": id_column,
        "index": find_column(set(plain) - {id_column or ""}, ["index"]),
        "row": None if id_column else find_column(others, ["docid"]),
        "image": find_column(plain, _IMAGE_NAMES),
        "question": find_column(others, QUESTION_NAMES),
        "prompt": find_column(plain, ["prompt", "input"]),
        "confidence": find_column(others, _CONFIDENCE_NAMES),
        "answer": find_column(plain, ["answer"]) if guessed and plain_name(column) not in _SURE_NAMES else None,
    }
    if not (roles["id"] or roles["row"] or roles["image"]):
        raise InputError(f"{where} has no question_id (or id, index, image) column; it has {name_some(columns, 12)}")
    for role, found in roles.items():
        if found is not None:
            read: Any = {"id": as_ids, "row": as_ids, "confidence": _confidences}.get(role, as_text)
            table[role] = read(columns[found], f"{where}: column {found!r}")
    if (model := find_column(others, ["modelid"])) and isinstance(given := next(iter(columns[model])), str):
        name = given.encode(errors="replace").decode()
    names = {role: found for role, found in roles.items() if found} | {"prediction": column}
    rivals = [other for other in plain if other not in names.values() and plain_name(other) not in ANSWER_NAMES]
    return Predictions(
        pd.DataFrame(table), where, name, names, rivals if guessed and plain_name(column) == "answer" else None
    )


def _is_plain(cells: Any) -> bool:
    """Whether a column holds text or whole numbers, and not lists, records or images."""
    kinds = set(map(type, filterfalse(is_missing, islice(cells, _CELLS_SAMPLED))))
    return bool(kinds) and all(issubclass(kind, str | int | np.integer) for kind in kinds)


def _with_nested_fields(columns: Columns) -> Columns:
    """lmms-eval keeps the question's id inside `doc` or `submission`."""
    for parent in ("doc", "submission"):
        records = list(columns.get(parent, []))
        if records and all(isinstance(record, dict) for record in records):
            for names in (QUESTION_ID_NAMES[:3], QUESTION_NAMES):
                if (key := find_column(records[0], names)) and not find_column(columns, names):
                    columns = columns | {key: [record.get(key) for record in records]}
    return columns


def _prediction_column(columns: Columns, where: str, column: str | None) -> str:
    advice = f"Name it with column= (--column); the columns are {name_some(columns, 15)}"
    if column is not None:
        if found := column if column in columns else find_column(columns, [plain_name(column)]):
            return found
        raise InputError(f"{where} has no column {column!r}; it has {name_some(columns, 15)}")
    if found := find_column(columns, _SURE_NAMES):
        return found
    names = {name: plain_name(name) for name in columns}
    likely = [name for name, plain in names.items() if _LIKELY_NAME.search(plain) and not _UNLIKELY_NAME.search(plain)]
    if not likely:
        text, answer = find_column(columns, ["text"]), find_column(columns, ["answer"])
        # LLaVA puts the answer in `text`; an `answer` beside it is then the reference.
        from_llava = text and find_column(columns, ["prompt", "answerid", "modelid"])
        likely = [name for name in (text, None if from_llava else answer) if name]
    if len(likely) > 1:
        raise InputError(f"{where}: the prediction could be in any of {name_some(likely)}. {advice}")
    if not likely:
        hint = " It looks like data and not like predictions." if find_column(columns, ["answers", "question"]) else ""
        raise InputError(f"{where} has no prediction or answer column.{hint} {advice}")
    return likely[0]


def _only_response(cell: Any, where: str) -> Any:
    while isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    if isinstance(cell, list):
        raise InputError(f"{where}: 'filtered_resps' holds {len(cell)} responses to one question; wanted one")
    return cell


def _confidences(cells: Any, where: str) -> pd.Series:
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
