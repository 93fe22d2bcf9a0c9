"""A validation on a worker thread, which can be stopped and taken up again."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from vqakit.engine.validation import Validation, choose_batch_size
from vqakit.errors import InputError
from vqakit.models.served.model import ServedModel
from vqakit.runs.run import Run

_REPORT_SECONDS = 0.25
_WORK_FOR_EACH_REPORT = 10
_GROWTH_BETWEEN_INTERVALS = 1.05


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
        model = self.runner.model
        return model.traffic if isinstance(model, ServedModel) else None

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
