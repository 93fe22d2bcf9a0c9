"""Parquet shards, as the Hugging Face hub stores data sets: the images are in the rows."""

from pathlib import Path

from vqakit.data.layouts.found import Found
from vqakit.data.layouts.layout import Rank, TableLayout
from vqakit.data.layouts.table import refuse_other_columns
from vqakit.data.request import Request
from vqakit.data.splits import SHARD_NUMBER, split_of_file
from vqakit.data.tables import names
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_ids, find_column, locate, row_count
from vqakit.io.files import DataFile
from vqakit.io.records import end_to_end


class Parquet(TableLayout):
    name = "Parquet"
    needs_questions = general = True

    def recognises(self, found: Found) -> bool:
        return found.file.suffix == ".parquet"

    def rank(self, found: Found) -> Rank:
        return Rank.PART if found.file.path.parent.name.endswith("_images") else Rank.TABLE

    def together(self, files: list[Found]) -> bool:
        """Subsets, such as MMMU's subjects, have a folder each."""
        folders = {item.file.path.parent for item in files}
        subsets = len({folder.parent for folder in folders}) == 1 < len(folders)
        return super().together(files) or (subsets and all(SHARD_NUMBER.search(item.file.name) for item in files))

    def columns(self, files: list[Found], request: Request) -> Columns:
        parts = _read_shards([item.file for item in files])
        refuse_other_columns(files, parts)
        columns = end_to_end(parts)
        folders = [item.file.path.parent.name for item in files]
        if len(set(folders)) > 1:
            key = request.columns.get("question_id") or find_column(columns, names.QUESTION_ID)
            if key not in columns or not as_ids(columns[key], f"{files[0].file}: {key}", allow_empty=True).is_unique:
                raise InputError(
                    f"{files[0].file.path.parents[1]} has several subsets, and no ids that tell all their questions "
                    f"apart. Give the folder of one: {name_some(dict.fromkeys(folders), 20)}"
                )
            subset = [folder for folder, part in zip(folders, parts, strict=True) for _ in range(row_count(part))]
            columns.setdefault("subset", subset)
        return _with_images_beside(columns, files[0])


def images_config(folder: str) -> str | None:
    """The hub's GQA has its questions in `val_all_instructions`, and their images in `val_all_images`."""
    return folder.removesuffix("instructions") + "images" if folder.endswith("_instructions") else None


def _read_shards(files: list[DataFile]) -> list[Columns]:
    from vqakit.data.media.arrow_images import LastRowGroup, parquet_image_columns
    from vqakit.io.parquet_files import read_parquet_columns

    last = LastRowGroup()
    parts = [read_parquet_columns(file, names.DATA_SHAPE.value) | parquet_image_columns(file, last) for file in files]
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
