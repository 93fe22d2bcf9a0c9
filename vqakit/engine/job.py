"""A validation on a worker thread, which can be stopped and taken up again."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from vqakit.engine.runner import Runner, choose_batch_size
from vqakit.errors import InputError
from vqakit.runs.run import Run

_REPORT_SECONDS = 0.25


class Job:
    """`on_change` is called from the worker, a few times a second and when it ends.

    Attributes:
        state: "ready", "running", "stopping", "stopped", "finished" or "failed".
        rate: questions a second since the last start.
    """

    def __init__(
        self, validation: Runner, batch_size: int | None, batches: int | None, on_change: Callable[[], None]
    ) -> None:
        self.validation, self.batches = validation, batches
        self.batch_size = choose_batch_size(validation.model, batch_size, batches)
        self.state, self.rate = "ready", 0.0
        self.error: BaseException | None = None
        self._on_change = on_change
        self._lock, self._idle = threading.Lock(), threading.Event()
        self._idle.set()

    def start(self, batch_size: int, batches: int | None) -> None:
        with self._lock:
            if not self._idle.is_set():
                return
            self.batch_size, self.batches = choose_batch_size(self.validation.model, batch_size, batches), batches
            self.state, self.error, self.rate = "running", None, 0.0
            self._idle.clear()
        self._on_change()
        threading.Thread(target=self._work, name="vqakit job", daemon=True).start()

    def cancel(self) -> None:
        with self._lock:
            if self.state == "running":
                self.state = "stopping"
        self._on_change()

    def wait(self, timeout: float | None = None) -> bool:
        return self._idle.wait(timeout)

    def result(self, timeout: float | None = None) -> Run:
        if not self.wait(timeout):
            raise TimeoutError(f"The validation is still running after {timeout} seconds")
        if self.state == "ready":
            raise InputError("The validation has not been started. Press Start, or call start().")
        if self.error is not None:
            raise self.error
        return self.validation.run()

    def _work(self) -> None:
        outcome = "finished"
        try:
            with closing(self.validation.steps(self.batch_size, self.batches)) as steps:
                before, began, reported = next(steps), time.monotonic(), 0.0
                for answered in steps:
                    now = time.monotonic()
                    self.rate = (answered - before) / max(now - began, 1e-9)
                    if self.state == "stopping" and answered < self.validation.planned:
                        outcome = "stopped"
                        break
                    if now - reported > _REPORT_SECONDS:
                        self._on_change()
                        reported = time.monotonic()
        except BaseException as error:  # a thread's traceback would land under whichever cell ran last
            outcome, self.error = "failed", error
        with self._lock:
            self.state = outcome
            try:
                self._on_change()
            finally:
                self._idle.set()
