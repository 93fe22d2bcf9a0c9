"""Checking a model's labels in the browser, where they take the place of verdicts."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vqakit.display import percent
from vqakit.engine.labelling.causes import Causes
from vqakit.engine.labelling.prompts import OTHER
from vqakit.errors import InputError, counted
from vqakit.experiments.align import Placed
from vqakit.views.questions import QuestionViews, shortened
from vqakit.widgets.review_pane import ReviewPane
from vqakit.widgets.reviewing import Done, Target

_MOST_FREE_ANSWERS = 9
_SAMPLE_SIZE = 100


class Labels:
    """The labels of each run or data set of a `Causes`, read again only after a change."""

    def __init__(self, causes: Causes) -> None:
        self.causes = causes
        self.titles = [subject.title for subject in causes.subjects]
        self._read: tuple[int | None, list[pd.DataFrame], pd.DataFrame] = None, [], pd.DataFrame()
        commonest = causes.rows["label"].value_counts().index[:_MOST_FREE_ANSWERS].tolist()
        self.choices = dict.fromkeys(commonest, "") if causes.labels is None else causes.labels | {OTHER: ""}

    @property
    def source(self) -> Any:
        subjects = self.causes.subjects
        if subjects[0].run is not None:
            return {subject.title: subject.run for subject in subjects}
        if len(subjects) > 1:
            raise InputError("These are the labels of several data sets. Label one alone to check it in the browser.")
        return subjects[0].data

    @property
    def stamp(self) -> int:
        return sum(len(subject.journal.entries()) for subject in self.causes.subjects)

    def pane(self, views: QuestionViews, placed: Placed, reviewer: str | None) -> "LabelPane":
        return LabelPane(views, placed, reviewer, self)

    def rows_of(self, number: int) -> pd.DataFrame:
        """The labelled rows, by their ids as text."""
        return self._current()[0][number]

    def shares_of(self, number: int) -> pd.DataFrame:
        summary = self._current()[1]
        return summary if len(self.titles) == 1 else summary.loc[self.titles[number]]

    def check(self, number: int, target: Target, label: str | None) -> Done:
        give = partial(self.causes.check, run=self.titles[number], reviewer=target.reviewer)
        before = self.rows_of(number).reindex(target.ids)
        give(target.ids, label)

        def undo() -> None:
            for (was_checked, earlier), rows in before.groupby(["checked", "label"]):
                give(rows.index.tolist(), str(earlier) if was_checked else None)

        words = f"Labelled {target.named}: {label}" if label else f"Withdrew your label of {target.named}"
        return Done(words, target, undo)

    def _current(self) -> tuple[list[pd.DataFrame], pd.DataFrame]:
        if self._read[0] != (stamp := self.stamp):
            rows = self.causes.rows.dropna(subset="label")
            rows = rows.set_axis(rows["question_id"].astype("str"))
            each = [rows[rows["run"] == title] for title in self.titles] if "run" in rows else [rows]
            self._read = stamp, each, self.causes.summary()
        return self._read[1:]


class LabelPane(ReviewPane):
    """In a sample the model's label and reason are hidden, since a person who has seen them tends to agree."""

    def __init__(self, views: QuestionViews, placed: Placed, reviewer: str | None, labels: Labels) -> None:
        super().__init__(views, placed, reviewer)
        self._labels = labels

    @property
    def stamp(self) -> int:
        return super().stamp + self._labels.stamp

    def annotate(self, cards: list[dict[str, Any]], *, blind: bool) -> None:
        super().annotate(cards, blind=blind)
        for number in range(len(self._labels.titles)):
            rows = self._labels.rows_of(number)
            for card in (card for card in cards if card["id"] in rows.index):
                row = rows.loc[card["id"]]
                if row["checked"] or not blind:
                    reason = None if blind or pd.isna(row["reason"]) else shortened(row["reason"])
                    cause = {"text": shortened(row["label"]), "checked": bool(row["checked"]), "reason": reason}
                    card["answers"][number]["cause"] = cause

    def draw(self, size: int) -> np.ndarray:
        ids = self._labels.causes.sample(size, run=self._labels.titles[self._views.chosen])
        if not ids:
            raise InputError("There are no labels to draw a sample from.")
        return self._views.positions(list(map(str, ids)))

    def unjudged(self, positions: np.ndarray) -> np.ndarray:
        rows = self._labels.rows_of(self._views.chosen)
        return ~np.isin(self._views.ids(positions), rows.index[rows["checked"]].tolist())

    def describe(self, walk: np.ndarray | None) -> dict[str, Any]:
        causes = self._labels.causes
        rows = self._labels.rows_of(self._views.chosen)
        shares = self._labels.shares_of(self._views.chosen)
        journal = causes.subjects[self._views.chosen].journal
        figures = [
            {
                "name": shortened(str(label), 60),
                "value": percent(row["share"], 1),
                "about": f"({100 * row['low']:.1f} to {100 * row['high']:.1f})",
                "explanation": f"Its share of the labelled rows, with a 95% interval; {shares.attrs['labels']}.",
            }
            for label, row in shares.dropna(subset="share").head(_MOST_FREE_ANSWERS + 1).iterrows()
        ]
        checked = int(rows["checked"].sum())
        return {
            "summary": f"{counted(len(rows), 'row')} model-labelled by {causes.labeller}; {checked:,} checked",
            "only_in_memory": not journal.stored and checked > 0,
            "figures": figures if walk is None else [],
            "sample_size": min(_SAMPLE_SIZE, len(rows)),
            "walk": None if walk is None else {"size": len(walk), "judged": int((~self.unjudged(walk)).sum())},
        }
