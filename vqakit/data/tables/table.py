"""What every reader gives: one flat table, with an account of the records that are not in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from vqakit.data.saved_header import SavedHeader
from vqakit.data.tables.harnesses.harness import Harness
from vqakit.io.cells import Columns, as_list, row_count
from vqakit.io.records import end_to_end


@dataclass(frozen=True, eq=False)
class FlatTable:
    """A source's columns, with one row for each question or prediction. No column has a role yet.

    Attributes:
        where: names the source in errors.
        folder: where its images may lie.
        split: the one that its name gives.
        needs_questions: whether to refuse it if it has no question text.
        source_names: of its columns before they were flattened and arranged.
        harness: the one that wrote it, which declares the roles of its columns.
        left_out: for each reason, how many of the source's records have no row.
        unread: the source's lists and columns that are not in the table.
        readings: how the source was made flat, for the schema.
        total: the score that the file states for itself, as it is written there.
        fault: why the header could not be told, where the names are only a guess or are positions.
        saved: what a file of `data.save` says of itself.
        headerless: whether the names are positions.
    """

    columns: Columns
    where: object
    layout: str = "table"
    folder: Path | None = None
    split: str | None = None
    needs_questions: bool = True
    source_names: tuple[str, ...] = ()
    harness: Harness | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    unread: tuple[str, ...] = ()
    readings: tuple[str, ...] = ()
    total: float | None = None
    fault: str | None = None
    headerless: bool = False
    saved: SavedHeader | None = None

    @property
    def size(self) -> int:
        return row_count(self.columns)

    def leaving_out(self, reason: str, count: int) -> Self:
        return replace(self, left_out=dict(Counter(self.left_out) + Counter({reason: count})))

    def keeping(self, places: Sequence[int], reason: str) -> Self:
        """The other rows are counted under the reason."""
        columns = {name: list(map(as_list(cells).__getitem__, places)) for name, cells in self.columns.items()}
        return replace(self, columns=columns).leaving_out(reason, self.size - len(places))

    def head(self, size: int) -> Self:
        return replace(self, columns={name: cells[:size] for name, cells in self.columns.items()})


def joined(parts: Sequence[FlatTable]) -> FlatTable:
    """Shards as one table. Their totals are not those of the whole."""
    if len(parts) == 1:
        return parts[0]
    return replace(
        parts[0],
        columns=end_to_end([part.columns for part in parts]),
        left_out=dict(sum((Counter(part.left_out) for part in parts), Counter())),
        unread=tuple(dict.fromkeys(name for part in parts for name in part.unread)),
        readings=tuple(dict.fromkeys(reading for part in parts for reading in part.readings)),
        total=None,
    )
