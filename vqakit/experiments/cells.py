"""The cells and columns of a results table: which figure is the best, and each one's change."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.experiments.at_k import at_k
from vqakit.experiments.paired import Estimate, Paired, paired
from vqakit.experiments.pooling import Row
from vqakit.metrics.intervals import Difference, holm_for_all_pairs
from vqakit.runs.caveats import Caveats
from vqakit.runs.run import Run

ALL, QUOTED = "all", "quoted"
UNKNOWN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Change:
    """A cell's metric minus that in the row that it is set `against`, corrected for the table's other changes."""

    against: Row
    value: float
    low: float
    high: float
    p_value: float


@dataclass(eq=False)
class Cell:
    """One row on one data set, on one group of its questions, or on average.

    Attributes:
        caveats: those of its runs, and those that only the runs beside them show.
        runs: its seeds. There are none behind an average, a quoted figure or a failure.
        measured: the runs that its figure and its tests are made from: the seeds, or for pass@k one run for them all.
        chosen: for each of those, the rows in the group.
        spending: the mean tokens and latency of a reply, and the price of a run.
        p_value: of the test against the best under the same condition.
    """

    estimate: Estimate
    caveats: Caveats
    runs: list[Run] = field(default_factory=list)
    measured: list[Run] = field(default_factory=list)
    chosen: list[np.ndarray] = field(default_factory=list)
    seeds: int = 0
    questions: int = 0
    spending: dict[str, float] = field(default_factory=dict)
    best: bool = False
    p_value: float = np.nan
    change: Change | None = None
    error: str | None = None

    @property
    def flags(self) -> list[str]:
        return list(self.caveats)

    @property
    def has_figure(self) -> bool:
        return not np.isnan(self.estimate.value)

    @property
    def can_be_tested(self) -> bool:
        return self.has_figure and QUOTED not in self.caveats

    @property
    def question_ids(self) -> pd.Series:
        return self.measured[0].questions.rows["question_id"][self.chosen[0]]

    @property
    def tied(self) -> bool:
        """Whether it cannot be told from the best."""
        return bool(self.p_value > 0.05)


@dataclass(eq=False)
class Column:
    """One metric on one data set or on one group of its questions; or an average of such columns.

    Attributes:
        name: the benchmark's, as in `data.benchmark`, or else the data's own. `title` is for people.
        most_points: the best that these questions allow. It is under `highest` where a total lacks parts.
        better: 1, or -1 where lower is better.
        heading: the name of the data sets that it stands with, such as "OCR".
        shown: the kinds of spending to show beside it.
        averages, tested_by: for an average, the titles of its data sets, and the test between two of its rows.
    """

    name: str
    title: str
    group: str = ALL
    metric: str = ""
    metric_title: str = ""
    highest: float = 1.0
    most_points: float = 1.0
    better: int = 1
    protocol: str = ""
    heading: str = ""
    cells: dict[Row, Cell] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    averages: list[str] = field(default_factory=list)
    tested_by: Callable[[Row, Row], Difference | None] | None = None

    @property
    def measured_by(self) -> str:
        """The metric of the cells' `measured` runs."""
        return "accuracy" if at_k(self.metric) else self.metric

    def paired(self, before: Row, after: Row) -> Paired | None:
        """None where there is no test, as for a stored metric whose function is not at hand. A note then says why."""
        old, new = self.cells[before], self.cells[after]
        try:
            return paired(old.measured, new.measured, self.measured_by, np.where(old.chosen[0], 0, -1))
        except InputError as error:
            note = f"some differences are not tested. {str(error).removesuffix('.')}"
            if note not in self.notes:
                self.notes.append(note)
            return None

    def difference(self, before: Row, after: Row) -> Difference | None:
        if not all(row in self.cells and self.cells[row].can_be_tested for row in (before, after)):
            return None
        if self.tested_by is not None:
            return self.tested_by(before, after)
        pair = self.paired(before, after)
        return pair.difference if pair else None


def add_changes(columns: list[Column], baseline: str | None, *, is_model: bool) -> None:
    """Against the baseline model under the same condition, or the same model under the baseline condition or none."""
    tests: list[tuple[Cell, Row, Difference]] = []
    for column in columns:
        for row, cell in column.cells.items():
            against = Row(str(baseline), row.condition) if is_model else Row(row.model, baseline)
            if against != row and (test := column.difference(against, row)):
                tests.append((cell, against, test))
    for cell, against, test in tests:
        (low,), (high,) = test.interval(len(tests))
        p_value = min(float(test.p_value[0]) * len(tests), 1.0)
        cell.change = Change(against, float(test.value[0]), float(low), float(high), p_value)


def mark_best(column: Column) -> None:
    """Under each condition. A quoted figure takes no part, since nothing can be tested against it."""
    rivals: dict[str | None, dict[Row, Cell]] = {}
    for row, cell in column.cells.items():
        if cell.can_be_tested:
            rivals.setdefault(row.condition, {})[row] = cell
    for cells in rivals.values():
        top = _top(cells, column)
        tests = {}
        for row, cell in cells.items():
            is_level = abs(cell.estimate.value - cells[top].estimate.value) < 1e-12
            cell.best = is_level and cell.questions == cells[top].questions
            if not cell.best and (test := column.difference(row, top)):
                tests[cell] = test.p_value[0]
        for cell, p_value in zip(tests, holm_for_all_pairs(list(tests.values()), len(cells)), strict=True):
            cell.p_value = p_value


def _top(cells: dict[Row, Cell], column: Column) -> Row:
    """A better score on a part of the questions may only mean that the part is easier."""
    is_part = {row: "subset" in cell.caveats for row, cell in cells.items()}
    top, *rivals = sorted(cells, key=lambda row: (is_part[row], -column.better * cells[row].estimate.value))
    for row in rivals:
        may_pass = cells[row].questions != cells[top].questions and is_part[row] == is_part[top]
        if may_pass and (test := column.difference(top, row)) and column.better * test.value[0] > 0:
            top = row
    return top
