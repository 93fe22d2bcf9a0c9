"""A run for each training step, in the folder that `vk.checkpoints` reads."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.ranks import Ranks
from vqakit.engine.validate import validate
from vqakit.errors import InputError, name_some
from vqakit.io.files import AnyPath
from vqakit.runs.run import Run
from vqakit.runs.store.header import HEADER_NAME
from vqakit.training.lineage import Lineage
from vqakit.training.step_folders import StepFolders


class History:
    """Validates one training again and again. `options` go to `vk.validate`.

    Attributes:
        run: the latest validation.
        lineage: which training this is, for its checkpoints to carry; None until it begins.
    """

    def __init__(self, data: Dataset, out: AnyPath | None, *, overwrite: bool = False, **options: Any) -> None:
        require_dataset(data, "A validation during training")
        known = inspect.signature(validate).parameters.keys() - {"model", "data", "step", "resume"}
        if unknown := options.keys() - known:
            raise InputError(f"There is no option {name_some(sorted(unknown))}. There are: {', '.join(sorted(known))}.")
        self.data = data
        self.run: Run | None = None
        self.lineage: Lineage | None = None
        self._folders = None if out is None else StepFolders(Path(out).expanduser().absolute())
        self._overwrite = overwrite
        self._options: dict[str, Any] = {"progress": False} | options
        self._before_training: Run | None = None

    def begin(self, step: int, saved: Lineage | None = None) -> None:
        """Start from nothing at step 0, or else resume from a checkpoint, which had the lineage `saved`."""
        first, self._before_training = self._before_training, None

        def claim() -> Lineage:
            lineage = Lineage.beginning_at(step, saved)
            if self._folders is None:
                return lineage
            # A step that was validated before the training is no other training's, whichever this turns out to be.
            self._folders.claim(lineage, self._overwrite, None if first is None else self.lineage)
            if first is not None and step == 0:
                self._folders.prepare(0)
                if not (self._folders.folder_of(0) / HEADER_NAME).exists():
                    first.save(self._folders.folder_of(0))
            return lineage

        self.lineage = self._ranks().from_first(claim)

    def close(self) -> None:
        """Let a training in another process have the folder."""
        if self._folders is not None:
            self._folders.release()

    def validate(self, model: Any, step: int, *, store: bool = True) -> Run:
        """A step that is run again, after resuming from a checkpoint, replaces its earlier run and keeps the review."""
        folder = None
        if store and self._folders is not None:
            folder = self._folders.folder_of(step)
            self._ranks().from_first(partial(self._folders.prepare, step))
        run = validate(model, self.data, step=step, out=folder, overwrite=folder is not None, **self._options)
        # Validation takes an interrupt as the wish to end it, and here it means the training too.
        if len(run) < len(self.data) and not self._options.keys() & {"batches", "precision"}:
            raise KeyboardInterrupt
        self.run = run
        return run

    def validate_before_training(self, model: Any) -> Run:
        """Step 0, while it is not yet known whether the training starts from these weights or from a checkpoint.

        It is stored now if the folder is empty, and otherwise when the training starts from nothing.
        """
        stored_already = self._before_training is not None and self._before_training.folder is not None
        store = stored_already or (self._folders is not None and self._ranks().from_first(self._folders.is_free))
        if store and not stored_already:
            self.begin(0)
        self._before_training = self.validate(model, 0, store=store)
        self.close()
        return self._before_training

    def _ranks(self) -> Ranks:
        return Ranks.join() if self._options.get("distributed", True) else Ranks()
