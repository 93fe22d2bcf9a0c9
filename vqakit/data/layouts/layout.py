"""What every layout is: one object that knows its own files and reads them. The plainest is any table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.picking import WhichFilesError
from vqakit.data.tables import names
from vqakit.data.tables.nesting import flatten
from vqakit.data.tables.opening import Given, Opening, named_columns
from vqakit.data.tables.reading import file_table
from vqakit.data.tables.table import FlatTable, joined
from vqakit.data.tables.trees import parts_that_repeat
from vqakit.errors import name_some
from vqakit.io.cells import Columns, find_column, plain_name
from vqakit.io.found import Found, in_one_folder
from vqakit.io.splits import SHARD_MARK
from vqakit.io.table_files import DELIMITED_SUFFIXES, JSON_SUFFIXES, find_separator, header_of
from vqakit.published.benchmark import OwnFiles

_LOG_NAME = re.compile(r"(?P<stamp>.*)_samples_(?P<task>(?P<group>[^_.]+)[^.]*)")
SIGNS_OF_REPLIES = ("prediction", "modelid", "samplescore", *names.LOG_REPLY)


class Rank(IntEnum):
    """Of the files in a folder, those of the first rank win: a table beside a known layout is usually results."""

    KNOWN = 0
    TABLE = 1
    PART = 2
    # Taken only if no folder below has anything better.
    UNSURE = 3
    REPLIES = 4


class Layout(ABC):
    """What a layout knows of its files. It reads them as a FixedLayout or as a TableLayout.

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

    def takes(self, given: Given) -> bool:
        """Whether it can read its files with these roles. If not, they are read as plain tables."""
        return True


class FixedLayout(Layout):
    """A layout that is no table, and gives its columns their roles and their standard names itself."""

    def takes(self, given: Given) -> bool:
        return all(role == named or role in ("group", "context") for role, named in given.items())

    @abstractmethod
    def read(self, files: list[Found], opening: Opening) -> Dataset:
        """There is one file, unless `together` takes several."""


class TableLayout(Layout):
    """A layout that only has to find its columns. Under their usual names they give the questions and any replies.

    Attributes:
        needs_questions: whether a table without question text is refused.
        general: whether a file of predictions is read as any table is, and not through this layout.
    """

    splits_inside = True
    needs_questions = False
    general = False

    def column_names(self, found: Found) -> Iterable[str]:
        """As far as they show without reading the whole file."""
        return found.keys

    def has_replies(self, found: Found) -> bool:
        return self.rank(found) == Rank.REPLIES or any(map(names.is_reply_name, self.column_names(found)))

    def columns(self, files: list[Found], opening: Opening) -> Columns:
        """The rows of all the files, as a list of cells under each name."""
        raise NotImplementedError

    def records(self, files: list[Found], opening: Opening) -> FlatTable:
        """In place of `columns`, for a layout that has more to say about its records."""
        return FlatTable(self.columns(files, opening), files[0].file)

    def together(self, files: list[Found]) -> bool:
        """Shards lie in one folder, and differ only in their number."""
        return len({(item.file.path.parent, SHARD_MARK.sub("", item.file.name)) for item in files}) == 1

    def table(self, files: list[Found], opening: Opening) -> FlatTable:
        first = files[0]
        where = str(first.file) + (f" (and {len(files) - 1} more)" if len(files) > 1 else "")
        split = first.split if len({item.split for item in files}) == 1 else None
        table = replace(
            self.records(files, opening),
            where=where,
            layout=self.name,
            folder=first.file.path.parent,
            split=split,
            needs_questions=self.needs_questions,
        )
        return flatten(table, opening)


class OwnLayout(TableLayout):
    """The files of one benchmark, which its declaration knows how to read."""

    def __init__(self, files: OwnFiles) -> None:
        self.name = files.layout
        self.general = files.holds == "questions"
        self._files = files

    def takes(self, given: Given) -> bool:
        """A reader of questions keeps just the columns that it knows, under their usual names."""
        others = {role: named for role, named in given.items() if role not in ("group", "context")}
        return not self.general or all(
            plain_name(str(named)) in names.USUAL.get(role, ()) for role, named in others.items()
        )

    def recognises(self, found: Found) -> bool:
        return self._files.recognises(found)

    def rank(self, found: Found) -> Rank:
        return Rank.REPLIES if self._files.holds == "replies" else Rank.KNOWN

    def together(self, files: list[Found]) -> bool:
        return self._files.together is not None and self._files.together(files)

    def columns(self, files: list[Found], opening: Opening) -> Columns:
        return self._files.read(files)


class Table(TableLayout):
    name = "table"
    needs_questions = general = True

    def recognises(self, found: Found) -> bool:
        if found.file.suffix in DELIMITED_SUFFIXES:
            return find_separator(found.head, names.is_data_header) is not None
        keys = list(found.keys)
        nested = find_column(keys, (*names.QUESTION, *names.CONVERSATION, *names.LOG_REPLY, "samplescore"))
        return found.file.suffix == ".xlsx" or nested is not None or names.is_data_header(keys)

    def column_names(self, found: Found) -> Iterable[str]:
        return found.keys or header_of(found.file, found.head, names.is_data_header)

    def rank(self, found: Found) -> Rank | None:
        # evalscope has these replies again among its reviews.
        if found.file.path.parents[:2][-1].name == "predictions" and found.keys >= {"index", "model_output"}:
            return None
        if find_column(self.column_names(found), SIGNS_OF_REPLIES):
            return Rank.REPLIES
        sure = not found.keys or find_column(found.keys, (*names.QUESTION, *names.CONVERSATION))
        return Rank.TABLE if sure else Rank.UNSURE

    def together(self, files: list[Found]) -> bool:
        """Subsets, such as MMMU's subjects, may have a folder each."""
        subsets = len({(item.file.path.parents[:2][-1], item.file.name) for item in files}) == 1
        # lmms-eval writes a log for each task of a group, with one time stamp.
        logs = {(found := _LOG_NAME.match(item.file.name)) and found.group("stamp", "group") for item in files}
        # evalscope writes a file for each subset, after the benchmark's name.
        reviews = {"sample_score" in item.keys and item.file.name.rpartition("_")[0] for item in files}
        if any(len(kinds) == 1 and all(kinds) for kinds in (logs, reviews)) and in_one_folder(files):
            return True
        return super().together(files) or (subsets and find_column(files[0].keys, names.QUESTION_ID) is not None)

    def records(self, files: list[Found], opening: Opening) -> FlatTable:
        parts = [file_table(item.file, opening.columns, names.DATA_SHAPE) for item in files]
        # Records leave out the keys that they do not need.
        if files[0].file.suffix not in JSON_SUFFIXES:
            refuse_other_columns(files, [part.columns for part in parts], opening)
        column, labels = _file_labels(files)
        if len(set(labels)) == len(files) > 1:
            pairs = zip(parts, labels, strict=True)
            parts = [replace(part, columns={column: [label] * part.size} | part.columns) for part, label in pairs]
        table = joined(parts)
        if "prediction" in opening.columns and column == names.PART and parts_that_repeat(table.columns):
            listing = name_some(item.file.name for item in files)
            raise WhichFilesError(f"The files {listing} have replies to the same questions, as of several models.")
        return table


def _file_labels(files: list[Found]) -> tuple[str, list[str]]:
    """A column that says which file a row came from, and its value for each. Those of shards are all the same."""
    tasks = [found["task"] for item in files if (found := _LOG_NAME.match(item.file.name))]
    if tasks:
        return "subtask", tasks
    stems = [SHARD_MARK.sub("", item.file.name).removesuffix(".gz").rpartition(".")[0] for item in files]
    return "subtask" if "sample_score" in files[0].keys else names.PART, stems


def refuse_other_columns(files: list[Found], parts: list[Columns], opening: Opening) -> None:
    """One file may have more options than another, or a note of its own. A column with a role must be in all."""
    named = set(map(plain_name, named_columns(opening.columns)))
    for item, part in zip(files, parts, strict=True):
        differing = sorted(part.keys() ^ parts[0].keys())
        others = [name for name in differing if not (len(name) == 1 and name.isalpha())]
        if any(names.has_usual_role(name) or name.isdigit() or plain_name(name) in named for name in others):
            raise WhichFilesError(f"{item.file} and {files[0].file.name} differ in the columns {name_some(differing)}.")
