"""One model on one data set: it joins the stages, and knows what is done, what remains, and the Run so far."""

import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.forward import Asking, Forward, Plan
from vqakit.engine.planning import RandomRounds, Tally, accuracy_interval, plan_batches
from vqakit.engine.ranks import Ranks
from vqakit.engine.resume import differences, incompatibilities, resumed_header, served_names
from vqakit.errors import InputError
from vqakit.io.files import AnyPath
from vqakit.models.batch import Model
from vqakit.models.identity import describe_model, modules_of, name_of
from vqakit.models.served.model import ServedModel
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.measures import totals_to_store
from vqakit.runs.rows import questions_of
from vqakit.runs.run import Run
from vqakit.runs.setup import checked_number
from vqakit.runs.source import DataSource, record_of, resumable
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.header import HEADER_NAME, Header
from vqakit.runs.store.recorder import Recorder
from vqakit.runs.store.replies import Answered, reply_table
from vqakit.runs.store.stored_run import Tables
from vqakit.runs.units import Units
from vqakit.runs.views import part_of
from vqakit.scoring.protocol import Extract, require_fit


@dataclass(frozen=True, kw_only=True)
class Options(Asking):
    """The options of `vk.validate` that hold for the whole of a validation.

    Attributes:
        at_least: under `precision`, the fewest questions to ask.
        same_job: whether the caller made the folder's replies just now, with this very model.
    """

    protocol: AnyProtocol | None = None
    extract: Extract | None = None
    name: str | None = None
    precision: float | None = None
    out: AnyPath | None = None
    overwrite: bool = False
    resume: bool = False
    distributed: bool = False
    at_least: int = 0
    same_job: bool = False


class Validation:
    """`steps` may be stopped and called again, and resumes where it was.

    Args:
        once: `steps` will be called only once, so without a folder nothing need be kept for resuming.

    Attributes:
        planned: how many questions this process expects to have seen asked when the current `steps` ends.
        reused: how many answers the folder held before this job.
        begun: whether there is a Run yet.
    """

    def __init__(self, model: Model, data: Dataset, options: Options, *, once: bool = False) -> None:
        require_dataset(data, "vk.validate(model, data)")
        if not len(data):
            raise InputError("The data set has no questions to validate on")
        if options.overwrite and options.resume:
            raise InputError("overwrite=True starts again and resume=True keeps the stored answers; pass only one")
        options = replace(options, seed=checked_number("seed", options.seed), step=checked_number("step", options.step))
        self.model, self.data, self.options, self.precision = model, data, options, options.precision
        self._questions = questions_of(data)
        self._forward = Forward(model, data, self._questions.references, options)
        self._chat = bool(getattr(model, "writes_replies", False))
        self._grader = Grader.default(data, options.extract, raw=self._chat)
        if options.protocol is not None:
            self._grader = Grader.choose(options.protocol, options.extract)
        require_fit(self._grader.rule, self._questions)
        self._units = Units(self._questions.rows, data.definition.unit if data.definition else None)
        self._rounds = None if options.precision is None else self._random_rounds(options.precision)
        self.ranks = Ranks.join() if options.distributed else Ranks()
        folder = None if options.out is None else Path(options.out).expanduser().absolute()
        self._recorder = Recorder(self._questions, folder, overwrite=options.overwrite and folder is not None)
        self._word = "resume" if options.resume else "same job" if options.same_job else None
        self._resumable = folder is not None or not once
        self._tally, self._any_served_model = Tally(len(data)), False
        self._finished: Tables | None = None
        self.name, self.planned, self.reused, self.begun = options.name or name_of(model), len(data), 0, False
        if not once:
            self._show_stored()

    @property
    def folder(self) -> Path | None:
        return self._recorder.folder

    @property
    def protocol(self) -> str:
        return self._grader.rule.name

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
        return accuracy_interval(scores[done], self._forward.batcher.clusters[done])

    def steps(
        self, batch_size: int, batches: int | None, stop: threading.Event | None = None
    ) -> Generator[int, None, None]:
        """Yield the number of questions done: once at the start, and after each batch. `stop` ends a server's wait."""
        header, stop = self._describe(), stop or threading.Event()
        self._refuse_unlike_ranks(header, batch_size, batches)
        with ExitStack() as held:
            if isinstance(self.model, ServedModel):
                held.enter_context(self.model.job())
            self._take_up(header, batch_size, batches, stop, held)
            plans = self._plans(batch_size, batches)
            plan, self.begun = next(plans, None), True
            yield self._tally.count
            while plan is not None and not stop.is_set():
                mine: list[Answered] = []
                keep = partial(self._keep, mine=mine)
                with closing(self._forward.ask(plan, keep, digests=self._resumable, stop=stop)) as asking:
                    yield from (self._tally.count for _ in asking)
                self._recorder.flush()
                self._meet_other_ranks(mine)
                plan = next(plans, None)

    def decide(self, *, resume: bool = False, overwrite: bool = False) -> None:
        """The user's word for the next `steps`, after a refusal."""
        if resume or overwrite:
            self._word, self._recorder.overwrite = "resume" if resume else None, overwrite

    def run(self) -> Run:
        """The questions answered so far."""
        stored = self._finished or self._recorder.tables()
        run = self._run_of(stored or self._recorder.in_memory(self._describe(), []), stored is not None)
        if self._rounds and len(sample := self._rounds.sample(self._tally.batch >= 0)) < len(run):
            # The folder also holds answers that were not drawn at random, and they would bias the estimate.
            run = part_of(run, np.isin(run.kept.positions, sample), precision=self.precision)
        if not run.journals.notes_seen:
            run.tags.read_notes()
        run.reused = min(self.reused, len(run))
        return run

    def run_in_spite_of_grading(self) -> Run:
        """After a failure. If it is the user's own grading that fails, the replies come under a plain protocol."""
        try:
            return self.run()
        except Exception:
            default = Grader.default(self.data, raw=self._chat)
            self._grader = Grader.choose("normalised") if default.is_users else default
            return self.run()

    @property
    def _default_protocol(self) -> str | None:
        return ("raw" if self._chat else "submission") if self.options.protocol is None else None

    def _describe(self) -> Header:
        """The model as it is now, which may not be as it was when the cell was run."""
        options, record = self.options, record_of(self.data, self._questions, asked=True)
        inputs = {"inputs": " ".join(np.atleast_1d(options.inputs))} if options.inputs else {}
        header = Header(
            name=options.name,
            model=describe_model(self.model) | inputs,
            seed=options.seed,
            step=options.step,
            chat=self._chat,
            protocol=self.protocol,
            default_protocol=self._default_protocol,
            grading=self._grader.details,
            data=resumable(record, self.data) if self._resumable or self.ranks.size > 1 else record,
            keep=self._forward.keep,
            answers=self._forward.batcher.answers,
        )
        if torch := sys.modules.get("torch"):
            header.versions["torch"] = str(torch.__version__)
        return header

    def _take_up(
        self, header: Header, batch_size: int, batches: int | None, stop: threading.Event, held: ExitStack
    ) -> None:
        """Rank 0 checks the stored replies and claims the folder. A refusal leaves it untouched."""

        def check() -> tuple[Header, pd.DataFrame, np.ndarray, bool]:
            if (stored := self._recorder.earlier()) is None:
                self._forward.check_sees_images(stop)
                self._forward.interpreter.probabilities = None
                return self._recorder.begin(header, None, held), reply_table({}, 0), np.empty(0, int), True
            where = str(self.folder or "This job")
            current = resumed_header(
                stored, header, self._forward, self._questions, where=where, word=self._word, batch_size=batch_size
            )
            self._start_from(stored.replies, stored.kept.positions)
            writing = next(self._plans(batch_size, batches), None) is not None
            if any(given is not None for given in (self.options.protocol, self.options.extract, self.options.name)):
                writing |= any(
                    getattr(stored.header, key) != getattr(current, key) for key in ("protocol", "grading", "name")
                )
            current = self._recorder.begin(current, stored, held) if writing else current
            return current, stored.replies, stored.kept.positions, writing

        header, replies, positions, writing = self.ranks.from_first(check)
        if self.folder and not all(self.ranks.gather((self.folder / HEADER_NAME).exists())):
            raise InputError(f"Not every rank sees {self.folder}. The folder must be shared between the machines.")
        self._start_from(replies, positions)
        self._forward.interpreter.probabilities, self._finished = header.probabilities, None
        self._any_served_model, self._word = self._word == "resume", "same job"
        if writing:
            held.callback(self._close)
            self._recorder.attach(header, held)
        self.reused = min(self.reused, self._tally.count) if self.begun else self._tally.count

    def _start_from(self, replies: pd.DataFrame, positions: np.ndarray) -> None:
        tally = Tally(len(self.data))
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
        tally, order, tried = self._tally, self._forward.batcher.order, np.zeros(len(self.data), dtype=bool)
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
        self._note_model(answered)
        self._recorder.add(answered)
        self._tally.add(answered)
        if self.ranks.size > 1:
            mine.append(Answered(answered.number, answered.positions, answered.columns) if self.folder else answered)

    def _note_model(self, answered: Answered) -> None:
        """Record what only a reply shows. One from another model than the run's is not kept."""
        header = self._recorder.header
        assert header is not None
        changes: dict[str, Any] = {"probabilities": self._forward.interpreter.probabilities}
        if "prompt" in answered.columns:
            changes["prompt"] = self._forward.batcher.prompt
        changes |= served_names(header, answered.columns.get("served_model", ()), self._any_served_model)
        if not self._tally.count and "weights" not in header.model and modules_of(self.model):
            changes["model"] = header.model | describe_model(self.model)  # lazy layers have their weights only now
        if any(getattr(header, name) != value for name, value in changes.items()):
            self._recorder.update(store=not self.ranks.rank, **changes)

    def _meet_other_ranks(self, mine: list[Answered]) -> None:
        """Reached only when all went well: a failed rank must not wait for the others."""
        for rank, theirs in enumerate(self.ranks.gather(mine)):
            for answered in theirs if rank != self.ranks.rank else ():
                self._note_model(answered)
                self._tally.add(answered)
                if self.folder is None:
                    self._recorder.add(answered)

    def _close(self) -> None:
        asked = self._tally.batch >= 0
        fair = self._rounds is not None and len(self._rounds.sample(asked)) == asked.sum()
        self._recorder.update(store=False, precision=self.precision if fair else None)

        def grade(tables: Tables) -> Tables:
            run = self._run_of(tables, stored=True)
            return replace(tables, header=run.header.replace(totals=totals_to_store(run)), grades=run.grades)

        if self.ranks.rank == 0:
            self._finished = self._recorder.finish(grade)

    def _run_of(self, tables: Tables, stored: bool) -> Run:
        """Stored grades serve only under the same built-in protocol, and never those of a review."""
        header = tables.header
        same = (header.protocol, header.grading) == (self.protocol, self._grader.details)
        if tables is not self._finished and (not same or self._grader.details or header.reviewed is not None):
            header = header.replace(reviewed=None, default_protocol=self._default_protocol)
            tables = replace(tables, grades=None, header=header)
        return Run(
            **vars(replace(tables, header=tables.header.replace(review_apart=False, totals={}))),
            grader=self._grader,
            source=DataSource(self.data, header.data),
            journals=self._recorder.journals(tables.questions),
            folder=Folder(self.folder) if stored and self.folder else None,
        )

    def _grade(self, replies: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
        return self._grader.grade(self._questions.take(positions), replies, chat=self._chat)["score"].to_numpy()

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        done, scores = self._tally.scores(self._grade)
        return done, self._units.reduce(scores)

    def _random_rounds(self, precision: float) -> RandomRounds:
        rounds = RandomRounds(
            self._forward.batcher.order, self._forward.batcher.clusters, precision, at_least=self.options.at_least
        )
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
            if its_sizes != sizes:
                found.append("batch_size, batches or precision")
            if found:
                raise InputError(
                    f"Ranks 0 and {rank} differ in: {'; '.join(found)}. Every rank must make the same call, "
                    "or pass distributed=False to work alone."
                )
