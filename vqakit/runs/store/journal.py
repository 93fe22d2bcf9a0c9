"""Work that must never be lost, kept as entries that are only ever added: people's review, and a judge's verdicts."""

import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec

from vqakit.errors import InputError
from vqakit.io.atomic import naming_write_failures
from vqakit.runs.store.folder import REVIEW_NAME, VERDICTS_NAME, Folder
from vqakit.runs.store.header import HEADER_NAME
from vqakit.runs.store.versions import FORMAT_VERSION, refuse_newer

Entry = dict[str, Any]
# The monitor's thread and the kernel share journals. One lock for all keeps a Run picklable.
_THREADS = threading.RLock()


class Journal:
    """Entries with a distinct `id` each: in memory, and one to a line in a file once there is a folder."""

    def __init__(self, name: str, folder: Folder | None = None, entries: Iterable[Entry] = ()) -> None:
        self._name, self._folder = name, folder
        self._entries: list[Entry] = []
        self._known: set[str] = set()
        self._on_disk: set[str] = set()
        self._read_to: tuple[int, int] = (0, 0)
        self._take(entries)

    @property
    def stored(self) -> bool:
        return self._folder is not None

    def entries(self) -> list[Entry]:
        """Everything so far, with what other writers have added. The list grows, or is replaced by another."""
        with _THREADS:
            if self._folder is not None:
                self._read(self._folder.path / self._name)
            return self._entries

    def add(self, entries: list[Entry]) -> None:
        with _THREADS:
            if self._folder is not None:
                if not (self._folder.path / HEADER_NAME).exists():
                    raise InputError(
                        f"Nothing was recorded: the run is no longer in {self._folder.path}. Open it where it is now, "
                        "or store this one again with run.save(folder)."
                    )
                self._write(self._folder.path, entries)
            self._take(entries)

    def stored_in(self, folder: Folder) -> Self:
        """Add these entries to the folder's. A journal that had no folder moves there, with all who share it."""
        with _THREADS:
            there = type(self)(self._name, folder)
            there._write(folder.path, self.entries())
            if self._folder is not None and self._folder.path.resolve() != folder.path.resolve():
                return there
            vars(self).update(vars(there))
            return self

    def _take(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry["id"] not in self._known:
                self._known.add(entry["id"])
                self._entries.append(entry)

    def _read(self, path: Path) -> None:
        try:
            file = path.open("rb")
        except FileNotFoundError:
            self._on_disk, self._read_to = set(), (0, 0)
            return
        with file:
            status = os.fstat(file.fileno())
            node, offset = self._read_to
            if node != status.st_ino or offset > status.st_size:
                self._on_disk, offset = set(), 0
            file.seek(offset)
            # A last line without its end is still being written, or its writer was killed.
            whole = file.read().rpartition(b"\n")
        entries = [entry for line in whole[0].splitlines() if (entry := _decoded(line, path))]
        self._on_disk.update(entry["id"] for entry in entries)
        self._take(entries)
        self._read_to = (status.st_ino, offset + len(whole[0]) + len(whole[1]))

    def _write(self, folder: Path, entries: list[Entry]) -> None:
        from filelock import FileLock

        if not entries:
            return
        path = folder / self._name
        with naming_write_failures(path), FileLock(folder / f".{self._name}.lock"):
            self._read(path)
            # What was made before there was a folder, or read from an older format, goes in first.
            lines = [entry for entry in [*self._entries, *entries] if entry["id"] not in self._on_disk]
            lines, start = list({entry["id"]: entry for entry in lines}.values()), self._read_to[1]
            with path.open("ab") as file:
                file.truncate(start)
                file.write(
                    msgspec.json.Encoder().encode_lines([{"format_version": FORMAT_VERSION}] * (not start) + lines)
                )
                file.flush()
                os.fsync(file.fileno())
            self._read(path)


def _decoded(line: bytes, path: Path) -> Entry | None:
    try:
        entry = msgspec.json.decode(line, type=dict[str, Any]) if line.strip() else {}
    except msgspec.DecodeError as error:
        raise InputError(f"{path} has a damaged line, which starts {line[:60]!r}. Mend or remove it.") from error
    refuse_newer(path, entry.get("format_version", FORMAT_VERSION))
    return entry if "id" in entry else None


@dataclass(eq=False)
class Journals:
    """What every view of a run shares.

    Attributes:
        notes_seen: each note as it was when this reader last looked, to tell when another has changed it.
    """

    review: Journal = field(default_factory=lambda: Journal(REVIEW_NAME))
    verdicts: Journal = field(default_factory=lambda: Journal(VERDICTS_NAME))
    notes_seen: dict[Any, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Folder, earlier_review: Iterable[Entry] = ()) -> Self:
        return cls(Journal(REVIEW_NAME, folder, earlier_review), Journal(VERDICTS_NAME, folder))

    def stored_in(self, folder: Folder) -> Self:
        review, verdicts = self.review.stored_in(folder), self.verdicts.stored_in(folder)
        return self if review is self.review else type(self)(review, verdicts, dict(self.notes_seen))
