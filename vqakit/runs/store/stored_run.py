"""Reading and writing a run's folder.

Reading changes no file, and works while the run is being written. A crash at any moment of writing leaves the earlier
run or the new one, whole.
"""

import filecmp
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.data.rows import QUESTION_COLUMNS
from vqakit.errors import InputError
from vqakit.io.atomic import draft_beside
from vqakit.runs.store import format_1
from vqakit.runs.store.folder import Folder, sweep, table_path
from vqakit.runs.store.header import FORMAT_VERSION, HEADER_NAME, Header, new_token
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.replies import ALWAYS, ChangedFolderError, Outputs, reply_table
from vqakit.runs.store.tables import (
    PART_BYTES,
    POSITION,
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

GRADE_COLUMNS = ("prediction", "score", "unread", "extracted")
_SAVED_PART_ROWS = 65536
# The steps of a training share one file of questions, which is read once for all that are open.
_shared_questions: WeakValueDictionary[tuple[Any, ...], Questions] = WeakValueDictionary()


@dataclass(eq=False)
class Tables:
    """What is read from a folder, or written to one. Each table has a row for every question that was asked.

    Attributes:
        grades: `GRADE_COLUMNS`, and perhaps `reason`. None where they are still to be made.
    """

    header: Header
    questions: Questions
    replies: pd.DataFrame
    kept: Outputs
    grades: pd.DataFrame | None = None


def read_run(folder: Folder, known: Questions | None = None) -> Tables:
    """`known` are all the data set's questions, from the job that wrote them."""
    header = Header.read(folder.path)
    try:
        tables = Tables(*format_1.read(folder, header)) if header.format_version == 1 else _read(folder, header, known)
        if len(tables.replies) < header.rows:
            raise InputError(
                f"{folder.path} has {len(tables.replies):,} of its {header.rows:,} rows: a part file is missing"
            )
    except InputError:
        if Header.read(folder.path).generation == header.generation:
            raise
        return read_run(folder)  # it was replaced while it was being read
    tables.kept.find_again = partial(stored_outputs, folder, tables.header.id)
    return tables


def read_journals(folder: Folder, questions: Questions) -> Journals:
    return Journals.of(folder, format_1.read_review(folder.path, questions.rows))


def stored_outputs(folder: Folder, run_id: str) -> Outputs:
    if (header := Header.read(folder.path)).id != run_id:
        raise ChangedFolderError
    return replace(_replies(folder, header)[1], find_again=partial(stored_outputs, folder, run_id))


def _read(folder: Folder, header: Header, known: Questions | None) -> Tables:
    # While replies are being added, stored grades may be those of requests that had failed.
    path = table_path(folder.path, "grades", header.generation)
    graded = read_table(path, GRADE_COLUMNS)[0] if header.status != "running" and path.exists() else None
    replies, kept = _replies(folder, header)
    questions = known.take(kept.positions) if known else _questions(folder.path, header, kept.positions)
    current = graded is not None and np.array_equal(graded[POSITION].to_numpy(), kept.positions)
    grades = to_frame(rows_at(graded, kept.positions)) if current else None
    return Tables(header, questions, reply_table(dict(to_frame(replies)), len(replies)), kept, grades)


def _questions(folder: Path, header: Header, positions: np.ndarray) -> Questions:
    """An unfinished validation stores those that it has not asked yet too."""
    path, key = table_path(folder, "questions", header.generation), None
    with suppress(OSError):
        if (status := path.stat()).st_nlink > 1:
            key = (status.st_dev, status.st_ino, status.st_mtime_ns, positions.tobytes())
    if key and (shared := _shared_questions.get(key)) is not None:
        return shared
    table = rows_at(read_table(path, QUESTION_COLUMNS)[0], positions)
    if table["question_id"].null_count:
        raise InputError(f"The parts in {folder} do not belong to one run: some replies have no question")
    questions = to_questions(table)
    return _shared_questions.setdefault(key, questions) if key else questions


def _replies(folder: Folder, header: Header) -> tuple[pa.Table, Outputs]:
    return read_parts(folder, sorted(folder.path.glob(f"replies-{header.generation}-*.parquet")), tuple(ALWAYS))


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
            write_grades(path, header, tables.grades, tables.kept.positions)
        if earlier and earlier.format_version == 1 and (path / format_1.TAGS_NAME).exists():
            read_journals(folder, read_run(folder).questions).stored_in(folder)
        elif earlier:
            with suppress(InputError):  # a damaged run may be overwritten too
                _spell_out_corrections(folder)
        journals = write_journals(folder)
        header.replace(data=header.data.for_sharing(path)).write(path)
    finally:
        with suppress(OSError):
            current = _earlier_header(path)
            if current or not (path / HEADER_NAME).exists():
                sweep(path, current.generation if current else "")
    if earlier and earlier.format_version == 1:
        format_1.delete_files(path)
    return journals


def _spell_out_corrections(folder: Folder) -> None:
    """Format 2 kept a corrected letter without its option's text, which only the questions about to go still show."""
    review = Journals.of(folder).review
    entries = [each for each in review.entries() if "correction" in (each["kind"], each["value"])]
    entries = [each for each in entries if each["kind"] in ("correction", "withdraw") and "restates" not in each]
    bare = [each for each in entries if each["kind"] == "correction" and "option_texts" not in each]
    if not bare or "options" not in (rows := read_run(folder).questions.rows):
        return
    options = dict(zip(rows["question_id"].astype("str"), rows["options"], strict=True))
    again = []
    for entry in entries:
        own = options.get(entry["question_ids"][0])
        by_letter = dict(zip(ascii_uppercase, own if isinstance(own, list) else [], strict=False))
        if entry in bare and set(entry["value"]) <= by_letter.keys():
            again.append(entry | {"id": f"{entry['id']} withdrawn", "kind": "withdraw", "value": "correction"})
            entry = entry | {"option_texts": [by_letter[letter] for letter in entry["value"]]}
        again.append(entry | {"id": f"{entry['id']} spelled out"})
    if len(again) > len(entries):
        review.add([entry | {"restates": entry["id"]} for entry in again])


def write_questions(folder: Path, header: Header, questions: Questions, positions: np.ndarray | None = None) -> None:
    path = table_path(folder, "questions", header.generation)
    positions = np.arange(len(questions)) if positions is None else positions
    write_table(path, to_arrow(questions.rows, questions.references), positions)
    if header.step is not None:
        _link_to_twin(path)


def _link_to_twin(path: Path) -> None:
    """Steps beside each other keep their questions once, as hard links, so each folder still opens on its own."""
    with suppress(OSError):  # some file systems have no links
        others = (other for other in path.parents[1].glob("*/questions-*.parquet") if other.parent != path.parent)
        if twin := next((other for other in others if filecmp.cmp(path, other, shallow=False)), None):
            os.link(twin, draft := draft_beside(path))
            draft.replace(path)


def write_grades(path: Path, header: Header, grades: pd.DataFrame, positions: np.ndarray) -> None:
    write_table(table_path(path, "grades", header.generation), to_arrow(grades), positions)


def _write_replies(path: Path, header: Header, tables: Tables) -> None:
    kept, size = tables.kept, len(tables.replies)
    names = kept.names if size else ()
    row_bytes = sum(kept.read(name, np.arange(1)).nbytes for name in names)
    step = min(_SAVED_PART_ROWS, max(PART_BYTES // max(row_bytes, 1), 1))
    # An empty run gets a part too, so that it opens before any batch has finished.
    for number, start in enumerate(range(0, max(size, 1), step)):
        rows = np.arange(start, min(start + step, size))
        outputs = {name: kept.read(name, rows) for name in names}
        part = table_path(path, "replies", header.generation, f"{number:05d}")
        write_part(part, tables.replies.iloc[start : start + step], kept.positions[rows], outputs)


def _earlier_header(path: Path) -> Header | None:
    """A damaged run may be overwritten too."""
    with suppress(InputError):
        return Header.read(path)
    return None
