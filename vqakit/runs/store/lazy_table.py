"""A run's replies or grades, whose long text stays on disk until it is wanted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

LONG_COLUMNS = ("reply", "reasoning", "extraction", "prompt", "transcript", "prediction", "reason")
# With less text than this a table is read at once, and then needs its folder no more.
MOST_TEXT_HELD = 64 * 2**20
_CHUNK_BYTES = 32 * 2**20


@dataclass(eq=False)
class LazyTable:
    """A table indexed from 0.

    Attributes:
        held: the columns that are in memory: all of them, unless `read_text` is given.
        read_text: gives the other columns for some row numbers.
        names: all the columns, in their order.
        text_bytes: the size of the text that is not held.
    """

    held: pd.DataFrame
    read_text: Callable[[np.ndarray], pd.DataFrame] | None = None
    names: Sequence[str] = field(default=())
    text_bytes: int = 0

    def __post_init__(self) -> None:
        self.names = list(self.names or self.held.columns)

    @classmethod
    def of(cls, table: "pd.DataFrame | LazyTable") -> "LazyTable":
        return table if isinstance(table, LazyTable) else cls(table)

    def __len__(self) -> int:
        return len(self.held)

    def __reduce__(self) -> tuple[type, tuple[pd.DataFrame]]:
        return type(self), (self.whole(),)

    @property
    def on_disk(self) -> bool:
        return self.read_text is not None

    def whole(self) -> pd.DataFrame:
        """All the columns, which then stay in memory."""
        if self.on_disk:
            self.held = self.rows(np.arange(len(self)))
            self.read_text = None
        return self.held

    def rows(self, places: np.ndarray) -> pd.DataFrame:
        """All the columns of some rows, indexed from 0."""
        held = self.held.iloc[places].reset_index(drop=True)
        if self.read_text is None:
            return held
        return pd.concat([held, self.read_text(places)], axis=1)[list(self.names)]

    def take(self, places: np.ndarray) -> Self:
        held = self.held.iloc[places].reset_index(drop=True)
        if (read_text := self.read_text) is None:
            return type(self)(held)
        text_bytes = self.text_bytes * len(places) // max(len(self), 1)
        return type(self)(held, lambda wanted: read_text(places[wanted]), self.names, text_bytes)

    def chunks(self) -> Iterator[np.ndarray]:
        """Row numbers, in pieces whose text fits in memory. There is at least one."""
        pieces = self.text_bytes // _CHUNK_BYTES + 1 if self.on_disk else 1
        yield from np.array_split(np.arange(len(self)), max(min(pieces, len(self)), 1))


def text_bytes_in(table: pd.DataFrame) -> int:
    return sum(int(table[name].nbytes) for name in LONG_COLUMNS if name in table)
