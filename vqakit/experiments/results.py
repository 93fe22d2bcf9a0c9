"""The rows and columns of a results table: which runs go where, under what names and in what order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from vqakit.display import without_locations
from vqakit.errors import InputError, name_some, require_choice
from vqakit.experiments.align import align_scores, require_scores
from vqakit.experiments.cells import ALL as ALL
from vqakit.experiments.cells import UNKNOWN, Cell, Column, add_changes, filled_columns
from vqakit.experiments.compare import shared_metric
from vqakit.experiments.grading import graded_alike
from vqakit.experiments.labels import NamedRun
from vqakit.experiments.pooling import Row, rows_of
from vqakit.experiments.same_data import by_data_set
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.run import Run
from vqakit.runs.store.header import SweepPlace

Protocols: TypeAlias = AnyProtocol | Mapping[str, AnyProtocol] | None

_NO_SCORES = "the run stopped before any question was scored"


@dataclass(frozen=True)
class Failure:
    """A run of a sweep that ended in an error. `data` is the name of its data set."""

    model: str
    data: str
    condition: str | None
    seed: int | None
    message: str
    place: SweepPlace | None = None


def tabulate(
    found: list[NamedRun],
    *,
    by: str | Sequence[str] | None = None,
    protocol: Protocols = None,
    questions: str = "same",
    metric: str | None = None,
    baseline: str | None = None,
    failed: Sequence[Failure] = (),
) -> tuple[list[Row], list[Column]]:
    """The rows and the columns, each in their order."""
    require_choice("questions", questions, ("same", "common", "own"))
    if not found and not failed:
        raise InputError("vk.results needs at least one run, and got none")
    data_sets = [[found[place] for place in places] for places in by_data_set([each.run for each in found])]
    rows = rows_of(data_sets)
    blanks = _named_columns([[each.run for each in own] for own in data_sets])
    groups = _checked_groups(by, [each.run for each in found])
    failures = list(failed)
    columns: list[Column] = []
    for blank, listed, own_protocol in zip(blanks, data_sets, _protocols_for(blanks, protocol), strict=True):
        runs = {each: each.run for each in listed if not _stopped_at_once(each.run)}
        for each in listed:
            if each not in runs:
                row = rows[each]
                failures.append(Failure(row.model, blank.name, row.condition, each.run.seed, _NO_SCORES))
        if runs:
            columns += _columns_of(
                blank, [(rows[each], run) for each, run in runs.items()], own_protocol, questions, metric, groups
            )
    lines = [rows[each] for each in found] + [_add_failure(columns, failure) for failure in failures]
    order = _Order(lines)
    # A list has the caller's order. A folder has none, and a sweep's failed cells are not among its runs.
    if failed or all(each.searched for each in found):
        for blank, listed in zip(blanks, data_sets, strict=True):
            for each in listed:
                order.note(rows[each], blank.name, each.run.header.sweep)
        for failure in failed:
            order.note(Row(failure.model, failure.condition), failure.data, failure.place)
    _add_all_changes(columns, lines, baseline)
    return sorted(set(lines), key=order.of_row), sorted(columns, key=order.of_column)


class _Order:
    """As a sweep was given them, and otherwise as they first appear. The plain data comes before any condition."""

    def __init__(self, lines: list[Row]) -> None:
        self._models = list(dict.fromkeys(line.model for line in lines))
        self._conditions = list(dict.fromkeys(line.condition for line in lines))
        self._places: dict[tuple[str, str | None], int] = {}

    def note(self, row: Row, data: str, place: SweepPlace | None) -> None:
        if place is not None:
            self._places.setdefault(("model", row.model), place.model)
            self._places.setdefault(("condition", row.condition), place.condition)
            self._places.setdefault(("data", data), place.data)

    def of_row(self, row: Row) -> tuple[float, ...]:
        return (
            self._places.get(("model", row.model), np.inf),
            self._models.index(row.model),
            row.condition is not None,
            self._places.get(("condition", row.condition), np.inf),
            self._conditions.index(row.condition),
        )

    def of_column(self, column: Column) -> float:
        return self._places.get(("data", column.name), np.inf)


def _checked_groups(by: str | Sequence[str] | None, runs: list[Run]) -> list[str]:
    groups = [by] if isinstance(by, str) else list(by or ())
    if runs and (lacking := [name for name in groups if not any(name in run.table for run in runs)]):
        raise InputError(f"Cannot group by {name_some(lacking)}: no run has such a column")
    return groups


def _protocols_for(blanks: list[Column], protocol: Protocols) -> list[AnyProtocol | None]:
    if not isinstance(protocol, Mapping):
        return [protocol] * len(blanks)
    if unknown := set(protocol) - {text for blank in blanks for text in (blank.name, blank.title)}:
        known = name_some(blank.name for blank in blanks)
        raise InputError(f"protocol names {name_some(unknown)}; the data sets are {known}")
    return [protocol.get(blank.name, protocol.get(blank.title)) for blank in blanks]


def _stopped_at_once(run: Run) -> bool:
    """A job that fails on its first batch leaves such a folder."""
    return bool(np.isnan(run.counted).all()) and "incomplete" in run.caveats


def _columns_of(
    blank: Column,
    listed: list[tuple[Row, Run]],
    protocol: AnyProtocol | None,
    questions: str,
    metric: str | None,
    groups: list[str],
) -> list[Column]:
    """The columns of one data set. A refusal names it."""
    try:
        runs, blank.notes = _comparable([run for _, run in listed], protocol, questions)
        seeds: dict[Row, list[Run]] = {}
        for (row, _), run in zip(listed, runs, strict=True):
            seeds.setdefault(row, []).append(run)
        metric = shared_metric(runs, metric)
        return list(filled_columns(blank, seeds, metric, groups, own_questions=questions == "own"))
    except InputError as error:
        hint = " Or pass questions='own' to show each run on its own questions." if "questions=" in str(error) else ""
        raise InputError(f"{blank.title}: {error}{hint}") from error


def _comparable(runs: list[Run], protocol: AnyProtocol | None, questions: str) -> tuple[list[Run], list[str]]:
    if questions == "own":
        runs, notes = graded_alike(runs, protocol)
        require_scores(runs, "vk.results")
        return runs, notes
    aligned = align_scores(runs, "vk.results", protocol, questions)
    return aligned.selected(), aligned.notes


def _add_all_changes(columns: list[Column], lines: list[Row], baseline: str | None) -> None:
    """Totals and groups are corrected apart, so that asking for groups does not widen the totals' intervals."""
    models = dict.fromkeys(line.model for line in lines)
    if baseline is not None:
        require_choice("baseline", baseline, models | dict.fromkeys(line.condition for line in lines if line.condition))
    add_changes([column for column in columns if column.group == ALL], baseline, is_model=baseline in models)
    add_changes([column for column in columns if column.group != ALL], baseline, is_model=baseline in models)


def _add_failure(columns: list[Column], failure: Failure) -> Row:
    row = Row(failure.model, failure.condition)
    column = next((each for each in columns if each.name == failure.data and each.group == ALL), None)
    if column is None:
        column = Column(failure.data, failure.data)
        columns.append(column)
    cell = column.cells.setdefault(row, Cell([], [], UNKNOWN, {}))
    cell.caveats = cell.caveats | {"failed": "a run ended in an error"}
    cell.error = cell.error or without_locations(failure.message.partition("\n")[0])
    return row


def _named_columns(data_sets: list[list[Run]]) -> list[Column]:
    """An empty column for each data set, with just enough added to its name to tell it from the others."""
    firsts = [next((run for run in runs if run.header.sweep), runs[0]) for runs in data_sets]
    columns = list(map(_column_for, firsts))
    for name, uses in Counter(column.name for column in columns).items():
        if uses > 1:
            namesakes = [place for place, column in enumerate(columns) if column.name == name]
            for place, suffix in zip(namesakes, _suffixes([firsts[place] for place in namesakes]), strict=True):
                columns[place].name += f" {suffix}"
                columns[place].title += f" {suffix}"
    return columns


def _column_for(run: Run) -> Column:
    name = run.benchmark or run.header.data.name or "data"
    given = run.header.sweep.data_name if run.header.sweep else name
    return Column(name, run.header.data_title) if given == name else Column(given, given)


def _suffixes(runs: list[Run]) -> list[str]:
    splits = [run.setup.split or "" for run in runs]
    file_names = [run.header.data.name for run in runs]
    for words in (splits, file_names):
        if all(words) and len(set(words)) == len(words):
            return words
    return [str(number) for number in range(1, len(runs) + 1)]
