"""Reading predictions, whatever wrote them, into one table."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import filterfalse
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.layouts.choosing import layout_of
from vqakit.data.layouts.layout import TableLayout
from vqakit.data.layouts.parquet import hub_object_table, is_hub_object
from vqakit.data.tables import names
from vqakit.data.tables.nesting import flatten
from vqakit.data.tables.roles import Request, Roles, shape_for
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_ids, as_text, find_column, first_cells, is_missing, row_count
from vqakit.io.files import DataFile, counting_order, matching_paths
from vqakit.io.found import Found
from vqakit.io.records import object_columns, record_columns
from vqakit.io.table_files import TABLE_SUFFIXES, files_at, frame_columns, read_table
from vqakit.runs.predictions.reply_columns import Replies, is_guess, take_replies

_IMAGE_NAMES = (*names.IMAGE_ID, *names.IMAGE)
_KEY_NAMES = (*names.QUESTION_ID, *_IMAGE_NAMES, "docid", *names.QUESTION)


def _is_header(cells: list[str]) -> bool:
    return find_column(cells, _KEY_NAMES) is not None and sum(bool(cell.strip()) for cell in cells) > 1


_SHAPE = replace(
    names.DATA_SHAPE,
    is_header=_is_header,
    wanted="a question_id column and a prediction or answer column",
    advice="Give their names, or their positions from 0, as in columns={'question_id': 0, 'prediction': 1}.",
)


@dataclass(eq=False)
class Predictions:
    """What a file says about each of its predictions.

    Attributes:
        keys: about their questions, whichever of `id`, `index`, `row`, `image`, `question` and `prompt` exist.
        image_column: the file's own name for `image`.
        others: its other plain columns, where the reply's column is a guess.
        files: those that were read.
    """

    replies: Replies
    keys: pd.DataFrame
    where: str
    image_column: str | None
    others: pd.DataFrame | None
    files: list[DataFile]


def read_predictions(source: Any, given: Mapping[str, Any]) -> Predictions:
    """`given` is `columns=`, checked."""
    if (held := columns_in_memory(source)) is not None:
        columns, where = held
        return _standardise(flatten(columns, where, given), where, given)
    files = [file for path in prediction_paths(source) for file in _files_in(path)]
    shards = [_standardise(_read(file, given), str(file), given) for file in files]
    first = shards[0]
    if len(shards) == 1:
        return replace(first, files=files)
    for shard in shards[1:]:
        if differing := (set(shard.keys) ^ set(first.keys)) & {"id", "row", "image"}:
            raise InputError(f"{shard.where} and {first.where} are keyed differently ({name_some(differing)})")
    table = _end_to_end([shard.replies.table for shard in shards], flags=("failed", "cut"))
    others = [shard.others for shard in shards if shard.others is not None]
    return replace(
        first,
        replies=replace(first.replies, table=table),
        keys=_end_to_end([shard.keys for shard in shards]),
        where=f"{first.where} (and {len(files) - 1} more)",
        others=_end_to_end(others) if len(others) == len(shards) else None,
        files=files,
    )


def columns_in_memory(source: Any) -> tuple[Columns, str] | None:
    """The columns and a name for errors; None for files."""
    if isinstance(source, pd.Series) and source.index.nlevels == 1:
        source = source.to_frame("prediction").rename_axis("question_id")
    if isinstance(source, pd.DataFrame):
        return frame_columns(source), "The DataFrame"
    if is_hub_object(source):
        table, _ = hub_object_table(source, Request())
        return table.columns, str(table.where)
    if isinstance(source, Mapping):
        return object_columns(dict(source), "The dict", _SHAPE), "The dict"
    if isinstance(source, list) and source and all(isinstance(item, dict) for item in source):
        return record_columns(source, "The list"), "The list"
    return None


def prediction_paths(source: Any) -> list[Path]:
    items = [source] if isinstance(source, str | PathLike) else list(source) if isinstance(source, Iterable) else []
    if not items or not all(isinstance(item, str | PathLike) for item in items):
        raise InputError(
            f"predictions must be paths, a dict of id to answer or a DataFrame; got {type(source).__name__}"
        )
    if len(items) > 1 and not any(map(os.path.exists, items)) and not re.search(r"[/*.]\w", str(items[0])):
        raise InputError(f"predictions ({name_some(items, 3)}) are not files, and answers need their ids: pass a dict")
    paths = [path for item in items for path in matching_paths(item, "predictions")]
    if stored := next((path for path in paths if (path / "run.json").exists()), None):
        raise InputError(f"{stored} is a stored run; open it with vk.open_run")
    return paths


def model_of(replies: Replies, files: list[DataFile]) -> dict[str, str]:
    """Its `name`, and its `file`: the file's own name, or for several, that of the folder which has them all."""
    if not files:
        return {"name": replies.model or "predictions"}
    paths = list(dict.fromkeys(file.path for file in files))
    folder = Path(os.path.commonpath(paths)).name if len(paths) > 1 else ""
    title = folder or re.sub(r"(?i)\.\w+(\.gz)?$", "", files[0].name)
    return {"name": replies.model or title, "file": folder or files[0].name}


def _files_in(path: Path) -> list[DataFile]:
    paths = [path]
    if path.is_dir():
        for depth in ("[!.~]*", "[!.~]*/[!.~]*"):
            if paths := [child for child in path.glob(depth) if DataFile(child).suffix in TABLE_SUFFIXES]:
                break
        # lmms-eval writes its totals beside its samples.
        paths = sorted([child for child in paths if "_samples_" in child.name] or paths, key=counting_order)
    if not (files := [file for child in paths for file in files_at(child)]):
        raise InputError(f"{path} holds no predictions file")
    return files


def _read(file: DataFile, given: Mapping[str, Any]) -> Columns:
    layout = layout_of(found := Found.of(file))
    if isinstance(layout, TableLayout) and not layout.general:
        return layout.table([found], Request(columns=dict(given))).columns
    return flatten(read_table(file, shape_for(given, _SHAPE)), file, given)


def _end_to_end(tables: list[pd.DataFrame], flags: tuple[str, ...] = ()) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    table = table.assign(**{name: table[name].eq(True) for name in flags if name in table})
    return table.astype({name: "str" for name in table if table[name].dtype == object})


def _standardise(columns: Columns, where: str, given: Mapping[str, Any]) -> Predictions:
    if not row_count(columns):
        raise InputError(f"{where} holds no predictions")
    roles = Roles(columns, given, where)
    named = next(iter(roles.given.get("prediction", ())), None)
    replies = take_replies(columns if named else roles.rest, where, named)
    roles.pop(column for column in replies.used if column in roles.rest)
    plain = [column for column, cells in roles.rest.items() if is_plain(first_cells(cells))]
    roles.pop(column for column in list(roles.rest) if column not in plain and not _names_the_question(column))
    found = {
        "id": roles.take("question_id", names.QUESTION_ID),
        "index": roles.take("index", ["index"]),
        "image": roles.take("image", ()) or roles.take("image_id", _IMAGE_NAMES),
        "question": roles.take("question", names.QUESTION),
        "prompt": roles.take("prompt", ["prompt", "input"]),
    }
    if "filtered_resps" in columns or not found["id"]:
        found["row"] = roles.take("row", ["docid"])
    keys = {
        role: (as_ids if role == "row" else _ids if role == "id" else as_text)(cells, roles.place(taken))
        for role, taken in found.items()
        for cells in list(taken.values())[:1]
    }
    if not keys.keys() & {"id", "row", "image", "question", "prompt"}:
        raise InputError(
            f"{where} has no question_id (or id, index, image, question) column; it has {name_some(columns, 12)}. "
            "Name it, as in columns={'question_id': '...'} (--columns)."
        )
    others = None
    if named is None and is_guess(replies.column):
        texts = {key: as_text(cells, roles.place([key])) for key, cells in roles.rest.items() if is_plain(cells)}
        others = pd.DataFrame(texts).reindex(range(row_count(columns)))
    image_column = next(iter(found["image"]), None)
    return Predictions(replies, pd.DataFrame(keys), where, image_column, others, [])


def _ids(cells: Any, where: str) -> pd.Series:
    """Ids that are all empty are placeholders, which the join passes over."""
    return as_ids(cells, where, allow_empty=not first_cells(cells))


def _names_the_question(column: str) -> bool:
    return find_column([column], (*names.QUESTION_ID, *names.QUESTION, "docid")) is not None


def is_plain(cells: Any) -> bool:
    """Whether a column holds text or whole numbers, and not lists, records or images."""
    kinds = set(map(type, filterfalse(is_missing, cells)))
    return bool(kinds) and all(issubclass(kind, str | int | np.integer) and kind is not bool for kind in kinds)
