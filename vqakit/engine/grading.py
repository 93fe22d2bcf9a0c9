"""Grading a validation's replies. It always uses what the call gives, whatever the folder was graded with before."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.data.dataset import Dataset
from vqakit.engine.options import Options
from vqakit.errors import InputError
from vqakit.runs.grades import Grader
from vqakit.runs.labels import with_labels
from vqakit.runs.rows import questions_of
from vqakit.runs.run import Run
from vqakit.runs.source import DataSource
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.header import Header
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.replies import reply_table
from vqakit.runs.store.run_tables import Tables
from vqakit.runs.store.tables import to_arrow
from vqakit.runs.trial import require_full_marks
from vqakit.runs.units import Units
from vqakit.scoring.protocol import require_fit
from vqakit.scoring.questions import Questions
from vqakit.scoring.shapes.scales import UNKNOWN, checked_scale


class Grading:
    """`chat` says that the replies are as a chat model wrote them, and `habit` is the usual scale of its coordinates.

    Attributes:
        scale_refusal: why the last run has no scores, if the scale of its boxes or points is in doubt.
    """

    def __init__(
        self, data: Dataset, questions: Questions, options: Options, *, chat: bool, habit: str | None = None
    ) -> None:
        self.questions = questions
        self._data = data
        self._chat = chat
        self._is_default = options.protocol is None
        if options.protocol is None:
            self.grader = Grader.default(data, options.extract, raw=chat)
        else:
            self.grader = Grader.choose(options.protocol, options.extract)
        require_fit(self.grader.rule, questions)
        if self._is_default and options.extract is None and not self.grader.is_users:
            require_full_marks(self.grader.rule, questions, data.definition, chat=chat)
        self.grader = self.grader.on_scale(options.coordinates)
        self.scale_refusal: InputError | None = None
        self._habit = None if habit is None else checked_scale(habit)
        self._unsettled = self.grader
        if self.grader.needs_scale and self._habit and options.coordinates is None:
            self.grader = self.grader.assuming(self._habit)
        self.units = Units(questions.rows, data.definition.unit if data.definition else None)
        if options.precision is not None:
            self._require_scores_at_once()

    @classmethod
    def of(cls, data: Dataset, options: Options) -> "Grading":
        """For checking the options before there is a model."""
        return cls(data, questions_of(data), options, chat=False)

    def named_in(self, header: Header) -> Header:
        default = ("raw" if self._chat else "submission") if self._is_default else None
        return header.replace(protocol=self.grader.rule.name, grading=self.grader.details, default_protocol=default)

    def fall_back(self) -> None:
        """After the user's own grading has failed, so that the replies can still be handed over."""
        default = Grader.default(self._data, raw=self._chat)
        self.grader = Grader.choose("normalised") if default.is_users else default

    def scores(self, replies: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
        return self.grader.grade(self.questions.take(positions), replies, chat=self._chat)["score"].to_numpy()

    def run_of(self, tables: Tables, journals: Journals, folder: Path | None) -> Run:
        """The replies are graded unless `tables` has grades."""
        grader = self._on_settled_scale(tables) if self.grader.needs_scale else self.grader
        header = self.named_in(tables.header).replace(
            grading=grader.details, reviewed=None, review_apart=False, totals={}
        )
        return Run(
            header,
            with_labels(tables.questions, tables.replies, journals.labels),
            tables.replies,
            tables.kept,
            tables.grades,
            grader=grader,
            source=DataSource(self._data, header),
            journals=journals,
            folder=None if folder is None else Folder(folder),
        )

    def graded(self, tables: Tables, journals: Journals) -> Tables:
        """As they are stored: with grades, and with the totals of the user's own metrics."""
        whole = self.run_of(replace(tables, grades=None), journals, None)
        graded = replace(tables, header=whole.header, grades=whole.lazy_grades)
        shown = whole if tables.header.sample is None else self.run_of(graded.sampled(), journals, None)
        return replace(graded, header=whole.header.replace(totals=shown.totals_to_store()))

    def _on_settled_scale(self, tables: Tables) -> Grader:
        try:
            grader = self._unsettled.with_settled_scale(tables.questions, tables.replies.whole(), self._habit)
        except InputError as error:
            self.scale_refusal = error
            return self.grader.assuming(UNKNOWN)
        self.scale_refusal = None
        return grader

    def _require_scores_at_once(self) -> None:
        labelled = np.flatnonzero(self.questions.references.labelled)
        blanks = reply_table({"reply": ""}, len(labelled))
        if self.grader.rule.needs_references and not (len(labelled) and (self.scores(blanks, labelled) >= 0).any()):
            raise InputError(
                "precision= needs a score for each reply as it comes, and this data lacks references or needs a judge. "
                "Validate on data.sample(n) instead."
            )


def is_stored_already(graded: Tables, stored: Tables, folder: Path) -> bool:
    """Whether storing these would change nothing, so that the folder can be left untouched."""
    if graded.grades is None or stored.grades is None or graded.grades.on_disk or stored.grades.on_disk:
        return False
    theirs = stored.header.replace(generation=graded.header.generation, versions=graded.header.versions)
    with suppress(InputError):
        theirs = theirs.replace(data=theirs.data.replace(load_options=theirs.data.found_from(folder)))
    return (
        theirs.encoded() == graded.header.encoded()
        and stored.grades.held.equals(graded.grades.held)
        and _as_arrow(stored.questions).equals(_as_arrow(graded.questions))
    )


def _as_arrow(questions: Questions) -> pa.Table:
    return to_arrow(questions.rows, questions.references)
