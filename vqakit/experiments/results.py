"""The rows and columns of a results table: which runs go where, under what names and in what order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vqakit.display import without_locations
from vqakit.errors import InputError, name_some, require_choice
from vqakit.experiments.align import align_scores, require_scores
from vqakit.experiments.averages import with_averages
from vqakit.experiments.cells import ALL, UNKNOWN, Cell, Column, add_changes
from vqakit.experiments.filling import DataSetRuns
from vqakit.experiments.grading import graded_alike
from vqakit.experiments.labels import NamedRun
from vqakit.experiments.pooling import Row, rows_of
from vqakit.experiments.quoted import add_quoted
from vqakit.experiments.same_data import by_data_set
from vqakit.experiments.table_options import TableOptions, listed
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.run import Run
from vqakit.runs.store.header import SweepPlace

_NO_SCORES = "the run stopped before any question was scored"


@dataclass(frozen=True)
class Failure:
    """A run of a sweep that has no result. `data` is the name of its data set. Without a `message` it is pending."""

    model: str
    data: str
    condition: str | None
    seed: int | None
    message: str | None
    place: SweepPlace | None = None


def tabulate(
    found: list[NamedRun], options: TableOptions | None = None, failed: Sequence[Failure] = ()
) -> tuple[list[Row], list[Column]]:
    """The rows and the columns, each in their order."""
    options = options or TableOptions()
    if not found and not failed:
        raise InputError("vk.results needs at least one run, and got none")
    _refuse_shards([each.run for each in found])
    data_sets = [[found[place] for place in places] for places in by_data_set([each.run for each in found])]
    rows = rows_of(data_sets)
    blanks = _named_columns([[each.run for each in own] for own in data_sets])
    _check(options, rows, blanks, failed)
    failures = list(failed)
    columns: list[Column] = []
    for blank, own in zip(blanks, data_sets, strict=True):
        stopped = [each for each in own if _stopped_at_once(each.run)]
        failures += [
            Failure(rows[each].model, blank.name, each.run.condition, each.run.seed, _NO_SCORES) for each in stopped
        ]
        if scored := {each: rows[each] for each in own if each not in stopped}:
            columns += _columns_of(blank, scored, options, unfinished=bool(failed))
    lines = [rows[each] for each in found] + [_add_failure(columns, failure) for failure in failures]
    order = _Order(lines)
    # A list has the caller's order. A folder has none, and a sweep's failed cells are not among its runs.
    if failed or all(each.searched for each in found):
        for blank, own in zip(blanks, data_sets, strict=True):
            for each in own:
                order.note(rows[each], blank.name, each.run.header.sweep)
        for failure in failed:
            order.note(Row(failure.model, failure.condition), failure.data, failure.place)
    lines = sorted(set(lines), key=order.of_row)
    columns.sort(key=order.of_column)
    # Papers put the figures that they quote above their own.
    quoted = [row for row in add_quoted(columns, options.quoted or {}) if row not in lines]
    if options.average:
        columns = with_averages(columns, options.headings, options.metrics_for_all)
    _add_all_changes(columns, lines, options.baseline)
    for column in columns:
        column.shown = options.shown
    return quoted + lines, columns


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


def _refuse_shards(runs: list[Run]) -> None:
    if len({run.header.shard.index for run in runs if run.header.shard}) > 1:
        raise InputError("These are different shards of a job. Join them first, with vk.merge (vqakit merge).")


def _check(options: TableOptions, rows: dict[NamedRun, Row], blanks: list[Column], failed: Sequence[Failure]) -> None:
    data_sets = [name for blank in blanks for name in (blank.name, blank.title)] + [each.data for each in failed]
    models = [name for each, row in rows.items() for name in _names_of(each, row)] + [each.model for each in failed]
    options.refuse_unknown(dict.fromkeys(data_sets), dict.fromkeys(models))
    lacking = [name for name in listed(options.by) if not any(name in each.run.table_for(name) for each in rows)]
    if rows and lacking:
        raise InputError(f"Cannot group by {name_some(lacking)}: no run has such a column")


def _names_of(named: NamedRun, row: Row) -> list[str]:
    """Those by which a price may be given, the most particular first."""
    return [row.model, named.name, named.run.name, named.run.setup.model_name]


def _stopped_at_once(run: Run) -> bool:
    """A job that fails on its first batch leaves such a folder."""
    return bool(np.isnan(run.counted).all()) and "incomplete" in run.caveats


def _columns_of(blank: Column, rows: dict[NamedRun, Row], options: TableOptions, *, unfinished: bool) -> list[Column]:
    """The columns of one data set. A refusal names it."""
    try:
        protocol = options.protocol_for(blank.name, blank.title)
        runs, notes = _comparable([each.run for each in rows], protocol, options.questions)
        seeds: dict[Row, list[Run]] = {}
        for row, run in zip(rows.values(), runs, strict=True):
            seeds.setdefault(row, []).append(run)
        prices = {row: options.prices_for(*_names_of(each, row)) for each, row in rows.items()}
        data_set = DataSetRuns(
            seeds, by=listed(options.by), own_questions=options.questions == "own", unfinished=unfinished, prices=prices
        )
        metrics = options.metrics_for(blank.name, blank.title)
        columns = [column for metric in metrics for column in data_set.columns(blank, metric)]
        columns[0].notes[:0] = notes + data_set.notes
        return columns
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
    if not any(column.name == failure.data for column in columns):
        columns.append(Column(failure.data, failure.data))
    for column in columns:
        if column.name == failure.data and column.group == ALL:
            cell = column.cells.setdefault(row, Cell(UNKNOWN, {}))
            if failure.message is None:
                cell.caveats = cell.caveats | {"pending": "the sweep has yet to make a run"}
            else:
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
