"""`vk.validate`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from vqakit.data.dataset import Dataset
from vqakit.engine.loop import random_state_kept, warn_interrupted, warn_ran_out
from vqakit.engine.stages import is_out_of_memory
from vqakit.engine.validation import Options, Validation, choose_batch_size
from vqakit.errors import counted
from vqakit.io.files import AnyPath
from vqakit.models.batch import Batch, Model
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
    prepare: Callable[[Batch], Any] | None = None,
    workers: int | None = None,
    keep: str | Sequence[str] = (),
    protocol: AnyProtocol | None = None,
    extract: Extract | None = None,
    name: str | None = None,
    seed: int | None = None,
    step: int | None = None,
    device: AnyDevice = None,
    backbone: Any = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    distributed: bool = True,
    progress: bool = True,
) -> Run:
    """Run a model over a data set, and grade its replies. An interrupt returns the finished batches.

    The model's modes and the global random state are left as they were, so this is safe in the middle of training.

    Args:
        model: takes a `vk.Batch`, and returns answer strings, logits or a `vk.Prediction`.
        batch_size: 128, unless the model has its own `batch_size`. A batch that runs out of memory is halved.
        batches: stop when the run has this many, counting those already stored in `out`.
        precision: take images at random, and stop when the 95% interval reaches no further than this either way.
        inputs: call the model with these Batch fields instead, such as `("features", "tokens", "lengths")`.
        prepare: a function of a Batch that runs ahead in worker threads. The model is called with its result, whose
            tensors are on the device; a dict is passed as keywords.
        workers: how many threads prepare; by default one for each core, up to 8. With 0 there are none.
        keep: what to store for each question: "logits", "descriptor", "attention".
        protocol, extract, name: as for `vk.score`.
        seed, step: which seed and which training step of the model this is. `seed` also seeds a model that samples.
        backbone: under a condition on images, the module that `vk.extract` was given, as for `vk.ask`.
        out: a folder in which replies are stored as they come. The same call resumes after a crash, and one with
            another model or other data is refused.
        overwrite: start again, whatever replies the folder holds. Its review is kept.
        resume: keep the folder's replies, although the model cannot be known, or it or the data seems to have changed.
        distributed: under torchrun, share the batches between the ranks. Every rank must then make this call.

    If the model raises or memory runs out, the error's `run` attribute holds the finished batches.
    """
    options = Options(
        inputs=inputs, prepare=prepare, workers=workers, keep=keep, device=device, backbone=backbone, seed=seed,
        step=step, protocol=protocol, extract=extract, name=name, precision=precision, out=out, overwrite=overwrite,
        resume=resume, distributed=distributed,
    )  # fmt: skip
    runner = Validation(model, data, options, once=True)
    try:
        with progress_bar("Validating", None, "questions", progress and runner.ranks.rank == 0) as bar:
            run = run_to_end(runner, batch_size, batches, partial(_show, bar, runner))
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


def run_to_end(
    runner: Validation, batch_size: int | None, batches: int | None, show: Callable[[int, int], None]
) -> Run:
    """`show` is told how many questions are done, and how many are planned."""
    size = choose_batch_size(runner.model, batch_size, batches)
    # Ranks may have devices of unlike memory, and must still cut the same batches.
    size = min(runner.ranks.gather(size)) if all(runner.ranks.gather(batch_size is None)) else size
    with random_state_kept(runner.options.seed):
        with closing(runner.steps(size, batches)) as steps:
            for done in steps:
                show(done, runner.planned)
        return runner.run()


def _show(bar: Any, runner: Validation, done: int, planned: int) -> None:
    if bar.total is None:  # reused answers took no time, and must not enter the rate
        bar.initial = bar.n = bar.last_print_n = done
        if runner.reused and runner.folder and not runner.ranks.rank:
            print(f"{counted(runner.reused, 'answer')} reused from {runner.folder.name}", file=sys.stderr)
    bar.total = planned
    bar.update(done - bar.n)


def _hand_over(runner: Validation, error: Exception) -> None:
    """Replies may have cost money, so an error carries those that came before it."""
    run = error.run = runner.run_in_spite_of_grading()  # type: ignore[attr-defined]
    where = (
        f"stored in {runner.folder}, and the next call resumes from them"
        if runner.folder
        else "in this error's `run` attribute"
    )
    if is_out_of_memory(error):
        error.args = (f"{error} The finished batches are {where}.",)
    elif len(run):
        error.add_note(f"The finished batches are {where}.")
