"""The Run: a setup, questions, replies, grades and a review, joined by question id."""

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
from vqakit.io.files import AnyPath
from vqakit.metrics.area import auc
from vqakit.runs import views
from vqakit.runs.caveats import Caveats, as_text, labelled
from vqakit.runs.command import command_of
from vqakit.runs.corrected_data import corrected_data
from vqakit.runs.facts import Findings, run_title
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.groups import batch_table, main_category, summarise, summarise_tags
from vqakit.runs.measures import metric_table, scalars_of
from vqakit.runs.other_protocols import accuracies, notable_accuracies
from vqakit.runs.parts import RunParts
from vqakit.runs.review.judgements import Review, Tags
from vqakit.runs.setup import Setup
from vqakit.runs.spending import Prices, spending_of
from vqakit.runs.store.replies import TOP_LABELS
from vqakit.runs.transcripts import transcript_of
from vqakit.scoring.protocol import Extract

RIGHT_FROM = 0.5


class Run(RunParts):
    """A model's replies to a data set, graded. Made by `vk.validate`, `vk.score` and `vk.open_run`.

    `rescore`, `select` and `reviewed` give views: new runs that share this one's replies and its review.

    Attributes:
        reused: how many of the replies the call that made this run found in its folder.
    """

    @property
    def rows(self) -> pd.DataFrame:
        """The data set's columns, and `prediction`, `score`, `confidence`, `cost`, `batch` and `reply_status`.

        You may sort it and add columns. After an edit to the questions, answers or scores the run refuses to go on,
        and names the call that would work. `del run.rows` undoes all changes.
        """
        return self.joined().handed_out()

    @rows.setter
    def rows(self, frame: pd.DataFrame) -> None:
        self.joined().frame = frame

    @rows.deleter
    def rows(self) -> None:
        self.user_rows = None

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
        known: dict[str, Any] = {"name": self.name}
        if self.setup.weights is not None:
            known["weights"] = self.setup.weights
        known |= self.setup.model
        if self.header.probabilities is not None:
            known["outputs"] = "probabilities" if self.header.probabilities else "logits"
        return known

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
    def command(self) -> str:
        """Python to paste, which makes this run again. What is private or your own code is a name in capitals."""
        return command_of(self.header, was_asked=self.was_asked, unasked=self.header.data.questions - len(self))

    @property
    def folder(self) -> Path | None:
        """Where the run is stored. A view has none until it is saved."""
        return None if self.stored_in is None else self.stored_in.path

    @property
    def data(self) -> Dataset | None:
        """The data set. A stored run loads it again if the files still match; else it is None.

        That of a reviewed run has the corrected references, and lacks the excluded questions.
        """
        return self._corrected_data if self.is_reviewed else self.source.load(self.questions.rows)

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
    def caveats(self) -> Caveats:
        """All that could move the headline by a point, as a short code and a sentence. Every output shows them."""
        return dict(self.found_caveats)

    @property
    def flags(self) -> list[str]:
        """The codes of the `caveats`."""
        return list(self.found_caveats)

    @property
    def accuracy(self) -> float:
        """The mean score, from 0 to 1; NaN on an unlabelled split."""
        self.refuse_edits()
        return float(pd.Series(self.counted).mean())

    @property
    def cost(self) -> float:
        """The mean negative log-likelihood over the questions that have one."""
        return float(self.table_for()["cost"].mean())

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
        return Tags(self.review_state)

    @property
    def review(self) -> Review:
        """People's verdicts, corrected references and exclusions."""
        return self.current_review()

    def prompt(self, question_id: Any) -> str | None:
        """The text that a chat or served model was sent for this question; None for other models."""
        text = self.lazy_replies.rows(self.places_of([question_id])).iloc[0].get("prompt")
        return text if isinstance(text, str) else None

    def transcript(self, question_id: Any) -> list[dict[str, Any]]:
        """The messages that a chat model was sent for this question, and then its own, in transformers' chat format."""
        places = self.places_of([question_id])
        row = self.questions.rows.iloc[places[0]]
        return transcript_of(row, self.lazy_replies.rows(places).iloc[0], self.header, self.data)

    def summary(self, by: Any = None) -> pd.DataFrame:
        """`questions`, `accuracy` and its 95% interval (`low`, `high`), clustered by image, for each group.

        `by` is a column name, a list of them, "tag", or a Series with a value for each row.
        """
        table = self.table_for(by)
        if isinstance(by, str) and by == "tag" and by not in table:
            flags = {name: self.tags.flags(name) for name in self.tags.names}
            return under_protocol(summarise_tags(table, self.counted, flags), self)
        return under_protocol(summarise(table, self.counted, self.aligned(by)), self)

    def metrics(self, by: Any = None) -> pd.DataFrame:
        """The `value` of each metric, the headline first, with its clustered 95% interval from `low` to `high`."""
        return under_protocol(metric_table(self.table_for(by), self.shown_metrics, self.aligned(by)), self)

    def scalars(self, by: Any = None, *, prices: tuple[float, float] | None = None) -> dict[str, float]:
        """The metrics and the cost as a flat dict of finite floats, which any training logger takes as it is.

        Each value of `by` adds a key such as "answer_type/number/accuracy". `by` is a column or a list of them, by
        default the answer type. Each of the run's `flags` adds a key such as "flags/incomplete". A chat model's
        tokens and latency are means. With `prices`, for a million tokens in and out, "price" is that of the whole run.
        """
        table = self.table_for(by)
        if by is None:
            by = list(filter(None, [main_category(table)]))
        columns = by if isinstance(by, list | tuple) else [self.aligned(by)]
        spending = spending_of(self.lazy_replies.held, None if prices is None else Prices.checked(prices))
        flags = {f"flags/{flag}": 1.0 for flag in self.flags}
        return scalars_of(table, self.shown_metrics, columns) | spending | flags

    def rescore(
        self,
        protocol: AnyProtocol | None = None,
        *,
        extract: Extract | Literal[False] | None = None,
        coordinates: str | None = None,
    ) -> "Run":
        """The same replies, graded again. What you leave out stays as it is.

        Args:
            protocol: a protocol's name, or a function from the rows to a score from 0 to 1 for each.
            extract: a function from one reply to its answer or None. False uses the protocol's own reading,
                and so also sets aside the extractions that a file of predictions holds.
            coordinates: the scale of the model's boxes and points, as for `vk.score`.
        """
        current = self.current()
        run = current if current.unreviewed is None else views.before_review(current)
        grader = run.grader if protocol is None else Grader.choose(protocol, verdicts=self.journals.verdicts)
        grader = grader.reading_like(run.grader)
        grader = grader if extract is None else grader.reading_with(extract or None)
        if (grader := grader.on_scale(coordinates)).needs_scale:
            grader = grader.with_settled_scale(run.questions, run.replies)
        view = views.regraded(run, grader, shown=self)
        return views.reviewed(view) if self.is_reviewed else view

    def select(self, ids_or_mask: Any) -> "Run":
        """The questions with these ids, or those flagged in a mask over `rows`. Rotations stay together."""
        chosen = np.zeros(len(self), dtype=bool)
        if np.size(ids_or_mask):
            chosen = self.units.widen(mask_of(self.questions.rows, self.aligned(ids_or_mask)))
        return views.selected(self.current(), chosen)

    def reviewed(self) -> "Run":
        """The run with people's verdicts, corrections and exclusions applied. It says so wherever it prints."""
        return views.reviewed(views.before_review(self.current()))

    def protocols(self) -> pd.DataFrame:
        """`accuracy` under the run's own protocol, and under every other that suits the data."""
        values = accuracies(self.current())
        table = pd.DataFrame({"accuracy": values.values()}, index=pd.Index(values, name="protocol"))
        table.attrs |= {"flags": self.flags, "caveats": self.caveats}
        return table

    def protocol_differences(self, other: AnyProtocol) -> pd.DataFrame:
        """The questions that score differently under another protocol, with a column of scores for each."""
        rescored = self.rescore(other)
        shown = self.table[["question_id", "question", "answers", "prediction"]]
        shown = shown.assign(**{self.protocol: self.scores, rescored.protocol: rescored.scores})
        return shown[np.abs(self.scores - rescored.scores) > 1e-9]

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
        values = self.kept.read(stored, everything if question_ids is None else self.places_of(question_ids))
        return np.array(self.header.answers, dtype=object)[values] if name == "top_answers" else values

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> Path:
        """Store the run, with its outputs and review. `overwrite` replaces a stored run, and keeps its review."""
        from vqakit.runs.saving import save_run

        path = Path(folder).expanduser().absolute()
        save_run(self, path, overwrite)
        return path

    def export(self, file: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the benchmark's submission layout (.json), or the table with its review (.parquet, .csv, .xlsx)."""
        from vqakit.runs.export import check_export, write_rows, write_submission

        path = Path(file).expanduser()
        check_export(path, overwrite)
        table = self.current().table
        if path.suffix.lower() == ".json":
            write_submission(table, self.definition, self.rule, path, complete=self.complete)
        else:
            if self.caveats:
                table = table.assign(run_flags=", ".join(flag_words(self)), run_caveats=as_text(self.caveats))
            write_rows(self.as_shown(table), self.tags.rows, self.review.rows, path)
        return path

    def __repr__(self) -> str:
        return facts_text(run_title(self), self.facts())

    def _repr_html_(self) -> str:
        return facts_html(run_title(self), self.facts())

    def findings(self) -> Findings:
        """All that the summary is made from."""
        return Findings(self, self._notable_accuracies)

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        try:
            return self.findings().facts()
        except InputError as error:
            return {"accuracy": f"not shown. {error}"}

    @cached_property
    def _notable_accuracies(self) -> dict[str, float]:
        return notable_accuracies(self)

    @cached_property
    def _corrected_data(self) -> Dataset | None:
        data = self.source.load(self.questions.rows)
        return None if data is None else corrected_data(data, self)


def flag_words(run: Run) -> list[str]:
    """The flags for a label, with the condition by its name."""
    return list(labelled(run.caveats, run.condition))


def under_protocol(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Note the protocol and the flags on a table, so that its plot can name them."""
    words = [word for word in flag_words(run) if (word, run.protocol) != ("judged", "judge")]
    protocol = f"{run.protocol} ({', '.join(words)})" if words else run.protocol
    table.attrs |= {"protocol": protocol, "flags": run.flags, "caveats": run.caveats}
    return table


def require_run(run: Any, call: str) -> None:
    if not isinstance(run, Run):
        raise InputError(f"{call} needs a Run, from vk.validate, vk.score or vk.open_run; got {type(run).__name__}")


def scored_rows(run: Run, call: str) -> pd.DataFrame:
    """The rows of `run.table` that count, with the score that counts."""
    require_run(run, call)
    rows = run.table.assign(score=run.counted)[~np.isnan(run.counted)]
    if rows.empty:
        why = "has no scores: " + "; ".join([*run.caveats.values(), *run.findings().notes])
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
