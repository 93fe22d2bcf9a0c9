"""One model on one data set: it plans, asks and records, and knows what is done and what remains."""

import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.asking import RequestMaker
from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.asker import Plan
from vqakit.engine.askers import asker_for
from vqakit.engine.describing import call_header, header_after, require_conditions_reach
from vqakit.engine.grading import Grading, is_stored_already
from vqakit.engine.options import Options
from vqakit.engine.planning import Tally, plan_batches, require_precision, rounds_for
from vqakit.engine.ranks import Ranks
from vqakit.engine.resume import Assurance, Resuming, incompatibilities, model_differences
from vqakit.errors import InputError
from vqakit.models.batch import Model
from vqakit.models.chat_model import ChatModel
from vqakit.models.identity import name_of
from vqakit.runs.rows import questions_of
from vqakit.runs.run import Run
from vqakit.runs.store.header import HEADER_NAME, Header
from vqakit.runs.store.recorder import Recorder
from vqakit.runs.store.replies import Answered, reply_table
from vqakit.runs.store.run_tables import Tables
from vqakit.scoring.shapes.scales import checked_scale


@dataclass(frozen=True)
class _Start:
    """What the first rank tells all of where a job begins. `writes` is false if the folder needs no change."""

    header: Header
    replies: pd.DataFrame
    positions: np.ndarray
    writes: bool = True


def _habit_of(model: Model) -> str | None:
    return model.coordinates if isinstance(model, ChatModel) else None


def _with_examples_on(scale: str | None, data: Dataset) -> Dataset:
    """A model follows its examples, so their boxes must be on the scale that its replies are read on."""
    if scale is None or data.examples is None:
        return data
    return replace(data, examples=replace(data.examples, scale=checked_scale(scale)))


def check_call(data: Dataset, options: Options) -> None:
    """Refuse whatever would fail with any model."""
    _require_questions(data)
    RequestMaker(data)
    require_precision(options.precision)
    Grading.of(data, options)


class Validation:
    """`steps` may be stopped and called again, and resumes where it was.

    Args:
        once: `steps` will be called only once, and nobody watches the scores meanwhile.
        progress: whether checking a folder's replies may show a bar.

    Attributes:
        planned: how many questions this process expects to have seen asked when the current `steps` ends.
        reused: how many answers the folder held before this job.
        begun: whether there is a Run yet.
    """

    def __init__(
        self, model: Model, data: Dataset, options: Options, *, once: bool = False, progress: bool = False
    ) -> None:
        _require_questions(data)
        data = _with_examples_on(options.coordinates or _habit_of(model), data)
        self.model = model
        self.data = data
        self.options = options
        self.precision = options.precision
        self.name = options.name or name_of(model)
        self.planned = len(data)
        self.reused = 0
        self.begun = False

        questions = questions_of(data)
        folder = None if options.out is None else Path(options.out).expanduser().absolute()
        self._asker = asker_for(model, data, questions.references, options)
        self._rounds = rounds_for(self._asker.grouping, options.precision, options.at_least, options.shard)
        self._grading = Grading(data, questions, options, chat=self._asker.chat, habit=_habit_of(model))
        self._recorder = Recorder(questions, folder, overwrite=options.overwrite and folder is not None)
        self.ranks = Ranks.join() if options.distributed else Ranks()

        self._progress = progress
        self._resumable = folder is not None or not once
        self._watched = not once or options.precision is not None
        self._tally = Tally(len(data), watched=self._watched)
        self._finished: Tables | None = None
        self._traffic: list[Mapping[str, Any]] = []
        self._assurance = Assurance.SAME_JOB if options.same_job else Assurance.NONE
        self.decide(resume=options.resume)
        if not once:
            self._show_stored()

    @property
    def folder(self) -> Path | None:
        return self._recorder.folder

    @property
    def protocol(self) -> str:
        return self._grading.grader.rule.name

    @property
    def failed(self) -> int:
        """How many questions are without an answer because their request failed."""
        return int(self._tally.failed.sum())

    @property
    def traffic(self) -> dict[str, Any] | None:
        """A served model's counts over all the calls of `steps`, and its `last_error`."""
        if (known := self._asker.traffic) is None:
            return None
        totals = {name: sum(each[name] for each in self._traffic) for name in known if name != "last_error"}
        errors = [each["last_error"] for each in self._traffic if each["last_error"]]
        return totals | {"last_error": errors[-1] if errors else None}

    @property
    def rows(self) -> pd.DataFrame:
        """`batch`, `score` and `cost` of the questions answered so far. It is quick, and safe from any thread."""
        tally = self._tally
        done, scores = self._scores()
        return pd.DataFrame({"batch": tally.batch[done], "score": scores[done], "cost": tally.cost[done]})

    def interval(self) -> tuple[float, float, float]:
        """The accuracy so far and its 95% interval; under `precision`, those of the random sample alone."""
        return self._rounds.interval(self._tally.asked, self._scores()[1])

    def steps(
        self, batch_size: int, batches: int | None, stop: threading.Event | None = None
    ) -> Generator[int, None, None]:
        """Yield the number of questions done: once at the start, and as replies come. `stop` ends a server's wait."""
        stop = stop or threading.Event()
        header = call_header(self._asker, self._grading, self.options, batch_size)
        self._refuse_unlike_ranks(header, batch_size, batches)
        with ExitStack() as held:
            held.enter_context(self._asker.in_job())
            self._traffic += filter(None, [self._asker.traffic])
            self._take_up(self.ranks.from_first(partial(self._claim, header, batch_size, batches, stop, held)), held)
            held.callback(setattr, self, "_assurance", Assurance.SAME_JOB)
            plans = self._plans(batch_size, batches)
            plan = next(plans, None)
            self.begun = True
            yield self._tally.count
            while plan is not None and not stop.is_set():
                mine: list[Answered] = []
                keep = partial(self._keep, mine=mine)
                with closing(self._asker.ask(plan, keep, resumable=self._resumable, stop=stop)) as asking:
                    yield from (self._tally.count for _ in asking)
                self._recorder.flush()
                self._meet_other_ranks(mine)
                plan = next(plans, None)

    def take_over(self, earlier: "Validation") -> None:
        """Go on from the replies of another job on the same questions. `steps` checks them as it does a folder's."""
        if self.folder is None:
            self._recorder.take_over(earlier._recorder)
        self._tally = earlier._tally
        self._finished = None

    def decide(self, *, resume: bool = False, overwrite: bool = False) -> None:
        """The user's choice for the next `steps`, after a refusal."""
        if resume or overwrite:
            self._assurance = Assurance.SAME_MODEL if resume else Assurance.NONE
            self._recorder.overwrite = overwrite

    def run(self) -> Run:
        """The questions answered so far."""
        tables = self._finished or self._recorded()
        folder = self.folder if tables else None
        tables = tables or self._recorder.in_memory(call_header(self._asker, self._grading, self.options), [])
        if self.precision is not None:
            tables = replace(tables, header=self._with_sample(tables.header)).sampled()
        run = self._grading.run_of(tables, self._recorder.journals(tables.questions), folder)
        if not run.journals.notes_seen and run.journals.review.entries():
            run.tags.read_notes()
        run.reused = min(self.reused, len(run))
        return run

    def require_known_scale(self) -> None:
        """The replies are kept in any case. Where their scale is in doubt, the run has no scores."""
        if self._grading.scale_refusal is not None:
            raise self._grading.scale_refusal

    def run_in_spite_of_grading(self) -> Run:
        """After a failure. If it is the user's own grading that fails, the replies come under a plain protocol."""
        try:
            return self.run()
        except Exception:
            self._grading.fall_back()
            return self.run()

    def _recorded(self) -> Tables | None:
        """Without the stored grades, which may be those of another call."""
        tables = self._recorder.tables()
        return tables and replace(tables, grades=None)

    def _claim(
        self, header: Header, batch_size: int, batches: int | None, stop: threading.Event, held: ExitStack
    ) -> _Start:
        """The first rank checks the stored replies and locks the folder. A refusal leaves it untouched."""
        self._finished = None
        stored = self._recorder.earlier()
        kept = None
        if stored is not None:
            where = str(self.folder or "This job")
            resuming = Resuming(self._asker, self._assurance, where, batch_size, stop, self._progress)
            header, kept = resuming.take_up(stored, header)
        if kept is None or not kept.answered.any():
            self._asker.require_sight(stop)
        if stored is None or kept is None:
            return _Start(self._recorder.begin(header, stored, None, held), reply_table({}, 0), np.empty(0, dtype=int))
        start = _Start(header, kept.replies.whole() if self._watched else kept.replies.held, kept.kept.positions)
        self._start_from(start.replies, start.positions)
        if self.folder and kept is stored and next(self._plans(batch_size, batches), None) is None:
            # Graded before the folder is touched, which so keeps its grades if the user's new function fails.
            questions = self._recorder.questions_beside(stored).take(start.positions)
            self._finished = self._graded(replace(stored, header=stored.closing(header), questions=questions))
            if self._grading.scale_refusal or is_stored_already(self._finished, stored, self.folder):
                return replace(start, writes=False)
        return replace(start, header=self._recorder.begin(header, stored, kept, held))

    def _take_up(self, start: _Start, held: ExitStack) -> None:
        if self.folder and not all(self.ranks.gather((self.folder / HEADER_NAME).exists())):
            raise InputError(f"Not every rank sees {self.folder}. The folder must be shared between the machines.")
        self._start_from(start.replies, start.positions)
        self._asker.probabilities = start.header.probabilities
        if start.writes:
            held.callback(self._close)
            self._recorder.attach(start.header, held)
        self.reused = min(self.reused, self._tally.count) if self.begun else self._tally.count

    def _start_from(self, replies: pd.DataFrame, positions: np.ndarray) -> None:
        tally = Tally(len(self.data), watched=self._watched)
        tally.start_from(replies, positions)
        self._tally = tally

    def _show_stored(self) -> None:
        """So that a monitor shows how far its folder is before it starts."""
        with suppress(InputError):
            if stored := self._recorder.earlier():
                now = call_header(self._asker, self._grading, self.options)
                if not incompatibilities(stored.header, now) and not model_differences(stored.header.setup, now.setup):
                    self._start_from(stored.replies.whole(), stored.kept.positions)

    def _plans(self, batch_size: int, batches: int | None) -> Iterator[Plan]:
        """This rank's share of each round. Without `precision` there is one."""
        tally = self._tally
        tried = np.zeros(len(self.data), dtype=bool)
        while True:
            order, goal = self._rounds.next_round(tally.asked, lambda: self._scores()[1])
            plan = plan_batches(order[~tried[order]], tally, batch_size, batches)
            self.planned = tally.count
            if not plan:
                return
            tried[order] = True
            plan = plan[self.ranks.rank :: self.ranks.size]
            self.planned += sum(len(positions) for _, positions in plan) + max(goal - len(order), 0)
            yield plan

    def _keep(self, answered: Answered, mine: list[Answered]) -> None:
        require_conditions_reach(self.data, self._asker)
        self._note(answered)
        self._recorder.add(answered)
        self._tally.add(answered)
        if self.ranks.size > 1:
            mine.append(replace(answered, outputs={}) if self.folder else answered)

    def _note(self, answered: Answered) -> None:
        header = self._recorder.header
        assert header is not None
        changed = header_after(header, self._asker, answered, self._assurance, first=not self._tally.count)
        if changed is not header:
            self._recorder.update(changed, store=self.ranks.rank == 0)

    def _meet_other_ranks(self, mine: list[Answered]) -> None:
        """Reached only when all went well: a failed rank must not wait for the others."""
        for rank, theirs in enumerate(self.ranks.gather(mine)):
            for answered in theirs if rank != self.ranks.rank else ():
                self._note(answered)
                self._tally.add(answered)
                if self.folder is None:
                    self._recorder.add(answered)

    def _close(self) -> None:
        header = self._recorder.header
        assert header is not None
        self._recorder.update(self._with_sample(header), store=False)
        if self.ranks.rank == 0:
            graded, self._finished = self._finished, None
            self._finished = self._recorder.finish(partial(_with_grades_of, graded) if graded else self._graded)

    def _with_sample(self, header: Header) -> Header:
        """Answers beyond those that were drawn would bias an estimate, or make it depend on earlier calls."""
        asked = self._tally.asked
        is_drawn = np.zeros_like(asked)
        is_drawn[self._rounds.sample(asked)] = True
        has_others = (asked & ~is_drawn).any()
        return header.replace(precision=self.precision, sample=np.packbits(is_drawn).tobytes() if has_others else None)

    def _graded(self, tables: Tables) -> Tables:
        tables = replace(tables, header=self._with_sample(tables.header))
        return self._grading.graded(tables, self._recorder.journals(tables.questions))

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        done, scores = self._tally.scores(self._grading.scores)
        return done, self._grading.units.reduce(scores)

    def _refuse_unlike_ranks(self, header: Header, batch_size: int, batches: int | None) -> None:
        (first, sizes), *others = self.ranks.gather((header, (batch_size, batches, self.precision)))
        for rank, (theirs, its_sizes) in enumerate(others, 1):
            found = model_differences(first.setup, theirs.setup) or first.setup.differences(theirs.setup)
            found += incompatibilities(first, theirs)
            if its_sizes != sizes:
                found.append("batch_size, batches or precision")
            if found:
                raise InputError(
                    f"Ranks 0 and {rank} differ in: {'; '.join(found)}. Every rank must make the same call, "
                    "or pass distributed=False to work alone."
                )


def _with_grades_of(graded: Tables, tables: Tables) -> Tables:
    return replace(tables, header=tables.header.replace(totals=graded.header.totals), grades=graded.grades)


def _require_questions(data: Dataset) -> None:
    require_dataset(data, "vk.validate(model, data)")
    if not len(data):
        raise InputError("The data set has no questions to validate on")
