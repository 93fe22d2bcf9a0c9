"""Opening Parquet and Arrow files within the limits on size, and their columns as Python cells."""

import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import InputError, name_some
from vqakit.io.files import MAX_ROWS, DataFile, refuse_oversized

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_BUFFER_BYTES = 2**20
_BATCH_BYTES = 16 * 2**20
# A dictionary may hold one large image for many rows, so a group's size does not bound that of its rows.
_MOST_ROWS_IN_BATCH = 32


@contextmanager
def open_parquet(file: DataFile, **options: Any) -> Iterator["ParquetFile"]:
    import pyarrow.parquet as pq  # slow to import, and scoring JSON does without it

    try:
        with pq.ParquetFile(pa.BufferReader(file.read_bytes()) if file.packed else file.path, **options) as parquet:
            if parquet.metadata.num_rows > MAX_ROWS:
                raise InputError(f"{file} has {parquet.metadata.num_rows:,} rows; the limit is {MAX_ROWS:,}")
            yield parquet
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{file} is not a readable Parquet file: {error}") from error


def streamed_group(file: DataFile, group: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """A row group of images, a few rows at a time. Memory follows its largest page, and not the whole group."""
    with open_parquet(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet:
        if group >= parquet.num_row_groups:
            return
        described = parquet.metadata.row_group(group)
        refuse_oversized_group(file, parquet, group)
        rows = _BATCH_BYTES * described.num_rows // max(described.total_byte_size, 1)
        rows = min(max(rows, 1), _MOST_ROWS_IN_BATCH)
        yield from parquet.iter_batches(rows, row_groups=[group], columns=columns, use_threads=False)
    if described.total_byte_size > _BATCH_BYTES:
        pa.default_memory_pool().release_unused()


def refuse_oversized_group(file: DataFile, parquet: "ParquetFile", group: int) -> None:
    unpacked = parquet.metadata.row_group(group).total_byte_size
    refuse_oversized(f"A row group of {file}", unpacked - _room_for_images(file))


def _room_for_images(file: DataFile) -> int:
    """The most that a file's images can unpack to. They hardly compress, and as base64 only by a quarter."""
    return 3 * file.path.stat().st_size // 2


def read_parquet_columns(file: DataFile, field_kept: str, skipped: Container[str] = ()) -> dict[str, list[Any]]:
    """All columns but those of bytes. A list of records that have `field_kept` becomes a list of that field."""
    with open_parquet(file) as parquet:
        names = [field.name for field in parquet.schema_arrow if not holds_bytes(field) and field.name not in skipped]
        texts = [leaf.path for leaf in parquet.schema if leaf.physical_type == "BYTE_ARRAY"]
        classes = class_names(parquet.schema_arrow)
        groups = range(parquet.num_row_groups)
        # Only totals are consulted, since pyarrow ends the process when asked about a damaged column's metadata.
        unpacked = sum(parquet.metadata.row_group(group).total_byte_size for group in groups)
        refuse_oversized(file, unpacked - _room_for_images(file))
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


@contextmanager
def open_arrow(file: DataFile) -> Iterator[pa.Table]:
    """An Arrow stream, as `save_to_disk` writes it. The file is mapped, so columns that are not used cost nothing."""
    try:
        table = pa.ipc.open_stream(pa.memory_map(str(file.path))).read_all()
        if table.num_rows > MAX_ROWS:
            raise InputError(f"{file} has {table.num_rows:,} rows; the limit is {MAX_ROWS:,}")
        table.validate(full=True)
        yield table
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{file} is not a readable Arrow file: {error}") from error


def is_list_type(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def holds_bytes(field: pa.Field) -> bool:
    """Bytes, records with a `bytes` field, or lists of either."""
    kind = field.type.value_type if is_list_type(field.type) else field.type
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        return True
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names that the numbers in each `ClassLabel` column stand for."""
    try:
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
        inner = {
            name: kind[0] if isinstance(kind, list) else kind.get("feature", kind) for name, kind in features.items()
        }
        return {name: list(kind["names"]) for name, kind in inner.items() if kind.get("_type") == "ClassLabel"}
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"its description of the columns is damaged ({error!r})") from error


def python_cells(column: pa.ChunkedArray, field_kept: str, names: list[str] | None) -> list[Any]:
    """A list of records that have `field_kept` becomes a list of that field, and a class number becomes its name."""
    cells = [cell for chunk in column.chunks for cell in _decoded(_narrowed(chunk, field_kept)).to_pylist()]
    return cells if names is None else [_named(cell, names) for cell in cells]


def _named(cell: Any, names: list[str]) -> Any:
    if isinstance(cell, list):
        return [_named(item, names) for item in cell]
    if not isinstance(cell, int):
        return cell
    if cell >= len(names):
        raise ValueError(f"class {cell} has no name")
    return names[cell] if cell >= 0 else None  # -1 marks an unlabelled row


def _decoded(array: pa.Array) -> pa.Array:
    """Plain text turns into Python strings much faster than a dictionary does."""
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode()
    if pa.types.is_list(array.type) and pa.types.is_dictionary(array.type.value_type):
        return array.cast(pa.list_(array.type.value_type.value_type))
    return array


def _narrowed(column: pa.Array, field: str) -> pa.Array:
    """Done in Arrow, before each of millions of records would become a dict. Records of other things stay whole."""
    kind = column.type
    if not (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type) and field in kind.value_type.names):
        return column
    if not all(field in name and not name.endswith(("count", "score")) for name in kind.value_type.names):
        return column
    values = pc.struct_field(column.values, field)
    return pa.ListArray.from_arrays(column.offsets.to_numpy(), values, mask=column.is_null())
