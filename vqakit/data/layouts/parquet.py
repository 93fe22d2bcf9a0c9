"""Data sets as the Hugging Face hub and its library keep them: Parquet shards, Arrow files and objects."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from vqakit.data.layouts.layout import SIGNS_OF_REPLIES, Rank, TableLayout, refuse_other_columns
from vqakit.data.layouts.picking import WhichFilesError
from vqakit.data.media.embedded_images import arrow_image_columns, parquet_image_columns
from vqakit.data.media.parquet_images import ImageSpool
from vqakit.data.saved_header import SavedHeader
from vqakit.data.tables import names
from vqakit.data.tables.nesting import flatten
from vqakit.data.tables.opening import Opening
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_ids, find_column, locate, row_count
from vqakit.io.files import DataFile
from vqakit.io.found import Found
from vqakit.io.parquet_files import (
    class_names,
    holds_bytes,
    open_arrow,
    open_parquet,
    python_cells,
    read_parquet_columns,
)
from vqakit.io.records import end_to_end
from vqakit.io.splits import SHARD_NUMBER, choose_split, split_of_file, standard_split


class Parquet(TableLayout):
    name = "Parquet"
    needs_questions = general = True

    def recognises(self, found: Found) -> bool:
        return found.file.suffix == ".parquet"

    def column_names(self, found: Found) -> list[str]:
        with suppress(InputError), open_parquet(found.file) as parquet:
            return parquet.schema_arrow.names
        return []

    def rank(self, found: Found) -> Rank:
        if find_column(self.column_names(found), SIGNS_OF_REPLIES):
            return Rank.REPLIES
        return Rank.PART if found.file.path.parent.name.endswith("_images") else Rank.TABLE

    def together(self, files: list[Found]) -> bool:
        """Subsets, such as MMMU's subjects, have a folder each."""
        folders = {item.file.path.parent for item in files}
        subsets = len({folder.parent for folder in folders}) == 1 < len(folders)
        return super().together(files) or (subsets and all(SHARD_NUMBER.search(item.file.name) for item in files))

    def records(self, files: list[Found], opening: Opening) -> FlatTable:
        with open_parquet(files[0].file) as parquet:
            saved = SavedHeader.of(parquet.schema_arrow)
        return replace(super().records(files, opening), saved=saved)

    def columns(self, files: list[Found], opening: Opening) -> Columns:
        parts = _read_shards([item.file for item in files])
        refuse_other_columns(files, parts, opening)
        columns = end_to_end(parts)
        folders = [item.file.path.parent.name for item in files]
        if len(set(folders)) > 1:
            key = opening.columns.get("question_id") or find_column(columns, names.QUESTION_ID)
            if key not in columns or not as_ids(columns[key], f"{files[0].file}: {key}", allow_empty=True).is_unique:
                raise WhichFilesError(
                    f"{files[0].file.path.parents[1]} has several subsets, and no ids that tell all their questions "
                    f"apart. Give the folder of one: {name_some(dict.fromkeys(folders), 20)}."
                )
            subset = [folder for folder, part in zip(folders, parts, strict=True) for _ in range(row_count(part))]
            columns.setdefault("subset", subset)
        return _with_images_beside(columns, files[0])


def images_config(folder: str) -> str | None:
    """The hub's GQA has its questions in `val_all_instructions`, and their images in `val_all_images`."""
    return folder.removesuffix("instructions") + "images" if folder.endswith("_instructions") else None


def _read_shards(files: list[DataFile]) -> list[Columns]:
    spool = ImageSpool()
    images = [parquet_image_columns(file, spool) for file in files]
    parts = [
        read_parquet_columns(file, names.DATA_SHAPE.value, own) | own for file, own in zip(files, images, strict=True)
    ]
    for file, part in zip(files, parts, strict=True):
        if len(set(map(len, part.values()))) > 1:
            raise InputError(f"{file} is damaged: its columns have different lengths")
    return parts


def _with_images_beside(columns: Columns, first: Found) -> Columns:
    folder: Path = first.file.path.parent
    key, config = find_column(columns, names.IMAGE_ID), images_config(folder.name)
    if key is None or config is None or find_column(columns, names.IMAGE):
        return columns
    paths = [path for path in sorted(folder.with_name(config).glob("*.parquet")) if split_of_file(path) == first.split]
    images = end_to_end(_read_shards(list(map(DataFile, paths)))) if paths else {}
    if not {"id", "image"} <= images.keys():
        return columns
    cells = dict(zip(as_ids(images["id"], f"{paths[0]}: id").tolist(), images["image"], strict=True))
    known = list(cells.values())
    places = locate(as_ids(columns[key], f"{first.file}: {key}"), as_ids(list(cells), f"{paths[0]}: id"))
    if (places < 0).any():
        raise InputError(f"{paths[0].parent} lacks the images of {(places < 0).sum():,} questions. Is a shard missing?")
    return columns | {"image": [known[place] for place in places]}


class SavedDataset(TableLayout):
    name = "Arrow"
    needs_questions = True

    def recognises(self, found: Found) -> bool:
        # `map` and `filter` leave their caches in the same folder.
        return found.file.suffix == ".arrow" and not found.file.name.startswith("cache-")

    def columns(self, files: list[Found], opening: Opening) -> Columns:
        parts = []
        for item in files:
            with open_arrow(item.file) as table:
                parts.append(_columns(table, class_names(table.schema), item.file))
        refuse_other_columns(files, parts, opening)
        return end_to_end(parts)


def is_hub_object(source: Any) -> bool:
    """Told without importing the library, which is slow to import and need not be installed."""
    return any(kind.__module__.startswith("datasets.") for kind in type(source).__mro__)


def hub_object_table(source: Any, opening: Opening) -> tuple[FlatTable, str]:
    """The table of a `datasets.Dataset`, or of one split of a `DatasetDict`, and the data set's name."""
    split = None
    if isinstance(source, dict):
        by_split = {standard_split(str(name)): part for name, part in source.items()}
        source = by_split[split := choose_split("The DatasetDict", opening.split, by_split)]
    if not hasattr(source, "__len__"):
        raise InputError("A streamed data set has no fixed rows. Load it without streaming=True, or pass a DataFrame.")
    where = "The datasets.Dataset"
    columns = _columns(source.with_format("arrow")[:], class_names(source.features.arrow_schema), None)
    split = split or (source.split and standard_split(str(source.split)))
    table = flatten(FlatTable(columns, where, layout="datasets", folder=Path.cwd(), split=split), opening)
    return table, (source.info.dataset_name or "").lower()


def _columns(table: pa.Table, classes: dict[str, list[str]], file: DataFile | None) -> Columns:

    plain = [field.name for field in table.schema if not holds_bytes(field)]
    columns = {name: python_cells(table[name], names.DATA_SHAPE.value, classes.get(name)) for name in plain}
    return columns | arrow_image_columns(table, file)
