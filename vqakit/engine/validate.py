"""Driving a validation: to its end in `vk.validate`, or on a worker thread as a Job that stops and resumes."""

from __future__ import annotations

import math
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.engine.loop import random_state_kept, warn_interrupted, warn_ran_out, without_data_parallel
from vqakit.engine.options import Options
from vqakit.engine.planning import choose_batch_size
from vqakit.engine.validation import Validation
from vqakit.errors import InputError, counted
from vqakit.io.files import AnyPath
from vqakit.models.batch import Batch, Model
from vqakit.models.stages import READ_AHEAD_BYTES, is_out_of_memory
from vqakit.progress import progress_bar
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.run import Run
from vqakit.runs.store.replies import FAILED
from vqakit.scoring.protocol import Extract

if TYPE_CHECKING:
    from vqakit.models.devices import AnyDevice

_REPORT_SECONDS = 0.25
_WORK_FOR_EACH_REPORT = 10
_GROWTH_BETWEEN_INTERVALS = 1.05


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
    read_ahead: float = READ_AHEAD_BYTES,
    keep: str | Sequence[str] = (),
    protocol: AnyProtocol | None = None,
    extract: Extract | None = None,
    coordinates: str | None = None,
    name: str | None = None,
    seed: int | None = None,
    step: int | None = None,
    device: AnyDevice = None,
    backbone: Any = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | None = None,
    distributed: bool = True,
    progress: bool = True,
) -> Run:
    """Run a model over a data set, and grade its replies. An interrupt returns the finished batches.

    The model's modes and the global random state are left as they were, so this is safe in the middle of training.

    Args:
        model: a `vk.ChatModel`; or a callable from a `vk.Batch` to answers, logits or a `vk.Prediction`.
        batch_size: 128, unless the model has its own `batch_size`. A batch that runs out of memory is halved.
        batches: stop when the run has this many, counting those already stored in `out`.
        precision: take images at random, and stop when the 95% interval reaches no further than this either way.
        inputs: call the model with these Batch fields instead, such as `("features", "tokens", "lengths")`.
        prepare: a function of a Batch that runs ahead in worker threads. The model is called with its result, whose
            tensors are on the device; a dict is passed as keywords.
        workers: how many threads prepare; by default one for each core, up to 8. With 0 there are none.
        read_ahead: how many bytes of decoded images and features are held at a time. A larger batch is split.
        keep: what to store for each question: "logits", "descriptor", "attention".
        protocol, extract, name: as for `vk.score`.
        coordinates: the scale of the model's boxes and points, as for `vk.score`. Known hub families have their own.
        seed, step: which seed and which training step of the model this is. `seed` also seeds a model that samples.
        backbone: under a condition on images, the module that `vk.extract` was given, as for `vk.ask`.
        out: a folder in which replies are stored as they come. The same call resumes after a crash, and one with
            another model or other requests is refused. Other references and grading need no option.
        overwrite: start again, whatever replies the folder holds. Its review is kept.
        resume: vouch that the model is the one that gave the folder's replies. Changed requests are asked again.
        shard: `(i, n)` asks the ith of n shares of whole clusters, counted from 0. `vk.merge` joins them.
        distributed: under torchrun, share the batches between the ranks. Every rank must then make this call.

    If the model raises or memory runs out, the error's `run` attribute holds the finished batches.

    A model with `ix_to_word` gets tokens in its own vocabulary, and one with `answers` or `ix_to_ans` gets labels in
    its own. A model that knows under a quarter of the words is refused. Any other is taken to share the data set's
    vocabularies.

    If the rows of the first batch are non-negative and sum to 1, the outputs are taken as probabilities, and
    `keep="logits"` stores their logarithms. To state it yourself, return `vk.Prediction(logits=...,
    probabilities=True)`, or `False`.

    A batch that would take over a quarter of `read_ahead` is split. Lack of memory is an error only where a single
    question does not fit.
    """
    options = Options(
        inputs=inputs,
        prepare=prepare,
        workers=workers,
        read_ahead=read_ahead,
        keep=keep,
        device=device,
        backbone=backbone,
        seed=seed,
        step=step,
        protocol=protocol,
        extract=extract,
        coordinates=coordinates,
        name=name,
        precision=precision,
        out=out,
        overwrite=overwrite,
        resume=resume,
        shard=shard,
        distributed=distributed,
    )
    with without_data_parallel(model, together=distributed) as inner:
        runner = Validation(inner, data, options, once=True, progress=progress)
        return _validate(runner, batch_size, batches, progress)


def _validate(runner: Validation, batch_size: int | None, batches: int | None, progress: bool) -> Run:
    try:
        with progress_bar("Validating", None, "questions", progress and runner.ranks.rank == 0) as bar:
            run = run_to_end(runner, batch_size, batches, partial(_show, bar, runner))
        runner.require_known_scale()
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
    elif runner.failed and len(reasons := _failures(run)):
        warnings.warn(f"{counted(len(reasons), 'request')} failed, such as: {reasons.iloc[0]}", stacklevel=3)
    return run


def _failures(run: Run) -> pd.Series:
    replies = run.lazy_replies.held
    return replies.get("failure", replies["status"])[replies["status"] == FAILED]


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


class Job:
    """`on_change` is called from the worker, a few times a second and when it ends.

    Attributes:
        state: "ready", "running", "stopping", "stopped", "finished" or "failed". It is "finished" only when every
            question has an answer or the precision is reached, and "stopped" after any other end without an error.
        lap: how often it has been started.
        at_limit: whether it last ended because it had its number of batches.
        rate: questions a second since the last start.
        intervals: under `precision`, the number of questions and the interval's bounds at points along the way.
    """

    def __init__(
        self, runner: Validation, batch_size: int | None, batches: int | None, on_change: Callable[[], None]
    ) -> None:
        self.runner, self.batches = runner, batches
        self.batch_size = choose_batch_size(runner.model, batch_size, batches)
        self.state, self.lap, self.rate, self.at_limit = "ready", 0, 0.0, False
        self.error: BaseException | None = None
        self.intervals: list[tuple[int, float, float]] = []
        self._on_change = on_change
        self._lock, self._idle, self._stop = threading.Lock(), threading.Event(), threading.Event()
        self._idle.set()

    @property
    def busy(self) -> bool:
        return self.state in ("running", "stopping")

    @property
    def traffic(self) -> dict[str, Any] | None:
        """A served model's requests, retries, failures and tokens so far, and its last error."""
        return self.runner.traffic

    def start(self, batch_size: int, batches: int | None, *, resume: bool = False, overwrite: bool = False) -> None:
        """After a refusal, `resume` keeps the answers all the same, and `overwrite` starts again."""
        with self._lock:
            if not self._idle.is_set():
                return
            self.batch_size, self.batches = choose_batch_size(self.runner.model, batch_size, batches), batches
            self.state, self.lap, self.error, self.rate, self.at_limit = "running", self.lap + 1, None, 0.0, False
            self.runner.decide(resume=resume, overwrite=overwrite)
            self.intervals = [] if overwrite else self.intervals
            self._idle.clear()
            self._stop.clear()
        threading.Thread(target=self._work, name="vqakit job", daemon=True).start()
        self._on_change()

    def cancel(self, lap: int | None = None) -> None:
        """With `lap`, only if the job has not been started again since."""
        with self._lock:
            if self.state == "running" and lap in (None, self.lap):
                self.state = "stopping"
                self._stop.set()
        self._on_change()

    def wait(self, timeout: float | None = None) -> bool:
        return self._idle.wait(timeout)

    def result(self, timeout: float | None = None) -> Run:
        try:
            ended = self.wait(timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise
        if not ended:
            raise TimeoutError(f"The validation is still running after {timeout} seconds")
        if self.state == "ready":
            raise InputError("The validation has not been started. Press Start, or call start().")
        if self.error is not None:
            raise self.error
        return self.runner.run()

    def _work(self) -> None:
        try:
            outcome = self._validate()
        except BaseException as error:  # a thread's traceback would land under whichever cell ran last
            outcome, self.error = "failed", error
        with self._lock:
            self.state = outcome
            try:
                self._on_change()
            finally:
                self._idle.set()

    def _validate(self) -> str:
        runner = self.runner
        with closing(runner.steps(self.batch_size, self.batches, self._stop)) as steps:
            before, began, due = next(steps), time.monotonic(), 0.0
            self._on_change()
            for answered in steps:
                now = time.monotonic()
                self.rate = (answered - before) / max(now - began, 1e-9)
                if not self.intervals or answered >= self.intervals[-1][0] * _GROWTH_BETWEEN_INTERVALS:
                    self._note_interval(answered)
                if self._stop.is_set() and answered < len(runner.data):
                    break
                if now > due:
                    self._on_change()
                    due = now + max(_REPORT_SECONDS, _WORK_FOR_EACH_REPORT * (time.monotonic() - now))
        rows = runner.rows
        interrupted = self._stop.is_set() and len(rows) < len(runner.data)
        self._note_interval(len(rows))
        self.at_limit = not interrupted and self.batches is not None and rows["batch"].nunique() >= self.batches
        if len(rows) == len(runner.data) and not runner.failed:
            return "finished"
        precise = runner.precision is not None and not (interrupted or self.at_limit or runner.failed)
        return "finished" if precise else "stopped"

    def _note_interval(self, answered: int) -> None:
        if self.runner.precision is not None:
            _, low, high = self.runner.interval()
            if math.isfinite(low + high):
                self.intervals = [*(point for point in self.intervals if point[0] < answered), (answered, low, high)]
