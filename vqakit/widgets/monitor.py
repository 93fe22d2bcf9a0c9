"""`vk.monitor`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.display import failure_text, percent, without_locations
from vqakit.engine.options import Options
from vqakit.engine.resume import ResumeRefusedError
from vqakit.engine.validate import Job
from vqakit.engine.validation import Validation
from vqakit.errors import InputError, counted
from vqakit.io.files import AnyPath
from vqakit.models.stages import READ_AHEAD_BYTES
from vqakit.runs.caveats import Caveats, as_text, labelled
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.groups import batch_table
from vqakit.runs.run import Run
from vqakit.runs.spending import Prices, spending_text
from vqakit.scoring.protocol import Extract
from vqakit.views.questions import shortened
from vqakit.widgets import busy_kernel, mending
from vqakit.widgets.above import AboveBrowser
from vqakit.widgets.browser import Browser
from vqakit.widgets.front_end import FrontEnd, Still, plain_facts, when_cell_runs_again
from vqakit.widgets.page import describe_batches
from vqakit.widgets.session import Session

if TYPE_CHECKING:
    from vqakit.models.batch import Batch
    from vqakit.models.devices import AnyDevice

_SECONDS_BETWEEN_STILLS = 20
_SECONDS_BETWEEN_SNAPSHOTS = 1.5
_WORK_FOR_EACH_SNAPSHOT = 10
_TRAFFIC = {
    "requests": "requests", "retries": "retries", "failures": "failed requests", "prompt_tokens": "prompt tokens",
    "reply_tokens": "reply tokens",
}  # fmt: skip


class Monitor(AboveBrowser):
    """Made by `vk.monitor`."""

    _kind = "monitor"

    def __init__(self, runner: Validation, batch_size: int | None, batches: int | None, prices: Prices | None) -> None:
        super().__init__()
        self._prices = prices
        self._runner, self._job = runner, Job(runner, batch_size, batches, self._show)
        self._refusal, self._versions, self._still_due = "", count(), time.monotonic() + _SECONDS_BETWEEN_STILLS
        self._snapshot: tuple[int, int, bool] | None = None
        self._snapshot_due = 0.0
        self._at_rest: tuple[int, Run | None] = 0, None
        self._failed_before = mending.failed_job_like(runner)
        when_cell_runs_again(self._cell_runs_again)

    def __repr__(self) -> str:
        return f"<Monitor of {self._runner.name} on {counted(len(self._runner.data), 'question')}>"

    @property
    def state(self) -> str:
        """One of "ready", "running", "stopping", "stopped", "finished" and "failed"."""
        return self._job.state

    @property
    def run(self) -> Run:
        """The questions answered so far, without waiting; also after a failure."""
        return self._runner.run()

    @property
    def browser(self) -> Browser | None:
        """Shows the batch that was last clicked, and follows the job; None before the first click."""
        if self._browser_is_behind(len(self._runner.rows)):
            self._update_browser()
        return self._browser

    def start(self, *, model: Any = None, resume: bool = False, overwrite: bool = False) -> None:
        """Start, or resume after a stop.

        Args:
            model: go on with this model, such as a function that you have mended, and keep the answers so far.
            resume: keep the answers so far, although the model seems to have changed.
            overwrite: discard them, and start again.
        """
        if model is not None:
            self._go_on(model, self._runner)
        keeps = resume or (model is not None and not overwrite)
        self._job.start(self._job.batch_size, self._job.batches, resume=keeps, overwrite=overwrite)

    def _go_on(self, model: Any, earlier: Validation) -> None:
        """Make this a job of `model` that has the answers of `earlier`."""
        options = replace(self._runner.options, overwrite=False)
        runner = Validation(model, self._runner.data, options)
        self._job.cancel()
        self._job.wait()
        runner.take_over(earlier)
        self._runner = self._job.runner = runner
        self._failed_before = None

    def _cell_runs_again(self) -> None:
        self.close()
        if self._earlier_answers(len(self._runner.rows)) and self._failed_before is not None:
            mending.keep_failed_job(self._failed_before)
        elif self.state == "failed":
            mending.keep_failed_job(self._runner)

    def cancel(self) -> None:
        """Stop after the batch in hand, without waiting for a server. Finished batches are kept."""
        self._job.cancel()

    def result(self, timeout: float | None = None) -> Run:
        """Wait for the end or a stop, and give the Run. An exception in the worker is raised here."""
        try:
            ended = busy_kernel.wait_answering_widgets(self._job.wait, timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise
        if not ended:
            raise TimeoutError(f"The validation is still running after {timeout} seconds")
        return self._job.result()

    def widget(self) -> FrontEnd:
        widget = super().widget()
        busy_kernel.listen_for_stop(widget.model_id, self._job.cancel)
        return widget

    def close(self) -> None:
        """Stop, and remove every widget that shows this."""
        self.cancel()
        self._job.wait()
        super().close()

    def _free(self, widget: FrontEnd) -> None:
        busy_kernel.stop_listening(widget.names["widget"])
        super()._free(widget)

    def _still(self) -> Still:
        from vqakit import plots
        from vqakit.plots.canvas import as_png

        progress, table = self._above(), batch_table(self._runner.rows)
        facts = progress["figures"] | {"caveats": as_text(progress["caveats"]), "price": progress["spending"]}
        facts["problem"] = without_locations(progress["problem"])
        drawable = len(table) and table[["cost", "error"]].notna().any(axis=None)
        still = Still(
            plain_facts(f"{progress['title']}: {progress['status']}", facts),
            None,
            lambda: as_png(plots.batches, table, dpi=90) if drawable else None,
        )
        return self._with_browser(still)

    def _receive(self, action: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        if action not in ("start", "stop", "open", "progress", "mended", "earlier"):
            # What can wait for a pause must not slow the job.
            return None if action == "rest" and self._job.busy else super()._receive(action, arguments)
        try:
            if action != "progress":
                self._refusal = ""
            if action == "start":
                self._job.start(**arguments)
            elif action == "mended" and (model := mending.redefined(self._runner.model)):
                self._go_on(model, self._runner)
                self._job.start(**arguments, resume=True)
            elif action == "earlier" and self._failed_before is not None:
                self._go_on(self._runner.model, self._failed_before)
                self._job.start(**arguments, resume=True)
            elif action == "stop":
                self._job.cancel(**arguments)
            elif action == "open":
                self._update_browser().filter(batch=range(arguments["first"], arguments["last"] + 1))
            elif self._browser_is_behind(len(self._runner.rows)) and self._snapshot_is_due():
                self._update_browser()
        except (InputError, OSError) as error:
            self._refusal = str(error)
        # What a thread has set may never have reached the page, and setting it again would send nothing.
        with self._showing:
            self._send(above=(progress := self._above()))
        return {"progress": progress}

    def _browser_is_behind(self, done: int) -> bool:
        return self._snapshot not in (None, (done, self._job.lap, self._job.busy))

    def _snapshot_is_due(self) -> bool:
        return not self._job.busy or time.monotonic() > self._snapshot_due

    def _update_browser(self) -> Browser:
        began, snapshot = time.monotonic(), (len(self._runner.rows), self._job.lap, self._job.busy)
        if self._browser is None:
            self._browser = self._open(Session(self.run, under_monitor=True))
        elif snapshot != self._snapshot:
            self._browser._session.adopt(self.run)
        self._snapshot, self._browser._session.model = snapshot, None if snapshot[2] else self._runner.model
        self._browser._show()
        self._snapshot_due = began + max(
            _SECONDS_BETWEEN_SNAPSHOTS, _WORK_FOR_EACH_SNAPSHOT * (time.monotonic() - began)
        )
        return self._browser

    def _show(self) -> None:
        with self._showing:
            if not self._widgets:
                return
            self._send(above=self._above())
            if not self._job.busy or time.monotonic() > self._still_due:
                self._redraw_still()
                self._still_due = time.monotonic() + _SECONDS_BETWEEN_STILLS

    def _above(self) -> dict[str, Any]:
        job, runner = self._job, self._runner
        state, rows = job.state, runner.rows
        done, total = len(rows), len(runner.data)
        # The bar of a running job shows the way to its next stop; at rest it shows what is left of the whole.
        planned = max(runner.planned, done) if job.busy or (runner.precision and state == "finished") else total
        estimated = state == "finished" and done < total
        refused = isinstance(job.error, ResumeRefusedError)
        return {
            "version": next(self._versions),
            "title": runner.name,
            "state": state,
            "status": "precision reached" if estimated else state,
            "lap": job.lap,
            "overtake": busy_kernel.MESSAGE_TYPE if busy_kernel.can_overtake() else None,
            "batch_size": job.batch_size,
            "batch_limit": job.batches and int(job.batches),
            "at_limit": job.at_limit,
            "done": done,
            "planned": planned,
            "rate": job.rate,
            "seconds_left": (planned - done) / job.rate if state == "running" and job.rate else None,
            "figures": self._figures(rows, total if runner.precision else planned),
            "caveats": self._caveats(done, total) if done else {},
            "spending": self._spending(done, planned - done),
            "precision": runner.precision,
            "intervals": [[size, round(low, 4), round(high, 4)] for size, low, high in job.intervals],
            "batches": describe_batches(batch_table(rows)),
            "advice": self._advice(state, total - done),
            "setback": self._setback(),
            "problem": self._refusal or self._failure(done),
            "refused": refused,
            "mended": state == "failed" and mending.redefined(runner.model) is not None,
            "earlier": self._earlier_answers(done),
            "stored": runner.folder is not None,
            "may_insist": refused and getattr(job.error, "on_users_word", False),
            "browser_behind": self._browser_is_behind(done),
        }

    def _earlier_answers(self, done: int) -> int:
        """How many the job that failed in this cell had, while taking them would still save work."""
        count = 0 if self._failed_before is None else len(self._failed_before.rows)
        return count if count > done else 0

    def _figures(self, rows: pd.DataFrame, planned: int) -> dict[str, str | None]:
        runner = self._runner
        accuracy = rows["score"].mean()
        figures: dict[str, str | None] = {"questions": f"{len(rows):,} of {planned:,}"}
        figures |= {name: f"{size:,}" for name, size in (("reused", runner.reused), ("failed", runner.failed)) if size}
        interval = {}
        if runner.precision is not None:
            accuracy, low, high = runner.interval()
            width = f"±{100 * max(accuracy - low, high - accuracy):.2f}" if np.isfinite(accuracy) else None
            interval = {f"points; stops at ±{100 * runner.precision:g}": width}
        if not np.isnan(accuracy):
            figures[f"accuracy ({runner.protocol} protocol)"] = percent(accuracy)
        figures |= interval | ({"cost": f"{rows['cost'].mean():.3f}"} if rows["cost"].count() else {})
        traffic = self._job.traffic or {}
        return figures | {label: f"{traffic[name]:,}" for name, label in _TRAFFIC.items() if traffic.get(name)}

    def _run_at_rest(self) -> Run | None:
        """Making the Run takes too long for every report of a running job."""
        if self._job.busy or not self._runner.begun:
            return None
        if self._at_rest[0] != self._job.lap:
            self._at_rest = self._job.lap, None
            with suppress(Exception):  # the user's own grading may be what failed, and that is shown already
                self._at_rest = self._job.lap, self.run
        return self._at_rest[1]

    def _caveats(self, done: int, total: int) -> Caveats:
        if (run := self._run_at_rest()) is not None:
            return labelled(run.caveats, run.condition)
        caveats = {"incomplete": f"{done:,} of {counted(total, 'question')} answered"}
        if condition := self._runner.data.condition:
            caveats[condition] = f"asked under {condition}"
        return caveats

    def _spending(self, done: int, left: int) -> str:
        """A server's counts are this job's own. Another model's tokens are known only from its replies."""
        prices = self._prices
        asked = done - self._runner.reused
        if prices is None or asked <= 0:
            return ""
        if traffic := self._job.traffic:
            spent = prices.of(pd.DataFrame([traffic])) if traffic["prompt_tokens"] else np.nan
            text = spending_text(spent, spent / asked * left)
        elif (run := self._run_at_rest()) is not None:
            text = prices.spending(run.lazy_replies.held, left)
        else:
            return ""
        return f"{text[0].upper()}{text[1:]}."

    def _advice(self, state: str, left: int) -> str:
        if state == "stopped" and self._job.at_limit:
            return (
                f"That is the batches asked for, with {counted(left, 'question')} left. Raise their number to resume."
            )
        if state == "stopped" and self._runner.failed:
            return f"{counted(self._runner.failed, 'request')} failed. Resume asks again."
        return ""

    def _setback(self) -> str:
        traffic = self._job.traffic
        if not (traffic and traffic["retries"] + traffic["failures"]):
            return ""
        return f"The last error from the server: {shortened(str(traffic['last_error']))}"

    def _failure(self, done: int) -> str:
        if (error := self._job.error) is None:
            return ""
        if isinstance(error, ResumeRefusedError):
            # Its advice is to make another call, which would lose answers that are in no folder.
            insist = "Resume anyway keeps the answers so far beside the new ones. " if error.on_users_word else ""
            return f"{error.reason}\n{insist}Start again discards them."
        kept = f"\nThe {counted(done, 'answer')} so far are kept, in this monitor's .run." if done else ""
        return failure_text(error).rstrip() + kept


def monitor(
    model: Any,
    data: Dataset,
    *,
    start: bool = True,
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
    name: str | None = None,
    seed: int | None = None,
    step: int | None = None,
    device: AnyDevice = None,
    backbone: Any = None,
    prices: tuple[float, float] | None = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
) -> Monitor:
    """Validate on a worker thread, with a live plot. End a cell with the result to show it.

    The options are those of `vk.validate`; `progress` has no effect, as the widget has its own bar. The job ends
    early when you press Stop, call `cancel`, interrupt `result`, or run the cell again.

    Args:
        prices: of a million tokens in and out, to show what has been spent and what is to go.
    """
    options = Options(
        inputs=inputs, prepare=prepare, workers=workers, keep=keep, protocol=protocol, extract=extract, name=name,
        seed=seed, step=step, precision=precision, device=device, backbone=backbone, out=out, overwrite=overwrite,
        resume=resume, read_ahead=read_ahead,
    )  # fmt: skip
    shown = Monitor(
        Validation(model, data, options), batch_size, batches, None if prices is None else Prices.checked(prices)
    )
    if start:
        shown.start()
    return shown
