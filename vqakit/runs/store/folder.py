"""Saving a whole run, and the lock that keeps a folder to one writer."""

import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from vqakit.errors import InputError, name_some
from vqakit.io.atomic import make_folder
from vqakit.runs.store.header import HEADER_NAME
from vqakit.runs.store.parts import EMPTY_PART, PART_BYTES, part_path, rows_to_arrow, write_part
from vqakit.runs.tags import TAGS_NAME

if TYPE_CHECKING:
    from vqakit.runs.run import Run

_SAVED_PART_ROWS = 65536


def lock_for_writing(folder: Path) -> BaseFileLock:
    """The system frees this lock when its process dies, so a killed run leaves nothing to clean up."""
    lock = FileLock(folder / ".writer.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another job is writing to {folder}. Wait for it or stop it, or choose another folder."
        ) from None
    return lock


def refuse_other_contents(folder: Path) -> None:
    """A run goes into a new or empty folder."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, and a run is stored as a folder")
    names = [path.name for path in folder.glob("[!.]*") if path.name != EMPTY_PART]
    if HEADER_NAME in names:
        raise InputError(f"{folder} already holds a run. Choose another folder, or pass overwrite=True (--overwrite).")
    if names:
        raise InputError(f"{folder} is not empty and holds no run ({name_some(names, 3)}). Choose a new folder.")


def save_run(run: "Run", folder: Path, overwrite: bool) -> Path:
    replacing_run = overwrite and (folder / HEADER_NAME).is_file()
    if not replacing_run:
        refuse_other_contents(folder)
    folder = folder.resolve()
    draft, old = (folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.{end}") for end in ("tmp", "old"))
    make_folder(draft)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
        _write(run, draft)
        if not folder.exists():
            draft.rename(folder)
            return folder
        cleanup.callback(lock_for_writing(folder).release)
        # The folder itself stays, with whatever else the user keeps in it. Without run.json it is no run, so a crash
        # in between leaves no mixture that opens, and both whole runs can still be put together from beside it.
        old.mkdir()
        for path in [*folder.glob(HEADER_NAME), *folder.glob(TAGS_NAME), *folder.glob("part-*.parquet")]:
            path.rename(old / path.name)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == HEADER_NAME):
            path.rename(folder / path.name)
        shutil.rmtree(old)
    return folder


def _write(run: "Run", folder: Path) -> None:
    if len(run.rows) != len(run.kept.positions):
        raise InputError("Rows were added to or dropped from run.rows, so the run cannot be stored")
    table, kept = rows_to_arrow(run.rows, run.references), run.kept
    row_bytes = sum(kept.read(name, np.arange(1)).nbytes for name in kept.names)
    step = min(_SAVED_PART_ROWS, max(PART_BYTES // max(row_bytes, 1), 1))
    for number, start in enumerate(range(0, max(len(table), 1), step)):
        rows = np.arange(start, min(start + step, len(table)))
        outputs = {name: kept.read(name, rows) for name in kept.names}
        write_part(part_path(folder, f"{number:05d}"), table.slice(start, step), kept.positions[rows], outputs)
    run.tags.write(folder)
    run.header.closed(len(table)).write(folder)
