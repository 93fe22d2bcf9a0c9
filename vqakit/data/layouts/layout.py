"""What every layout is: one object that knows its own files and reads them. The plainest is any table."""

import re
from abc import ABC, abstractmethod
from enum import IntEnum

from vqakit.data.dataset import Dataset
from vqakit.data.tables import names
from vqakit.data.tables.build import FlatTable, split_dataset
from vqakit.data.tables.roles import Request, shape_for
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, find_column, row_count
from vqakit.io.found import Found, in_one_folder
from vqakit.io.records import end_to_end
from vqakit.io.splits import SHARD_NUMBER
from vqakit.io.table_files import DELIMITED_SUFFIXES, JSON_SUFFIXES, find_separator, read_table
from vqakit.published.benchmark import OwnFiles

_SHARD_MARK = re.compile(rf"{SHARD_NUMBER.pattern}|\d{{3,}}|(?:[-_]|^|part|shard|chunk)\d+(?![a-zA-Z0-9])")
_LOG_NAME = re.compile(r"(?P<stamp>.*)_samples_(?P<task>(?P<group>[^_.]+)[^.]*)")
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
        general: whether a file of predictions is read as any table is, and not through this layout.
        questions_only: whether it reads just the columns that it knows, so that `columns=` sets it aside.
    """

    splits_inside = True
    needs_questions = False
    general = False
    questions_only = False

    @abstractmethod
    def columns(self, files: list[Found], request: Request) -> Columns:
        """The rows of all the files, as a list of cells under each name."""

    def together(self, files: list[Found]) -> bool:
        """Shards lie in one folder, and differ only in their number."""
        return len({(item.file.path.parent, _SHARD_MARK.sub("", item.file.name)) for item in files}) == 1

    def table(self, files: list[Found], request: Request) -> FlatTable:
        first = files[0]
        where = str(first.file) + (f" (and {len(files) - 1} more)" if len(files) > 1 else "")
        split = first.split if len({item.split for item in files}) == 1 else None
        facts = {"folder": first.file.path.parent, "split": split, "needs_questions": self.needs_questions}
        return FlatTable.of(self.columns(files, request), where, request, layout=self.name, **facts)

    def read(self, files: list[Found], request: Request) -> Dataset:
        return split_dataset(self.table(files, request), request)


class OwnLayout(TableLayout):
    """The files of one benchmark, which its declaration knows how to read."""

    def __init__(self, files: OwnFiles) -> None:
        self.name, self._files = files.layout, files
        self.general = self.questions_only = files.holds == "questions"

    def recognises(self, found: Found) -> bool:
        return self._files.recognises(found)

    def rank(self, found: Found) -> Rank:
        return Rank.REPLIES if self._files.holds == "replies" else Rank.KNOWN

    def together(self, files: list[Found]) -> bool:
        return self._files.together is not None and self._files.together(files)

    def columns(self, files: list[Found], request: Request) -> Columns:
        return self._files.read(files)


class Table(TableLayout):
    name = "table"
    needs_questions = general = True

    def recognises(self, found: Found) -> bool:
        if found.file.suffix in DELIMITED_SUFFIXES:
            return find_separator(found.head, names.is_data_header) is not None
        keys = list(found.keys)
        nested = find_column(keys, (*names.QUESTION, *names.CONVERSATION, *names.LOG_REPLY))
        return found.file.suffix == ".xlsx" or nested is not None or names.is_data_header(keys)

    def rank(self, found: Found) -> Rank:
        if find_column(found.keys, _SIGNS_OF_REPLIES):
            return Rank.REPLIES
        sure = not found.keys or find_column(found.keys, (*names.QUESTION, *names.CONVERSATION))
        return Rank.TABLE if sure else Rank.UNSURE

    def together(self, files: list[Found]) -> bool:
        """Subsets, such as MMMU's subjects, may have a folder each."""
        subsets = len({(item.file.path.parents[:2][-1], item.file.name) for item in files}) == 1
        # lmms-eval writes a log for each task of a group, with one time stamp.
        logs = {(found := _LOG_NAME.match(item.file.name)) and found.group("stamp", "group") for item in files}
        if len(logs) == 1 and None not in logs and in_one_folder(files):
            return True
        return super().together(files) or (subsets and find_column(files[0].keys, names.QUESTION_ID) is not None)

    def columns(self, files: list[Found], request: Request) -> Columns:
        shape = shape_for(request.columns, names.DATA_SHAPE)
        parts = [read_table(item.file, shape) for item in files]
        # Records leave out the keys that they do not need.
        if files[0].file.suffix not in JSON_SUFFIXES:
            refuse_other_columns(files, parts)
        tasks = [found["task"] for item in files if (found := _LOG_NAME.match(item.file.name))]
        if len(set(tasks)) == len(files) > 1:
            parts = [{"subtask": [task] * row_count(part)} | part for task, part in zip(tasks, parts, strict=True)]
        return end_to_end(parts)


def refuse_other_columns(files: list[Found], parts: list[Columns]) -> None:
    for item, part in zip(files, parts, strict=True):
        if differing := part.keys() ^ parts[0].keys():
            raise InputError(f"{item.file} and {files[0].file.name} differ in the columns {name_some(differing)}")
