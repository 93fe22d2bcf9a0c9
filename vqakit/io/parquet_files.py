"""Opening Parquet files within the limits on size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vqakit.errors import InputError, name_some
from vqakit.io.files import DataFile, refuse_oversized
from vqakit.io.limits import MAX_ROWS


@contextmanager
def open_parquet(file: DataFile, **options: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(pa.BufferReader(file.read_bytes()) if file.packed else file.path, **options) as parquet:
            if parquet.metadata.num_rows > MAX_ROWS:
                raise InputError(f"{file} has {parquet.metadata.num_rows:,} rows; the limit is {MAX_ROWS:,}")
            yield parquet
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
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
        texts = [leaf.path for leaf in parquet.schema if leaf.physical_type == "BYTE_ARRAY"]
        groups = range(parquet.num_row_groups)
        # Only totals are consulted, since pyarrow ends the process when asked about a damaged column's metadata.
        # Images do not compress, so taking off the file's size leaves them out.
        unpacked = sum(parquet.metadata.row_group(group).total_byte_size for group in groups)
        refuse_oversized(file, unpacked - file.path.stat().st_size)
        refuse_oversized(file, unpacked := 8 * len(names) * parquet.metadata.num_rows)
    columns: dict[str, list[Any]] = {name: [] for name in names}
    if len(columns) < len(names):
        raise InputError(f"{file} has two columns of one name among {name_some(columns, 20)}")
    # One long string can stand for every row, so text is measured before it is expanded.
    with open_parquet(file, read_dictionary=texts) as parquet:
        for group in groups:
            table = parquet.read_row_group(group, columns=list(columns), use_threads=False)
            table.validate(full=True)
            refuse_oversized(file, unpacked := unpacked + sum(_expanded_bytes(c) for f in table for c in f.chunks))
            for name, values in columns.items():
                for chunk in table[name].chunks:
                    values += _decoded(_without_annotators(chunk)).to_pylist()
    return columns


def _expanded_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_expanded_bytes, array.flatten()))
    return _expanded_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes


def _decoded(array: pa.Array) -> pa.Array:
    """Plain text turns into Python strings much faster than a dictionary does."""
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode()
    if pa.types.is_list(array.type) and pa.types.is_dictionary(array.type.value_type):
        return array.cast(pa.list_(array.type.value_type.value_type))
    return array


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
