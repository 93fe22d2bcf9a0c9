"""Finding a stored run's data set again, for its images."""

import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.load import load_again
from vqakit.errors import InputError, name_some
from vqakit.io.cells import locate
from vqakit.runs.store.data_record import DataRecord


class DataSource:
    """Shared by the views of a run, so that the data set is loaded once.

    Attributes:
        known: the data set, if it was given or has been loaded.
    """

    def __init__(self, known: Dataset | None, record: DataRecord | None = None, folder: Path | None = None) -> None:
        self.known, self._record, self._folder = known, record, folder
        self._tried = known is not None

    def load_options(self) -> dict:
        if self.known is not None:
            return self.known.load_options
        return self._record.found_from(self._folder) if self._record and self._folder else {}

    def load(self, rows: pd.DataFrame) -> Dataset | None:
        if self._tried or self._record is None or not self._record.load_options:
            return self.known
        self._tried = True
        try:
            data = load_again(self.load_options())
            require_same_questions(rows, data)
        except (InputError, TypeError, ValueError) as error:
            warnings.warn(f"The run's images are unavailable; pass data= to open_run. {error}", stacklevel=4)
            return None
        # A transform is code, which a run cannot store, and without it the features would mislead a model.
        self.known = replace(data, feature_store=None) if self._record.transformed else data
        return self.known


def require_same_questions(rows: pd.DataFrame, data: Dataset) -> None:
    places = locate(rows["question_id"], data.rows["question_id"])
    if (places < 0).any():
        raise InputError(f"The data set lacks the run's question ids {name_some(rows['question_id'][places < 0])}")
    changed = data.rows["question"].array.take(places) != rows["question"].array
    if changed.any():
        raise InputError(f"The data set asks other questions under the ids {name_some(rows['question_id'][changed])}")
