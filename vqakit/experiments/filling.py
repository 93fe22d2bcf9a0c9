"""Filling the columns of one data set from its runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from vqakit.display import figure
from vqakit.errors import InputError, counted, name_some
from vqakit.experiments.at_k import AtK, Samples, at_k, too_few_seeds
from vqakit.experiments.cells import ALL, UNKNOWN, Cell, Column, mark_best
from vqakit.experiments.compare import metric_title, shared_metric
from vqakit.experiments.paired import estimate, reach, shared_sign
from vqakit.experiments.pooling import Row, unlike_seeds
from vqakit.runs.caveats import EXTENT, Caveats, merged
from vqakit.runs.groups import group_codes
from vqakit.runs.measures import StoredMetric, code_not_stored
from vqakit.runs.run import Run
from vqakit.runs.spending import PRICE, Prices, spending_of

_MOST_GROUPS = 40


class DataSetRuns:
    """The seeds of each row on one data set, graded alike.

    Args:
        own_questions: whether their questions may differ.
        unfinished: whether a sweep lacks some of its runs, so that too few seeds are no mistake.
    """

    def __init__(
        self,
        seeds: dict[Row, list[Run]],
        *,
        by: Sequence[str] = (),
        own_questions: bool = False,
        unfinished: bool = False,
        prices: Mapping[Row, Prices | None] | None = None,
    ) -> None:
        self._seeds = seeds
        self._runs = [run for own in seeds.values() for run in own]
        self._unfinished = unfinished
        self._prices = prices or {}
        self._caveats = _caveats_by_row(seeds, own_questions)
        self._samples: dict[Row, Samples] = {}
        self.notes = [note for row, own in seeds.items() for note in unlike_seeds(str(row), own)]
        self._by = by
        if lacking := [name for name in by if not all(_has_column(run, name) for run in self._runs)]:
            self.notes.append(f"there are no groups, since not every run has the column {name_some(lacking)}")
            self._by = ()

    def columns(self, blank: Column, wanted: str | None) -> Iterator[Column]:
        """For one metric, by default the headline: the column of the totals, and one for each group."""
        tries = at_k(wanted)
        metric = "accuracy" if tries else shared_metric(self._runs, wanted)
        fullest = max(self._runs, key=lambda run: reach(run, metric))
        if self._by and any(isinstance(run.metric_parts[metric], StoredMetric) for run in self._runs):
            raise InputError(f"by= needs the metric for each group. {code_not_stored(metric)}")
        blank = replace(
            blank,
            metric=str(tries or metric),
            highest=fullest.metric_parts[metric].highest,
            most_points=reach(fullest, metric),
            better=shared_sign(self._runs, metric),
            protocol=fullest.protocol,
        )
        measured = self._as_samples(tries) if tries else self._seeds
        for group, chosen in _groups([*self._runs, *(run for own in measured.values() for run in own)], self._by):
            column = replace(blank, group=group, metric_title=blank.metric, cells={}, notes=[])
            for row in self._seeds:
                cell = self._cell(row, measured[row], chosen, column)
                if group == ALL or cell.has_figure:
                    column.cells[row] = cell
            if group == ALL:
                column.metric_title = str(tries or metric_title(fullest, metric))
                column.notes = [f"{row} has too few seeds for {tries}" for row in measured if not measured[row]]
                _withhold_partial_sums(column)
            mark_best(column)
            if column.cells:
                yield column

    def _as_samples(self, tries: AtK) -> dict[Row, list[Run]]:
        most = max(map(len, self._seeds.values()))
        if most < tries.k and not self._unfinished:
            raise too_few_seeds(tries, most)
        enough = {row: own for row, own in self._seeds.items() if len(own) >= tries.k}
        self._samples |= {row: Samples(own) for row, own in enough.items() if row not in self._samples}
        return {row: [self._samples[row].as_one_run(tries)] if row in enough else [] for row in self._seeds}

    def _cell(self, row: Row, measured: list[Run], chosen: dict[Run, np.ndarray], column: Column) -> Cell:
        runs = self._seeds[row]
        cell = Cell(UNKNOWN, self._caveats[row], runs, measured, [chosen[run] for run in measured], seeds=len(runs))
        if measured:
            cell.estimate = estimate(measured, column.measured_by, cell.chosen)
            cell.questions = int((~np.isnan(measured[0].counted))[cell.chosen[0]].sum())
        each = [spending_of(run.lazy_replies.held[chosen[run]], self._prices.get(row)) for run in runs]
        known = [name for name in each[0] if all(name in own for own in each)]
        cell.spending = {name: float(np.mean([own[name] for own in each])) for name in known}
        if (tries := at_k(column.metric)) and PRICE in cell.spending:
            cell.spending[PRICE] *= tries.k
        return cell


def _has_column(run: Run, name: str) -> bool:
    table = run.table_for(name)
    return name in table and bool(table[name].notna().any())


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
        differences = {name for other in rivals for name in run.setup.differences(other.setup)}
        if "prompt" in differences:
            caveats["prompts"] = "the runs of this column were not all asked with the same prompt"
        if "condition" in differences:
            caveats["conditions"] = "conditions of one name did not make the same change in all the runs"
        return caveats

    return {row: merged(run.caveats | beside_the_others(run) for run in own) for row, own in seeds.items()}


def _withhold_partial_sums(column: Column) -> None:
    for row, cell in column.cells.items():
        points = min(reach(run, column.measured_by) for run in cell.runs)
        if points < column.most_points:
            reached = f"{figure(cell.estimate.value, column.highest, 1)} of {points:,.0f} points"
            column.notes.append(f"{row} has no total, since it lacks some categories; on the others it has {reached}")
            cell.estimate = UNKNOWN


def _groups(runs: list[Run], by: Sequence[str]) -> Iterator[tuple[str, dict[Run, np.ndarray]]]:
    """A flag for each row of each run."""
    yield ALL, {run: np.ones(len(run), dtype=bool) for run in runs}
    if not by:
        return
    coded = {run: group_codes(run.table, by) for run in dict.fromkeys(runs)}
    index = coded[max(runs, key=len)][1]
    if len(index) > _MOST_GROUPS:
        raise InputError(f"by= gives {len(index):,} columns, and a table holds {_MOST_GROUPS}. Use run.summary(by).")
    for key in index:
        label = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
        chosen = {run: groups.isin([key])[codes] for run, (codes, groups) in coded.items()}
        yield f"{label} (group)" if label == ALL else label, chosen
