"""A run for each training step, in the folder that `vk.checkpoints` reads."""

import inspect
import tempfile
from pathlib import Path
from typing import Any

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.ranks import Ranks
from vqakit.engine.validate import validate
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import AnyPath
from vqakit.runs.run import Run
from vqakit.runs.store.header import HEADER_NAME


class History:
    """Validates one training again and again. `options` go to `vk.validate`.

    Attributes:
        run: the latest validation.
    """

    def __init__(self, data: Dataset, out: AnyPath | None, *, overwrite: bool = False, **options: Any) -> None:
        require_dataset(data, "A validation during training")
        known = inspect.signature(validate).parameters.keys() - {"model", "data", "step", "resume"}
        if unknown := options.keys() - known:
            raise InputError(f"There is no option {name_some(sorted(unknown))}. There are: {', '.join(sorted(known))}.")
        self.data, self.out = data, None if out is None else Path(out).expanduser().absolute()
        self._overwrite = overwrite
        self._options: dict[str, Any] = {"progress": False} | options
        self.run: Run | None = None
        self._written: set[Path] = set()

    def begin(self, step: int) -> None:
        """A training that starts from nothing must neither replace the steps of another, nor be mixed with them."""
        if self.out is None or step:
            return
        out = self.out

        def clear() -> None:
            # This training's own validation before its first step may be there already.
            own = self._written & {self._folder(0)}
            earlier = [header for header in out.glob(f"step-*/{HEADER_NAME}") if header.parent not in own]
            if earlier and not self._overwrite:
                raise InputError(
                    f"{out} holds {counted(len(earlier), 'step')} of an earlier training. Choose another folder, "
                    "resume that training from a checkpoint, or pass overwrite=True."
                )
            # They are set aside and not deleted, since they may hold a review.
            aside = Path(tempfile.mkdtemp(prefix=".earlier-", dir=out)) if earlier else out
            for header in earlier:
                header.parent.rename(aside / header.parent.name)

        (Ranks.join() if self._options.get("distributed", True) else Ranks()).from_first(clear)

    def validate(self, model: Any, step: int, *, store: bool = True) -> Run:
        """A step that is run again, after resuming from a checkpoint, replaces its earlier run and keeps the review."""
        folder = self._folder(step) if store else None
        if folder is not None and not self._written:
            self.begin(step)
        run = validate(model, self.data, step=step, out=folder, overwrite=folder is not None, **self._options)
        # Validation takes an interrupt as the wish to end it, and here it means the training too.
        if len(run) < len(self.data) and not self._options.keys() & {"batches", "precision"}:
            raise KeyboardInterrupt
        self._written |= {folder} if folder else set()
        self.run = run
        return run

    def _folder(self, step: int) -> Path | None:
        return self.out and self.out / f"step-{step:06d}"
