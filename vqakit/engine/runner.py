"""One model on one data set: what is done, what remains, and the Run so far."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.asker import Asker, Plan
from vqakit.engine.description import describe, steady_arguments
from vqakit.engine.planning import RandomRounds, accuracy_interval, plan_batches
from vqakit.engine.ranks import Ranks
from vqakit.engine.resume import differences, go_on_from, incompatibilities
from vqakit.engine.tally import Tally
from vqakit.errors import InputError, counted, require_positive
from vqakit.io.files import AnyPath
from vqakit.models.batch import Model
from vqakit.models.identity import name_of
from vqakit.published.catalogue import benchmark_named
from vqakit.runs.fingerprint import fingerprint
from vqakit.runs.graded_run import GradedRun
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.measures import circular_scores
from vqakit.runs.recording import FolderRecorder, MemoryRecorder
from vqakit.runs.rows import questions_of
from vqakit.runs.run import Run
from vqakit.runs.source import DataSource
from vqakit.runs.store.contents import Contents
from vqakit.runs.store.data_record import DataRecord
from vqakit.runs.store.header import HEADER_NAME, Header
from vqakit.runs.store.replies import Answered, reply_table
from vqakit.scoring.grading import Extract, require_fit

if TYPE_CHECKING:
    from vqakit.models.devices import AnyDevice

DEFAULT_BATCH_SIZE = 128
_GRADING_FIELDS = ("protocol", "grading", "name")


def choose_batch_size(model: Any, batch_size: int | None, batches: int | None) -> int:
    if batch_size is None:
        asked = getattr(model, "batch_size", None)
        batch_size = min(asked, DEFAULT_BATCH_SIZE) if isinstance(asked, int) else DEFAULT_BATCH_SIZE
    require_positive("batch_size", batch_size)
    if batches is not None:
        require_positive("batches", batches)
    return int(batch_size)


class Runner:
    """`steps` may be stopped and called again, and goes on where it was. See `vk.validate` for the arguments.

    Args:
        once: `steps` will be called only once, so without a folder nothing need be kept for going on.

    Attributes:
        planned: how many questions this process expects to have seen asked when the current `steps` ends.
        reused: how many answers the folder held before this job.
        begun: whether there is a Run yet.
    """

    def __init__(
        self,
        model: Model,
        data: Dataset,
        *,
        inputs: str | Sequence[str] | None = None,
        keep: str | Sequence[str] = (),
        protocol: AnyProtocol | None = None,
        extract: Extract | None = None,
        name: str | None = None,
        precision: float | None = None,
        device: AnyDevice = None,
        out: AnyPath | None = None,
        overwrite: bool = False,
        resume: bool = False,
        distributed: bool = False,
        once: bool = False,
    ) -> None:
        require_dataset(data, "vk.validate(model, data)")
        if not len(data):
            raise InputError("The data set has no questions to validate on")
        if overwrite and resume:
            raise InputError("overwrite=True starts again and resume=True goes on; pass only one")
        self.model, self.data, self.precision = model, data, precision
        self._questions = questions_of(data)
        self._asker = Asker(model, data, self._questions.references, inputs=inputs, keep=keep, device=device)
        self._chat = bool(getattr(model, "writes_replies", False))
        self._default = ("submission", "raw")[self._chat] if protocol is None else None
        self._grader = Grader.choose(data.default_protocols[self._chat] if protocol is None else protocol, extract)
        require_fit(self._grader.rule, self._questions)
        self._given_name, self.name, self.protocol = name, name or name_of(model), self._grader.rule.name
        self._rounds = None if precision is None else self._random_rounds(precision)
        self.ranks = Ranks.join() if distributed else Ranks()
        self._recorder = MemoryRecorder(self._questions)
        if out is not None:
            self._recorder = FolderRecorder(self._questions, Path(out).expanduser().absolute(), overwrite=overwrite)
        self._resume, self._resumable = resume, out is not None or not once
        self._store_grades = protocol is not None or extract is not None or name is not None
        self._tally = Tally(len(data), self._grade)
        self.planned, self.reused, self.begun = len(data), 0, False
        if not once:
            self._show_stored()

    @property
    def folder(self) -> Path | None:
        return self._recorder.folder

    @property
    def failed(self) -> int:
        """How many questions are without an answer because their request failed."""
        return int(self._tally.failed.sum())

    @property
    def rows(self) -> pd.DataFrame:
        """`batch`, `score` and `cost` of the questions answered so far. It is quick, and safe from any thread."""
        done, scores = self._scores()
        return pd.DataFrame(
            {"batch": self._tally.batch[done], "score": scores[done], "cost": self._tally.costs()[done]}
        )

    def interval(self) -> tuple[float, float, float]:
        """The accuracy so far and its 95% interval; under `precision`, those of the random sample alone."""
        done, scores = self._scores()
        if self._rounds:
            return self._rounds.interval(self._tally.batch >= 0, scores)
        return accuracy_interval(scores[done], self._asker.batcher.clusters[done])

    def steps(self, batch_size: int, batches: int | None) -> Generator[int, None, None]:
        """Yield the number of questions done: once at the start, and after each batch."""
        header = self._describe()
        self._refuse_unlike_ranks(header, batch_size, batches)
        with ExitStack() as held:
            self._take_up(header, batch_size, batches, held)
            plans = self._plans(batch_size, batches)
            plan = next(plans, None)
            self.begun = True
            yield self._tally.count
            while plan is not None:
                mine: list[Answered] = []
                with closing(self._asker.ask(plan, partial(self._keep, mine=mine), digests=self._resumable)) as asking:
                    for number, _ in enumerate(asking):
                        if not number:
                            self._note_model(store=True)
                        yield self._tally.count
                self._recorder.flush()
                # Reached only when all went well: a failed rank must not wait for the others.
                for rank, theirs in enumerate(self.ranks.gather(mine)):
                    for answered in theirs if rank != self.ranks.rank else ():
                        self._tally.add(answered)
                        self._recorder.add_from_other_rank(answered)
                plan = next(plans, None)

    def run(self) -> Run:
        """The questions answered so far."""
        graded, journals, folder = self._recorder.result(self._graded, self._describe)
        if self._rounds and len(sample := self._rounds.sample(self._tally.batch >= 0)) < len(graded.replies):
            # The folder also holds answers that were not drawn at random, and they would bias the estimate.
            graded = graded.selected(np.isin(graded.kept.positions, sample))
            graded.header, folder = graded.header.replace(selected=False, precision=self.precision), None
        run = Run(replace(graded), journals, DataSource(self.data), folder)
        if not journals.notes_seen:
            run.tags.read_notes()
        run.reused = min(self.reused, len(run))
        return run

    def run_in_spite_of_grading(self) -> Run:
        """After a failure. If it is the user's own grading that fails, the replies come under the default rule."""
        try:
            return self.run()
        except Exception:
            self._grader = Grader.choose(self.data.default_protocols[self._chat])
            self.protocol = self._grader.rule.name
            return self.run()

    def _describe(self) -> Header:
        record = DataRecord.of(self.data)
        record.columns = list(map(str, self._questions.rows.columns))
        if self._resumable or self.ranks.size > 1:
            record.fingerprint = fingerprint(self.data, self._questions.references)
        header = describe(self._asker, record, self._given_name)
        return header.replace(
            protocol=self.protocol, grading=self._grader.details, default_protocol=self._default, chat=self._chat
        )

    def _take_up(self, header: Header, batch_size: int, batches: int | None, held: ExitStack) -> None:
        """Rank 0 checks the stored replies and claims the folder. A refusal leaves it untouched."""

        def check() -> tuple[Header, pd.DataFrame, np.ndarray, bool]:
            stored, current = self._recorder.earlier(), header
            if stored is not None:
                where = str(self.folder or "This job")
                current = go_on_from(
                    stored,
                    header,
                    self._asker,
                    self._questions,
                    where=where,
                    vouched=self._resume,
                    batch_size=batch_size,
                )
            replies, positions = (
                (stored.replies, stored.kept.positions) if stored else (reply_table({}, 0), np.empty(0, int))
            )
            self._start_from(replies, positions)
            writing = stored is None or next(self._plans(batch_size, batches), None) is not None
            if stored is not None and self._store_grades:
                writing |= any(getattr(stored.header, name) != getattr(current, name) for name in _GRADING_FIELDS)
            return self._recorder.begin(current, stored, held) if writing else current, replies, positions, writing

        header, replies, positions, writing = self.ranks.from_first(check)
        if self.folder and not all(self.ranks.gather((self.folder / HEADER_NAME).exists())):
            raise InputError(f"Not every rank sees {self.folder}. The folder must be shared between the machines.")
        self._start_from(replies, positions)
        self._asker.interpreter.probabilities = header.probabilities
        if writing:
            held.callback(self._close)
            self._recorder.attach(header, held)
        if not self.begun:
            self.reused = self._tally.count
            if self.reused and self.folder and not self.ranks.rank:
                print(f"{counted(self.reused, 'answer')} reused from {self.folder.name}", file=sys.stderr)

    def _start_from(self, replies: pd.DataFrame, positions: np.ndarray) -> None:
        tally = Tally(len(self.data), self._grade)
        tally.start_from(replies, positions)
        self._tally = tally

    def _show_stored(self) -> None:
        """So that a monitor shows how far its folder is before it starts."""
        with suppress(InputError):
            stored = self._recorder.earlier()
            if stored and not (
                incompatibilities(stored.header, now := self._describe()) or differences(stored.header, now)
            ):
                self._start_from(stored.replies, stored.kept.positions)

    def _plans(self, batch_size: int, batches: int | None) -> Iterator[Plan]:
        """This rank's share of each round. Without `precision` there is one."""
        tally, order, tried = self._tally, self._asker.batcher.order, np.zeros(len(self.data), dtype=bool)
        self.planned = tally.count
        while True:
            if self._rounds:
                order, goal = self._rounds.next_round(tally.batch >= 0, self._scores()[1])
            plan = plan_batches(order[~tried[order]], tally, batch_size, batches)
            if not plan:
                self.planned = tally.count
                return
            tried[order] = True
            plan = plan[self.ranks.rank :: self.ranks.size]
            self.planned = tally.count + sum(len(positions) for _, positions in plan)
            self.planned += max(goal - len(order), 0) if self._rounds else 0
            yield plan

    def _keep(self, answered: Answered, mine: list[Answered]) -> None:
        self._recorder.add(answered)
        self._tally.add(answered)
        if self.ranks.size > 1:
            mine.append(Answered(answered.number, answered.positions, answered.columns) if self.folder else answered)

    def _note_model(self, *, store: bool) -> None:
        """What only running the model shows."""
        assert self._recorder.header is not None
        steady = steady_arguments(self._recorder.header, self._asker)
        self._recorder.update(
            store=store and not self.ranks.rank, arguments=steady, probabilities=self._asker.interpreter.probabilities
        )

    def _close(self) -> None:
        self._note_model(store=False)
        asked = self._tally.batch >= 0
        fair = self._rounds is not None and len(self._rounds.sample(asked)) == asked.sum()
        self._recorder.update(store=False, precision=self.precision if fair else None)
        if self.ranks.rank == 0:
            self._recorder.finish(self._graded)

    def _graded(self, contents: Contents) -> GradedRun:
        same = (contents.header.protocol, contents.header.grading) == (self.protocol, self._grader.details)
        if not same or self._grader.details or contents.header.reviewed is not None:
            contents = replace(
                contents, grades=None, header=contents.header.replace(reviewed=None, default_protocol=self._default)
            )
        return GradedRun.of(contents, self._grader)

    def _grade(self, replies: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
        return self._grader.grade(self._questions.take(positions), replies, chat=self._chat)["score"].to_numpy()

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        done, scores = self._tally.scores()
        benchmark = benchmark_named(self.data.benchmark)
        return done, circular_scores(self._questions.rows, scores) if benchmark and benchmark.circular else scores

    def _random_rounds(self, precision: float) -> RandomRounds:
        rounds = RandomRounds(self._asker.batcher.order, self._asker.batcher.clusters, precision)
        labelled = np.flatnonzero(self._questions.references.labelled)
        blanks = reply_table({"reply": ""}, len(labelled))
        if self._grader.rule.needs_references and not (len(labelled) and (self._grade(blanks, labelled) >= 0).any()):
            raise InputError(
                "precision= needs a score for each reply as it comes, and this data lacks references or needs a judge. "
                "Validate on data.sample(n) instead."
            )
        return rounds

    def _refuse_unlike_ranks(self, header: Header, batch_size: int, batches: int | None) -> None:
        (first, sizes), *others = self.ranks.gather((header, (batch_size, batches, self.precision)))
        for rank, (theirs, its_sizes) in enumerate(others, 1):
            found = incompatibilities(first, theirs) + differences(first, theirs)
            if found := found + ["batch_size, batches or precision"] * (its_sizes != sizes):
                raise InputError(
                    f"Ranks 0 and {rank} differ in: {'; '.join(found)}. Every rank must make the same call, "
                    "or pass distributed=False to work alone."
                )
