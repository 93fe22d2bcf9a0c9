"""`vk.validate`."""

from collections.abc import Sequence
from contextlib import closing

import torch

from vqakit.data.dataset import Dataset
from vqakit.engine.loop import warn_interrupted, warn_ran_out
from vqakit.engine.runner import Runner, choose_batch_size
from vqakit.io.files import AnyPath
from vqakit.models.batch import Model
from vqakit.models.devices import AnyDevice
from vqakit.progress import progress_bar
from vqakit.runs.run import Run


def validate(
    model: Model,
    data: Dataset,
    *,
    batch_size: int | None = None,
    batches: int | None = None,
    inputs: str | Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    protocol: str | None = None,
    device: AnyDevice = None,
    out: AnyPath | None = None,
    distributed: bool = True,
    progress: bool = True,
) -> Run:
    """Run a model over a data set, and score its answers. An interrupt returns the finished batches.

    Args:
        model: takes a `vk.Batch`, and returns answer strings, logits or a `vk.Prediction`.
        batch_size: 128, unless the model asks for fewer with its own `batch_size`.
        batches: stop when the run has this many, counting those already stored in `out`.
        inputs: call the model with these Batch fields instead, such as `("features", "tokens", "lengths")`.
        keep: what to store for each question: "logits", "descriptor", "attention".
        protocol: the scoring rule; see `vk.score`.
        out: a folder in which batches are stored as they finish. The same call goes on after a crash.
        distributed: under torchrun, share the batches between the ranks. Every rank must then make this call.

    Running out of memory raises `torch.OutOfMemoryError`, whose `run` attribute holds the finished batches.
    """
    batch_size = choose_batch_size(model, batch_size, batches)
    validation = Runner(
        model, data, inputs=inputs, keep=keep, protocol=protocol, device=device, out=out, distributed=distributed
    )
    try:
        with closing(validation.steps(batch_size, batches)) as steps:
            done, shown = next(steps), progress and validation.ranks.rank == 0
            with progress_bar("Validating", validation.planned, "questions", shown, done) as bar:
                for answered in steps:
                    bar.update(answered - bar.n)
    except KeyboardInterrupt:
        if validation.ranks.size > 1 or not validation.begun:
            raise
        warn_interrupted(validation.rows["batch"].nunique())
        return validation.run()
    except torch.OutOfMemoryError as error:
        where = f"stored in {out}, and the next call goes on from them" if out else "in this error's `run` attribute"
        error.args = (f"{error} The finished batches are {where}.",)
        error.run = validation.run()  # type: ignore[attr-defined]
        raise
    run = validation.run()
    if run.complete:
        warn_ran_out(run.rows["batch"].nunique(), batches)
    return run
