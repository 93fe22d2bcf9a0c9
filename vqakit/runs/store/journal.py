"""Work that must never be lost, as entries that are only ever added: reviews, verdicts and labels."""

import getpass
import os
import secrets
import threading
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import msgspec

from vqakit.errors import InputError
from vqakit.io.atomic import naming_write_failures
from vqakit.runs.store.folder import LABELS_NAME, REVIEW_NAME, VERDICTS_NAME, Folder
from vqakit.runs.store.header import FORMAT_VERSION, HEADER_NAME, refuse_newer

Entry = dict[str, Any]
# The monitor's thread and the kernel share journals. One lock for all keeps a Run picklable.
_THREADS = threading.RLock()
_RECOGNISED_BY = 512


def review_entry(kind: str, ids: Iterable[Any], questions: Iterable[str], value: Any = None, **more: Any) -> Entry:
    """It names its questions by id and by wording, so that it never lands on another."""
    when = datetime.now(UTC).isoformat(timespec="seconds")
    about = {"question_ids": list(map(str, ids)), "questions": checksums(questions)}
    return {"id": secrets.token_hex(6), "kind": kind, "value": value, **about, "who": login_name(), "when": when} | more


def checksums(texts: Iterable[Any]) -> list[int]:
    return [zlib.crc32(text.encode()) if isinstance(text, str) else -1 for text in texts]


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container may run as a user without a name
        return None


class Journal:
    """Entries with a distinct `id` each: in memory, and one to a line in a file once there is a folder."""

    def __init__(
        self, name: str, folder: Folder | None = None, entries: Iterable[Entry] = (), *, beside_run: bool = True
    ) -> None:
        self._name = name
        self._folder = folder
        self._beside_run = beside_run
        self._token = secrets.token_hex(8)
        self._entries: list[Entry] = []
        self._known: set[str] = set()
        self._on_disk: set[str] = set()
        self._offset, self._last_read, self._version = 0, b"", 0
        self._take(entries)

    @property
    def stored(self) -> bool:
        return self._folder is not None

    @property
    def home(self) -> str:
        """The same text for the same folder in any process, and one of its own for a journal in memory."""
        return self._token if self._folder is None else str(self._folder.path.resolve())

    def entries(self) -> list[Entry]:
        """Everything so far, with what other writers have added. The list grows, or is replaced by another."""
        with _THREADS:
            if self._folder is not None:
                self._read(self._folder.path / self._name)
            return self._entries

    def add(self, entries: list[Entry]) -> None:
        with _THREADS:
            if self._folder is not None:
                if self._beside_run and not (self._folder.path / HEADER_NAME).exists():
                    raise InputError(
                        f"Nothing was recorded: the run is no longer in {self._folder.path}. Open it where it is now, "
                        "or store this one again with run.save(folder)."
                    )
                self._write(self._folder.path, entries)
            self._take(entries)

    def stored_in(self, folder: Folder, only: list[Entry] | None = None, *, follow: bool = True) -> Self:
        """Add these entries to the folder's, and give the journal that is there.

        Args:
            only: what to write in place of all the entries so far.
            follow: whether a journal that had no folder moves there, with all who share it. Pass False when only a
                part of the run is stored, or else later work on the rest would be written there too.
        """
        with _THREADS:
            home = self._folder is not None and self._folder.path.resolve() == folder.path.resolve()
            there = type(self)(self._name, folder)
            there._write(folder.path, self.entries() if only is None or home else only)
            if not home and (self._folder is not None or not follow):
                return there
            vars(self).update(vars(there))
            return self

    def _take(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry["id"] not in self._known:
                self._known.add(entry["id"])
                self._entries.append(entry)

    def _read(self, path: Path) -> bytes:
        """Take in the new lines, and give what follows the last newline."""
        try:
            file = path.open("rb")
        except FileNotFoundError:
            self._on_disk, self._offset, self._last_read, self._version = set(), 0, b"", 0
            return b""
        with file:
            file.seek(self._offset - len(self._last_read))
            # An editor may have written the file anew, with other line ends.
            if file.read(len(self._last_read)) != self._last_read:
                self._on_disk, self._offset, self._last_read, self._version = set(), file.seek(0), b"", 0
            whole, end, rest = file.read().rpartition(b"\n")
        lines = [_decoded(line, path) for line in whole.splitlines()]
        if _is_whole(rest):
            lines.append(_decoded(rest, path))
        entries = [line for line in lines if "id" in line]
        self._version = max([self._version, *(line.get("format_version", 0) for line in lines)])
        self._on_disk.update(entry["id"] for entry in entries)
        self._take(entries)
        self._offset += len(whole) + len(end)
        self._last_read = (self._last_read + whole[-_RECOGNISED_BY:] + end)[-_RECOGNISED_BY:]
        return rest

    def _write(self, folder: Path, entries: list[Entry]) -> None:
        from filelock import FileLock

        if not entries:
            return
        path = folder / self._name
        with naming_write_failures(path), FileLock(folder / f".{self._name}.lock"):
            rest = self._read(path)
            # What was made before there was a folder, or read from an older format, goes in first.
            lines = [entry for entry in [*self._entries, *entries] if entry["id"] not in self._on_disk]
            lines = list({entry["id"]: entry for entry in lines}.values())
            if lines and self._version < FORMAT_VERSION:
                lines.insert(0, {"format_version": FORMAT_VERSION})
            with path.open("ab") as file:
                if _is_whole(rest):
                    file.write(b"\n")
                else:
                    file.truncate(self._offset)
                file.write(msgspec.json.Encoder().encode_lines(lines))
                file.flush()
                os.fsync(file.fileno())
            self._read(path)


def _is_whole(last_line: bytes) -> bool:
    """An editor may drop the last newline. A line that is still being written, or whose writer died, is no JSON."""
    try:
        msgspec.json.decode(last_line.removeprefix(BOM_UTF8), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True


def _decoded(line: bytes, path: Path) -> Entry:
    try:
        entry = msgspec.json.decode(line.removeprefix(BOM_UTF8), type=dict[str, Any]) if line.strip() else {}
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} has a damaged line, which starts {line[:60]!r}. Mend or remove it.") from error
    refuse_newer(path, entry.get("format_version", FORMAT_VERSION))
    return entry


@dataclass(eq=False)
class Journals:
    """What every view of a run shares.

    Attributes:
        notes_seen: each note as it was when this reader last looked, to tell when another has changed it.
    """

    review: Journal = field(default_factory=lambda: Journal(REVIEW_NAME))
    verdicts: Journal = field(default_factory=lambda: Journal(VERDICTS_NAME))
    labels: Journal = field(default_factory=lambda: Journal(LABELS_NAME))
    notes_seen: dict[Any, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Folder, earlier_review: Iterable[Entry] = ()) -> Self:
        return cls(
            Journal(REVIEW_NAME, folder, earlier_review), Journal(VERDICTS_NAME, folder), Journal(LABELS_NAME, folder)
        )

    def take_in(self, other: "Journals") -> None:
        self.review.add(other.review.entries())
        self.verdicts.add(other.verdicts.entries())
        self.labels.add(other.labels.entries())

    def stored_in(
        self,
        folder: Folder,
        review: list[Entry] | None = None,
        verdicts: list[Entry] | None = None,
        labels: list[Entry] | None = None,
        *,
        follow: bool = True,
    ) -> Self:
        """The lists are what to write in place of the whole journals; see `Journal.stored_in`."""
        reviewed = self.review.stored_in(folder, review, follow=follow)
        judged = self.verdicts.stored_in(folder, verdicts, follow=follow)
        labelled = self.labels.stored_in(folder, labels, follow=follow)
        return self if reviewed is self.review else type(self)(reviewed, judged, labelled, dict(self.notes_seen))
