"""POPE's label files: one for each subset, in which the ids start again from 1."""

import re

from vqakit.data.layouts.layout import TableLayout
from vqakit.data.tables.names import DATA_SHAPE
from vqakit.data.tables.roles import Request
from vqakit.errors import InputError
from vqakit.io.cells import Columns, as_ids, row_count
from vqakit.io.found import Found
from vqakit.io.records import end_to_end
from vqakit.io.table_files import read_table

# What LLaVA adds to the ids, so that the subsets can be answered in one file.
_OFFSETS = {"adversarial": 0, "random": 10_000_000, "popular": 20_000_000}
_NAME = re.compile(rf"(.*pope.*?)({'|'.join(_OFFSETS)})")
_KEYS = frozenset({"question_id", "image", "text", "label"})


class PopeLabels(TableLayout):
    name = "POPE"

    def recognises(self, found: Found) -> bool:
        return found.keys == _KEYS and _NAME.match(found.file.name.lower()) is not None

    def together(self, files: list[Found]) -> bool:
        sources, subsets = zip(*map(_parts, files), strict=True)
        return len(set(sources)) == len({item.file.path.parent for item in files}) == 1 and _distinct(subsets)

    def columns(self, files: list[Found], request: Request) -> Columns:
        subsets = tuple(_parts(item)[1] for item in files)
        if not _distinct(subsets):
            raise InputError(f"{files[0].file} and the other files hold one of POPE's subsets twice; give each once")
        tables = []
        for item, subset in zip(files, subsets, strict=True):
            table = read_table(item.file, DATA_SHAPE)
            ids = as_ids(table["question_id"], f"{item.file}: question_id")
            if len(files) > 1 and ids.dtype.kind == "i":
                table["question_id"] = (ids % _OFFSETS["random"] + _OFFSETS[subset]).tolist()
            tables.append(table | {"category": [subset] * row_count(table)})
        return end_to_end(tables)


def _parts(found: Found) -> tuple[str, str]:
    name = _NAME.match(found.file.name.lower())
    assert name is not None
    return name[1], name[2]


def _distinct(subsets: tuple[str, ...]) -> bool:
    return len(set(subsets)) == len(subsets)
