"""`vk.validate`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from vqakit.data.dataset import Dataset
from vqakit.engine.loop import warn_interrupted, warn_ran_out
from vqakit.engine.runner import Runner, choose_batch_size
from vqakit.errors import counted
from vqakit.io.files import AnyPath
from vqakit.models.batch import Model
from vqakit.progress import progress_bar
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.run import Run
from vqakit.runs.store.replies import FAILED
from vqakit.scoring.grading import Extract

if TYPE_CHECKING:
    from vqakit.models.devices import AnyDevice


def validate(
    model: Model,
    data: Dataset,
    *,
    batch_size: int | None = None,
    batches: int | None = None,
    precision: float | None = None,
    inputs: str | Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    protocol: AnyProtocol | None = None,
    extract: Extract | None = None,
    name: str | None = None,
    device: AnyDevice = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    distributed: bool = True,
    progress: bool = True,
) -> Run:
    """Run a model over a data set, and grade its replies. An interrupt returns the finished batches.

    Args:
        model: takes a `vk.Batch`, and returns answer strings, logits or a `vk.Prediction`.
        batch_size: 128, unless the model asks for fewer with its own `batch_size`.
        batches: stop when the run has this many, counting those already stored in `out`.
        precision: take images at random, and stop when the 95% interval reaches no further than this either way.
        inputs: call the model with these Batch fields instead, such as `("features", "tokens", "lengths")`.
        keep: what to store for each question: "logits", "descriptor", "attention".
        protocol, extract, name: as for `vk.score`.
        out: a folder in which replies are stored as they come. The same call goes on after a crash, and one with
            another model or other data is refused.
        overwrite: start again, whatever replies the folder holds. Its review is kept.
        resume: keep the folder's replies and go on, although the model or the data seems to have changed.
        distributed: under torchrun, share the batches between the ranks. Every rank must then make this call.

    If the model raises or memory runs out, the error's `run` attribute holds the finished batches.
    """
    batch_size = choose_batch_size(model, batch_size, batches)
    runner = Runner(
        model, data, inputs=inputs, keep=keep, protocol=protocol, extract=extract, name=name, precision=precision,
        device=device, out=out, overwrite=overwrite, resume=resume, distributed=distributed, once=True,
    )  # fmt: skip
    try:
        with closing(runner.steps(batch_size, batches)) as steps:
            done, shown = next(steps), progress and runner.ranks.rank == 0
            with progress_bar("Validating", runner.planned, "questions", shown, done) as bar:
                for answered in steps:
                    bar.total = runner.planned
                    bar.update(answered - bar.n)
        run = runner.run()
    except KeyboardInterrupt:
        if runner.ranks.size > 1 or not runner.begun:
            raise
        warn_interrupted(len((run := runner.run()).batches))
        return run
    except Exception as error:
        if runner.begun and not isinstance(error, OSError):
            _hand_over(runner, error)
        raise
    if run.complete:
        warn_ran_out(len(run.batches) if batches else 0, batches)
    elif len(reasons := run.table.get("reason", run.table["reply_status"])[run.table["reply_status"] == FAILED]):
        warnings.warn(f"{counted(len(reasons), 'request')} failed, such as: {reasons.iloc[0]}", stacklevel=2)
    return run


def _hand_over(runner: Runner, error: Exception) -> None:
    """Replies may have cost money, so an error carries those that came before it."""
    run = error.run = runner.run_in_spite_of_grading()  # type: ignore[attr-defined]
    where = (
        f"stored in {runner.folder}, and the next call goes on from them"
        if runner.folder
        else "in this error's `run` attribute"
    )
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        error.args = (f"{error} The finished batches are {where}.",)
    elif len(run):
        error.add_note(f"The finished batches are {where}.")
