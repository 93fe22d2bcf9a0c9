"""Where a validation's replies go as they come: into memory, or into a folder."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from vqakit.errors import InputError
from vqakit.io.atomic import make_folder
from vqakit.runs.graded_run import GradedRun
from vqakit.runs.store.contents import Contents
from vqakit.runs.store.folder import Folder, lock_for_writing, require_room, sweep, table_path
from vqakit.runs.store.header import HEADER_NAME, Header
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.part_writer import PartWriter
from vqakit.runs.store.reading import read_journals, read_run
from vqakit.runs.store.replies import FAILED, Answered, collected
from vqakit.runs.store.writing import write_grades, write_questions, write_run
from vqakit.scoring.questions import Questions

Grade = Callable[[Contents], GradedRun]


class MemoryRecorder:
    """A job goes through `earlier`, `begin`, `attach`, `add` and `finish`, and may then do so again.

    Under torchrun only the first rank calls `earlier`, `begin` and `finish`.
    """

    folder: Path | None = None

    def __init__(self, questions: Questions) -> None:
        self._questions, self._journals = questions, Journals()
        self._batches: list[Answered] = []
        self.header: Header | None = None

    def earlier(self) -> Contents | None:
        """The replies to go on from, if there are any. Nothing is touched."""
        contents = self.header and self._contents(self.header)
        return contents if contents and (contents.replies["status"] != FAILED).any() else None

    def begin(self, header: Header, earlier: Contents | None, held: ExitStack) -> Header:
        return header

    def attach(self, header: Header, held: ExitStack) -> None:
        self.header = header

    def add(self, answered: Answered) -> None:
        self._batches.append(answered)

    def add_from_other_rank(self, answered: Answered) -> None:
        self.add(answered)

    def flush(self) -> None:
        pass

    def update(self, *, store: bool, **changes: Any) -> None:
        self.header = self.header and self.header.replace(**changes)

    def finish(self, grade: Grade) -> None:
        pass

    def result(self, grade: Grade, describe: Callable[[], Header]) -> tuple[GradedRun, Journals, Folder | None]:
        return grade(self._contents(self.header or describe())), self._journals, None

    def _contents(self, header: Header) -> Contents:
        replies, kept = collected(list(self._batches))
        return Contents(header, self._questions.take(kept.positions), replies, None, kept)


class FolderRecorder(MemoryRecorder):
    def __init__(self, questions: Questions, path: Path, *, overwrite: bool) -> None:
        super().__init__(questions)
        self._path, self._overwrite = path, overwrite
        self._found: Folder | None = None
        self._writer: PartWriter | None = None
        self._finished: GradedRun | None = None
        self._opened = False

    @property
    def folder(self) -> Path:  # type: ignore[override]
        return self._found.path if self._found else self._path

    def earlier(self) -> Contents | None:
        require_room(self.folder, may_hold_run=True)
        if self._overwrite or not (self.folder / HEADER_NAME).exists():
            return None
        contents = read_run(Folder(self.folder))
        return contents if (contents.replies["status"] != FAILED).any() else None

    def begin(self, header: Header, earlier: Contents | None, held: ExitStack) -> Header:
        """Lock the folder until `held` closes, and mark it as running. Give the header as it then is on disk."""
        make_folder(folder := self.folder)
        held.callback(lock_for_writing(folder).release)
        now = self.earlier()
        if (now and (now.header, len(now.replies))) != (earlier and (earlier.header, len(earlier.replies))):
            raise InputError(f"Another job wrote to {folder} just now. Make the call again.")
        header, questions = header.replace(status="running"), _with_users_columns(self._questions, earlier)
        if earlier and earlier.header.format_version > 1:
            header = header.replace(generation=earlier.header.generation, rows=earlier.header.rows)
            write_questions(folder, header, questions)
            header.replace(data=header.data.for_sharing(folder)).write(folder)
            table_path(folder, "grades", header.generation).unlink(missing_ok=True)
            sweep(folder, header.generation)
        else:
            start = earlier or self._contents(header)
            write_run(folder, Contents(header, start.questions, start.replies, None, start.kept), Journals(), questions)
        return Header.read(folder)

    def attach(self, header: Header, held: ExitStack) -> None:
        self.header, self._overwrite, self._finished = header, False, None
        self._found, self._writer = Folder(self.folder), PartWriter(self.folder, header.generation)
        held.callback(self._detach, self._writer)

    def add(self, answered: Answered) -> None:
        if writer := self._writer:
            writer.add(answered)

    def add_from_other_rank(self, answered: Answered) -> None:
        pass

    def flush(self) -> None:
        if writer := self._writer:
            writer.flush()

    def update(self, *, store: bool, **changes: Any) -> None:
        before = self.header
        super().update(store=store, **changes)
        if store and self.header and self.header != before:
            self.header.write(self.folder)

    def finish(self, grade: Grade) -> None:
        """The replies are what counts: if the disk is full or a user's grading fails, the run still opens."""
        assert self.header is not None
        contents = read_run(Folder(self.folder))
        contents.header = self.header.closed(len(contents.replies), int((contents.replies["status"] == FAILED).sum()))
        with suppress(OSError):
            contents.header.write(self.folder)
        self._finished = graded = grade(contents)
        with suppress(OSError):
            write_grades(self.folder, graded.header, graded.grades, graded.kept.positions)

    def result(self, grade: Grade, describe: Callable[[], Header]) -> tuple[GradedRun, Journals, Folder | None]:
        if not (self.folder / HEADER_NAME).exists() or self._overwrite:
            return super().result(grade, describe)
        self.flush()
        folder = Folder(self.folder)
        graded = self._finished or grade(read_run(folder))
        if not self._opened:
            self._journals, self._opened = read_journals(folder, graded.contents), True
        return graded, self._journals, folder

    def _detach(self, writer: PartWriter) -> None:
        self._writer = None
        writer.close()


def _with_users_columns(questions: Questions, stored: Contents | None) -> Questions:
    """Columns that were added to the run before it was saved stay with their questions."""
    if stored is None:
        return questions
    theirs, known = (
        stored.questions.rows.set_axis(stored.kept.positions),
        [*questions.rows, *stored.header.data.columns],
    )
    return Questions(
        questions.rows.assign(**{name: theirs[name] for name in theirs if name not in known}), questions.references
    )
