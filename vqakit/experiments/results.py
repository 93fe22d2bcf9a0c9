"""The figures of a results table: each model's headline metric on each data set, and which of them differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, name_some, require_choice
from vqakit.experiments.align import align_scores, by_data_set, graded_alike, require_scores
from vqakit.experiments.compare import metric_title, shared_metric, unlike_seeds
from vqakit.experiments.labels import Found, Row, rows_of
from vqakit.experiments.paired import Estimate, estimate, figure, paired, reach
from vqakit.metrics.intervals import Difference, holm_for_all_pairs
from vqakit.runs.groups import group_codes
from vqakit.runs.run import Run

ALL = "all"
_MOST_GROUPS = 40
_NO_SCORES = "the run stopped before any question was scored"
_UNKNOWN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Failure:
    """A run of a sweep that ended in an error. `data` is the name of its data set."""

    model: str
    data: str
    condition: str | None
    seed: int | None
    message: str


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
        p_value: of the test against the best under the same condition.
    """

    runs: list[Run]
    chosen: list[np.ndarray]
    estimate: Estimate
    flags: list[str]
    best: bool = False
    p_value: float = np.nan
    change: Change | None = None
    error: str | None = None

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
    """`name` is the benchmark's, as in `data.benchmark`, or else the data's own. `title` is for people."""

    name: str
    title: str
    group: str = ALL
    metric: str = ""
    metric_title: str = ""
    highest: float = 1.0
    protocol: str = ""
    cells: dict[Row, Cell] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def tabulate(
    found: list[Found],
    *,
    by: Any = None,
    protocol: Any = None,
    questions: str = "same",
    metric: str | None = None,
    baseline: str | None = None,
    failed: Sequence[Failure] = (),
    data_names: Mapping[str, str] | None = None,
) -> tuple[list[Row], list[Column]]:
    """The rows in their order, and the columns. `data_names` names data sets by their fingerprints."""
    require_choice("questions", questions, ("same", "common", "own"))
    if not found and not failed:
        raise InputError("vk.results needs at least one run, and got none")
    runs = [each.run for each in found]
    data_sets, wanted = by_data_set(runs), [] if by is None else [by] if isinstance(by, str) else list(by)
    rows, blanks = rows_of(found, data_sets), _named_columns([runs[own[0]] for own in data_sets], data_names or {})
    names = dict.fromkeys(text for blank in blanks for text in (blank.name, blank.title))
    if isinstance(protocol, Mapping) and (unknown := set(protocol) - set(names)):
        raise InputError(f"protocol names {name_some(unknown)}; the data sets are {name_some(b.name for b in blanks)}")
    if runs and (lacking := [name for name in wanted if not any(name in run.table for run in runs)]):
        raise InputError(f"Cannot group by {name_some(lacking)}: no run has such a column")
    columns: list[Column] = []
    for blank, listed in zip(blanks, data_sets, strict=True):
        # A job that fails on its first batch leaves such a folder.
        empty = [place for place in listed if "incomplete" in runs[place].flags and np.isnan(runs[place].counted).all()]
        stopped = (Failure(rows[at].model, blank.name, rows[at].condition, runs[at].seed, _NO_SCORES) for at in empty)
        failed = [*failed, *stopped]
        if not (places := [place for place in listed if place not in empty]):
            continue
        own = protocol.get(blank.name, protocol.get(blank.title)) if isinstance(protocol, Mapping) else protocol
        try:
            compared, blank.notes = _comparable([runs[place] for place in places], own, questions)
            seeds: dict[Row, list[Run]] = {}
            for place, run in zip(places, compared, strict=True):
                seeds.setdefault(rows[place], []).append(run)
            columns += _columns(blank, seeds, wanted, shared_metric(compared, metric), questions == "own")
        except InputError as error:
            hint = (
                " Or pass questions='own' to show each run on its own questions." if "questions=" in str(error) else ""
            )
            raise InputError(f"{blank.title}: {error}{hint}") from error
    rows += [_add_failure(columns, failure) for failure in failed]
    models, conditions = (list(dict.fromkeys(getattr(row, part) for row in rows)) for part in ("model", "condition"))
    if baseline is not None:
        require_choice("baseline", baseline, [*models, *filter(None, conditions)])
    for totals in (True, False):
        _add_changes([column for column in columns if (column.group == ALL) == totals], baseline, baseline in models)
    conditions.sort(key=lambda condition: condition is not None)
    return sorted(set(rows), key=lambda row: (models.index(row.model), conditions.index(row.condition))), columns


def _comparable(runs: list[Run], protocol: Any, questions: str) -> tuple[list[Run], list[str]]:
    if questions == "own":
        runs, notes = graded_alike(runs, protocol)
        require_scores(runs, "vk.results")
        return runs, notes
    aligned = align_scores(runs, "vk.results", protocol, questions)
    return aligned.selected(), aligned.notes


def _columns(
    blank: Column, seeds: dict[Row, list[Run]], by: list[str], metric: str, own_questions: bool
) -> Iterator[Column]:
    runs = [run for own in seeds.values() for run in own]
    fullest = max(runs, key=lambda run: reach(run, metric))
    asked = (
        pd.concat([run.questions.rows["question_id"].astype("str") for run in runs]).nunique() if own_questions else 0
    )
    notes = blank.notes + [note for row, own in seeds.items() for note in unlike_seeds(str(row), own)]
    total = replace(blank, metric=metric, highest=fullest.metric_parts[metric].highest, protocol=fullest.protocol)
    for group, chosen in _groups(runs, by):
        title = metric_title(fullest, metric) if group == ALL else metric
        column = replace(total, group=group, metric_title=title, cells={}, notes=notes if group == ALL else [])
        for row, own in seeds.items():
            flags, masks = [flag for run in own for flag in run.flags], [chosen[run] for run in own]
            # A run may be whole on a sample of the data set, and only the others beside it show that.
            flags += ["subset" for run in own if _is_whole(run) and len(run) < asked]
            cell = Cell(own, masks, estimate(own, metric, masks), list(dict.fromkeys(flags)))
            if group == ALL and (points := min(reach(run, metric) for run in own)) < reach(fullest, metric):
                reached = f"{figure(cell.estimate.value, total.highest, 1)} of {points:,.0f} points"
                notes.append(f"{row} has no total, since it lacks some categories; on the others it has {reached}")
                cell.estimate = _UNKNOWN
            if group == ALL or not np.isnan(cell.estimate.value):
                column.cells[row] = cell
        for condition in {row.condition for row in column.cells}:
            _mark_best([cell for row, cell in column.cells.items() if row.condition == condition], column)
        if column.cells:
            yield column


def _is_whole(run: Run) -> bool:
    return not {"incomplete", "subset", "estimated", "reviewed"} & set(run.flags)


def _groups(runs: list[Run], by: list[str]) -> Iterator[tuple[str, dict[Run, np.ndarray]]]:
    """A flag for each row of each run. A data set that lacks the columns has only its total."""
    yield ALL, {run: np.ones(len(run), dtype=bool) for run in runs}
    if not by or not all(name in run.table and run.table[name].notna().any() for name in by for run in runs):
        return
    coded = {run: group_codes(run.table, by) for run in runs}
    if len(index := coded[max(runs, key=len)][1]) > _MOST_GROUPS:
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
        if (note := f"some differences are not tested. {str(error).removesuffix('.')}") not in column.notes:
            column.notes.append(note)
        return None


def _mark_best(cells: list[Cell], column: Column) -> None:
    if not (cells := [cell for cell in cells if not np.isnan(cell.estimate.value)]):
        return
    # A higher score on a part of the questions may only mean that the part is easier.
    top, *rivals = sorted(cells, key=lambda cell: ("subset" in cell.flags, -cell.estimate.value))
    for cell in rivals:
        may_pass = cell.questions != top.questions and ("subset" in cell.flags) == ("subset" in top.flags)
        if may_pass and (test := _difference(top, cell, column)) and test.value[0] > 0:
            top = cell
    level = [cell for cell in cells if abs(cell.estimate.value - top.estimate.value) < 1e-12]
    level = [cell for cell in level if cell.questions == top.questions]
    tests = {cell: test for cell in cells if cell not in level and (test := _difference(cell, top, column))}
    p_values = holm_for_all_pairs([test.p_value[0] for test in tests.values()], len(cells))
    for cell, p_value in zip(tests, p_values, strict=True):
        cell.p_value = p_value
    for cell in level:
        cell.best = True


def _add_changes(columns: list[Column], baseline: str | None, is_model: bool) -> None:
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


def _add_failure(columns: list[Column], failure: Failure) -> Row:
    row = Row(failure.model, failure.condition)
    if not (column := next((each for each in columns if (each.name, each.group) == (failure.data, ALL)), None)):
        columns.append(column := Column(failure.data, failure.data))
    cell = column.cells.setdefault(row, Cell([], [], _UNKNOWN, []))
    cell.flags, cell.error = list(dict.fromkeys([*cell.flags, "failed"])), cell.error or failure.message
    return row


def _named_columns(runs: list[Run], given: Mapping[str, str]) -> list[Column]:
    """An empty column for each data set, with just enough added to its name to tell it from the others."""
    records = [run.header.data for run in runs]
    plain = [run.benchmark or run.header.data.name or "data" for run in runs]
    names = [given.get(run.setup.data or "", name) for run, name in zip(runs, plain, strict=True)]
    columns = []
    for number, name in enumerate(names):
        namesakes = [place for place, other in enumerate(names) if other == name]
        ways: list[list[Any]] = [
            [runs[place].setup.split for place in namesakes],
            [records[place].name for place in namesakes],
            [str(count) for count in range(1, len(namesakes) + 1)],
        ]
        way = next(way for way in ways if all(way) and len(set(way)) == len(way))
        suffix = f" {way[namesakes.index(number)]}" if len(namesakes) > 1 else ""
        columns.append(
            Column(name + suffix, (runs[number].header.data_title if name == plain[number] else name) + suffix)
        )
    return columns
