"""A long table with the replies of several models, of which one is to be read."""

from dataclasses import replace

import pandas as pd

from vqakit.data.tables import names
from vqakit.data.tables.opening import RECORDS, Given
from vqakit.data.tables.refusals import refusal
from vqakit.data.tables.samples import is_plain
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, name_some
from vqakit.io.cells import find_column, is_blank

ANY = "*"
_MODEL = ("model", "modelname", "modelid", "system", "method", "run", "checkpoint", "filter")


def rows_asked_for(table: FlatTable, given: Given) -> FlatTable:
    """`{"records": "model=tern"}` keeps the rows that have that value in that column, and `*` stands for any."""
    name, equals, value = str(given.get(RECORDS)).partition("=")
    if not equals:
        return table
    cells = table.columns.get(name, ())
    kept = [row for row, cell in enumerate(cells) if (not is_blank(cell) if value == ANY else str(cell) == value)]
    if not kept:
        raise InputError(f"{table.where} has no rows with {value!r} in a column {name!r}")
    if value == ANY:
        return table.keeping(kept, f"without {name!r}")
    return replace(table, total=None).keeping(kept, f"outside {name}={value}")


def refuse_several_models(table: FlatTable, given: Given) -> None:
    """Their replies to the same questions would be pooled as one run."""
    columns = table.columns
    model = find_column(columns, _MODEL)
    if model is None or not is_plain(columns[model]) or len(models := dict.fromkeys(map(str, columns[model]))) < 2:
        return
    telling = [
        find_column(columns, usual) for usual in (names.QUESTION_ID, names.QUESTION, names.IMAGE, names.IMAGE_ID)
    ]
    keys = {name: list(map(str, columns[name])) for name in telling if name}
    rows = pd.DataFrame(keys | {model: list(map(str, columns[model]))}).drop_duplicates()
    if keys and rows.duplicated(list(keys), keep=False).mean() > 0.5:
        problem = f"{table.where} has replies to the same questions for each {model!r}: {name_some(models)}."
        raise refusal(problem, [{RECORDS: f"{model}={name}"} for name in models], given)
