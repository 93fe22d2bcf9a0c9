"""What a run is made of, and what follows from that alone. `Run` adds the members that the manual describes."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_ids, locate
from vqakit.published.benchmark import Benchmark
from vqakit.runs.caveats import Caveats, Tally, caveats_of, shortened_answers, tally_of
from vqakit.runs.grades import Grader, as_graded, grade_lazily
from vqakit.runs.measures import REFUSALS, AnyMetric, Refusals, in_order, metrics_of, totals_of
from vqakit.runs.review.judgements import Review
from vqakit.runs.review.state import ReviewState
from vqakit.runs.rows import UserRows, join, own_columns, split
from vqakit.runs.source import DataSource
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.header import Header, Total
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.runs.store.replies import Outputs
from vqakit.runs.units import Units
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.questions import Questions

_NUMBERS_OF_A_REPLY = ["confidence", "cost", "batch", "prompt_tokens", "reply_tokens", "latency"]


class RunParts:
    """Each table has a row for every question that was asked, in the data set's order.

    Attributes:
        lazy_replies, lazy_grades: their long text may still be on disk. `replies` and `grades` read it.
        kept: the outputs that `keep=` asked for.
        unreviewed: for a reviewed run, the run before people's verdicts were applied.
        user_rows: the user's copy of the rows, once anything has needed the join.
        reused: how many of the replies the call that made this run found in its folder.
    """

    def __init__(
        self,
        header: Header,
        questions: Questions,
        replies: pd.DataFrame | LazyTable,
        kept: Outputs,
        grades: pd.DataFrame | LazyTable | None = None,
        *,
        grader: Grader,
        source: DataSource,
        journals: Journals | None = None,
        unreviewed: Self | None = None,
        folder: Folder | None = None,
    ) -> None:
        self.header = header.replace(protocol=grader.rule.name, grading=grader.details)
        if source.definition is not None:
            self.header.lower_is_better = tuple(source.definition.lower_is_better)
        self.questions = questions
        self.lazy_replies = LazyTable.of(replies)
        self.kept = kept
        if grades is None:
            grades = grade_lazily(grader, questions, self.lazy_replies, chat=header.chat)
        self.lazy_grades = LazyTable.of(grades)
        self.grader = grader
        self.source = source
        self.journals = journals or Journals()
        self.unreviewed = unreviewed
        self.stored_in = folder
        self.user_rows: UserRows | None = None
        self.reused = 0

    def __len__(self) -> int:
        return len(self.lazy_replies)

    def changed(self, **parts: Any) -> Self:
        """A view with some other parts."""
        own: dict[str, Any] = {
            "header": self.header,
            "questions": self.questions,
            "replies": self.lazy_replies,
            "kept": self.kept,
            "grades": self.lazy_grades,
            "grader": self.grader,
            "source": self.source,
            "journals": self.journals,
            "unreviewed": self.unreviewed,
        }
        return type(self)(**own | parts)

    def with_caveat(self, code: str, sentence: str) -> Self:
        header = self.header.replace(caveats=self.header.caveats | {code: sentence})
        return self.current().changed(header=header, folder=self.stored_in)

    # The tables.

    @property
    def replies(self) -> pd.DataFrame:
        return self.lazy_replies.whole()

    @property
    def grades(self) -> pd.DataFrame:
        return self.lazy_grades.whole()

    @property
    def table(self) -> pd.DataFrame:
        """`rows` in the data set's order, checked for edits."""
        return self.joined().table()

    def table_for(self, by: Any = None) -> pd.DataFrame:
        """`table`, to be grouped by this. It leaves text on disk, unless the groups may need that."""
        if self.user_rows is not None or not self.lazy_replies.on_disk:
            return self.table
        numbers = self.lazy_replies.held.filter(_NUMBERS_OF_A_REPLY)
        table = self.questions.rows.assign(score=self.scores, **dict(numbers))
        return table if by is None or (isinstance(by, str) and by in table) else self.table

    def joined(self) -> UserRows:
        if self.user_rows is None:
            from_model = list(own_columns(self.questions, self.replies))
            self.user_rows = UserRows(join(self.questions, self.replies, self.grades), from_model)
        return self.user_rows

    def refuse_edits(self) -> None:
        """Without making the join, which reads all the text."""
        if self.user_rows is not None:
            self.user_rows.table()

    def current(self) -> Self:
        """The run with the user's own columns in its parts."""
        if self.user_rows is None or self.user_rows.frame is None:
            return self
        questions, replies = split(self.table, self.questions, self.replies)
        return self.changed(questions=questions, replies=replies)

    def aligned(self, values: Any) -> Any:
        """A Series or array with a value for each of `rows`, in the order of `table`."""
        return self.joined().aligned(values) if isinstance(values, pd.Series | np.ndarray | list) else values

    def as_shown(self, values: Any) -> Any:
        """A Series or frame in the order of `table`, with the order and index of `rows`."""
        return values if self.user_rows is None else self.user_rows.as_shown(values)

    def places_of(self, question_ids: Any) -> np.ndarray:
        ids = as_ids(np.atleast_1d(question_ids), "question_ids")
        places = locate(ids, self.questions.rows["question_id"])
        if (places < 0).any():
            raise InputError(f"The run has no question with the id {name_some(ids[places < 0])}")
        return places

    # How it was asked and graded.

    @property
    def definition(self) -> Benchmark | None:
        return self.source.definition

    @property
    def rule(self) -> Protocol:
        return self.grader.rule

    @property
    def grading(self) -> dict[str, str]:
        """The protocol, with the function or the judge behind it."""
        return self.grader.identity

    @property
    def was_asked(self) -> bool:
        """Whether vqakit asked the model, and did not read its replies from a file."""
        return self.header.chat or bool(self.lazy_replies.held["batch"].count())

    @property
    def is_reviewed(self) -> bool:
        return self.header.reviewed is not None

    # The scores.

    @property
    def scores(self) -> np.ndarray:
        return self.lazy_grades.held["score"].to_numpy()

    @cached_property
    def units(self) -> Units:
        return Units(self.questions.rows, self.header.data.unit)

    @cached_property
    def counted(self) -> np.ndarray:
        """The scores that count, in the order of `table`: one for each unit, and NaN on its other rows."""
        return self.units.reduce(self.scores)

    @cached_property
    def metric_parts(self) -> dict[str, AnyMetric]:
        """What each metric is made of, in the order of `table`, with the headline first."""
        graded = as_graded(self.questions, self.grades)
        metrics = metrics_of(graded, self.counted, self.rule, self.definition, lambda: self.table)
        metrics = in_order(metrics, self.header.totals, len(self), self.rule, self.definition)
        return metrics if REFUSALS in metrics else metrics | {REFUSALS: Refusals(graded)}

    @property
    def shown_metrics(self) -> dict[str, AnyMetric]:
        """Any run can be compared by its refusals, and only one that has some lists them."""
        metrics = dict(self.metric_parts)
        refusals = metrics[REFUSALS]
        if isinstance(refusals, Metric) and not np.nansum(refusals.parts):
            del metrics[REFUSALS]
        return metrics

    def totals_to_store(self) -> dict[str, Total]:
        """Every metric's figures, if any needs code of the user's that a stored run will not have."""
        if not (self.grader.is_users or self.header.data.own_benchmark):
            return {}
        declared = set(self.definition.metrics if self.definition else ())
        metrics = dict(self.metric_parts)
        if REFUSALS not in declared | set(self.header.totals):
            del metrics[REFUSALS]
        if len(metrics) < 2:
            return {}
        from_protocol = set(metrics) - {"accuracy"} if self.grader.is_users else set()
        return totals_of(self.table, metrics, declared | from_protocol)

    @cached_property
    def graded_in_short(self) -> Graded:
        """The grades, with only the start of each answer where the answers are long."""
        return as_graded(self.questions, self.lazy_grades.held.assign(prediction=shortened_answers(self.lazy_grades)))

    @cached_property
    def tally(self) -> Tally:
        return tally_of(self.graded_in_short, self.lazy_replies.held["status"], self.grader)

    @property
    def unsettled(self) -> int:
        """How many questions were asked, and still wait for a reply or for a judge's verdict."""
        return self.tally.failed + self.tally.unjudged

    @cached_property
    def found_caveats(self) -> Caveats:
        replies = self.lazy_replies.held
        return caveats_of(self.header, self.graded_in_short, replies, self.tally, self.grader, self.definition)

    # The review.

    @cached_property
    def review_state(self) -> ReviewState:
        rows = self.questions.rows
        if (base := self.unreviewed) is not None:  # corrections are recorded against the references as they were
            rows = base.questions.take(pd.Index(base.kept.positions).get_indexer(self.kept.positions)).rows
        return ReviewState(self.journals, rows, self.replies["reply"], units=self.units.codes)

    def current_review(self) -> Review:
        scored = ~np.isnan(self.counted)
        return Review(self.review_state, scored if scored.any() else ~scored)
