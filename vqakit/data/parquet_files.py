"""Opening Parquet files within the limits on size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vqakit.data.files import DataFile, refuse_oversized
from vqakit.errors import InputError
from vqakit.limits import MAX_ROWS


@contextmanager
def open_parquet(file: DataFile) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(pa.BufferReader(file.read_bytes()) if file.packed else file.path) as parquet:
            if parquet.metadata.num_rows > MAX_ROWS:
                raise InputError(f"{file} has {parquet.metadata.num_rows:,} rows; the limit is {MAX_ROWS:,}")
            yield parquet
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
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
        refuse_oversized(
            file, sum(c.total_uncompressed_size for c in chunks if c.path_in_schema.split(".")[0] in names)
        )
        columns: dict[str, list[Any]] = {name: [] for name in names}
        unpacked = 0
        # One long string can stand for every row, so the size is counted again while it is expanded.
        for batch in parquet.iter_batches(256, columns=names, use_threads=False):
            refuse_oversized(file, unpacked := unpacked + 2 * batch.nbytes)
            for name, values in batch.to_pydict().items():
                columns[name] += values
        return columns
