"""Writing a file so that a reader, or a crash, sees either all of it or none."""

import errno
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vqakit.errors import InputError

_DRAFT = re.compile(r"\..*\.vqakit-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.tmp", re.DOTALL)
_ABANDONED_SECONDS = 24 * 3600
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class WriteError(OSError):
    """The disk did not take a file. The message names the file, which the system's own does not."""

    def __str__(self) -> str:
        return str(self.strerror)


def refuse_existing(
    path: Path, overwrite: bool, advice: str = "Choose another name, or pass overwrite=True (--overwrite)."
) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. {advice}")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"Cannot make the folder {path}: a file of that name is in the way") from error
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}") from error


@contextmanager
def naming_write_failures(path: Path, outcome: str = "What was stored before is unchanged.") -> Iterator[None]:
    """Turn a full disk into one message about `path`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, WriteError) or error.errno not in _NO_ROOM:
            raise
        raise WriteError(error.errno, f"Cannot write {path}: {os.strerror(error.errno)}. {outcome}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` once the block has ended well."""
    with naming_write_failures(path):
        make_folder(path.parent)
        temporary = draft_beside(path)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def draft_beside(path: Path) -> Path:
    """A hidden name for a file or folder that will become `path`. Drafts that killed jobs left there are removed."""
    host = f"{zlib.crc32(platform.node().encode()):08x}"
    for name in os.listdir(path.parent):  # noqa: PTH208  (the folder may hold 100,000 images)
        if name.endswith(".tmp") and (draft := _DRAFT.fullmatch(name)):
            with suppress(OSError):
                _remove_if_abandoned(path.parent / name, int(draft["process"]) if draft["host"] == host else None)
    return path.with_name(f".{path.name[:50]}.vqakit-{host}-{os.getpid()}-{uuid.uuid4().hex[:8]}.tmp")


def _remove_if_abandoned(draft: Path, process: int | None) -> None:
    """Whether a process on another machine still lives cannot be known, so its draft gets a day."""
    import psutil

    ended = process is not None and not psutil.pid_exists(process)
    if ended or time.time() - draft.lstat().st_mtime > _ABANDONED_SECONDS:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
