"""Opening Parquet files within the limits on size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vqakit.data.files import DataFile, refuse_oversized
from vqakit.errors import InputError, name_some
from vqakit.limits import MAX_ROWS, MAX_UNPACKED_BYTES

_BATCH_ROWS = 4096


@contextmanager
def open_parquet(file: DataFile) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(pa.BufferReader(file.read_bytes()) if file.packed else file.path) as parquet:
            if parquet.metadata.num_rows > MAX_ROWS:
                raise InputError(f"{file} has {parquet.metadata.num_rows:,} rows; the limit is {MAX_ROWS:,}")
            yield parquet
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{file} is not a readable Parquet file: {error}") from error


def holds_images(field: pa.Field) -> bool:
    kind = field.type
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        return True
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def read_parquet_columns(file: DataFile) -> dict[str, list[Any]]:
    """Every column but those of images."""
    with open_parquet(file) as parquet:
        names = [field.name for field in parquet.schema_arrow if not holds_images(field)]
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
        sizes = [
            c.total_uncompressed_size for c in chunks if {c.path_in_schema, c.path_in_schema.split(".")[0]} & {*names}
        ]
        refuse_oversized(file, sum(sizes))
        if len(set(names)) < len(names):
            raise InputError(f"{file} has two columns of one name among {name_some(names, 20)}")
        columns: dict[str, list[Any]] = {name: [] for name in names}
        unpacked = 0
        # One long string can stand for every row, so the size is counted again while it is expanded.
        rows = min(max(MAX_UNPACKED_BYTES // 4 // max([1, *sizes]), 1), _BATCH_ROWS)
        for batch in parquet.iter_batches(rows, columns=names, use_threads=False):
            refuse_oversized(file, unpacked := unpacked + 2 * batch.nbytes)
            for name in names:
                columns[name] += _without_annotators(batch[name]).to_pylist()
        return columns


def _without_annotators(column: pa.Array) -> pa.Array:
    """Reduce lists of answer records to lists of text, before each record would become a dict."""
    kind = column.type
    if not (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type) and "answer" in kind.value_type.names):
        return column
    answers = pc.struct_field(column.values, "answer")
    return pa.ListArray.from_arrays(column.offsets.to_numpy(), answers, mask=column.is_null())


def read_image_paths(file: DataFile, column: str) -> list[Any] | None:
    """The file names in an image column whose first row has one in place of its bytes."""
    with open_parquet(file) as parquet:
        kind = parquet.schema_arrow.field(column).type
        if not (pa.types.is_struct(kind) and "path" in kind.names and parquet.metadata.num_rows):
            return None
        first = next(parquet.iter_batches(1, columns=[column], use_threads=False))[column][0].as_py()
        if not first or first["bytes"] or not first["path"]:
            return None
        return pc.struct_field(parquet.read([f"{column}.path"], use_threads=False)[column], "path").to_pylist()
