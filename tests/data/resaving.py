"""The same table as people, Windows and spreadsheets save it. Each function takes a folder and the records."""

import csv
import gzip
import json

import openpyxl
import pandas as pd

from tests.data.layouts import as_rows, delimited, write, write_sheet, write_zip


def _csv(change=lambda rows: rows, separator=",", encoding="utf-8", name="table.csv", **options):
    def save(folder, records):
        return write(folder / name, delimited(change(as_rows(records)), separator, **options).encode(encoding))

    return save


def _text(name, spell, encoding="utf-8"):
    return lambda folder, records: write(folder / name, spell(records).encode(encoding))


def _sheet(change):
    return lambda folder, records: write_sheet(folder / "table.xlsx", change(as_rows(records)))


def _titled(rows):
    return [["Results; checked, twice"], [], *rows]


def _shouting(rows):
    return [[f" {name.upper().replace('_', ' ')} " for name in rows[0]], *rows[1:]]


def _gappy(rows):
    return [*rows[:3], [], [""] * len(rows[0]), *rows[3:], [], []]


def _spaced(records):
    def cell(value):
        return '"' + str(value).replace('"', '""') + '"'

    return "\n".join(", ".join(map(cell, row)) for row in as_rows(records))


def _typed_cells(folder, records):
    """A spreadsheet stores 2, 007 and 2.50 as numbers, and shows the last two through a format."""
    book = openpyxl.load_workbook(write_sheet(folder / "table.xlsx", as_rows(records)))
    for cell in (cell for row in book.active for cell in row):
        if form := {"2": "General", "007": "000", "2.50": "0.00"}.get(cell.value):
            cell.value, cell.number_format = float(cell.value), form
        elif isinstance(cell.value, int):
            cell.number_format = "#,##0"
    book.create_sheet("Notes", 0)["A1"] = "See the next sheet"
    book.save(folder / "table.xlsx")
    return folder / "table.xlsx"


WAYS = {
    "semicolons": _csv(separator=";"),
    "tabs in a csv": _csv(separator="\t"),
    "bars": _csv(separator="|"),
    "space after commas": _text("table.csv", _spaced),
    "all quoted": _csv(quoting=csv.QUOTE_ALL),
    "bom and crlf": _csv(encoding="utf-8-sig", lineterminator="\r\n"),
    "bare cr": _csv(lineterminator="\r"),
    "unicode text": _csv(separator="\t", encoding="utf-16", name="table.txt"),
    "upper-case suffix": _csv(name="TABLE.CSV"),
    "title": _csv(_titled),
    "sep line": _text("table.csv", lambda records: "sep=;\n" + delimited(as_rows(records), ";")),
    "header case": _csv(_shouting),
    "empty rows": _csv(_gappy),
    "empty columns": _csv(lambda rows: [["", *row, "", ""] for row in rows]),
    "pandas index": _csv(lambda rows: [[number or "", *row] for number, row in enumerate(rows)]),
    "joined files": _csv(lambda rows: [*rows[:3], rows[0], *rows[3:]]),
    "ids through floats": _csv(lambda rows: [rows[0], *([float(row[0]), *row[1:]] for row in rows[1:])]),
    "gzip": lambda folder, records: write(folder / "t.csv.gz", gzip.compress(delimited(as_rows(records)).encode())),
    "zip": lambda folder, records: write_zip(folder / "t.zip", {"inner/t.json": json.dumps(records)}),
    "xlsx title": _sheet(_titled),
    "xlsx header case": _sheet(_shouting),
    "xlsx empty rows": _sheet(_gappy),
    "xlsx numbers": _typed_cells,
    "json bom": _text("table.json", json.dumps, "utf-8-sig"),
    "json utf-16": _text("table.json", json.dumps, "utf-16"),
    "json numbers": _text(
        "table.json", lambda records: json.dumps(records).replace('"2.50"', "2.50").replace('"2"', "2")
    ),
    "json wrapped": _text("table.json", lambda records: json.dumps({"version": 1, "data": records})),
    "json by pandas": _text("table.json", lambda records: pd.DataFrame(records).to_json()),
    "json columns": _text("table.json", lambda records: json.dumps(pd.DataFrame(records).to_dict("list"))),
    "jsonl named json": _text("table.json", lambda records: "\r\n\r\n".join(map(json.dumps, records))),
    "jsonl indented": _text("table.jsonl", lambda records: "\n".join(json.dumps(row, indent=1) for row in records)),
}
