"""The Run: one row for each answered question."""

import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.load import load_again
from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import as_ids, locate
from vqakit.io.files import AnyPath, existing_path
from vqakit.metrics.area import auc
from vqakit.published.catalogue import protocol_named, protocols_for
from vqakit.runs.batches import batch_table
from vqakit.runs.facts import run_facts
from vqakit.runs.groups import summarise
from vqakit.runs.store.header import Header, fingerprint
from vqakit.runs.store.outputs import TOP_LABELS, Outputs
from vqakit.runs.tags import Tags
from vqakit.scoring.grading import grade_answers, require_fit
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

RIGHT_FROM = 0.5


class Run:
    """A model's answers to a data set, scored. Made by `vk.validate`, `vk.score` and `vk.open_run`.

    Attributes:
        rows: the answered questions in the data set's order: its columns, and `prediction`, `score`, `confidence`,
            `cost` and `batch`. You may add columns and group by them.
        tags: tags and notes on the questions.
        folder: where the run is stored, if it is.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        header: Header,
        references: References,
        kept: Outputs,
        data: Dataset | None = None,
        folder: Path | None = None,
    ) -> None:
        self.rows, self.header, self.references, self.kept = rows, header, references, kept
        self.folder = folder
        self.tags = Tags(rows["question_id"], folder)
        if data is not None:
            self.data = data

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def name(self) -> str:
        """The model's name, or that of the predictions file. Set it to label plots and reports."""
        return str(self.header.model.get("name", "model"))

    @name.setter
    def name(self, name: str) -> None:
        self.header = msgspec.structs.replace(self.header, model=self.header.model | {"name": name})

    @property
    def model(self) -> dict[str, Any]:
        """What is known of the model: its name and, where they apply, its revision, prompt and weights digest."""
        return dict(self.header.model)

    @property
    def protocol(self) -> str:
        return self.header.protocol

    @property
    def complete(self) -> bool:
        """Whether every question of the data set has a row."""
        return len(self.rows) == self.header.data.questions

    @property
    def accuracy(self) -> float:
        """The mean score, from 0 to 1; NaN on an unlabelled split."""
        return float(self.rows["score"].mean())

    @property
    def cost(self) -> float:
        """The mean negative log-likelihood over the questions that have one."""
        return float(self.rows["cost"].mean())

    @property
    def batches(self) -> pd.DataFrame:
        """`batch`, `size`, `cost`, `cost_size` and `error` for each batch; no rows for a scored file."""
        return batch_table(self.rows)

    @cached_property
    def data(self) -> Dataset | None:
        """The data set, for its images. A stored run loads it again if the files still match; else it is None."""
        if not self.header.data.load_options:
            return None
        try:
            data = load_again(self.header.data.load_options)
            _check_same_questions(self.rows, data)
        except (InputError, TypeError) as error:
            warnings.warn(f"The run's images are unavailable; pass data= to open_run. {error}", stacklevel=3)
            return None
        # A transform is code, which a run cannot store, and without it the features would mislead a model.
        return replace(data, feature_store=None) if self.header.data.transformed else data

    @property
    def rule(self) -> Protocol:
        return protocol_named(self.protocol)

    @property
    def questions(self) -> Questions:
        return Questions(self.rows, self.references)

    def scores_under(self, protocol: str) -> np.ndarray:
        require_fit(protocol_named(protocol), self.questions)
        return grade_answers(protocol_named(protocol), self.questions, self.rows["prediction"])

    def summary(self, by: Any = None) -> pd.DataFrame:
        """`questions`, `accuracy` and its 95% interval (`low`, `high`), clustered by image, for each group.

        `by` is a column name, a list of them, or a Series with a value for each row.
        """
        return under_protocol(summarise(self.rows, self.rows["score"], by), self)

    def rescore(self, protocol: str) -> "Run":
        """The same answers under another rule. The new run is not stored until you save it."""
        header = msgspec.structs.replace(self.header, protocol=protocol)
        rows = self.rows.assign(score=self.scores_under(protocol))
        run = Run(rows, header, self.references, self.kept, vars(self).get("data"))
        run.tags = self.tags.copy()
        return run

    def protocols(self) -> pd.DataFrame:
        """`accuracy` under every rule that applies."""
        names = pd.Index([rule.name for rule in protocols_for(None) if rule.suits(self.questions)], name="protocol")
        return pd.DataFrame({"accuracy": [pd.Series(self.scores_under(name)).mean() for name in names]}, index=names)

    def protocol_differences(self, other: str) -> pd.DataFrame:
        """The questions that score differently under another rule, with a column of scores for each rule."""
        mine, theirs = self.rows["score"].to_numpy(), self.scores_under(other)
        shown = self.rows[["question_id", "question", "answers", "prediction"]]
        return shown.assign(**{self.protocol: mine, other: theirs})[np.abs(mine - theirs) > 1e-9]

    def auc(self, curve: str = "roc") -> float:
        """How well confidence ranks right answers (a score of at least 0.5) above wrong ones."""
        rows = confident_rows(self, "AUC")
        return float(auc(rows["confidence"].to_numpy(), (rows["score"] >= RIGHT_FROM).to_numpy(), curve=curve))

    def outputs(self, name: str, question_ids: Any = None) -> np.ndarray:
        """Read what `keep` stored, or `top_answers` or `top_probabilities`, with a row for each question asked for."""
        stored = TOP_LABELS if name == "top_answers" else name
        if stored not in self.kept.names:
            names = ["top_answers" if kept == TOP_LABELS else kept for kept in self.kept.names]
            raise InputError(
                f"This run kept no {name!r}; it has {name_some(names) or 'none'}. See keep= of vk.validate."
            )
        places = np.arange(len(self))
        if question_ids is not None:
            ids = as_ids(np.atleast_1d(question_ids), "question_ids")
            if ((places := locate(ids, self.rows["question_id"])) < 0).any():
                raise InputError(f"The run has no question with the id {name_some(ids[places < 0])}")
        values = self.kept.read(stored, places)
        return np.array(self.header.answers, dtype=object)[values] if name == "top_answers" else values

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> Path:
        """Store the run, with its outputs and tags. `overwrite` replaces a stored run, and never anything else."""
        from vqakit.runs.store.folder import save_run
        from vqakit.runs.store.parts import read_parts

        if not self.header.data.fingerprint and (data := vars(self).get("data")) is not None:
            self.header.data.fingerprint = fingerprint(data, References.from_lists(data.rows["answers"]))
        self.folder = save_run(self, Path(folder).expanduser().absolute(), overwrite)
        self.tags = Tags(self.rows["question_id"], self.folder)
        if self.kept.names:
            self.kept = read_parts(self.folder)[2]
        return self.folder

    def export(self, file: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the official results layout (.json) or the whole table (.parquet, .csv, .xlsx)."""
        from vqakit.runs.export import export_run

        return export_run(self, Path(file).expanduser(), overwrite)

    def _title(self) -> str:
        images = counted(self.rows["image_id"].nunique(), "image")
        return f"Run of {self.name}: {counted(len(self), 'question')} on {images}"

    def __repr__(self) -> str:
        return facts_text(self._title(), run_facts(self))

    def _repr_html_(self) -> str:
        return facts_html(self._title(), run_facts(self))


def open_run(folder: AnyPath, *, data: Dataset | None = None) -> Run:
    """Open a stored run, also while it is being written. `data` supplies the images if the files have moved."""
    from vqakit.runs.store.parts import read_parts

    path = existing_path(folder, "The run")
    header = Header.read(path)
    rows, references, kept = read_parts(path)
    if len(rows) < header.rows:
        raise InputError(f"{path} has {len(rows):,} of its {header.rows:,} rows: a part file is missing")
    if data is not None:
        require_dataset(data, "open_run")
        _check_same_questions(rows, data)
    return Run(rows, header, references, kept, data, path)


def under_protocol(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Note the rule on a table, so that its plot can name it."""
    table.attrs["protocol"] = run.protocol
    return table


def require_run(run: Any, call: str) -> None:
    if not isinstance(run, Run):
        raise InputError(f"{call} needs a Run, from vk.validate, vk.score or vk.open_run; got {type(run).__name__}")


def scored_rows(run: Run, call: str) -> pd.DataFrame:
    require_run(run, call)
    rows = run.rows[run.rows["score"].notna()]
    if rows.empty:
        raise InputError(f"{call} needs scores, and the questions of {run.name} have no references")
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


def _check_same_questions(rows: pd.DataFrame, data: Dataset) -> None:
    places = locate(rows["question_id"], data.rows["question_id"])
    if (places < 0).any():
        raise InputError(f"The data set lacks the run's question ids {name_some(rows['question_id'][places < 0])}")
    changed = data.rows["question"].array.take(places) != rows["question"].array
    if changed.any():
        raise InputError(f"The data set asks other questions under the ids {name_some(rows['question_id'][changed])}")
