"""What a run keeps for each question besides its row: logits, descriptors, attention maps and top answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd

from vqakit.errors import InputError

TOP_LABELS = "top_labels"


class ChangedFolderError(InputError):
    def __init__(self) -> None:
        super().__init__("The run's folder has changed since it was opened; open it again")


class Part(Protocol):
    def read_output(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the part's questions in the data set, and one array with a row for each."""


@dataclass(eq=False)
class Outputs:
    """Finds the part that holds each row's outputs.

    Attributes:
        positions: each row's place in the data set.
        part_of: each row's place in `parts`.
        find_again: gives the outputs as the folder now has them, after the same replies were saved over it.
    """

    positions: np.ndarray
    names: Sequence[str] = ()
    parts: Sequence[Part] = ()
    part_of: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    find_again: Callable[[], "Outputs"] | None = None

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, positions=self.positions[rows], part_of=self.part_of[rows] if self.parts else self.part_of)

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        try:
            return self._read(name, rows)
        except ChangedFolderError:
            if self.find_again is None:
                raise
            now = self.find_again()
            if ((places := pd.Index(now.positions).get_indexer(self.positions)) < 0).any():
                raise
            self.parts, self.part_of = now.parts, now.part_of[places]
            return self._read(name, rows)

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Read one part at a time, so that memory holds little more than the result."""
        if not len(rows):
            return self._read(name, np.zeros(1, dtype=np.int64))[:0]
        result = None
        for number, wanted in pd.Series(rows).groupby(self.part_of[rows]).indices.items():
            positions, values = self.parts[number].read_output(name)
            places = pd.Index(positions).get_indexer(self.positions[rows[wanted]])
            if (places < 0).any():
                raise ChangedFolderError
            if result is None:
                result = np.empty((len(rows), *values.shape[1:]), dtype=values.dtype)
            result[wanted] = values[places]
        assert result is not None
        return result
