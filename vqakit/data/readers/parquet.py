"""Parquet shards, as the Hugging Face hub stores data sets: the images are in the rows."""

from dataclasses import replace
from typing import Any

from vqakit.data.cells import find_column
from vqakit.data.dataset import Dataset
from vqakit.data.embedded_images import ParquetImages
from vqakit.data.parquet_files import holds_images, open_parquet, read_parquet_columns
from vqakit.data.readers.request import Request
from vqakit.data.readers.table import IMAGE_FILE_NAMES, IMAGE_ID_NAMES, read_columns, table_dataset
from vqakit.data.survey import Found
from vqakit.errors import InputError, name_some


def read_shards(shards: list[Found], request: Request) -> Dataset:
    first = shards[0]
    columns: dict[str, list[Any]] = {}
    groups = []
    for shard in shards:
        part = read_parquet_columns(shard.file)
        if columns and part.keys() != columns.keys():
            raise InputError(f"{shard.file} and {first.file.name} differ in {name_some(part.keys() ^ columns.keys())}")
        for name, values in part.items():
            columns.setdefault(name, []).extend(values)
        with open_parquet(shard.file) as parquet:
            embedded = [field.name for field in parquet.schema_arrow if holds_images(field)]
            sizes = [parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)]
        groups += [(shard.file, number, size) for number, size in enumerate(sizes)]
    if not embedded or not groups:
        return read_columns(columns, first.file, request, first.file.path.parent, first.split)
    textvqa = find_column(columns, ["flickroriginalurl"]) is not None
    id_column = find_column(columns, IMAGE_ID_NAMES)
    image_column = find_column(embedded, IMAGE_FILE_NAMES) or embedded[0]
    store = ParquetImages(groups, image_column, None if id_column is None else columns.pop(id_column))
    data = table_dataset(columns, store.image_ids, first.file, request, first.split)
    return replace(data, layout="Parquet", image_store=store, preferred_protocol="evalai" if textvqa else None)
