"""Opening Parquet files within the limits on size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import InputError, name_some
from vqakit.io.arrow_columns import class_names, holds_bytes, python_cells
from vqakit.io.files import DataFile, refuse_oversized
from vqakit.io.limits import MAX_ROWS

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile


@contextmanager
def open_parquet(file: DataFile, **options: Any) -> Iterator["ParquetFile"]:
    import pyarrow.parquet as pq  # slow to import, and scoring JSON does without it

    try:
        with pq.ParquetFile(pa.BufferReader(file.read_bytes()) if file.packed else file.path, **options) as parquet:
            if parquet.metadata.num_rows > MAX_ROWS:
                raise InputError(f"{file} has {parquet.metadata.num_rows:,} rows; the limit is {MAX_ROWS:,}")
            yield parquet
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{file} is not a readable Parquet file: {error}") from error


def read_parquet_columns(file: DataFile, field_kept: str) -> dict[str, list[Any]]:
    """Every column but those of bytes. A list of records that have `field_kept` becomes a list of that field."""
    with open_parquet(file) as parquet:
        names = [field.name for field in parquet.schema_arrow if not holds_bytes(field)]
        texts = [leaf.path for leaf in parquet.schema if leaf.physical_type == "BYTE_ARRAY"]
        classes = class_names(parquet.schema_arrow)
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
                values += python_cells(table[name], field_kept, classes.get(name))
    return columns


def _expanded_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_expanded_bytes, array.flatten()))
    return _expanded_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes
