"""The folder of a training's steps. It has one writer at a time, and shows only the steps that led to its weights."""

import tempfile
from pathlib import Path

from filelock import FileLock, Timeout

from vqakit.errors import InputError, counted
from vqakit.io.atomic import make_folder, replacing
from vqakit.runs.store.header import HEADER_NAME
from vqakit.training.lineage import Lineage, Origin

_ABANDONED = ".abandoned"
_WRITER = ".training.writer"


class StepFolders:
    """Nothing is deleted here, since a step may hold a review. Steps are moved into hidden folders instead."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: FileLock | None = None
        self._lineage: Lineage | None = None

    def folder_of(self, step: int) -> Path:
        return self.path / f"step-{step:06d}"

    def is_free(self) -> bool:
        """Whether it has no steps, and no training in another process is about to write some."""
        if self._steps():
            return False
        try:
            self._hold()
        except InputError:
            return False
        self.release()
        return True

    def claim(self, lineage: Lineage, overwrite: bool, prelude: Lineage | None) -> None:
        """Become the one writer, refuse another training's steps, and set aside those that a rollback abandons.

        Args:
            prelude: what this training called itself before it began.
        """
        self._hold()
        try:
            if prelude is not None and Origin.read(first := self.folder_of(0)) == prelude.origin:
                Origin(lineage.origin.training, prelude.origin.stretch).write(first)
            self._clear_others(lineage, overwrite)
        except InputError:
            self.release()
            raise
        for folder in self._steps():
            on_the_way = lineage.passed_through(_step_of(folder), Origin.read(folder))
            self._move(folder, self.path if on_the_way else self.path / _ABANDONED)
        with replacing(self.path / _WRITER) as temporary:
            temporary.write_text(lineage.origin.stretch)
        self._lineage = lineage

    def prepare(self, step: int) -> None:
        """Make a step's folder this training's. A step that is run again gets its earlier folder, with the review."""
        assert self._lineage is not None
        origin = self._lineage.origin
        writer = self.path / _WRITER
        # The lock keeps out neither a second training in this process, nor one on a file system without locks.
        if writer.exists() and writer.read_text() != origin.stretch:
            raise InputError(
                f"Another training has begun to write to {self.path}, so step {step:,} of this one is not stored. "
                "Give each training its own out=, and resume this one from its last checkpoint."
            )
        folder = self.folder_of(step)
        if (abandoned := self.path / _ABANDONED / folder.name).exists():
            self._move(abandoned, self.path)
        origin.write(folder)

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release(force=True)
            self._lock = None

    def _hold(self) -> None:
        """The system frees the lock when its process ends.

        Within a process it is shared, because a training that a notebook's user interrupted never says that it ended.
        """
        make_folder(self.path)
        lock = FileLock(self.path.resolve() / ".training.lock", thread_local=False, is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another training is writing to {self.path}. Give each training its own out=, or stop that one."
            ) from None
        self._lock = lock

    def _clear_others(self, lineage: Lineage, overwrite: bool) -> None:
        others = [folder for folder in self._steps() if Origin.read(folder).training != lineage.origin.training]
        shown = [folder for folder in others if folder.parent == self.path]
        if shown and not overwrite:
            raise InputError(
                f"{self.path} holds {counted(len(shown), 'step')} of an earlier training, which this one does not "
                "continue. Choose another folder, resume that training from one of its checkpoints, or pass "
                "overwrite=True."
            )
        if others:
            aside = Path(tempfile.mkdtemp(prefix=".earlier-", dir=self.path))
            for folder in others:
                self._move(folder, aside / folder.parent.relative_to(self.path))

    def _steps(self) -> list[Path]:
        homes = (self.path, self.path / _ABANDONED)
        folders = [header.parent for home in homes for header in home.glob(f"step-*/{HEADER_NAME}")]
        return [folder for folder in folders if folder.name.removeprefix("step-").isdecimal()]

    def _move(self, folder: Path, home: Path) -> None:
        if folder.parent != home:
            make_folder(home)
            folder.rename(home / folder.name)


def _step_of(folder: Path) -> int:
    return int(folder.name.removeprefix("step-"))
