"""The Run: a setup, questions, replies, grades and a review, joined by question id."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.rows import mask_of
from vqakit.data.schema import Schema
from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_ids, locate
from vqakit.io.files import AnyPath
from vqakit.metrics.area import auc
from vqakit.published.benchmark import Benchmark
from vqakit.runs import views
from vqakit.runs.facts import Findings, accuracies, notable_accuracies, run_title
from vqakit.runs.grades import AnyProtocol, Grader, OwnProtocol, checked_scores, grade_lazily
from vqakit.runs.groups import batch_table, main_category, summarise, summarise_tags
from vqakit.runs.measures import AnyMetric, metric_table, metrics_of, scalars_of
from vqakit.runs.review.judgements import Review, Tags
from vqakit.runs.review.state import ReviewState
from vqakit.runs.rows import UserRows, edit_refused, join, own_columns, split
from vqakit.runs.setup import Setup
from vqakit.runs.source import DataSource
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.header import Header
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.runs.store.replies import FAILED, TOP_LABELS, Outputs
from vqakit.runs.transcripts import transcript_of
from vqakit.runs.units import Units
from vqakit.scoring.protocol import Extract, Protocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

RIGHT_FROM = 0.5
_PARTS = ("header", "questions", "kept", "grader", "source", "journals", "unreviewed")


class Run:
    """A model's replies to a data set, graded. Made by `vk.validate`, `vk.score` and `vk.open_run`.

    `rescore`, `select` and `reviewed` give views: new runs that share this one's replies and its review.
    The manual's members come first below, and then those that the rest of vqakit reads.

    Attributes:
        reused: how many of the replies the call that made this run found in its folder.
        header, questions, replies, kept, grades: the parts, with a row for each question in the data set's order.
        unreviewed: for a reviewed run, the run before people's verdicts were applied.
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
        unreviewed: "Run | None" = None,
        folder: Folder | None = None,
    ) -> None:
        self.header = header.replace(protocol=grader.rule.name, grading=grader.details)
        self.questions = questions
        self.kept = kept
        self.lazy_replies = LazyTable.of(replies)
        if grades is None:
            grades = grade_lazily(grader, questions, self.lazy_replies, chat=header.chat)
        self.lazy_grades = LazyTable.of(grades)
        self.grader, self.source, self.journals = grader, source, journals or Journals()
        self.unreviewed, self._folder, self.reused = unreviewed, folder, 0

    def __len__(self) -> int:
        return len(self.lazy_replies)

    @property
    def rows(self) -> pd.DataFrame:
        """The data set's columns, and `prediction`, `score`, `confidence`, `cost`, `batch` and `reply_status`.

        You may sort it and add columns. After an edit to the questions, answers or scores the run refuses to go on,
        and names the call that would work. `del run.rows` undoes all changes.
        """
        return self._rows.handed_out()

    @rows.setter
    def rows(self, frame: pd.DataFrame) -> None:
        self._rows.frame = frame

    @rows.deleter
    def rows(self) -> None:
        references = self.questions.references
        lists = pd.Series(references.to_lists(), dtype=object)
        self.questions = Questions(self.questions.rows.assign(answers=lists), references)
        vars(self).pop("_rows", None)

    @property
    def setup(self) -> Setup:
        """What the run is: its model, data, prompt, condition, seed and step."""
        return self.header.setup

    @property
    def name(self) -> str:
        """The model's name, or that of the predictions file. Set it to label plots and reports."""
        return self.setup.name

    @name.setter
    def name(self, name: str) -> None:
        self.header = self.header.with_setup(name=str(name))

    @property
    def model(self) -> dict[str, Any]:
        """What is known of the model: its name and, where they apply, its revision, prompt and weights digest."""
        outputs = {None: {}, True: {"outputs": "probabilities"}, False: {"outputs": "logits"}}[
            self.header.probabilities
        ]
        weights = {} if self.setup.weights is None else {"weights": self.setup.weights}
        return {"name": self.name, **weights, **self.setup.model, **outputs}

    @property
    def seed(self) -> int | None:
        return self.setup.seed

    @property
    def step(self) -> int | None:
        return self.setup.step

    @property
    def condition(self) -> str | None:
        return self.setup.condition

    @property
    def schema(self) -> Schema:
        """How the file of predictions was read; for a run without one, how the data was."""
        return self.header.schema or self.header.data.schema

    @property
    def folder(self) -> Path | None:
        """Where the run is stored. A view has none until it is saved."""
        return None if self._folder is None else self._folder.path

    @property
    def data(self) -> Dataset | None:
        """The data set, for its images. A stored run loads it again if the files still match; else it is None."""
        return self.source.load(self.questions.rows)

    @property
    def benchmark(self) -> str | None:
        return self.setup.benchmark

    @property
    def protocol(self) -> str:
        return self.rule.name

    @property
    def complete(self) -> bool:
        """Whether every question of the data set has a reply and, under a judge, a verdict."""
        return len(self) == self.header.data.questions and not self.unsettled

    @property
    def flags(self) -> list[str]:
        """What a reader must know of the score. Every table, plot and export takes it from here."""
        header = self.header
        unasked = len(self) < header.data.questions and not header.selected
        estimated = unasked and header.precision is not None and not self.unsettled
        extracted_by_judge = (
            self.definition is not None
            and self.definition.needs_judge
            and not self.grader.extract_name
            and self.lazy_grades.held["extracted"].any()
        )
        applies = {
            "incomplete": self.unsettled > 0 or (unasked and not estimated),
            "estimated": estimated,
            "subset": header.selected or header.data.taken_from is not None,
            "judged": self.grader.judged or extracted_by_judge,
            "reviewed": header.reviewed is not None,
            "varied": self.condition is not None,
        }
        return [flag for flag in applies if applies[flag]]

    @property
    def accuracy(self) -> float:
        """The mean score, from 0 to 1; NaN on an unlabelled split."""
        if "_rows" in vars(self):
            self._rows.table()  # an edit to the rows is refused
        return float(pd.Series(self.counted).mean())

    @property
    def cost(self) -> float:
        """The mean negative log-likelihood over the questions that have one."""
        return float(self.table["cost"].mean())

    @property
    def batches(self) -> pd.DataFrame:
        """`batch`, `size`, `cost`, `cost_size` and `error` for each batch; no rows for a scored file."""
        return batch_table(self.table.assign(score=self.counted))

    @property
    def headline(self) -> str:
        """The name of the metric that papers report for this benchmark."""
        return next(iter(self.metric_parts))

    @property
    def tags(self) -> Tags:
        """Tags and notes on the questions."""
        return Tags(self._review_state)

    @property
    def review(self) -> Review:
        """People's verdicts, corrected references and exclusions."""
        return Review(self._review_state, scored if (scored := ~np.isnan(self.counted)).any() else ~scored)

    def prompt(self, question_id: Any) -> str | None:
        """The text that a chat or served model was sent for this question; None for other models."""
        text = self.lazy_replies.rows(self._places([question_id])).iloc[0].get("prompt")
        return text if isinstance(text, str) else None

    def transcript(self, question_id: Any) -> list[dict[str, Any]]:
        """The messages that a chat model was sent for this question, and then its own, in transformers' chat format."""
        places = self._places([question_id])
        row = self.questions.rows.iloc[places[0]]
        return transcript_of(row, self.lazy_replies.rows(places).iloc[0], self.header, self.data)

    def summary(self, by: Any = None) -> pd.DataFrame:
        """`questions`, `accuracy` and its 95% interval (`low`, `high`), clustered by image, for each group.

        `by` is a column name, a list of them, "tag", or a Series with a value for each row.
        """
        table = self.table
        if isinstance(by, str) and by == "tag" and by not in table:
            flags = {name: self.tags.flags(name) for name in self.tags.names}
            return under_protocol(summarise_tags(table, self.counted, flags), self)
        return under_protocol(summarise(table, self.counted, self.aligned(by)), self)

    def metrics(self, by: Any = None) -> pd.DataFrame:
        """The `value` of each metric, the headline first, with its clustered 95% interval from `low` to `high`."""
        return under_protocol(metric_table(self.table, self.metric_parts, self.aligned(by)), self)

    def scalars(self, by: Any = None) -> dict[str, float]:
        """The metrics and the cost as a flat dict of finite floats, which any training logger takes as it is.

        Each value of `by` adds a key such as "answer_type/number/accuracy". `by` is a column or a list of them, by
        default the answer type. Each of the run's `flags` adds a key such as "flags/incomplete".
        """
        table = self.table
        if by is None:
            by = list(filter(None, [main_category(table)]))
        columns = by if isinstance(by, list | tuple) else [self.aligned(by)]
        return scalars_of(table, self.metric_parts, columns) | {f"flags/{flag}": 1.0 for flag in self.flags}

    def rescore(self, protocol: AnyProtocol | None = None, *, extract: Extract | Literal[False] | None = None) -> "Run":
        """The same replies, graded again. What you leave out stays as it is.

        Args:
            protocol: a protocol's name, or a function from the rows to a score from 0 to 1 for each.
            extract: a function from one reply to its answer or None. False uses the protocol's own reading,
                and so also sets aside the extractions that a file of predictions holds.
        """
        current = self._current()
        run = current if current.unreviewed is None else views.before_review(current)
        grader = run.grader if protocol is None else Grader.choose(protocol, verdicts=self.journals.verdicts)
        grader = grader.reading_like(run.grader) if extract is None else grader.reading_with(extract or None)
        using = None
        if isinstance(rule := grader.rule, OwnProtocol) and (function := rule.function) and len(run) == len(self):
            # The function sees the rows as the user does, so that it may return values made from `run.rows`.
            def in_users_order(rows: pd.DataFrame) -> np.ndarray:
                shown = self.as_shown(rows.assign(score=run.grades["score"]))
                return self.aligned(checked_scores(rule.name, function, shown))

            using = replace(grader, rule=OwnProtocol(rule.name, in_users_order))
        view = views.regraded(run, grader, using)
        return view if self.header.reviewed is None else views.reviewed(view)

    def select(self, ids_or_mask: Any) -> "Run":
        """The questions with these ids, or those flagged in a mask over `rows`. Rotations stay together."""
        run, chosen = self._current(), np.zeros(len(self), dtype=bool)
        if np.size(ids_or_mask):
            chosen = self.units.widen(mask_of(self.questions.rows, self.aligned(ids_or_mask)))
        selected = self.header.selected or not chosen.all()
        view = views.part_of(run, chosen, selected=selected)
        if run.unreviewed is not None and selected:
            within = np.isin(run.unreviewed.kept.positions, view.kept.positions)
            view.unreviewed = views.part_of(run.unreviewed, within, selected=True)
        return view

    def reviewed(self) -> "Run":
        """The run with people's verdicts, corrections and exclusions applied. It says so wherever it prints."""
        return views.reviewed(views.before_review(self._current()))

    def protocols(self) -> pd.DataFrame:
        """`accuracy` under the run's own protocol, and under every other that suits the data."""
        values = accuracies(self._current())
        return pd.DataFrame({"accuracy": values.values()}, index=pd.Index(values, name="protocol"))

    def protocol_differences(self, other: AnyProtocol) -> pd.DataFrame:
        """The questions that score differently under another protocol, with a column of scores for each."""
        table, rescored = self.table, self.rescore(other)
        mine, theirs = table["score"].to_numpy(), rescored.table["score"].to_numpy()
        shown = table[["question_id", "question", "answers", "prediction"]]
        return shown.assign(**{self.protocol: mine, rescored.protocol: theirs})[np.abs(mine - theirs) > 1e-9]

    def auc(self, curve: str = "roc") -> float:
        """How well confidence ranks right answers (a score of at least 0.5) above wrong ones."""
        rows = confident_rows(self, "AUC")
        return float(auc(rows["confidence"].to_numpy(), (rows["score"] >= RIGHT_FROM).to_numpy(), curve=curve))

    def outputs(self, name: str, question_ids: Any = None) -> np.ndarray:
        """Read what `keep` stored, or `top_answers` or `top_probabilities`, for these ids or else for `rows`."""
        stored = TOP_LABELS if name == "top_answers" else name
        if stored not in self.kept.names:
            names = ["top_answers" if kept == TOP_LABELS else kept for kept in self.kept.names]
            raise InputError(
                f"This run kept no {name!r}; it has {name_some(names) or 'none'}. See keep= of vk.validate."
            )
        everything = self.as_shown(pd.Series(np.arange(len(self)))).to_numpy()
        values = self.kept.read(stored, everything if question_ids is None else self._places(question_ids))
        return np.array(self.header.answers, dtype=object)[values] if name == "top_answers" else values

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> Path:
        """Store the run, with its outputs and review. `overwrite` replaces a stored run, and keeps its review."""
        from vqakit.runs.saving import save_run
        from vqakit.runs.store.stored_run import stored_outputs

        path = Path(folder).expanduser().absolute()
        journals, self._folder = save_run(self._current(), path, overwrite), Folder(path)
        self.unreviewed = self.unreviewed and self.unreviewed.changed(journals=journals)
        if journals is not self.journals:
            self.journals = journals
            vars(self).pop("_review_state", None)
        if self.kept.names:
            stored = stored_outputs(self._folder, self.header.id)
            self.kept = stored.take(pd.Index(stored.positions).get_indexer(self.kept.positions))
        return path

    def export(self, file: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the benchmark's submission layout (.json), or the table with its review (.parquet, .csv, .xlsx)."""
        from vqakit.runs.export import check_export, write_rows, write_submission

        check_export(path := Path(file).expanduser(), overwrite)
        table = self._current().table
        if path.suffix.lower() == ".json":
            write_submission(table, self.definition, self.rule, path, complete=self.complete)
        else:
            flagged = table.assign(run_flags=", ".join(flag_words(self))) if self.flags else table
            write_rows(self.as_shown(flagged), self.tags.rows, self.review.rows, path)
        return path

    def __repr__(self) -> str:
        return facts_text(run_title(self), self.facts())

    def _repr_html_(self) -> str:
        return facts_html(run_title(self), self.facts())

    # What follows is for the rest of vqakit.

    @property
    def replies(self) -> pd.DataFrame:
        """With all their text. `lazy_replies.held` has the other columns without reading it."""
        return self.lazy_replies.whole()

    @property
    def grades(self) -> pd.DataFrame:
        return self.lazy_grades.whole()

    @property
    def table(self) -> pd.DataFrame:
        """`rows` in the data set's order, checked for edits. All of vqakit reads this."""
        return self._rows.table()

    def aligned(self, values: Any) -> Any:
        """A Series or array with a value for each of `rows`, in the order of `table`."""
        return self._rows.aligned(values)

    def as_shown(self, values: Any) -> Any:
        """A Series or frame in the order of `table`, with the order and index of `rows`."""
        return self._rows.as_shown(values)

    @property
    def definition(self) -> Benchmark | None:
        return self.source.definition

    @property
    def rule(self) -> Protocol:
        return self.grader.rule

    @property
    def grading(self) -> dict[str, str]:
        """The protocol, with the function or the judge behind it. Only runs that are equal in this are compared."""
        return self.grader.identity

    @cached_property
    def units(self) -> Units:
        return Units(self.questions.rows, self.header.data.unit)

    @cached_property
    def counted(self) -> np.ndarray:
        """The scores that count, in the order of `table`: one for each unit, and NaN on its other rows."""
        return self.units.reduce(self.lazy_grades.held["score"].to_numpy())

    @cached_property
    def unsettled(self) -> int:
        """How many questions were asked, and still wait for a reply or for a judge's verdict."""
        waiting = (self.lazy_replies.held["status"] == FAILED).to_numpy()
        if self.grader.judged:
            waiting = waiting | (
                self.lazy_grades.held["score"].isna().to_numpy() & (self.questions.references.counts > 0)
            )
        return int(waiting.sum())

    @cached_property
    def metric_parts(self) -> dict[str, AnyMetric]:
        """What each metric is made of, in the order of `table`, with the headline first."""
        return metrics_of(self)

    def findings(self) -> Findings:
        return Findings(self, self._notable_accuracies)

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        try:
            return self.findings().facts()
        except InputError as error:
            return {"accuracy": f"not shown. {error}"}

    def changed(self, **parts: Any) -> "Run":
        """A view with some other parts."""
        own: dict[str, Any] = {"replies": self.lazy_replies, "grades": self.lazy_grades}
        return Run(**own | {name: getattr(self, name) for name in _PARTS} | parts)

    @cached_property
    def _rows(self) -> UserRows:
        return UserRows(
            join(self.questions, self.replies, self.grades), list(own_columns(self.questions, self.replies))
        )

    @cached_property
    def _review_state(self) -> ReviewState:
        rows = self.questions.rows
        if (base := self.unreviewed) is not None:  # corrections are recorded against the references as they were
            rows = base.questions.take(pd.Index(base.kept.positions).get_indexer(self.kept.positions)).rows
        return ReviewState(self.journals, rows, self.replies["reply"], units=self.units.codes)

    @cached_property
    def _notable_accuracies(self) -> dict[str, float]:
        return notable_accuracies(self)

    def _current(self) -> "Run":
        """The run with the user's own columns in its parts. This also notices references that were changed in place."""
        table, references = self.table, self.questions.references
        if self._rows.frame is None:
            return self
        if not References.from_lists(table["answers"]).to_arrow().equals(references.to_arrow()):
            raise edit_refused("answers")
        questions, replies = split(table, self.questions, self.replies)
        return self.changed(questions=questions, replies=replies)

    def _places(self, question_ids: Any) -> np.ndarray:
        ids = as_ids(np.atleast_1d(question_ids), "question_ids")
        if ((places := locate(ids, self.questions.rows["question_id"])) < 0).any():
            raise InputError(f"The run has no question with the id {name_some(ids[places < 0])}")
        return places


def flag_words(run: Run) -> list[str]:
    """The flags for a label, with the condition by its name."""
    return [str(run.condition) if flag == "varied" else flag for flag in run.flags]


def under_protocol(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Note the protocol and the flags on a table, so that its plot can name them."""
    words = [word for word in flag_words(run) if (word, run.protocol) != ("judged", "judge")]
    table.attrs |= {"protocol": ", ".join([run.protocol, *words]), "flags": run.flags}
    return table


def require_run(run: Any, call: str) -> None:
    if not isinstance(run, Run):
        raise InputError(f"{call} needs a Run, from vk.validate, vk.score or vk.open_run; got {type(run).__name__}")


def scored_rows(run: Run, call: str) -> pd.DataFrame:
    """The rows of `run.table` that count, with the score that counts."""
    require_run(run, call)
    rows = run.table.assign(score=run.counted)[~np.isnan(run.counted)]
    if rows.empty:
        why = "has no scores: " + "; ".join(run.findings().notes)
        if not run.questions.references.labelled.any():
            why = "has no references" if len(run) else "has no replies yet"
        raise InputError(f"{call} needs scores, and {run.name} {why}")
    return rows


def confident_rows(run: Run, call: str) -> pd.DataFrame:
    rows = scored_rows(run, call)
    rows = rows[rows["confidence"].notna()]
    if rows.empty:
        raise InputError(
            f"{call} needs confidences, and {run.name} has none. Add a 'confidence' column to the predictions, or "
            "have the model return logits or Prediction(confidence=...)."
        )
    return rows
