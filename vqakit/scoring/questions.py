"""The questions as a protocol sees them."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from vqakit.scoring.references import References


class Questions:
    """A table of questions, indexed from 0, that nobody edits.

    Attributes:
        rows: the columns of `data.rows`. `references` is its `answers` column as integer codes.
    """

    def __init__(self, rows: pd.DataFrame, references: References | None = None) -> None:
        self.rows = rows
        if references is not None:
            self.references = references

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def references(self) -> References:
        return References.from_lists(self.rows["answers"])

    def take(self, positions: np.ndarray) -> Self:
        if np.array_equal(positions, np.arange(len(self))):
            return self
        known = vars(self).get("references")
        return type(self)(self.rows.iloc[positions].reset_index(drop=True), known and known.take(positions))
