"""The Run: questions, replies, grades and review, joined by question id."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.rows import all_image_ids, mask_of
from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import as_ids, locate
from vqakit.io.files import AnyPath
from vqakit.metrics.area import auc
from vqakit.runs.batches import batch_table
from vqakit.runs.facts import Findings
from vqakit.runs.graded_run import GradedRun
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.groups import summarise, summarise_tags
from vqakit.runs.own_protocol import OwnProtocol, checked_scores
from vqakit.runs.review.judgements import Review
from vqakit.runs.review.state import ReviewState
from vqakit.runs.review.tags import Tags
from vqakit.runs.rows import UserRows, edit_refused, split
from vqakit.runs.setup import Setup
from vqakit.runs.source import DataSource
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.header import Header
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.outputs import TOP_LABELS, Outputs
from vqakit.runs.units import Units
from vqakit.scoring.grading import Extract
from vqakit.scoring.protocol import Metric, Protocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

RIGHT_FROM = 0.5


class Run:
    """A model's replies to a data set, graded. Made by `vk.validate`, `vk.score` and `vk.open_run`.

    `rescore`, `select` and `reviewed` give views: new runs that share this one's replies and its review.

    Attributes:
        reused: how many of the replies the call that made this run found in its folder.
    """

    def __init__(self, graded: GradedRun, journals: Journals, source: DataSource, folder: Folder | None = None) -> None:
        self._graded, self._source, self._folder = graded, source, folder
        self._rows = UserRows(graded.joined)
        self.journals, self.reused = journals, 0

    def __len__(self) -> int:
        return len(self._graded.joined)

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
        lists = pd.Series(self.references.to_lists(), dtype=object)
        questions = Questions(self.questions.rows.assign(answers=lists), self.references)
        self._graded = self._graded.with_tables(questions, self._graded.replies)
        self._rows = UserRows(self._graded.joined)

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
    def header(self) -> Header:
        return self._graded.header

    @property
    def name(self) -> str:
        """The model's name, or that of the predictions file. Set it to label plots and reports."""
        return self.header.name or str(self.header.model.get("name", "model"))

    @name.setter
    def name(self, name: str) -> None:
        self._graded.header = self.header.replace(name=str(name))

    @property
    def model(self) -> dict[str, Any]:
        """What is known of the model: its name and, where they apply, its revision, prompt and weights digest."""
        outputs = {None: {}, True: {"outputs": "probabilities"}, False: {"outputs": "logits"}}[
            self.header.probabilities
        ]
        return self.header.model | {"name": self.name} | outputs

    @property
    def setup(self) -> Setup:
        return Setup.of(self.header)

    @property
    def seed(self) -> int | None:
        return self.header.seed

    @property
    def step(self) -> int | None:
        return self.header.step

    @property
    def condition(self) -> str | None:
        return self.header.data.condition

    @cached_property
    def units(self) -> Units:
        return Units(self.questions.rows, getattr(self._graded.benchmark, "unit", None))

    @property
    def folder(self) -> Path | None:
        """Where the run is stored. A view has none until it is saved."""
        return None if self._folder is None else self._folder.path

    @property
    def data(self) -> Dataset | None:
        """The data set, for its images. A stored run loads it again if the files still match; else it is None."""
        return self._source.load(self._graded.questions.rows)

    @property
    def benchmark(self) -> str | None:
        return self.header.data.benchmark

    @property
    def protocol(self) -> str:
        return self.rule.name

    @property
    def rule(self) -> Protocol:
        return self._graded.grader.rule

    @property
    def grading(self) -> dict[str, str]:
        """The protocol, with the function or the judge behind it. Only runs that are equal in this are compared."""
        return self._graded.grader.identity

    @property
    def questions(self) -> Questions:
        return self._graded.questions

    @property
    def references(self) -> References:
        return self.questions.references

    @property
    def kept(self) -> Outputs:
        return self._graded.kept

    @property
    def counted(self) -> np.ndarray:
        """The scores that count, in the order of `table`. A question asked in several rotations has just one."""
        return self._graded.counted

    @property
    def complete(self) -> bool:
        """Whether every question of the data set has a reply."""
        return len(self) - self._graded.failed == self.header.data.questions

    @property
    def flags(self) -> list[str]:
        """What a reader must know of the score: "incomplete" or "estimated", "judged" and "reviewed"."""
        extent = (
            []
            if self.complete
            else ["estimated" if self.header.precision and not self.header.selected else "incomplete"]
        )
        return extent + ["judged"] * self._graded.judged + ["reviewed"] * (self.header.reviewed is not None)

    @property
    def accuracy(self) -> float:
        """The mean score, from 0 to 1; NaN on an unlabelled split."""
        return float(pd.Series(self.counted, index=self.table.index).mean())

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
        return next(iter(self._graded.metrics))

    @property
    def metric_parts(self) -> dict[str, Metric]:
        """What each metric is made of, in the order of `table`."""
        return self._graded.metrics

    @property
    def tags(self) -> Tags:
        """Tags and notes on the questions."""
        return Tags(self._review_state)

    @property
    def review(self) -> Review:
        """People's verdicts, corrected references and exclusions."""
        return Review(self._review_state, scored if (scored := ~np.isnan(self.counted)).any() else ~scored)

    @cached_property
    def _review_state(self) -> ReviewState:
        return ReviewState(self.journals, self.questions.rows, self._graded.replies["reply"])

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
        return under_protocol(self._graded.measure(self.table, self.aligned(by)), self)

    def rescore(self, protocol: AnyProtocol | None = None, *, extract: Extract | Literal[False] | None = None) -> "Run":
        """The same replies, graded again. What you leave out stays as it is.

        Args:
            protocol: a rule's name, or a function from the rows to a score from 0 to 1 for each.
            extract: a function from one reply to its answer or None. False goes back to the protocol's own reading.
        """
        graded = self._current()
        grader = graded.grader if protocol is None else Grader.choose(protocol, verdicts=self.journals.verdicts)
        grader = grader.reading_like(graded.grader) if extract is None else grader.reading_with(extract or None)
        if isinstance(rule := grader.rule, OwnProtocol) and (function := rule.function):
            # The function sees the rows as the user does, so that it may return values made from `run.rows`.
            def in_users_order(rows: pd.DataFrame) -> np.ndarray:
                shown = self.as_shown(rows.assign(score=graded.grades["score"]))
                return self.aligned(checked_scores(rule.name, function, shown))

            graded = graded.regraded(replace(grader, rule=OwnProtocol(rule.name, in_users_order)))
            graded.grader = grader
        else:
            graded = graded.regraded(grader)
        view = self._view(graded)
        return view if self.header.reviewed is None else view.reviewed()

    def select(self, ids_or_mask: Any) -> "Run":
        """The questions with these ids, or those flagged in a mask over `rows`."""
        graded = self._current()
        chosen = (
            mask_of(graded.joined, self.aligned(ids_or_mask)) if np.size(ids_or_mask) else np.zeros(len(self), bool)
        )
        return self._view(graded.selected(chosen))

    def reviewed(self) -> "Run":
        """The run with people's verdicts, corrections and exclusions applied. It says so wherever it prints."""
        return self._view(self._current().reviewed(self.review))

    def protocols(self) -> pd.DataFrame:
        """`accuracy` under the run's own rule, and under every other that suits the data."""
        values = self._current().accuracies
        return pd.DataFrame({"accuracy": values.values()}, index=pd.Index(values, name="protocol"))

    def protocol_differences(self, other: AnyProtocol) -> pd.DataFrame:
        """The questions that score differently under another rule, with a column of scores for each rule."""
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
        if question_ids is None:
            places = self.as_shown(pd.Series(np.arange(len(self)))).to_numpy()
        else:
            ids = as_ids(np.atleast_1d(question_ids), "question_ids")
            if ((places := locate(ids, self.questions.rows["question_id"])) < 0).any():
                raise InputError(f"The run has no question with the id {name_some(ids[places < 0])}")
        values = self.kept.read(stored, places)
        return np.array(self.header.answers, dtype=object)[values] if name == "top_answers" else values

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> Path:
        """Store the run, with its outputs and review. `overwrite` replaces a stored run, and keeps its review."""
        from vqakit.runs.saving import save_run
        from vqakit.runs.store.reading import stored_outputs

        path = Path(folder).expanduser().absolute()
        journals = save_run(self._current().contents, self.journals, self._source, path, overwrite)
        self._folder = Folder(path)
        if journals is not self.journals:
            self.journals = journals
            vars(self).pop("_review_state", None)
        if self.kept.names:
            self._graded.kept = stored_outputs(self._folder, self.header.id)
        return path

    def export(self, file: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the benchmark's submission layout (.json), or the table with its review (.parquet, .csv, .xlsx)."""
        from vqakit.runs.export import check_export, write_rows, write_submission

        check_export(path := Path(file).expanduser(), overwrite)
        graded = self._current()
        if path.suffix.lower() == ".json":
            write_submission(graded.joined, graded.benchmark, self.rule, path, complete=self.complete)
        else:
            write_rows(self.as_shown(self.table), self.tags.rows, self.review.rows, path)
        return path

    def findings(self) -> Findings:
        findings = self._graded.findings(self.table)
        if self.reused:
            findings.remarks.insert(0, f"{counted(self.reused, 'answer')} reused")
        return findings

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        try:
            return self.findings().facts()
        except InputError as error:
            return {"accuracy": f"not shown. {error}"}

    def _current(self) -> GradedRun:
        """The parts with the user's own columns in them. This also notices a list of references changed in place."""
        table = self.table
        if self._rows.frame is None:
            return self._graded
        if not References.from_lists(table["answers"]).to_arrow().equals(self.references.to_arrow()):
            raise edit_refused("answers")
        return self._graded.with_tables(*split(table, self.questions, self._graded.replies))

    def _view(self, graded: GradedRun) -> "Run":
        return Run(graded, self.journals, self._source)

    def _title(self) -> str:
        rows = self.questions.rows
        # Where the data names no images, each question stands for one of its own.
        images = 0 if rows["image_id"].equals(rows["question_id"]) else len(all_image_ids(rows))
        return f"Run of {self.name}: {counted(len(self), 'question')}" + f" on {counted(images, 'image')}" * bool(
            images
        )

    def __repr__(self) -> str:
        return facts_text(self._title(), self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self._title(), self.facts())


def under_protocol(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Note the rule on a table, so that its plot can name it."""
    table.attrs["protocol"] = run.protocol + ", reviewed" * ("reviewed" in run.flags)
    return table


def require_run(run: Any, call: str) -> None:
    if not isinstance(run, Run):
        raise InputError(f"{call} needs a Run, from vk.validate, vk.score or vk.open_run; got {type(run).__name__}")


def scored_rows(run: Run, call: str) -> pd.DataFrame:
    """The rows of `run.table` that count, with the score that counts."""
    require_run(run, call)
    rows = run.table.assign(score=run.counted)[~np.isnan(run.counted)]
    if rows.empty:
        why = (
            "has no scores: " + "; ".join(run.findings().notes)
            if run.references.labelled.any()
            else "has no references"
        )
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
