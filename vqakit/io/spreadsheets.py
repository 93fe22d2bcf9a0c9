"""Reading xlsx cells as the text that a person sees in them."""

import io
import re
import zipfile
from typing import Any

from vqakit.errors import InputError
from vqakit.io.cells import Reformatted
from vqakit.io.files import DataFile, refuse_oversized
from vqakit.io.limits import MAX_ROWS

_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
_FIXED_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")


def read_sheets(file: DataFile) -> dict[str, list[list[Any]]]:
    """The rows of each visible sheet. An empty cell is an empty string."""
    content = io.BytesIO(file.read_bytes())
    if not zipfile.is_zipfile(content):
        raise InputError(
            f"{file} is not an xlsx workbook: it is empty, cut short, locked with a password, or another format renamed"
        )
    try:
        refuse_oversized(file, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
        sheets = _read_cells(file, content, results=False)
        if any(isinstance(cell, _Formula) for rows in sheets.values() for row in rows for cell in row):
            _fill_in_results(sheets, _read_cells(file, content, results=True))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError(f"{file} is not a readable xlsx file: {error!r}") from error
    if not sheets:
        raise InputError(f"{file} has no visible sheet")
    return sheets


class _Formula(str):
    __slots__ = ()


def _read_cells(file: DataFile, content: io.BytesIO, *, results: bool) -> dict[str, list[list[Any]]]:
    import openpyxl

    sheets: dict[str, list[list[Any]]] = {}
    cells = 0
    for sheet in openpyxl.load_workbook(content, read_only=True, data_only=results).worksheets:
        if sheet.sheet_state != "visible":
            continue
        # Some writers declare a wrong size, which would drop rows or add a million empty ones.
        sheet.reset_dimensions()
        rows = sheets[sheet.title] = []
        for row in sheet.iter_rows():
            if (cells := cells + len(row) + 1) > MAX_ROWS:
                raise InputError(f"{file} has more than the limit of {MAX_ROWS:,} cells")
            rows.append([_shown(cell) for cell in row])
    return sheets


def _fill_in_results(sheets: dict[str, list[list[Any]]], results: dict[str, list[list[Any]]]) -> None:
    """A formula without a stored result was never calculated: it is an answer that begins with `=`."""
    for name, rows in sheets.items():
        for row, calculated in zip(rows, results[name], strict=True):
            for column, cell in enumerate(row):
                if isinstance(cell, _Formula):
                    row[column] = str(cell) if calculated[column] == "" else calculated[column]


def _shown(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "f":
        return _Formula(value)
    if isinstance(value, str):
        # The format spells control characters like _x000D_.
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int | float):
        if cell.number_format in ("General", "@"):
            return f"{value:.15g}" if isinstance(value, float) else str(value)
        if fixed := _FIXED_FORMAT.fullmatch(cell.number_format):
            digits, decimals, percent = len(fixed[1]), len(fixed[2] or ""), fixed[3]
            number = value * 100 if percent else value
            if abs(round(number, decimals) - number) < 1e-9:
                return f"{number:0{digits + decimals + bool(decimals)}.{decimals}f}{percent}"
    return Reformatted(value, cell.coordinate)
