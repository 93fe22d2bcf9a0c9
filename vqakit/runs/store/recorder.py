"""The record stage: where a validation's replies go as they come, which is into memory or into a folder."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

import numpy as np

from vqakit.errors import InputError
from vqakit.io.atomic import make_folder
from vqakit.runs.store.folder import Folder, lock_for_writing, require_room, sweep, table_path
from vqakit.runs.store.grades_file import write_grades
from vqakit.runs.store.header import FORMAT_VERSION, HEADER_NAME, Header, new_token
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.lazy_table import LONG_COLUMNS, LazyTable
from vqakit.runs.store.replies import Answered, collected, stacked
from vqakit.runs.store.run_tables import Tables
from vqakit.runs.store.stored_run import read_header, read_journals, read_run, write_questions, write_run
from vqakit.runs.store.tables import PART_BYTES, PART_ROWS, write_part
from vqakit.scoring.questions import Questions

_FLUSH_SECONDS = 0.5
# A served model's replies come one at a time, and each write stacks all those of the part again.
_PART_BATCHES = 1024


class Recorder:
    """A job goes through `earlier`, `begin`, `attach`, `add` and `finish`, and may then do so again.

    Under torchrun only the first rank calls `earlier`, `begin` and `finish`.

    Attributes:
        overwrite: whether the next job starts again, whatever replies there are.
    """

    def __init__(self, questions: Questions, path: Path | None, *, overwrite: bool) -> None:
        self._questions, self._path, self.overwrite = questions, path, overwrite
        self._batches: list[Answered] = []
        self._found: Folder | None = None
        self._writer: PartWriter | None = None
        self._journals: Journals | None = None
        self._stored_questions: Questions | None = None
        self.header: Header | None = None

    @property
    def folder(self) -> Path | None:
        return self._found.path if self._found else self._path

    def earlier(self) -> Tables | None:
        """The replies and failed requests to resume from, if there are any. Nothing is touched."""
        if self.folder is not None:
            require_room(self.folder, may_hold_run=True)
        tables = self.tables()
        return tables if tables and len(tables.replies) else None

    def tables(self) -> Tables | None:
        """All that has been recorded; None before the first job."""
        if self.overwrite:
            return None
        if self.folder is None:
            return self.in_memory(self.header, self._batches) if self.header else None
        self.flush()
        return read_run(Folder(self.folder)) if (self.folder / HEADER_NAME).exists() else None

    def take_over(self, other: "Recorder") -> None:
        """Go on from another job's replies and review, in place of this one's. Neither has a folder."""
        self._batches = list(other._batches)
        self._journals = other._journals
        self.header = other.header

    def in_memory(self, header: Header, batches: list[Answered]) -> Tables:
        replies, kept = collected(list(batches))
        return Tables(header, self._questions.take(kept.positions), LazyTable(replies), kept)

    def journals(self, questions: Questions) -> Journals:
        """The same for every run of this job, so that they share one review."""
        if self.folder is not None and (self.overwrite or not (self.folder / HEADER_NAME).exists()):
            return Journals()
        if self._journals is None:
            self._journals = Journals() if self.folder is None else read_journals(Folder(self.folder), questions)
        return self._journals

    def questions_beside(self, earlier: Tables | None) -> Questions:
        """The call's questions. Columns that were added to a run before it was saved stay with them."""
        if earlier is None:
            return self._questions
        stored = earlier.questions.rows.set_axis(earlier.kept.positions)
        known = [*self._questions.rows, *earlier.header.data.columns]
        added = {name: stored[name] for name in stored if name not in known}
        return Questions(self._questions.rows.assign(**added), self._questions.references)

    def begin(self, header: Header, earlier: Tables | None, kept: Tables | None, held: ExitStack) -> Header:
        """Lock the folder until `held` closes, and mark it as running. Give the header as it then is on disk.

        Args:
            earlier, kept: what `earlier` gave, and the part of it that stays.
        """
        if (folder := self.folder) is None:
            if kept is not earlier:
                self._keep_in_memory(kept)
            return header
        make_folder(folder)
        held.callback(lock_for_writing(folder).release)
        if _state_of(self.earlier()) != _state_of(earlier):
            raise InputError(f"Another job wrote to {folder} just now. Make the call again.")
        header = header.replace(status="running", totals={})
        questions = self._stored_questions = self.questions_beside(kept and earlier)
        if earlier and kept is earlier and earlier.header.format_version == FORMAT_VERSION:
            header = header.replace(generation=earlier.header.generation, rows=earlier.header.rows)
            # The grades go first, or a crash would leave them beside other references.
            table_path(folder, "grades", header.generation).unlink(missing_ok=True)
            write_questions(folder, header, questions)
            header.replace(data=header.data.for_sharing(folder)).write(folder)
            sweep(folder, header.generation)
        else:
            start = kept or self.in_memory(header, [])
            write_run(folder, Tables(header, start.questions, start.replies, start.kept), unasked=questions)
        return read_header(folder)

    def _keep_in_memory(self, kept: Tables | None) -> None:
        stays = np.zeros(len(self._questions), dtype=bool)
        if kept is not None:
            stays[kept.kept.positions] = True
        self._batches = [batch.only(stays[batch.positions]) for batch in self._batches]

    def attach(self, header: Header, held: ExitStack) -> None:
        if self.overwrite:
            self._batches = []
        self.header, self.overwrite = header, False
        if (folder := self.folder) is not None:
            self._found, self._writer = Folder(folder), PartWriter(folder, header.generation)
            held.callback(self._detach, self._writer)

    def add(self, answered: Answered) -> None:
        if self.folder is None:
            self._batches.append(answered)
        elif writer := self._writer:
            writer.add(answered)

    def flush(self) -> None:
        if writer := self._writer:
            writer.flush()

    def update(self, header: Header, *, store: bool) -> None:
        self.header = header
        if store and self.folder:
            header.write(self.folder)

    def finish(self, grade: Callable[[Tables], Tables]) -> Tables | None:
        """The replies are what counts: if the disk is full or a user's grading fails, the folder still opens."""
        if (folder := self.folder) is None:
            return None
        assert self.header is not None
        tables = read_run(Folder(folder), self._stored_questions)
        tables.header = tables.closing(self.header)
        with suppress(OSError):
            tables.header.write(folder)
        graded = grade(tables)
        assert graded.grades is not None
        with suppress(OSError):
            write_grades(table_path(folder, "grades", self.header.generation), graded.grades, graded.kept.positions)
            if graded.header != tables.header:
                graded.header.write(folder)
        return graded

    def _detach(self, writer: "PartWriter") -> None:
        self._writer = None
        writer.close()


class PartWriter:
    """Puts finished batches on disk within a second, however long the next batch takes.

    The newest part is written again as it grows, so a slow run of many hours still ends with few files.
    """

    def __init__(self, folder: Path, generation: str) -> None:
        # A name of its own keeps this writer's parts apart from those of other ranks and of earlier jobs.
        self._folder, self._name, self._part = folder, new_token(), 0
        self._generation = generation
        self._batches: list[Answered] = []
        self._written = self._rows = self._bytes = 0
        self._failure: Exception | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._flush_regularly, name="vqakit writer", daemon=True)
        self._thread.start()

    def add(self, batch: Answered) -> None:
        with self._lock:
            self._batches.append(batch)
            self._rows += len(batch.positions)
            self._bytes += sum(values.nbytes for values in batch.outputs.values())
            texts = chain.from_iterable(batch.columns.get(name, ()) for name in LONG_COLUMNS)
            self._bytes += sum(map(len, filter(None, texts)))
            if self._failure is not None:
                raise self._failure
            if self._rows >= PART_ROWS or self._bytes >= PART_BYTES or len(self._batches) >= _PART_BATCHES:
                self._flush()
                self._part, self._batches = self._part + 1, []
                self._written = self._rows = self._bytes = 0

    def flush(self) -> None:
        with self._lock:
            self._flush()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.flush()

    def _flush_regularly(self) -> None:
        try:
            while not self._closing.wait(_FLUSH_SECONDS):
                self.flush()
        except Exception as error:  # raised again by `add`, in the thread that can report it
            self._failure = error

    def _flush(self) -> None:
        if self._written < len(batches := self._batches):
            path = table_path(self._folder, "replies", self._generation, f"{self._name}-{self._part:05d}")
            outputs = {name: np.concatenate([batch.outputs[name] for batch in batches]) for name in batches[0].outputs}
            write_part(path, *stacked(batches), outputs)
            self._written = len(batches)


def _state_of(tables: Tables | None) -> tuple[Header, int, int] | None:
    return None if tables is None else (tables.header, len(tables.replies), int(tables.answered.sum()))
