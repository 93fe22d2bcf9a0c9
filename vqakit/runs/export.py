"""Writing a run for an evaluation server or a spreadsheet."""

import json
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow.parquet as pq

from vqakit.errors import InputError
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.table_files import FORMULA_START
from vqakit.runs.store.parts import rows_to_arrow

if TYPE_CHECKING:
    from vqakit.runs.run import Run

_FORMULA = re.compile(rf"(?![-+]?\d+(\.\d+)?$){FORMULA_START}")
# What XML cannot hold is spelled like _x000D_, and so text that already looks like that is escaped too.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_XLSX_ROWS, _XLSX_CHARACTERS, _XLSX_EXACT = 1_048_575, 32_767, 10**15


def check_export(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"Cannot export to {path.name}: the name must end in one of {', '.join(_WRITERS)}")
    refuse_existing(path, overwrite)


def export_run(run: "Run", path: Path, overwrite: bool) -> Path:
    check_export(path, overwrite)
    if path.suffix.lower() == ".json" and not run.complete:
        warnings.warn(
            "This run is incomplete, and an evaluation server wants an answer to every question", stacklevel=3
        )
    with replacing(path) as temporary:
        _WRITERS[path.suffix.lower()](run, temporary)
    return path


def _write_results(run: "Run", path: Path) -> None:
    key, column = ("image", "image_id") if run.header.data.layout == "VizWiz" else ("question_id", "question_id")
    pairs = zip(run.rows[column].tolist(), run.rows["prediction"].fillna("").tolist(), strict=True)
    path.write_text(json.dumps([{key: name, "answer": answer} for name, answer in pairs]), encoding="ascii")


def _write_parquet(run: "Run", path: Path) -> None:
    pq.write_table(rows_to_arrow(run.rows, run.references), path)


def _flat_rows(run: "Run") -> pd.DataFrame:
    answers = run.rows["answers"].map(lambda texts: json.dumps(texts, ensure_ascii=False), na_action="ignore")
    rows = run.rows.assign(answers=answers).astype(object)
    return rows.where(rows.notna(), None)


def _write_csv(run: "Run", path: Path) -> None:
    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    rows = _flat_rows(run)
    cells = pd.DataFrame({as_text(name): pd.Series(map(as_text, rows[name]), dtype=object) for name in rows})
    # Excel takes a file without a byte-order mark to be in the local code page.
    cells.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _write_xlsx(run: "Run", path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    rows = _flat_rows(run)
    longest = max((len(cell) for name in rows for cell in rows[name] if isinstance(cell, str)), default=0)
    if len(rows) > _XLSX_ROWS or longest > _XLSX_CHARACTERS:
        raise InputError(
            f"xlsx holds {_XLSX_ROWS:,} rows and {_XLSX_CHARACTERS:,} characters in a cell, and this run has "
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

    for row in [rows.columns, *rows.itertuples(index=False)]:
        sheet.append([as_cell(value) for value in row])
    book.save(path)


_WRITERS = {".json": _write_results, ".parquet": _write_parquet, ".csv": _write_csv, ".xlsx": _write_xlsx}
