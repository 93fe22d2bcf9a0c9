"""Reading predictions that are to be joined to a data set, whatever wrote them, into one table."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.choosing import layout_of
from vqakit.data.layouts.layout import TableLayout
from vqakit.data.layouts.parquet import hub_object_table, is_hub_object
from vqakit.data.layouts.picking import files_named, is_searched, require_no_pattern
from vqakit.data.schema import Schema
from vqakit.data.tables.harnesses.catalogue import RECORD_KEYS
from vqakit.data.tables.names import PREDICTIONS_SHAPE, is_reply_name
from vqakit.data.tables.nesting import flatten
from vqakit.data.tables.opening import Given, Opening, shape_for
from vqakit.data.tables.propose import propose
from vqakit.data.tables.question_ids import named_ids
from vqakit.data.tables.reading import file_table, memory_table
from vqakit.data.tables.refusals import offering
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import is_plain
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_ids, as_text, find_column, first_cells
from vqakit.io.files import DataFile, counting_order, matching_paths
from vqakit.io.found import Found
from vqakit.io.records import TableShape, end_to_end
from vqakit.io.table_files import DELIMITED_SUFFIXES, TABLE_SUFFIXES, files_at, find_separator
from vqakit.runs.predictions.replies import Replies, read_replies
from vqakit.scoring.shapes.references import shape_kind


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a file says about each of its predictions.

    Attributes:
        keys: about their questions, whichever of `id`, `index`, `row`, `image`, `question` and `prompt` exist.
        image_column: the file's own name for `image`.
        unused: its columns without a role.
        total: the score that it states for itself.
        files: those that were read.
    """

    replies: Replies
    keys: pd.DataFrame
    where: str
    image_column: str | None
    unused: Columns
    schema: Schema
    total: float | None
    files: list[DataFile]


def read_predictions(
    source: Any, opening: Opening, data: Dataset, *, check: Callable[[Predictions], object]
) -> Predictions:
    """`check` raises if some predictions do not fit the data. It tests the calls that a refusal offers."""

    def read(table: FlatTable, files: list[DataFile]) -> Predictions:
        with offering(table, opening.columns, lambda head, columns: check(_predictions(head, columns, data, files))):
            return _predictions(table, opening.columns, data, files)

    if (held := in_memory(source)) is not None:
        require_no_pattern(opening.files)
        return read(_held_table(held, opening), [])
    files, others = prediction_files(source, opening)
    predictions = _of_shards([read(_file_table(file, opening), [file]) for file in files])
    if not others:
        return predictions
    reading = f"the files {name_some(file.name for file in others)} hold no predictions"
    return replace(predictions, schema=predictions.schema.replace(readings=(*predictions.schema.readings, reading)))


def prediction_files(source: Any, opening: Opening) -> tuple[list[DataFile], list[DataFile]]:
    """Those to read, and the notes and settings that lie beside them in a folder or zip."""
    paths = prediction_paths(source)
    if opening.files is not None:
        return [found.file for found in files_named(paths, opening.files)], []
    files = [file for path in paths for file in _files_in(path)]
    if len(files) == 1 or not all(map(is_searched, paths)):
        return files, []
    shape = shape_for(opening.columns, PREDICTIONS_SHAPE)
    others = [file for file in files if _is_a_note(file, shape)]
    return (files, []) if others == files else ([file for file in files if file not in others], others)


def first_table(source: Any, opening: Opening) -> FlatTable:
    """Of the files that `read_predictions` reads."""
    return _file_table(prediction_files(source, opening)[0][0], opening)


def _is_a_note(file: DataFile, shape: TableShape) -> bool:
    """Plain text, a table without ids or questions, or one small object whose keys are words and no ids."""
    found = Found.of(file)
    if file.suffix in DELIMITED_SUFFIXES:
        return find_separator(found.head, shape.is_header) is None and not shape.headerless
    are_words = all(re.fullmatch(r"[A-Za-z_ -]+|f1|top_?\d", key) for key in found.keys)
    is_table = shape.is_header(list(found.keys)) or not found.keys.isdisjoint(RECORD_KEYS)
    return bool(found.keys) and are_words and not is_table and not any(map(is_reply_name, found.keys))


def in_memory(source: Any) -> Any:
    """The predictions in a form that `vk.load` takes too; None for files."""
    if isinstance(source, pd.Series) and source.index.nlevels == 1:
        return source.to_frame("prediction").rename_axis("question_id")
    is_records = isinstance(source, list) and source and all(isinstance(item, dict) for item in source)
    return source if is_records or isinstance(source, pd.DataFrame | Mapping) or is_hub_object(source) else None


def _held_table(source: Any, opening: Opening) -> FlatTable:
    if is_hub_object(source):
        return hub_object_table(source, opening)[0]
    table = memory_table(source, opening.columns, replace(PREDICTIONS_SHAPE, value="prediction"))
    assert table is not None
    return flatten(table, opening)


def _file_table(file: DataFile, opening: Opening) -> FlatTable:
    layout = layout_of(found := Found.of(file))
    if isinstance(layout, TableLayout) and not layout.general:
        return layout.table([found], opening)
    return flatten(file_table(file, opening.columns, PREDICTIONS_SHAPE), opening)


def _predictions(table: FlatTable, given: Given, data: Dataset, files: list[DataFile]) -> Predictions:
    roles = propose(table, Opening(columns=given), "predictions", data)
    return Predictions(
        replies=read_replies(roles, shapes=shape_kind(data.rows) is not None),
        keys=_keys(roles),
        where=str(table.where),
        image_column=roles.name(roles.filled(["image", "image_id"])),
        unused=roles.unused,
        schema=roles.schema(),
        total=table.total,
        files=files,
    )


def _keys(roles: Roles) -> pd.DataFrame:
    keys = {}
    if roles.names("question_id"):
        # Ids that are all empty are placeholders, which the join passes over.
        keys["id"] = named_ids(roles, allow_empty=not first_cells(roles.cells("question_id")))
    if (index := find_column(roles.unused, ["index"])) and is_plain(roles.source[index]):
        keys["index"] = as_text(roles.source[index], f"{roles.where}: column {index!r}")
    if roles.names("row"):
        keys["row"] = as_ids(roles.cells("row"), roles.place("row"))
    texts = {"image": roles.filled(["image", "image_id"]), "question": "question", "prompt": "prompt"}
    keys |= {key: as_text(roles.cells(role), roles.place(role)) for key, role in texts.items() if roles.names(role)}
    return pd.DataFrame(keys, index=pd.RangeIndex(len(roles)))


def _of_shards(shards: list[Predictions]) -> Predictions:
    first, *others = shards
    if not others:
        return first
    for shard in others:
        if differing := (set(shard.keys) ^ set(first.keys)) & {"id", "row", "image"}:
            raise InputError(f"{shard.where} and {first.where} are keyed differently ({name_some(differing)})")
    table = _end_to_end([shard.replies.table for shard in shards], flags=("failed", "cut"))
    schema = first.schema.replace(
        records=sum(shard.schema.records for shard in shards),
        left_out=dict(sum((Counter(shard.schema.left_out) for shard in shards), Counter())),
        unused=tuple(dict.fromkeys(name for shard in shards for name in shard.schema.unused)),
    )
    # A shard without such columns still has its rows.
    unused = end_to_end([{"": [None] * len(shard.keys)} | shard.unused for shard in shards])
    return replace(
        first,
        replies=replace(first.replies, table=table),
        keys=_end_to_end([shard.keys for shard in shards]),
        where=f"{first.where} (and {len(others)} more)",
        unused={name: cells for name, cells in unused.items() if name},
        schema=schema,
        total=None,
        files=[file for shard in shards for file in shard.files],
    )


def _end_to_end(tables: list[pd.DataFrame], flags: tuple[str, ...] = ()) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    table = table.assign(**{name: table[name].eq(True) for name in flags if name in table})
    return table.astype({name: "str" for name in table if table[name].dtype == object})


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
    # evalscope writes its replies again beside their references and scores.
    if (path / "reviews").is_dir() and (path / "predictions").is_dir():
        path = path / "reviews"
    if path.is_dir():
        for depth in ("[!.~]*", "[!.~]*/[!.~]*"):
            if paths := [child for child in path.glob(depth) if DataFile(child).suffix in TABLE_SUFFIXES]:
                break
        # lmms-eval writes its totals beside its samples.
        paths = sorted([child for child in paths if "_samples_" in child.name] or paths, key=counting_order)
    if not (files := [file for child in paths for file in files_at(child)]):
        raise InputError(f"{path} holds no predictions file")
    return files
