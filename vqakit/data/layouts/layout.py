"""What every layout is: one object that knows its own files and reads them."""

import re
from abc import ABC, abstractmethod
from enum import IntEnum

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.found import Found
from vqakit.data.request import Request
from vqakit.data.splits import SHARD_NUMBER
from vqakit.data.tables.build import FlatTable, split_dataset
from vqakit.data.tables.nesting import flatten
from vqakit.io.cells import Columns

_SHARD_MARK = re.compile(rf"{SHARD_NUMBER.pattern}|\d{{3,}}|(?:[-_]|^|part|shard|chunk)\d+(?![a-zA-Z0-9])")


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
