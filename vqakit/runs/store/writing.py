"""Writing a run so that a crash at any moment leaves the earlier one or the new one, whole."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.runs.store import format_1
from vqakit.runs.store.contents import Contents
from vqakit.runs.store.folder import Folder, sweep, table_path
from vqakit.runs.store.frames import to_arrow, write_table
from vqakit.runs.store.header import HEADER_NAME, Header, new_token
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.parts import PART_BYTES, write_part
from vqakit.runs.store.reading import read_journals, read_run
from vqakit.runs.store.versions import FORMAT_VERSION
from vqakit.scoring.questions import Questions

_SAVED_PART_ROWS = 65536


def write_run(path: Path, contents: Contents, journals: Journals, unasked: Questions | None = None) -> Journals:
    """Replace the folder's run, keeping its review. The caller holds the lock.

    Args:
        unasked: all the questions of the data set, for a validation that is about to ask the rest.
    """
    header = contents.header.replace(format_version=FORMAT_VERSION, generation=new_token())
    folder, earlier = Folder(path), _earlier_header(path)
    try:
        write_questions(path, header, unasked or contents.questions, None if unasked else contents.kept.positions)
        _write_replies(path, header, contents)
        if contents.grades is not None:
            write_grades(path, header, contents.grades, contents.kept.positions)
        if earlier and earlier.format_version == 1 and (path / format_1.TAGS_NAME).exists():
            read_journals(folder, read_run(folder)).stored_in(folder)
        journals = journals.stored_in(folder)
        header.replace(data=header.data.for_sharing(path)).write(path)
    finally:
        with suppress(OSError):
            current = _earlier_header(path)
            if current or not (path / HEADER_NAME).exists():
                sweep(path, current.generation if current else "")
    if earlier and earlier.format_version == 1:
        format_1.delete_files(path)
    return journals


def write_questions(path: Path, header: Header, questions: Questions, positions: np.ndarray | None = None) -> None:
    positions = np.arange(len(questions)) if positions is None else positions
    write_table(
        table_path(path, "questions", header.generation), to_arrow(questions.rows, questions.references), positions
    )


def write_grades(path: Path, header: Header, grades: pd.DataFrame, positions: np.ndarray) -> None:
    write_table(table_path(path, "grades", header.generation), to_arrow(grades), positions)


def _write_replies(path: Path, header: Header, contents: Contents) -> None:
    kept, size = contents.kept, len(contents.replies)
    names = kept.names if size else ()
    row_bytes = sum(kept.read(name, np.arange(1)).nbytes for name in names)
    step = min(_SAVED_PART_ROWS, max(PART_BYTES // max(row_bytes, 1), 1))
    # An empty run gets a part too, so that it opens before any batch has finished.
    for number, start in enumerate(range(0, max(size, 1), step)):
        rows = np.arange(start, min(start + step, size))
        outputs = {name: kept.read(name, rows) for name in names}
        part = table_path(path, "replies", header.generation, f"{number:05d}")
        write_part(part, contents.replies.iloc[start : start + step], kept.positions[rows], outputs)


def _earlier_header(path: Path) -> Header | None:
    """A damaged run may be overwritten too."""
    with suppress(InputError):
        return Header.read(path)
    return None
