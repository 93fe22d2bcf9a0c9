"""The rows that are labelled, of one run or data set, and where their labels are kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from platformdirs import user_state_path

from vqakit.analysis.subsets import flags_of
from vqakit.data.asking import RequestMaker
from vqakit.data.dataset import Dataset
from vqakit.data.dialogue import HISTORY, read_history
from vqakit.data.parts import Media
from vqakit.data.rows import OPTIONAL_COLUMNS, QUESTION_COLUMNS, RUN_COLUMNS
from vqakit.engine.labelling.prompts import row_as_data
from vqakit.errors import InputError
from vqakit.experiments.labels import labels_of
from vqakit.io.atomic import make_folder
from vqakit.io.cells import locate
from vqakit.published.prompts import full_questions
from vqakit.runs.groups import image_clusters
from vqakit.runs.labels import COLUMN, LabelColumn, row_keys
from vqakit.runs.run import Run
from vqakit.runs.store.digests import ids_digest
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.journal import Journal
from vqakit.scoring.questions import Questions


@dataclass(eq=False)
class Subject:
    """`places` are the chosen rows of `rows`. A data set has no `run`."""

    title: str
    rows: pd.DataFrame
    places: np.ndarray
    journal: Journal
    data: Dataset | None
    run: Run | None = None

    @cached_property
    def keys(self) -> pd.Series:
        return row_keys(self.rows, None if self.run is None else self.run.replies["reply"])

    @cached_property
    def clusters(self) -> np.ndarray:
        return image_clusters(self.rows)

    @property
    def losses(self) -> np.ndarray:
        """What each row takes off the accuracy. A question that is asked in several rows shares it among the chosen."""
        if self.run is None:
            return np.full(len(self.rows), np.nan)
        units, counted = self.run.units, self.run.counted
        firsts = units.spread(np.arange(len(counted)))
        sharing = np.bincount(firsts[self.places], minlength=len(counted))[firsts]
        return np.nan_to_num(1 - counted[firsts]) / np.maximum(sharing, 1) / max(np.isfinite(counted).sum(), 1)

    def text_of(self, place: int) -> str:
        row = self.rows.iloc[[place]]
        history = read_history(row[HISTORY].iat[0]) if HISTORY in row else []
        question = "\n".join([*(f"{each['role']}: {each['content']}" for each in history), *full_questions(row)])
        fields = {"question": question, "references": row["answers"].iat[0]}
        if self.run is not None:
            reply = self.run.replies.iloc[place].dropna()
            fields |= {"reasoning": reply.get("reasoning"), "reply": reply.get("reply", "")}
        return row_as_data(fields)

    def media_of(self, place: int) -> list[Media]:
        if self._maker is None:
            return []
        return self._maker.media(locate(self.rows["question_id"].iloc[[place]], self._maker.rows["question_id"]))[0]

    def show(self, name: str) -> None:
        """Put the journal's labels into the column."""
        values = LabelColumn.read(self.journal, name).values(self.keys)
        if self.run is None:
            assert self.data is not None
            self.data.rows[name] = values.set_axis(self.data.rows.index)
            return
        run = self.run
        run.questions = Questions(run.questions.rows.assign(**{name: values}), run.questions.references)
        run.rows[name] = run.as_shown(values)

    def require_free(self, name: str) -> None:
        is_labelled = any(entry["kind"] == COLUMN and entry["name"] == name for entry in self.journal.entries())
        if name in (*QUESTION_COLUMNS, *OPTIONAL_COLUMNS, *RUN_COLUMNS) or (name in self.rows and not is_labelled):
            raise InputError(f"{self.title} has a column {name!r} already. Pass another name=.")

    @cached_property
    def _maker(self) -> RequestMaker | None:
        """A labeller that could not see the image would blame the model's eyes by guesswork."""
        schema = self.run.header.data.schema if self.run else None
        if self.data is None and schema and not schema.names_images and self.run and not self.run.setup.images:
            return None
        maker = None if self.data is None or self.data.unseen else RequestMaker(self.data)
        if maker is None or not (maker.text_only or maker.data.image_store):
            raise InputError(
                f"The model must see the images, and those of {self.title} are not at hand. Load the data with "
                "images=, and pass it to vk.score or vk.open_run. To go on without them, pass images=False."
            )
        return maker


def subjects_of(given: Any, where: Any, *, only_wrong: bool) -> list[Subject]:
    if isinstance(given, Dataset):
        rows = given.rows.reset_index(drop=True)
        chosen = np.ones(len(rows), dtype=bool) if where is None else flags_of(rows, where)
        return [Subject("The data set", rows, np.flatnonzero(chosen), _journal_of(given), given)]
    runs = (
        list(given.values())
        if isinstance(given, Mapping)
        else list(given)
        if isinstance(given, list | tuple)
        else [given]
    )
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise InputError(f"vk.label takes a Run, a list or dict of them, or a Dataset; got {given!r:.80}")
    titles = list(map(str, given)) if isinstance(given, Mapping) else labels_of(runs)
    return [
        Subject(title, run.table, _chosen(run, where, only_wrong), run.journals.labels, run.data, run)
        for title, run in zip(titles, runs, strict=True)
    ]


def _chosen(run: Run, where: Any, only_wrong: bool) -> np.ndarray:
    if where is not None:
        return np.flatnonzero(flags_of(run.table, run.aligned(where(run.rows) if callable(where) else where)))
    if not only_wrong:
        return np.arange(len(run))
    if np.isnan(run.scores).all():
        raise InputError(f"{run.name} has no scores, and so no wrong answers. Pass where= or instruction=.")
    return np.flatnonzero(run.scores < 1 - 1e-9)


def _journal_of(data: Dataset) -> Journal:
    """A data set has no folder, so its labels are kept in the user's state folder."""
    folder = user_state_path("vqakit") / "labels"
    make_folder(folder)
    return Journal(f"{ids_digest(data.rows)}.jsonl", Folder(folder), beside_run=False)
