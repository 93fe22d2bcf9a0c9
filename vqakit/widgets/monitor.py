"""`vk.monitor`."""

import threading
from collections.abc import Sequence
from typing import Any

from vqakit import plots
from vqakit.data.dataset import Dataset
from vqakit.display import failure_text, percent
from vqakit.engine.job import Job
from vqakit.engine.runner import Runner
from vqakit.errors import InputError, counted
from vqakit.io.files import AnyPath
from vqakit.models.devices import AnyDevice
from vqakit.plots.canvas import as_png
from vqakit.runs.batches import batch_table
from vqakit.runs.run import Run
from vqakit.widgets.browser import Browser
from vqakit.widgets.front_end import Shown, when_cell_runs_again
from vqakit.widgets.panes import describe_batches
from vqakit.widgets.picture import draw_cards


class Monitor(Shown):
    """Made by `vk.monitor`.

    Attributes:
        browser: shows the batch that was last clicked; None before that.
    """

    def __init__(self, validation: Runner, batch_size: int | None, batches: int | None) -> None:
        super().__init__()
        self._validation = validation
        self._job = Job(validation, batch_size, batches, self._show)
        self._showing = threading.RLock()
        self._refusal = ""
        self.browser: Browser | None = None
        when_cell_runs_again(self.close)

    def __repr__(self) -> str:
        return f"<Monitor of {self._validation.name} on {counted(len(self._validation.data), 'question')}>"

    @property
    def state(self) -> str:
        """One of "ready", "running", "stopping", "stopped", "finished" and "failed"."""
        return self._job.state

    def start(self) -> None:
        """Start, or go on after a stop."""
        self._job.start(self._job.batch_size, self._job.batches)

    def cancel(self) -> None:
        """Stop after the batch in hand. Finished batches are kept."""
        self._job.cancel()

    def result(self, timeout: float | None = None) -> Run:
        """Wait for the end or a stop, and give the Run. An exception in the worker is raised here."""
        return self._job.result(timeout)

    def close(self) -> None:
        """Stop, and remove every widget that shows this."""
        self.cancel()
        self._job.wait()
        super().close()

    def _traits(self) -> dict[str, Any]:
        return {"progress": self._progress()} | ({} if self.browser is None else self.browser._traits())

    def _picture(self) -> bytes:
        table = batch_table(self._validation.rows)
        if len(table) and table[["cost", "error"]].notna().any(axis=None):
            return as_png(plots.batches, table, dpi=90)
        return draw_cards(f"{repr(self)[1:-1]}. Run this cell to see it live.", [])

    def _receive(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        self._refusal = ""
        try:
            if message["action"] == "start":
                self._job.start(message["batch_size"], message["batches"])
            elif message["action"] == "stop":
                self.cancel()
            elif message["action"] == "open":
                self.browser = Browser(
                    self._validation.run(), None if self.state == "running" else self._validation.model
                )
                self.browser.filter(batch=range(message["first"], message["last"] + 1))
                # It draws on this monitor's widgets, below the plot.
                self.browser._widgets = self._widgets
                self._send(**self.browser._traits())
            elif self.browser is not None:
                self.browser._receive(message, buffers)
        except (InputError, OSError) as error:
            self._refusal = str(error)
            self._show()

    def _show(self) -> None:
        # The worker and the kernel both report, and an older state must not arrive last.
        with self._showing:
            if self._widgets:
                self._send(progress=self._progress())

    def _progress(self) -> dict[str, Any]:
        job, validation = self._job, self._validation
        state, rows = job.state, validation.rows
        left = (validation.planned - len(rows)) / job.rate if state == "running" and job.rate else None
        scored = rows["score"].count() > 0
        return {
            "title": validation.name,
            "state": state,
            "batch_size": job.batch_size,
            "batch_limit": job.batches and int(job.batches),
            "done": len(rows),
            "planned": validation.planned,
            "total": len(validation.data),
            "rate": job.rate,
            "seconds_left": left,
            "accuracy": percent(rows["score"].mean()) if scored else None,
            "protocol": validation.protocol,
            "cost": f"{rows['cost'].mean():.3f}" if rows["cost"].count() else None,
            "batches": describe_batches(batch_table(rows)),
            "problem": self._refusal or (failure_text(job.error) if job.error else ""),
        }


def monitor(
    model: Any,
    data: Dataset,
    *,
    start: bool = True,
    batch_size: int | None = None,
    batches: int | None = None,
    inputs: str | Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    protocol: str | None = None,
    device: AnyDevice = None,
    out: AnyPath | None = None,
    progress: bool = True,
) -> Monitor:
    """Validate on a worker thread, with a live plot. End a cell with the result to show it.

    The options are those of `vk.validate`; `progress` has no effect, as the widget has its own bar. Running the cell
    again stops the earlier job. Interrupting the kernel does not: press Stop, or call `cancel`.
    """
    validation = Runner(model, data, inputs=inputs, keep=keep, protocol=protocol, device=device, out=out)
    shown = Monitor(validation, batch_size, batches)
    if start:
        shown.start()
    return shown
