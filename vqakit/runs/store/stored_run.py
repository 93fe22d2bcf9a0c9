"""Reading and writing a run's folder.

Reading changes no file, and works while the run is being written. A crash at any moment of writing leaves the earlier
run or the new one, whole.
"""

import filecmp
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from vqakit.data.rows import QUESTION_COLUMNS
from vqakit.errors import InputError
from vqakit.io.atomic import draft_beside
from vqakit.runs.store import upgrade
from vqakit.runs.store.folder import Folder, sweep, table_path
from vqakit.runs.store.grades_file import read_grades, write_grades
from vqakit.runs.store.header import FORMAT_VERSION, HEADER_NAME, Header, new_token
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.runs.store.replies import ALWAYS, SOMETIMES, ChangedFolderError, Outputs, reply_table
from vqakit.runs.store.run_tables import Tables
from vqakit.runs.store.tables import (
    PART_BYTES,
    read_parts,
    read_table,
    rows_at,
    to_arrow,
    to_frame,
    to_questions,
    write_part,
    write_table,
)
from vqakit.scoring.questions import Questions

_SAVED_PART_ROWS = 65536
# Runs on the same data have equal files of questions, which are read once for all that are open.
_shared_questions: WeakValueDictionary[tuple[bytes, bytes], Questions] = WeakValueDictionary()


def read_header(folder: Path) -> Header:
    """In today's shape, whichever format it has. Its `format_version` stays that of the folder."""
    if not (folder / HEADER_NAME).is_file():
        raise InputError(
            f"{folder} is not a stored run: it has no {HEADER_NAME}. "
            "To make a run from a predictions file, use vk.score (vqakit score DATA FILE --out FOLDER)."
        )
    return upgrade.read_header(folder / HEADER_NAME)


def read_run(folder: Folder, known: Questions | None = None) -> Tables:
    """`known` are all the data set's questions, from the job that wrote them."""
    header = read_header(folder.path)
    try:
        tables = upgrade.read_tables(folder, header, partial(_read, folder, header, known))
        if len(tables.replies) < header.rows:
            raise InputError(
                f"{folder.path} has {len(tables.replies):,} of its {header.rows:,} rows: a part file is missing"
            )
    except InputError:
        if read_header(folder.path).generation == header.generation:
            raise
        return read_run(folder)  # it was replaced while it was being read
    tables.kept.find_again = partial(stored_outputs, folder, tables.header.id)
    return tables


def read_journals(folder: Folder, questions: Questions) -> Journals:
    return Journals.of(folder, upgrade.review_beside(folder.path, questions.rows))


def stored_outputs(folder: Folder, run_id: str) -> Outputs:
    if (header := read_header(folder.path)).id != run_id:
        raise ChangedFolderError
    kept = read_parts(folder, _part_paths(folder, header), tuple(ALWAYS))[1]
    return replace(kept, find_again=partial(stored_outputs, folder, run_id))


def _read(folder: Folder, header: Header, known: Questions | None, renew: upgrade.RenewColumns) -> Tables:
    # While replies are being added, stored grades may be those of requests that had failed.
    path = table_path(folder.path, "grades", header.generation)
    grades, graded = read_grades(path) if header.status != "running" and path.exists() else (None, None)
    table, kept, text = read_parts(folder, _part_paths(folder, header), tuple(ALWAYS))
    replies = LazyTable(reply_table(renew(to_frame(table)), len(table)))
    if text is not None:
        names = dict.fromkeys([*ALWAYS, *SOMETIMES, *replies.names])
        present = [name for name in names if name in (*replies.names, *text.names)]
        replies = LazyTable(replies.held.drop(columns=text.names, errors="ignore"), text.read, present, text.size)
    questions = known.take(kept.positions) if known else _questions(folder.path, header, kept.positions)
    is_current = graded is not None and np.array_equal(graded, kept.positions)
    return Tables(header, questions, replies, kept, grades if is_current else None)


def _questions(folder: Path, header: Header, positions: np.ndarray) -> Questions:
    """An unfinished validation stores those that it has not asked yet too."""
    path, key = table_path(folder, "questions", header.generation), None
    with suppress(OSError), path.open("rb") as file:  # reading the table names the fault
        key = (hashlib.file_digest(file, "sha256").digest(), positions.tobytes())
    if key and (shared := _shared_questions.get(key)) is not None:
        return shared
    table = rows_at(read_table(path, QUESTION_COLUMNS).rows, positions)
    if table["question_id"].null_count:
        raise InputError(f"The parts in {folder} do not belong to one run: some replies have no question")
    questions = to_questions(table)
    return _shared_questions.setdefault(key, questions) if key else questions


def _part_paths(folder: Folder, header: Header) -> list[Path]:
    return sorted(folder.path.glob(f"replies-{header.generation}-*.parquet"))


def write_run(
    path: Path,
    tables: Tables,
    *,
    unasked: Questions | None = None,
    write_journals: Callable[[Folder], Journals] = Journals.of,
) -> Journals:
    """Replace the folder's run, keeping its review. The caller holds the lock.

    Args:
        unasked: all the questions of the data set, for a validation that is about to ask the rest.
    """
    header = tables.header.replace(format_version=FORMAT_VERSION, generation=new_token())
    folder, earlier = Folder(path), _earlier_header(path)
    try:
        write_questions(path, header, unasked or tables.questions, None if unasked else tables.kept.positions)
        _write_replies(path, header, tables)
        if tables.grades is not None:
            write_grades(table_path(path, "grades", header.generation), tables.grades, tables.kept.positions)
        if earlier:
            upgrade.carry_review_over(folder, earlier, lambda: read_run(folder).questions.rows)
        journals = write_journals(folder)
        header.replace(data=header.data.for_sharing(path)).write(path)
    finally:
        with suppress(OSError):
            current = _earlier_header(path)
            if current or not (path / HEADER_NAME).exists():
                sweep(path, current.generation if current else "")
    if earlier:
        upgrade.delete_old_files(path, earlier)
    return journals


def write_questions(folder: Path, header: Header, questions: Questions, positions: np.ndarray | None = None) -> None:
    path = table_path(folder, "questions", header.generation)
    positions = np.arange(len(questions)) if positions is None else positions
    write_table(path, to_arrow(questions.rows, questions.references), positions)
    if header.setup.step is not None:
        _link_to_twin(path)


def _link_to_twin(path: Path) -> None:
    """Steps beside each other keep their questions once, as hard links, so each folder still opens on its own."""
    with suppress(OSError):  # some file systems have no links
        others = (other for other in path.parents[1].glob("*/questions-*.parquet") if other.parent != path.parent)
        if twin := next((other for other in others if filecmp.cmp(path, other, shallow=False)), None):
            os.link(twin, draft := draft_beside(path))
            draft.replace(path)


def _write_replies(path: Path, header: Header, tables: Tables) -> None:
    kept, size = tables.kept, len(tables.replies)
    names = kept.names if size else ()
    row_bytes = sum(kept.read(name, np.arange(1)).nbytes for name in names)
    row_bytes += tables.replies.text_bytes // max(size, 1)
    step = min(_SAVED_PART_ROWS, max(PART_BYTES // max(row_bytes, 1), 1))
    # An empty run gets a part too, so that it opens before any batch has finished.
    for number, start in enumerate(range(0, max(size, 1), step)):
        rows = np.arange(start, min(start + step, size))
        outputs = {name: kept.read(name, rows) for name in names}
        part = table_path(path, "replies", header.generation, f"{number:05d}")
        write_part(part, tables.replies.rows(rows), kept.positions[rows], outputs)


def _earlier_header(path: Path) -> Header | None:
    """A damaged run may be overwritten too."""
    with suppress(InputError):
        return read_header(path)
    return None
