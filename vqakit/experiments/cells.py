"""The cells of a results table on one data set: each row's figure, which is the best, and each one's change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from vqakit.display import figure
from vqakit.errors import InputError, counted
from vqakit.experiments.compare import metric_title
from vqakit.experiments.paired import Estimate, estimate, paired, reach, shared_sign
from vqakit.experiments.pooling import Row, unlike_seeds
from vqakit.metrics.intervals import Difference, holm_for_all_pairs
from vqakit.runs.caveats import EXTENT, Caveats, merged
from vqakit.runs.groups import group_codes
from vqakit.runs.run import Run

ALL = "all"
UNKNOWN = Estimate(np.nan, np.nan, np.nan)
_MOST_GROUPS = 40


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
    """One row on one data set, or on one group of its questions.

    Attributes:
        runs: its seeds; none if they all failed.
        chosen: for each of them, the rows in the group.
        caveats: those of its runs, and those that only the runs beside them show.
        p_value: of the test against the best under the same condition.
    """

    runs: list[Run]
    chosen: list[np.ndarray]
    estimate: Estimate
    caveats: Caveats
    best: bool = False
    p_value: float = np.nan
    change: Change | None = None
    error: str | None = None

    @property
    def flags(self) -> list[str]:
        return list(self.caveats)

    @property
    def question_ids(self) -> pd.Series:
        return self.runs[0].questions.rows["question_id"][self.chosen[0]]

    @property
    def questions(self) -> int:
        return int((~np.isnan(self.runs[0].counted))[self.chosen[0]].sum()) if self.runs else 0

    @property
    def tied(self) -> bool:
        """Whether it cannot be told from the best."""
        return bool(self.p_value > 0.05)


@dataclass(eq=False)
class Column:
    """One metric on one data set, or on one group of its questions.

    Attributes:
        name: the benchmark's, as in `data.benchmark`, or else the data's own. `title` is for people.
        better: 1, or -1 where lower is better.
    """

    name: str
    title: str
    group: str = ALL
    metric: str = ""
    metric_title: str = ""
    highest: float = 1.0
    better: int = 1
    protocol: str = ""
    cells: dict[Row, Cell] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def filled_columns(
    blank: Column, seeds: dict[Row, list[Run]], metric: str, by: Sequence[str] = (), *, own_questions: bool = False
) -> Iterator[Column]:
    """The column of the totals, and one for each group. With `own_questions` the runs' questions may differ."""
    runs = [run for own in seeds.values() for run in own]
    fullest = max(runs, key=lambda run: reach(run, metric))
    caveats = _caveats_by_row(seeds, own_questions)
    blank = replace(
        blank,
        metric=metric,
        highest=fullest.metric_parts[metric].highest,
        better=shared_sign(runs, metric),
        protocol=fullest.protocol,
    )
    for group, chosen in _groups(runs, by):
        column = replace(blank, group=group, metric_title=metric, cells={}, notes=[])
        for row, own in seeds.items():
            masks = [chosen[run] for run in own]
            cell = Cell(own, masks, estimate(own, metric, masks), caveats[row])
            if group == ALL or not np.isnan(cell.estimate.value):
                column.cells[row] = cell
        if group == ALL:
            column.metric_title = metric_title(fullest, metric)
            column.notes = blank.notes + [note for row, own in seeds.items() for note in unlike_seeds(str(row), own)]
            _withhold_partial_sums(column, reach(fullest, metric))
        for condition in {row.condition for row in column.cells}:
            _mark_best([cell for row, cell in column.cells.items() if row.condition == condition], column)
        if column.cells:
            yield column


def add_changes(columns: list[Column], baseline: str | None, *, is_model: bool) -> None:
    """Against the baseline model under the same condition, or the same model under the baseline condition or none."""
    tests: list[tuple[Cell, Row, Difference]] = []
    for column in columns:
        for row, cell in column.cells.items():
            against = Row(str(baseline), row.condition) if is_model else Row(row.model, baseline)
            other = column.cells.get(against) if against != row else None
            if other and (test := _difference(other, cell, column)):
                tests.append((cell, against, test))
    for cell, against, test in tests:
        (low,), (high,) = test.interval(len(tests))
        p_value = min(float(test.p_value[0]) * len(tests), 1.0)
        cell.change = Change(against, float(test.value[0]), float(low), float(high), p_value)


def _caveats_by_row(seeds: dict[Row, list[Run]], own_questions: bool) -> dict[Row, Caveats]:
    runs = [run for own in seeds.values() for run in own]
    asked = 0
    if own_questions:
        asked = pd.concat([run.questions.rows["question_id"].astype("str") for run in runs]).nunique()

    def beside_the_others(run: Run) -> Caveats:
        caveats = {}
        # A run may be whole on a sample of the data set.
        if len(run) < asked and not any(code in run.caveats for code in (*EXTENT, "reviewed")):
            caveats["subset"] = f"{len(run):,} of {counted(asked, 'question')}"
        rivals = (other for other in runs if other.condition == run.condition)
        if any("prompt" in run.setup.differences(other.setup) for other in rivals):
            caveats["prompts"] = "the runs of this column were not all asked with the same prompt"
        return caveats

    return {row: merged(run.caveats | beside_the_others(run) for run in own) for row, own in seeds.items()}


def _withhold_partial_sums(column: Column, most_points: float) -> None:
    for row, cell in column.cells.items():
        points = min(reach(run, column.metric) for run in cell.runs)
        if points < most_points:
            reached = f"{figure(cell.estimate.value, column.highest, 1)} of {points:,.0f} points"
            column.notes.append(f"{row} has no total, since it lacks some categories; on the others it has {reached}")
            cell.estimate = UNKNOWN


def _groups(runs: list[Run], by: Sequence[str]) -> Iterator[tuple[str, dict[Run, np.ndarray]]]:
    """A flag for each row of each run. A data set that lacks the columns has only its total."""
    yield ALL, {run: np.ones(len(run), dtype=bool) for run in runs}
    if not by or not all(name in run.table and run.table[name].notna().any() for name in by for run in runs):
        return
    coded = {run: group_codes(run.table, by) for run in runs}
    index = coded[max(runs, key=len)][1]
    if len(index) > _MOST_GROUPS:
        raise InputError(f"by= gives {len(index):,} columns, and a table holds {_MOST_GROUPS}. Use run.summary(by).")
    for key in index:
        label = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
        chosen = {run: groups.isin([key])[codes] for run, (codes, groups) in coded.items()}
        yield f"{label} (group)" if label == ALL else label, chosen


def _difference(before: Cell, after: Cell, column: Column) -> Difference | None:
    """None where there is no test, as for a stored metric whose function is not at hand. A note then says why."""
    if np.isnan(before.estimate.value + after.estimate.value):
        return None
    try:
        return paired(before.runs, after.runs, column.metric, np.where(before.chosen[0], 0, -1)).difference
    except InputError as error:
        note = f"some differences are not tested. {str(error).removesuffix('.')}"
        if note not in column.notes:
            column.notes.append(note)
        return None


def _mark_best(cells: list[Cell], column: Column) -> None:
    cells = [cell for cell in cells if not np.isnan(cell.estimate.value)]
    if not cells:
        return
    top = _top(cells, column)
    tests = {}
    for cell in cells:
        cell.best = abs(cell.estimate.value - top.estimate.value) < 1e-12 and cell.questions == top.questions
        if not cell.best and (test := _difference(cell, top, column)):
            tests[cell] = test.p_value[0]
    for cell, p_value in zip(tests, holm_for_all_pairs(list(tests.values()), len(cells)), strict=True):
        cell.p_value = p_value


def _top(cells: list[Cell], column: Column) -> Cell:
    """A better score on a part of the questions may only mean that the part is easier."""
    top, *rivals = sorted(cells, key=lambda cell: ("subset" in cell.caveats, -column.better * cell.estimate.value))
    for cell in rivals:
        may_pass = cell.questions != top.questions and ("subset" in cell.caveats) == ("subset" in top.caveats)
        if may_pass and (test := _difference(top, cell, column)) and column.better * test.value[0] > 0:
            top = cell
    return top
