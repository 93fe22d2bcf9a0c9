"""The average over the data sets of a results table, with its interval and its paired test.

Each data set counts once, as a share of its highest score. The questions of different data sets are independent, so
their variances add. A seed is not: one training may be lucky everywhere, so the average is taken seed by seed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vqakit.errors import InputError, name_some
from vqakit.experiments.cells import ALL, QUOTED, Cell, Column, mark_best
from vqakit.experiments.paired import Estimate, seed_figures
from vqakit.experiments.pooling import Row
from vqakit.experiments.same_data import why_other_questions
from vqakit.metrics.intervals import Difference, widened_by_seeds
from vqakit.runs.run import Run
from vqakit.runs.spending import PRICE

AVERAGE = "average"


def with_averages(columns: list[Column], headings: Mapping[str, Sequence[str]], metrics: Sequence[str]) -> list[Column]:
    """The columns of each heading and their average, then the other columns, and last the average of all.

    Each of several `metrics` that were asked of all the data sets has averages of its own.
    """
    if any(column.name == AVERAGE for column in columns):
        raise InputError(f"A data set is named {AVERAGE!r}, as the average is. Give it another name.")
    ordered: list[Column] = []
    for heading, names in headings.items():
        own = [column for name in names for column in columns if name in (column.name, column.title)]
        own += _averages_of(own, f"{heading} {AVERAGE}", metrics)
        for column in own:
            column.heading = heading
        ordered += own
    rest = [column for column in columns if column not in ordered]
    if len(headings) == 1 and not rest:
        return ordered
    for column in ordered:
        if column.averages:  # the average of all says the same
            column.notes.clear()
    return [*ordered, *rest, *_averages_of(columns, AVERAGE, metrics)]


def _averages_of(columns: list[Column], name: str, metrics: Sequence[str]) -> list[Column]:
    if len(metrics) < 2:
        return [_Average(columns).column(name, AVERAGE)]
    # A data set whose runs have all failed has one column, without a metric.
    return [
        _Average([each for each in columns if each.metric in (metric, "")]).column(name, metric) for metric in metrics
    ]


@dataclass(frozen=True)
class _Term:
    """A column's figure times `weight` is its part of the average. Terms of one `family` have the same questions."""

    column: Column
    weight: float
    family: int


class _Average:
    def __init__(self, columns: list[Column]) -> None:
        self._columns = [column for column in columns if column.group == ALL]
        for column in self._columns:
            if not np.isfinite(column.highest) or column.better < 0:
                raise InputError(
                    f"{column.metric} on {column.title} has no scale from 0 to a best score, so it cannot be averaged. "
                    f"Choose another, as in metric={{{column.name!r}: 'accuracy'}}."
                )
        points: dict[str, float] = {}
        for column in self._columns:
            points[column.name] = points.get(column.name, 0) + column.most_points
        families = _families(self._columns)
        self._terms = [
            _Term(column, 1 / points[column.name] / len(points), family)
            for column, family in zip(self._columns, families, strict=True)
        ]

    def column(self, name: str, metric: str) -> Column:
        average = Column(name, name[0].upper() + name[1:], metric=metric, metric_title=metric)
        average.averages = list(dict.fromkeys(column.title for column in self._columns))
        average.tested_by = self._difference
        lacking = []
        for row in dict.fromkeys(row for column in self._columns for row in column.cells):
            cells = [column.cells.get(row) for column in self._columns]
            if parts := [cell for cell in cells if cell and cell.has_figure]:
                if len(parts) == len(cells):
                    average.cells[row] = self._cell(parts)
                else:
                    lacking.append(row)
        if lacking:
            average.notes.append(f"there is no figure for a row that lacks a data set ({name_some(lacking, 3)})")
        mark_best(average)
        return average

    def _cell(self, parts: list[Cell]) -> Cell:
        value = float(sum(term.weight * part.estimate.value for term, part in zip(self._terms, parts, strict=True)))
        caveats: dict[str, str] = {}
        for part in parts:
            caveats = part.caveats | caveats
        one_for_each = list({term.column.name: part for term, part in zip(self._terms, parts, strict=True)}.values())
        cell = Cell(Estimate(value, np.nan, np.nan), caveats, spending=_spending(one_for_each))
        if QUOTED not in caveats:
            cell.estimate = self._estimate(parts, value)
            cell.seeds = min(part.seeds for part in parts)
            cell.questions = sum(part.questions for part in one_for_each)
        return cell

    def _estimate(self, parts: list[Cell], value: float) -> Estimate:
        """The margins of the data sets are added in squares, as those of the questions and the seeds are."""
        pairs = zip(self._terms, parts, strict=True)
        figures = [seed_figures(part.measured, term.column.measured_by, part.chosen) for term, part in pairs]
        below = float(np.linalg.norm(self._by_family([each.below for each in figures])))
        above = float(np.linalg.norm(self._by_family([each.above for each in figures])))
        seeds = self._of_seeds([each.values for each in figures], [part.measured for part in parts])
        if len(seeds) == 1:
            return Estimate(value, max(value - below, 0), min(value + above, 1))
        low, high = widened_by_seeds(seeds, below, above)
        return Estimate(value, max(low, 0), min(high, 1), float(seeds.std(ddof=1)))

    def _difference(self, before: Row, after: Row) -> Difference | None:
        pairs = [pair for column in self._columns if (pair := column.paired(before, after))]
        if len(pairs) < len(self._columns):
            return None
        tests = [pair.of_these_runs for pair in pairs]
        variances = self._by_family([np.sqrt(test.variance[0]) for test in tests]) ** 2
        freedoms = np.full(len(variances), np.inf)
        np.minimum.at(freedoms, [term.family for term in self._terms], [test.freedom[0] for test in tests])
        # Satterthwaite's degrees of freedom.
        freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
        old = self._of_seeds([pair.before[:, 0] for pair in pairs], self._runs_of(before))
        new = self._of_seeds([pair.after[:, 0] for pair in pairs], self._runs_of(after))
        test = Difference(np.array([new.mean() - old.mean()]), np.array([variances.sum()]), np.array([freedom]))
        return test.with_seeds(old[:, None], new[:, None]) if len(old) + len(new) > 2 else test

    def _runs_of(self, row: Row) -> list[list[Run]]:
        return [column.cells[row].measured for column in self._columns]

    def _by_family(self, margins: Sequence[float]) -> np.ndarray:
        """Figures on the same questions may err together, so their margins add as they are."""
        weighted = [term.weight * margin for term, margin in zip(self._terms, margins, strict=True)]
        return np.bincount([term.family for term in self._terms], weighted)

    def _of_seeds(self, values: list[np.ndarray], runs: list[list[Run]]) -> np.ndarray:
        """The average of each seed, from each column's value for each of its seeds."""
        weighted = [term.weight * own for term, own in zip(self._terms, values, strict=True)]
        seeds = [np.array([-1 if run.seed is None else run.seed for run in own]) for own in runs]
        if len({tuple(np.sort(own)) for own in seeds}) == 1:
            return np.sum(
                [own[np.argsort(order, kind="stable")] for own, order in zip(weighted, seeds, strict=True)], 0
            )
        # Seeds that cannot be matched are taken at their worst: the fewest of them, all erring together.
        mean = sum(own.mean() for own in weighted)
        several = [own for own in weighted if len(own) > 1]
        if not several:
            return np.array([mean])
        steps = np.linspace(-1, 1, min(map(len, several)))
        return mean + steps / steps.std(ddof=1) * sum(own.std(ddof=1) for own in several)


def _families(columns: list[Column]) -> list[int]:
    """A number from 0 for each column, shared by those with the same questions, such as clean and foggy images."""
    standing: list[Run | None] = []
    families = []
    for column in columns:
        run = next((cell.runs[0] for cell in column.cells.values() if cell.runs), None)
        same = (n for n, other in enumerate(standing) if run and other and not why_other_questions(other, run))
        family = next(same, len(standing))
        if family == len(standing):
            standing.append(run)
        families.append(family)
    return families


def _spending(parts: list[Cell]) -> dict[str, float]:
    """The price of all the data sets, and the mean of their tokens and latencies."""
    known = [name for name in parts[0].spending if all(name in part.spending for part in parts)]
    totals = {name: sum(part.spending[name] for part in parts) for name in known}
    return {name: total if name == PRICE else total / len(parts) for name, total in totals.items()}
