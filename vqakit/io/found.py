"""What the start of a file shows, and the files of a folder. Each layout decides from that whether they are its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vqakit.errors import InputError
from vqakit.io.files import DataFile, counting_order
from vqakit.io.h5_files import H5_SUFFIXES
from vqakit.io.splits import split_in, split_of_file
from vqakit.io.table_files import DELIMITED_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, files_at

_KEY = re.compile(r'"([^"\\\n]{1,64})"\s*:')
_STATED_SPLIT = re.compile(r'"(?:data_subtype|dataset_type|dataset_split)"\s*:\s*"([^"]*)"')
_STATED_NAME = re.compile(r'"dataset_name"\s*:\s*"([^"]*)"')
_SUFFIXES = (*TABLE_SUFFIXES, *H5_SUFFIXES, ".arrow", ".gz", ".zip")
_DEPTH = 2


@dataclass(frozen=True)
class Found:
    """A file that may hold data.

    Attributes:
        split: the one that its name, its folder or its header gives.
        head: the first 64 kB of a JSON or text file.
        keys: in a JSON file, the keys in `head`, at any depth.
        failure: why it cannot be read, for a file that was only come across.
    """

    file: DataFile
    split: str | None
    head: str = ""
    keys: frozenset[str] = frozenset()
    failure: InputError | None = None

    @classmethod
    def of(cls, file: DataFile) -> Self:
        head = file.head() if file.suffix in (*JSON_SUFFIXES, *DELIMITED_SUFFIXES) else ""
        keys = frozenset(_KEY.findall(head) if file.suffix in JSON_SUFFIXES else ())
        stated = _STATED_SPLIT.search(head)
        return cls(file, split_of_file(Path(str(file))) or (stated and split_in(stated[1])), head, keys)

    @property
    def stated_name(self) -> str:
        """What its header says that the data set is, in lower case."""
        stated = _STATED_NAME.search(self.head)
        return stated[1].lower() if stated else ""


def files_in(path: Path) -> list[Found]:
    """The file, or the members of a zip. One that cannot be read has a `failure`, and does not hide the others."""
    try:
        members = list(files_at(path))
    except InputError as error:
        # Without such a zip, a data set would silently lack its references.
        if re.search("question|annotation", path.name.lower()):
            raise
        return [Found(DataFile(path), None, failure=error)]
    found = []
    for member in members:
        try:
            found.append(Found.of(member))
        except InputError as error:
            found.append(Found(member, split_of_file(Path(str(member))), failure=error))
    return found


def levels(path: Path) -> Iterator[list[Found]]:
    """The files in a zip; or those in a folder, then those in its folders, and so on."""
    if not path.is_dir():
        yield files_in(path)
        return
    level = [path]
    for _ in range(_DEPTH + 1):
        try:
            children = [child for home in level for child in home.iterdir() if child.name[0] not in ".~"]
        except OSError as error:
            raise InputError(f"Cannot list {path}: {error}") from error
        files = sorted((child for child in children if child.name.lower().endswith(_SUFFIXES)), key=counting_order)
        found = [item for file in files if file.is_file() for item in files_in(file)]
        # A zip is often kept beside what was unpacked from it.
        unpacked = {item.file.name for item in found if not item.file.packed}
        yield [item for item in found if not (item.file.packed and item.file.name.removesuffix(".gz") in unpacked)]
        level = [child for child in children if child.is_dir()]


def in_one_folder(files: list[Found]) -> bool:
    return len({item.file.path.parent for item in files}) == 1
