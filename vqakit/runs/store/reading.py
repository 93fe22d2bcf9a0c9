"""Reading a stored run of any format. It changes no file, and works while the run is being written."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from vqakit.data.rows import QUESTION_COLUMNS
from vqakit.errors import InputError
from vqakit.runs.store import format_1
from vqakit.runs.store.contents import GRADE_COLUMNS, Contents
from vqakit.runs.store.folder import Folder, table_path
from vqakit.runs.store.frames import POSITION, read_table, rows_at, to_frame, to_questions
from vqakit.runs.store.header import Header
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.outputs import ChangedFolderError, Outputs
from vqakit.runs.store.parts import read_parts
from vqakit.runs.store.replies import ALWAYS, reply_table


def read_run(folder: Folder) -> Contents:
    header = Header.read(folder.path)
    try:
        contents = format_1.read_contents(folder, header) if header.format_version == 1 else _read(folder, header)
        if len(contents.replies) < header.rows:
            raise InputError(
                f"{folder.path} has {len(contents.replies):,} of its {header.rows:,} rows: a part file is missing"
            )
    except InputError:
        if Header.read(folder.path).generation == header.generation:
            raise
        return read_run(folder)  # it was replaced while it was being read
    contents.kept.find_again = partial(stored_outputs, folder, contents.header.id)
    return contents


def read_journals(folder: Folder, contents: Contents) -> Journals:
    return Journals.of(folder, format_1.read_review(folder.path, contents.questions.rows))


def read_questions(folder: Folder, header: Header) -> pa.Table:
    """With their positions. An unfinished validation has those that it has not asked yet too."""
    return read_table(table_path(folder.path, "questions", header.generation), QUESTION_COLUMNS)[0]


def _read(folder: Folder, header: Header) -> Contents:
    # While replies are being added, stored grades may be those of requests that had failed.
    path = table_path(folder.path, "grades", header.generation)
    graded = read_table(path, GRADE_COLUMNS)[0] if header.status != "running" and path.exists() else None
    replies, kept = _replies(folder, header)
    questions = rows_at(read_questions(folder, header), kept.positions)
    if questions["question_id"].null_count:
        raise InputError(f"The parts in {folder.path} do not belong to one run: some replies have no question")
    current = graded is not None and np.array_equal(graded[POSITION].to_numpy(), kept.positions)
    grades = to_frame(rows_at(graded, kept.positions)) if current else None
    return Contents(header, to_questions(questions), reply_table(dict(to_frame(replies)), len(replies)), grades, kept)


def _replies(folder: Folder, header: Header) -> tuple[pa.Table, Outputs]:
    return read_parts(folder, sorted(folder.path.glob(f"replies-{header.generation}-*.parquet")), tuple(ALWAYS))


def stored_outputs(folder: Folder, run_id: str) -> Outputs:
    if (header := Header.read(folder.path)).id != run_id:
        raise ChangedFolderError
    return replace(_replies(folder, header)[1], find_again=partial(stored_outputs, folder, run_id))
