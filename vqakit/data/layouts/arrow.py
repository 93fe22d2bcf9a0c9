"""Data sets of the `datasets` library: its objects, and the folders that `save_to_disk` writes."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from vqakit.data.layouts.found import Found
from vqakit.data.layouts.layout import TableLayout
from vqakit.data.layouts.table import refuse_other_columns
from vqakit.data.request import Request
from vqakit.data.splits import choose_split, standard_split
from vqakit.data.tables import names
from vqakit.data.tables.build import FlatTable
from vqakit.data.tables.nesting import flatten
from vqakit.errors import InputError
from vqakit.io.arrow_columns import class_names, holds_bytes, open_arrow, python_cells
from vqakit.io.cells import Columns
from vqakit.io.files import DataFile
from vqakit.io.records import end_to_end


class SavedDataset(TableLayout):
    name = "Arrow"
    needs_questions = True

    def recognises(self, found: Found) -> bool:
        # `map` and `filter` leave their caches in the same folder.
        return found.file.suffix == ".arrow" and not found.file.name.startswith("cache-")

    def columns(self, files: list[Found], request: Request) -> Columns:
        parts = []
        for item in files:
            with open_arrow(item.file) as table:
                parts.append(_columns(table, class_names(table.schema), item.file))
        refuse_other_columns(files, parts)
        return end_to_end(parts)


def is_hub_object(source: Any) -> bool:
    """Told without importing the library, which is slow to import and need not be installed."""
    return any(kind.__module__.startswith("datasets.") for kind in type(source).__mro__)


def hub_object_table(source: Any, request: Request) -> tuple[FlatTable, str]:
    """The table of a `datasets.Dataset`, or of one split of a `DatasetDict`, and the data set's name."""
    split = None
    if isinstance(source, dict):
        by_split = {standard_split(str(name)): part for name, part in source.items()}
        source = by_split[split := choose_split("The DatasetDict", request.split, by_split)]
    if not hasattr(source, "__len__"):
        raise InputError("A streamed data set has no fixed rows. Load it without streaming=True, or pass a DataFrame.")
    where = "The datasets.Dataset"
    columns = _columns(source.with_format("arrow")[:], class_names(source.features.arrow_schema), None)
    split = split or (source.split and standard_split(str(source.split)))
    table = FlatTable(flatten(columns, where, request.columns), where, "datasets", Path.cwd(), split)
    return table, (source.info.dataset_name or "").lower()


def _columns(table: pa.Table, classes: dict[str, list[str]], file: DataFile | None) -> Columns:
    from vqakit.data.media.arrow_images import arrow_image_columns

    plain = [field.name for field in table.schema if not holds_bytes(field)]
    columns = {name: python_cells(table[name], names.DATA_SHAPE.value, classes.get(name)) for name in plain}
    return columns | arrow_image_columns(table, file)
