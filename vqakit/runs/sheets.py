"""Writing a table for people and their spreadsheets, with text kept as text."""

import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from vqakit.errors import InputError
from vqakit.io.table_files import FORMULA_START
from vqakit.runs.store.tables import to_arrow

_FORMULA = re.compile(rf"(?![-+]?\d+(\.\d+)?$){FORMULA_START}")
# What XML cannot hold is spelled like _x000D_, and so text that already looks like that is escaped too.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_XLSX_ROWS, _XLSX_CHARACTERS, _XLSX_EXACT = 1_048_575, 32_767, 10**15


def _flat_rows(table: pd.DataFrame) -> pd.DataFrame:
    def flat(cell: Any) -> Any:
        return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list) else cell

    rows = table.copy(deep=False)
    for name in table.columns[table.dtypes == "object"]:
        rows[name] = pd.Series(map(flat, table[name]), index=table.index, dtype=object)
    return rows.astype(object).where(rows.notna(), None)


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    import pyarrow.parquet as pq

    pq.write_table(to_arrow(table), path)


def csv_text(table: pd.DataFrame) -> str:
    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    rows = _flat_rows(table)
    cells = pd.DataFrame({as_text(name): pd.Series(map(as_text, rows[name]), dtype=object) for name in rows})
    return cells.to_csv(index=False, lineterminator="\r\n")


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    # Excel takes a file without a byte-order mark to be in the local code page.
    path.write_text(csv_text(table), encoding="utf-8-sig", newline="")


def _write_xlsx(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    rows = _flat_rows(table)
    longest = max((len(cell) for name in rows for cell in rows[name] if isinstance(cell, str)), default=0)
    if len(rows) > _XLSX_ROWS or longest > _XLSX_CHARACTERS:
        raise InputError(
            f"xlsx holds {_XLSX_ROWS:,} rows and {_XLSX_CHARACTERS:,} characters in a cell, and this table has "
            f"{len(rows):,} and {longest:,}. Export to .csv or .parquet."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("run")
    sheet.freeze_panes = "A2"

    def as_cell(value: Any) -> Any:
        if value is None or (isinstance(value, int | float) and abs(value) < _XLSX_EXACT):
            return value
        cell = WriteOnlyCell(sheet, _CONTROL.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value)))
        cell.data_type = "s"
        return cell

    # On a full disk, whatever openpyxl has left open fails again in its finaliser, with a traceback.
    try:
        for row in [rows.columns, *rows.itertuples(index=False)]:
            sheet.append([as_cell(value) for value in row])
        sheet.close()
    except OSError:
        for stream in (sheet._rows, sheet._writer):
            with suppress(Exception):
                stream.close()
        raise
    book.save(packed := io.BytesIO())
    path.write_bytes(packed.getbuffer())


TABLE_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
}
