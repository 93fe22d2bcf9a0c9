"""Any table in a CSV, TSV, xlsx, JSON or jsonl file."""

from vqakit.data.layouts.found import Found
from vqakit.data.layouts.layout import Rank, TableLayout
from vqakit.data.request import Request
from vqakit.data.tables import names
from vqakit.data.tables.roles import shape_for
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, find_column
from vqakit.io.records import end_to_end
from vqakit.io.table_files import DELIMITED_SUFFIXES, JSON_SUFFIXES, find_separator, read_table

_SIGNS_OF_REPLIES = ("prediction", "modelid", *names.LOG_REPLY)


class Table(TableLayout):
    name = "table"
    needs_questions = general = True

    def recognises(self, found: Found) -> bool:
        if found.file.suffix in DELIMITED_SUFFIXES:
            return find_separator(found.head, names.is_data_header) is not None
        keys = list(found.keys)
        nested = find_column(keys, (*names.QUESTION, *names.CONVERSATION))
        return found.file.suffix == ".xlsx" or nested is not None or names.is_data_header(keys)

    def rank(self, found: Found) -> Rank:
        if find_column(found.keys, _SIGNS_OF_REPLIES):
            return Rank.REPLIES
        sure = not found.keys or find_column(found.keys, (*names.QUESTION, *names.CONVERSATION))
        return Rank.TABLE if sure else Rank.UNSURE

    def together(self, files: list[Found]) -> bool:
        """Subsets, such as MMMU's subjects, may have a folder each."""
        subsets = len({(item.file.path.parents[:2][-1], item.file.name) for item in files}) == 1
        return super().together(files) or (subsets and find_column(files[0].keys, names.QUESTION_ID) is not None)

    def columns(self, files: list[Found], request: Request) -> Columns:
        shape = shape_for(request.columns, names.DATA_SHAPE)
        parts = [read_table(item.file, shape) for item in files]
        # Records leave out the keys that they do not need.
        if files[0].file.suffix not in JSON_SUFFIXES:
            refuse_other_columns(files, parts)
        return end_to_end(parts)


def refuse_other_columns(files: list[Found], parts: list[Columns]) -> None:
    for item, part in zip(files, parts, strict=True):
        if differing := part.keys() ^ parts[0].keys():
            raise InputError(f"{item.file} and {files[0].file.name} differ in the columns {name_some(differing)}")
