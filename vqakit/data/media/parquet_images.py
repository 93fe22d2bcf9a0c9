"""The images in a Parquet file, in any order, for about one reading of the file.

Parquet gives its rows only a group at a time, and a job wants them sorted by size, from several threads. So each
group is streamed once, and its images are kept, as they are encoded, in a temporary file.
"""

import os
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from vqakit.data.media.images import NO_SIZE, Size, encoded_image, header_size
from vqakit.errors import InputError
from vqakit.io.files import MISSING, DataFile, content_digest, file_stamp
from vqakit.io.parquet_files import is_list_type, streamed_group

_BYTES_IN_MEMORY = 32 * 2**20


class Place(NamedTuple):
    """Where an image is in its file. `item` is its position in the cell, where that is a list."""

    group: int
    row: int
    column: str
    item: int | None


class ImageFacts(NamedTuple):
    digest: str
    size: Size


NO_IMAGE = ImageFacts(MISSING, NO_SIZE)


class ImageSpool:
    """Encoded images by their digests, for all the shards of a data set. It is empty again in another process.

    It takes at most half of the free space in the temporary folder. The file has no name, so it cannot be left behind.
    """

    def __init__(self) -> None:
        self._by_process: dict[int, _SpoolFile] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    @property
    def file(self) -> "_SpoolFile":
        # A forked worker would share its parent's file position, and inherit its locks.
        process = os.getpid()
        return self._by_process.get(process) or self._by_process.setdefault(process, _SpoolFile())


class _SpoolFile:
    """`streaming` is held while a row group is read, so that only one group's page is in memory."""

    def __init__(self) -> None:
        self.streaming = threading.Lock()
        self._lock = threading.Lock()
        self._spans: dict[str, tuple[int, int]] = {}
        self._in_memory: dict[str, bytes] = {}
        self._memory_used = 0
        self._disk: Any = None
        self._disk_used = 0
        self._disk_allowed = 0
        self._full = False

    def __del__(self) -> None:
        if self._disk is not None:
            self._disk.close()

    def get(self, digest: str) -> bytes | None:
        with self._lock:
            if digest not in self._spans:
                return self._in_memory.get(digest)
            start, length = self._spans[digest]
            self._disk.seek(start)
            return self._disk.read(length)

    def put(self, digest: str, content: bytes) -> None:
        """Keeps nothing where there is no room. The image is then read from its row group again."""
        with self._lock:
            if digest in self._spans or digest in self._in_memory:
                return
            if self._memory_used + len(content) <= _BYTES_IN_MEMORY:
                self._in_memory[digest] = content
                self._memory_used += len(content)
                return
            written = False
            with suppress(OSError):
                written = not self._full and self._write(digest, content)
            self._full = not written

    def make_room(self) -> None:
        """Once it is full, the newest row group is worth more than the older ones."""
        with self._lock:
            if self._full:
                self._spans.clear()
                self._in_memory.clear()
                self._memory_used = self._disk_used = 0
                self._full = False

    def _write(self, digest: str, content: bytes) -> bool:
        if self._disk is None:
            self._disk_allowed = shutil.disk_usage(tempfile.gettempdir()).free // 2
            self._disk = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (it lives as long as the data set)
        if self._disk_used + len(content) > self._disk_allowed:
            return False
        self._disk.seek(self._disk_used)
        if self._disk.write(content) < len(content):
            return False
        self._spans[digest] = (self._disk_used, len(content))
        self._disk_used += len(content)
        return True


class ParquetImages:
    """The image columns of one file.

    Args:
        group_rows: how many rows each group had when the data set was loaded.
    """

    def __init__(self, file: DataFile, columns: list[str], group_rows: list[int], spool: ImageSpool) -> None:
        self._file = file
        self._columns = columns
        self.group_rows = group_rows
        self._spool = spool
        self._known: tuple[str, dict[Place, ImageFacts]] = ("", {})

    def stamp(self) -> str:
        return file_stamp(self._file.path)

    def read(self, place: Place) -> bytes | None:
        spool = self._spool.file
        if content := self._kept(place):
            return content
        with spool.streaming:
            # Another thread may have read this group meanwhile.
            if content := self._kept(place):
                return content
            spool.make_room()
            for each, digest, image in self._stream(place.group):
                spool.put(digest, image)
                if each == place:
                    content = image
                    # Loading looks at the first image alone, and must not wait for the others.
                    if place.group == place.row == 0:
                        break
        return content

    def facts(self, places: list[Place], *, keep: bool) -> list[ImageFacts]:
        """Each image's digest and size. `keep` is for images that are about to be read."""
        spool = self._spool.file
        with spool.streaming:
            known = self._current_facts()
            unknown: dict[int, set[Place]] = defaultdict(set)
            for place in places:
                if place not in known:
                    unknown[place.group].add(place)
            for group, wanted in sorted(unknown.items()):
                for _, digest, image in self._stream(group, wanted):
                    if keep:
                        spool.put(digest, image)
            known = self._current_facts()
        return [known.get(place, NO_IMAGE) for place in places]

    def cells(self, group: int) -> Iterator[tuple[Place, pa.Scalar]]:
        rows = 0
        for batch in streamed_group(self._file, group, self._columns):
            if batch.schema.names != self._columns:
                break
            for name, column in zip(self._columns, batch.columns, strict=True):
                listed = is_list_type(column.type)
                for row, cell in enumerate(column, rows):
                    if not cell.is_valid:
                        continue
                    for item, image in enumerate(cell) if listed else [(None, cell)]:
                        yield Place(group, row, name, item), image
            rows += batch.num_rows
        if rows != self.group_rows[group]:
            raise InputError(f"{self._file}: its images are damaged, or have changed since the data set was loaded")

    def _stream(self, group: int, wanted: Container[Place] | None = None) -> Iterator[tuple[Place, str, bytes]]:
        """The images of a group, with their digests. Their facts are noted on the way."""
        known = self._current_facts()
        for place, cell in self.cells(group):
            if (wanted is None or place in wanted) and (image := _encoded(cell)):
                if place not in known:
                    known[place] = ImageFacts(content_digest(image), header_size(image))
                yield place, known[place].digest, image

    def _kept(self, place: Place) -> bytes | None:
        facts = self._current_facts().get(place)
        return self._spool.file.get(facts.digest) if facts else None

    def _current_facts(self) -> dict[Place, ImageFacts]:
        """What was learnt of a file is forgotten when it changes."""
        stamp = self.stamp()
        if self._known[0] != stamp:
            self._known = (stamp, {})
        return self._known[1]


def _encoded(cell: pa.Scalar) -> bytes | None:
    """One damaged cell must not spoil its neighbours."""
    try:
        return encoded_image(cell.as_py())
    except ValueError:
        return None
