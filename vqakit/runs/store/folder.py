"""A run's folder: the names of its files, its one writer, and finding it after a rename."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from vqakit.errors import InputError, name_some
from vqakit.runs.store.header import HEADER_NAME

if TYPE_CHECKING:
    from filelock import BaseFileLock

_JOURNALS = REVIEW_NAME, VERDICTS_NAME, LABELS_NAME = "review.jsonl", "judge.jsonl", "labels.jsonl"
_TABLE = re.compile(r"(?:questions|grades|replies)-([0-9a-f]{12})[\w-]*\.parquet")
_DRAFT = re.compile(r"\.(questions-|grades-|replies-|part-|run\.json).*\.tmp")


def table_path(folder: Path, kind: str, generation: str, part: str = "") -> Path:
    """Tables carry the generation that run.json names, so replacing that one file replaces the whole run."""
    return folder / ("-".join(filter(None, [kind, generation, part])) + ".parquet")


def lock_for_writing(folder: Path) -> "BaseFileLock":
    """The system frees this lock when its process dies, so a killed run leaves nothing to clean up."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".writer.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another job is writing to {folder}. Wait for it or stop it, or choose another folder."
        ) from None
    return lock


def require_room(folder: Path, *, may_hold_run: bool) -> None:
    """A run goes into a folder that is new, or empty apart from what a killed writer left."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, and a run is stored as a folder")
    if (folder / HEADER_NAME).exists():
        if may_hold_run:
            return
        raise InputError(f"{folder} already holds a run. Choose another folder, or pass overwrite=True (--overwrite).")
    names = [path.name for path in folder.glob("[!.]*")]
    if others := [name for name in names if not _TABLE.fullmatch(name) and name not in _JOURNALS]:
        raise InputError(f"{folder} is not empty and holds no run ({name_some(others, 3)}). Choose a new folder.")


def sweep(folder: Path, generation: str) -> None:
    """Delete drafts, and the tables of other generations. Only the holder of the lock may."""
    for path in folder.iterdir():
        table = _TABLE.fullmatch(path.name)
        if (table and table[1] != generation) or _DRAFT.fullmatch(path.name):
            path.unlink(missing_ok=True)


class Folder:
    """A folder that is still found after it, or one above it, has been renamed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._nodes = [_node(each) for each in (path, *path.parents)]

    @property
    def path(self) -> Path:
        if _node(self._path) != self._nodes[0] and (found := self._renamed()):
            self._path = found
        return self._path

    def _renamed(self) -> Path | None:
        found = Path(self._path.anchor)
        for name, node in zip(self._path.parts[1:], self._nodes[-2::-1], strict=True):
            siblings = found.glob("*")
            found /= name
            if _node(found) != node:
                found = next((sibling for sibling in siblings if _node(sibling) == node), found)
        return found if (found / HEADER_NAME).exists() else None


def _node(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
