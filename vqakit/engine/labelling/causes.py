"""The result of `vk.label`, and people's checks of it."""

import zlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.display import facts_html, facts_text, percent
from vqakit.engine.labelling.subjects import Subject
from vqakit.errors import InputError, counted, require_choice, require_positive
from vqakit.metrics.intervals import ClusteredMeans, assisted_mean
from vqakit.runs.labels import CHECK, COLUMN, OTHER, SAMPLE, LabelColumn
from vqakit.runs.run import Run
from vqakit.runs.store.header import new_token
from vqakit.runs.store.journal import login_name

_MOST_SKIPPED = 0.1
_FIGURES = ["questions", "share", "low", "high", "lost"]


class Causes:
    """Made by `vk.label`. The labels are a model's, until people check them.

    Attributes:
        name, labeller: the column's name, and that of the model.
        labels: the labels with their meanings. Edit it, and pass it to `vk.label` as `labels=`. None for free answers.
    """

    def __init__(
        self,
        subjects: list[Subject],
        reasons: list[Mapping[int, str]],
        *,
        name: str,
        labeller: str,
        labels: dict[str, str] | None,
        task: str,
    ) -> None:
        self.name = name
        self.labeller = labeller
        self.labels = labels
        self._subjects = subjects
        self._reasons = reasons
        self._task = task

    @classmethod
    def of(cls, run: Run, name: str) -> Self:
        """From a run's labelled column, without the labeller's reasons."""
        *_, column = (each for each in run.journals.labels.entries() if each["kind"] == COLUMN and each["name"] == name)
        table = run.table
        subject = Subject(run.name, table, np.flatnonzero(table[name].notna()), run.journals.labels, None, run)
        labels = dict.fromkeys(column["choices"], "") or None
        return cls([subject], [{}], name=name, labeller=column["labeller"], labels=labels, task=column["task"])

    @property
    def rows(self) -> pd.DataFrame:
        """`question_id`, `label`, the model's `reason`, and whether a person has `checked` it; with several, `run`.

        The label is missing where the model's reply could not be read.
        """
        tables = []
        for subject, reasons in zip(self._subjects, self._reasons, strict=True):
            column, keys = self._column(subject), subject.keys.iloc[subject.places]
            table = subject.rows[["question_id"]].iloc[subject.places].assign(label=column.values(keys))
            table["reason"] = pd.array([reasons.get(place) for place in subject.places.tolist()], dtype="str")
            table["checked"] = keys.isin(list(column.by_people))
            tables.append(table.assign(run=subject.title) if len(self._subjects) > 1 else table)
        return pd.concat(tables, ignore_index=True)

    @property
    def subjects(self) -> list[Subject]:
        """For the browser."""
        return self._subjects

    @property
    def complete(self) -> bool:
        """Whether every chosen row has a label."""
        return not self.rows["label"].hasnans

    def summary(self) -> pd.DataFrame:
        """Each label's `questions`, its `share` of the labelled rows with a 95% interval, and the accuracy `lost`.

        `lost` counts only the labelled rows, so under `where` it need not add up to all that the run loses.
        Once people have checked a random `sample`, the shares and losses are corrected by what they found.
        """
        counts = self.rows["label"].value_counts()
        labels = list(dict.fromkeys([*counts.index, *(self.labels or ())]))
        tables = {subject.title: self._summary_of(subject, labels) for subject in self._subjects}
        table = pd.concat(tables, names=["run"]) if len(tables) > 1 else next(iter(tables.values()))
        table.attrs |= {"labels": self._provenance(), "name": self.name}
        return table

    def sample(self, n: int = 100, *, run: str | None = None) -> list[Any]:
        """The ids of `n` labelled rows, drawn at random. Check them in this order. A larger `n` includes a smaller."""
        require_positive("n", n)
        subject = self._subject(run)
        self._record(subject, SAMPLE, size=int(n))
        drawn = _random_order(subject, self._column(subject))[:n]
        return subject.rows["question_id"].iloc[drawn].tolist()

    def check(
        self, question_ids: Any, label: str | None, *, run: str | None = None, reviewer: str | None = None
    ) -> None:
        """Give these rows a person's label, which may be the model's. None withdraws it."""
        subject = self._subject(run)
        if label is not None and self.labels is not None:
            require_choice("label", label, dict.fromkeys([*self.labels, OTHER]))
        if not isinstance(label, str | None):
            raise InputError(f"label must be text, got {label!r:.80}")
        keys = subject.keys[mask_of(subject.rows, [question_ids] if np.isscalar(question_ids) else question_ids)]
        if unlabelled := (~keys.isin(list(self._column(subject).by_model))).sum():
            raise InputError(f"{counted(int(unlabelled), 'question')} of these had no label from the model to check")
        self._record(subject, CHECK, keys=keys.tolist(), label=label, who=reviewer or login_name())
        subject.show(self.name)

    def __repr__(self) -> str:
        return facts_text(*self._facts())

    def _repr_html_(self) -> str:
        return facts_html(*self._facts())

    def _facts(self) -> tuple[str, dict[str, str]]:
        rows, facts = self.rows, {}
        for label, row in self.summary().iterrows():
            title = ", ".join(label) if isinstance(label, tuple) else str(label)
            facts[title] = f"{percent(row['share'], 1)} ({100 * row['low']:.1f} to {100 * row['high']:.1f})"
        if unread := int(rows["label"].isna().sum()):
            facts["incomplete"] = f"{counted(unread, 'row')} without a label; the same call asks again"
        return f"{self.name}: {counted(len(rows), 'row')}, {self._provenance()}", facts

    def _provenance(self) -> str:
        checked = sum(len(_checked_sample(subject, self._column(subject))[0]) for subject in self._subjects)
        corrected = f", with shares corrected by people's checks of {checked:,} at random" if checked else ""
        return f"model-labelled by {self.labeller}{corrected}"

    def _subject(self, run: str | None) -> Subject:
        by_title = {subject.title: subject for subject in self._subjects}
        if run is None and len(by_title) == 1:
            return self._subjects[0]
        require_choice("run", run, by_title)
        return by_title[str(run)]

    def _column(self, subject: Subject) -> LabelColumn:
        return LabelColumn.read(subject.journal, self.name)

    def _record(self, subject: Subject, kind: str, **fields: Any) -> None:
        subject.journal.add([{"id": new_token(), "kind": kind, "name": self.name, "task": self._task, **fields}])

    def _summary_of(self, subject: Subject, labels: list[str]) -> pd.DataFrame:
        column = self._column(subject)
        places = _labelled(subject, column)
        keys, clusters, losses = subject.keys.iloc[places], subject.clusters[places], subject.losses[places]
        given, shown = keys.map(column.by_model).to_numpy(), column.values(keys).to_numpy()
        checked, skipped = (np.searchsorted(places, each) for each in _checked_sample(subject, column))
        figures = []
        for label in labels:
            has_it = (shown == label).astype(float)
            if not len(places):
                figures.append((0, np.nan, np.nan, np.nan, np.nan))
            elif len(checked):
                share, low, high = _corrected(has_it, (given == label).astype(float), checked, skipped, clusters)
                # The rows that people found to have it, and those that the model gave it, lose about as much each.
                each = losses[has_it > 0].mean() if has_it.any() else losses.mean()
                figures.append((has_it.sum(), share, low, high, share * len(places) * each))
            else:
                means = ClusteredMeans.of(has_it, clusters)
                (low,), (high,) = means.score_interval()
                figures.append((has_it.sum(), means.mean[0], low, high, (losses * has_it).sum()))
        return pd.DataFrame(figures, pd.Index(labels, name="label"), _FIGURES).astype({"questions": np.int64})


def _labelled(subject: Subject, column: LabelColumn) -> np.ndarray:
    return subject.places[subject.keys.iloc[subject.places].isin(list(column.by_model)).to_numpy()]


def _random_order(subject: Subject, column: LabelColumn) -> np.ndarray:
    """Each row's turn follows from its key alone, so it stays when more rows are labelled."""
    places = _labelled(subject, column)
    turns = pd.util.hash_array(
        np.array([zlib.crc32(key.encode()) for key in subject.keys.iloc[places]], dtype=np.uint64)
    )
    return places[np.argsort(turns, kind="stable")]


def _checked_sample(subject: Subject, column: LabelColumn) -> tuple[np.ndarray, np.ndarray]:
    """The checked rows and the skipped ones, in the start of the draw. Checks further on were picked by somebody."""
    drawn = _random_order(subject, column)[: column.drawn]
    is_checked = subject.keys.iloc[drawn].isin(list(column.by_people)).to_numpy()
    fair = is_checked & (np.cumsum(~is_checked) <= _MOST_SKIPPED * np.arange(1, len(drawn) + 1))
    used = np.arange(len(drawn)) <= np.flatnonzero(fair).max(initial=-1)
    return drawn[used & is_checked], drawn[used & ~is_checked]


def _corrected(
    truth: np.ndarray, guesses: np.ndarray, checked: np.ndarray, skipped: np.ndarray, clusters: np.ndarray
) -> tuple[float, float, float]:
    """People skip what is hard, so the interval must hold whatever they would have said of those."""
    share, low, high = assisted_mean(truth[checked], checked, guesses, clusters)
    for guess in (0, 1) if len(skipped) else ():
        verdicts = np.append(truth[checked], np.full(len(skipped), guess))
        _, lowest, highest = assisted_mean(verdicts, np.append(checked, skipped), guesses, clusters)
        low, high = min(low, lowest), max(high, highest)
    return share, low, high
