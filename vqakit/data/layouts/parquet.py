"""Parquet shards, as the Hugging Face hub stores data sets: the images are in the rows."""

from dataclasses import replace
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.request import Request
from vqakit.data.layouts.survey import Found
from vqakit.data.layouts.table import IMAGE_FILE_NAMES, IMAGE_ID_NAMES, read_columns, table_dataset
from vqakit.data.media.embedded_images import ParquetImages
from vqakit.errors import InputError, name_some
from vqakit.io.cells import find_column
from vqakit.io.files import DataFile
from vqakit.io.parquet_files import holds_images, open_parquet, read_image_paths, read_parquet_columns


def read_shards(shards: list[Found], request: Request) -> Dataset:
    first = shards[0]
    columns: dict[str, list[Any]] = {}
    groups, layouts = [], []
    for shard in shards:
        part, image_column, sizes = _read_shard(shard.file)
        layouts.append({*part, image_column} - {None})
        if differing := layouts[-1] ^ layouts[0]:
            raise InputError(f"{shard.file} and {first.file.name} differ in the columns {name_some(differing)}")
        for name, values in part.items():
            columns.setdefault(name, []).extend(values)
        groups += [(shard.file, number, size) for number, size in enumerate(sizes)]
    if len(set(map(len, columns.values())) | {sum(size for _, _, size in groups)}) > 1:
        raise InputError(f"{first.file} or one of its shards is damaged: the columns have different lengths")
    if image_column is None or not groups:
        return read_columns(columns, first.file, request, first.file.path.parent, first.split)
    id_column = find_column(columns, IMAGE_ID_NAMES)
    store = ParquetImages(groups, image_column, None if id_column is None else columns.pop(id_column))
    data = table_dataset(columns, store.image_ids, first.file, request, first.split)
    return replace(data, layout="Parquet", image_store=store)


def _read_shard(file: DataFile) -> tuple[dict[str, list[Any]], str | None, list[int]]:
    """The plain columns, the name of the one that holds images, and the size of each row group."""
    columns = read_parquet_columns(file)
    with open_parquet(file) as parquet:
        embedded = [field.name for field in parquet.schema_arrow if holds_images(field)]
        sizes = [parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)]
    image_column = find_column(embedded, IMAGE_FILE_NAMES)
    if image_column is None and len(embedded) > 1:
        raise InputError(f"{file} has several image columns ({name_some(embedded)}); name the one to use 'image'")
    if image_column is None and embedded:
        image_column = embedded[0]
    if image_column is not None and (paths := read_image_paths(file, image_column)):
        return columns | {image_column: paths}, None, sizes
    return columns, image_column, sizes
