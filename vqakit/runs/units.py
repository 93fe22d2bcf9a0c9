"""The unit of counting: a question, or the rows that together make one, such as MMBench's rotations of its options."""

import numpy as np
import pandas as pd


class Units:
    """Rows with the same value in `column` are one unit. Without that column, each row is its own.

    Attributes:
        codes: each row's unit, numbered from 0 in the order of the rows.
        first: whether a row is the first of its unit, and so stands for it in tables and counts.
    """

    def __init__(self, rows: pd.DataFrame, column: str | None = None) -> None:
        self.codes, self.first = np.arange(len(rows)), np.ones(len(rows), dtype=bool)
        if column is not None and column in rows and len(rows):
            groups = pd.factorize(rows[column])[0]
            self.codes = pd.factorize(np.where(groups < 0, -1 - self.codes, groups))[0]
            self.first = ~pd.Index(self.codes).duplicated()

    def reduce(self, scores: np.ndarray) -> np.ndarray:
        """A unit is as right as its worst row. Its score stands on its first row, and the others get NaN."""
        if self.first.all():
            return scores
        worst = pd.Series(scores).groupby(self.codes).transform("min", skipna=False).to_numpy()
        return np.where(self.first, worst, np.nan)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The value of each unit's first row, on all its rows."""
        return np.asarray(values)[self.first][self.codes]

    def widen(self, mask: np.ndarray) -> np.ndarray:
        """All the rows of the units that the mask touches."""
        return np.bincount(self.codes, mask, len(self.codes))[self.codes] > 0
