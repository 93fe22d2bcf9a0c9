"""What every layout is: one object that knows its own files and reads them. The plainest is any table."""

import re
from abc import ABC, abstractmethod
from enum import IntEnum

from vqakit.data.dataset import Dataset
from vqakit.data.tables import names
from vqakit.data.tables.build import FlatTable, split_dataset
from vqakit.data.tables.nesting import flatten
from vqakit.data.tables.roles import Request, shape_for
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, find_column
from vqakit.io.found import Found
from vqakit.io.records import end_to_end
from vqakit.io.splits import SHARD_NUMBER
from vqakit.io.table_files import DELIMITED_SUFFIXES, JSON_SUFFIXES, find_separator, read_table

_SHARD_MARK = re.compile(rf"{SHARD_NUMBER.pattern}|\d{{3,}}|(?:[-_]|^|part|shard|chunk)\d+(?![a-zA-Z0-9])")
_SIGNS_OF_REPLIES = ("prediction", "modelid", *names.LOG_REPLY)


class Rank(IntEnum):
    """Of the files in a folder, those of the first rank win: a table beside a known layout is usually results."""

    KNOWN = 0
    TABLE = 1
    PART = 2
    # Taken only if no folder below has anything better.
    UNSURE = 3
    REPLIES = 4


class Layout(ABC):
    """Only `name`, `recognises` and `read` are required.

    Attributes:
        splits_inside: whether one file may hold several splits, among which `read` chooses.
    """

    name: str
    splits_inside = False

    @abstractmethod
    def recognises(self, found: Found) -> bool: ...

    def rank(self, found: Found) -> Rank | None:
        """None for a file that is read only when the user points at it."""
        return Rank.KNOWN

    def together(self, files: list[Found]) -> bool:
        """Whether these files of one split, found in a folder, are one data set."""
        return False

    @abstractmethod
    def read(self, files: list[Found], request: Request) -> Dataset:
        """There is one file, unless `together` takes several."""


class TableLayout(Layout):
    """A layout that only has to find its columns. Under their usual names they give the questions and any replies.

    Attributes:
        needs_questions: whether a table without question text is refused.
        general: whether it is a way to store any table, so that a file of predictions is not read through it.
    """

    splits_inside = True
    needs_questions = False
    general = False

    @abstractmethod
    def columns(self, files: list[Found], request: Request) -> Columns:
        """The rows of all the files, as a list of cells under each name."""

    def together(self, files: list[Found]) -> bool:
        """Shards lie in one folder, and differ only in their number."""
        return len({(item.file.path.parent, _SHARD_MARK.sub("", item.file.name)) for item in files}) == 1

    def table(self, files: list[Found], request: Request) -> FlatTable:
        first = files[0]
        where = str(first.file) + (f" (and {len(files) - 1} more)" if len(files) > 1 else "")
        columns = flatten(self.columns(files, request), where, request.columns)
        split = first.split if len({item.split for item in files}) == 1 else None
        return FlatTable(columns, where, self.name, first.file.path.parent, split, self.needs_questions)

    def read(self, files: list[Found], request: Request) -> Dataset:
        return split_dataset(self.table(files, request), request)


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
