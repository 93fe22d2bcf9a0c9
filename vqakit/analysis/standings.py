"""The figures of a results table: each model's headline metric on each data set, and which of them differ."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.pairing import reconcile, refuse_other_grading, under_one_protocol
from vqakit.analysis.run_search import Named, by_data_set
from vqakit.errors import InputError, name_some, require_choice
from vqakit.io.cells import locate
from vqakit.metrics.intervals import holm
from vqakit.metrics.seeds import seed_difference, seed_interval
from vqakit.runs.groups import group_codes, image_clusters
from vqakit.runs.measures import linearised
from vqakit.runs.run import Run, scored_rows

ALL = "all"
_MOST_GROUPS = 40


@dataclass(eq=False)
class Cell:
    """One model on one data set, or on one group of its questions. `runs` are its seeds."""

    runs: list[Run]
    question_ids: pd.Series
    value: float
    spread: float
    low: float
    high: float
    flags: list[str]
    best: bool = False
    p_value: float = np.nan

    @property
    def questions(self) -> int:
        return int((~np.isnan(self.runs[0].counted))[self.question_ids.index].sum())

    @property
    def tied(self) -> bool:
        """Whether it cannot be told from the best."""
        return not self.best and not self.p_value <= 0.05


@dataclass(eq=False)
class Column:
    """`name` is the benchmark's, as in `data.benchmark`, or else the data's own. `title` is for people."""

    name: str
    title: str
    group: str
    metric: str
    highest: float
    protocol: str
    cells: dict[str, Cell]
    notes: list[str] = field(default_factory=list)


def standings(runs: list[Named], *, by: Any, protocol: Any, questions: str, metric: str | None) -> list[Column]:
    require_choice("questions", questions, ("same", "common", "own"))
    sets = by_data_set(runs)
    labels = _labels([group[0][1] for group in sets])
    if isinstance(protocol, Mapping) and (unknown := set(protocol) - {text for label in labels for text in label}):
        raise InputError(
            f"protocol names {name_some(unknown)}; the data sets are {name_some(name for name, _ in labels)}"
        )
    wanted = [] if by is None else [by] if isinstance(by, str) else list(by)
    if lacking := [name for name in wanted if not any(name in run.table for _, run in runs)]:
        raise InputError(f"Cannot group by {name_some(lacking)}: no run has such a column")
    columns: list[Column] = []
    for (name, title), group in zip(labels, sets, strict=True):
        rule = protocol.get(name, protocol.get(title)) if isinstance(protocol, Mapping) else protocol
        try:
            columns += _columns(name, title, group, wanted, rule, questions, metric)
        except InputError as error:
            own = " Or pass questions='own' to show each run on the questions that it has." * (
                "questions=" in str(error)
            )
            raise InputError(f"{title}: {error}{own}") from error
    return columns


def _columns(
    name: str, title: str, named: list[Named], by: list[str], protocol: Any, questions: str, metric: str | None
) -> Iterator[Column]:
    flags, runs = [run.flags for _, run in named], [run for _, run in named]
    if questions == "own":
        runs, notes = under_one_protocol(runs, protocol)
        refuse_other_grading(runs)
        for run in runs:
            scored_rows(run, "vk.results")
    else:
        runs, tables, notes = reconcile(runs, protocol, questions, "vk.results")
        runs = [
            run if np.count_nonzero(~np.isnan(run.counted)) == len(table) else run.select(table)
            for run, table in zip(runs, tables, strict=True)
        ]
    metric = metric or runs[0].headline
    require_choice("metric", metric, runs[0].metric_parts)
    models: dict[str, list[int]] = {}
    for number, (model, _) in enumerate(named):
        models.setdefault(model, []).append(number)
    for model, seeds in models.items():
        if len({runs[number].model.get("prompt") for number in seeds} - {None}) > 1:
            notes.append(f"the runs named {model} have different prompts, and were still taken as its seeds")
    for group, chosen in _groups(runs, by):
        measured = [_Measured.of(run, metric, flag) for run, flag in zip(runs, chosen, strict=True)]
        seeds_of = {model: [measured[n] for n in seeds if len(measured[n].ids)] for model, seeds in models.items()}
        seeds_of = {model: seeds for model, seeds in seeds_of.items() if seeds}
        highest = runs[0].metric_parts[metric].highest
        cells = {
            model: _cell(seeds, metric, highest, list(dict.fromkeys(flag for n in models[model] for flag in flags[n])))
            for model, seeds in seeds_of.items()
        }
        if cells:
            _mark(cells, seeds_of)
            yield Column(name, title, group, metric, highest, runs[0].protocol, cells, notes if group == ALL else [])


def _groups(runs: list[Run], by: list[str]) -> Iterator[tuple[str, list[np.ndarray]]]:
    """A flag for each row of each run. A data set that lacks the columns has only its total."""
    yield ALL, [np.ones(len(run), dtype=bool) for run in runs]
    first = runs[0].table
    if not by or not all(name in run.table and run.table[name].notna().any() for name in by for run in runs):
        return
    if len(index := group_codes(first, by)[1]) > _MOST_GROUPS:
        raise InputError(f"by= gives {len(index):,} columns, and a table holds {_MOST_GROUPS}. Use run.summary(by).")
    coded = [group_codes(run.table, by) for run in runs]
    for key in index:
        label = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
        yield label + " (group)" * (label == ALL), [groups.isin([key])[codes] for codes, groups in coded]


@dataclass(eq=False)
class _Measured:
    """One run's metric as a mean of one value for each question, from 0 to 1."""

    run: Run
    chosen: np.ndarray
    ids: pd.Series
    values: np.ndarray
    clusters: np.ndarray

    @classmethod
    def of(cls, run: Run, metric: str, chosen: np.ndarray) -> "_Measured":
        values, rows = linearised(run.metric_parts[metric], chosen), run.questions.rows
        known = ~np.isnan(values)
        return cls(run, chosen, rows["question_id"][known], values[known], image_clusters(rows)[known])


def _cell(seeds: list[_Measured], metric: str, highest: float, flags: list[str]) -> Cell:
    values = [highest * float(seed.values.mean()) for seed in seeds]
    first, value = seeds[0], float(np.mean(values))
    if len(seeds) == 1:
        whole = first.chosen.all()
        table = first.run.metrics(None if whole else first.run.as_shown(pd.Series(first.chosen)))
        (value, low, high), spread = table.loc[metric if whole else (metric, True)], np.nan
    else:
        (scores,), clusters = _paired([seeds])
        shift = value - highest * scores.mean()
        low, high = (highest * bound + shift for bound in seed_interval(scores, clusters))
        spread = float(np.std(values, ddof=1))
    ids = first.run.questions.rows["question_id"][first.chosen]
    return Cell([seed.run for seed in seeds], ids, value, spread, low, high, flags)


def _paired(sides: list[list[_Measured]]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each side shaped (seeds, questions), on the questions that all have."""
    first = sides[0][0]
    places = [
        [np.arange(len(first.ids)) if seed.ids.equals(first.ids) else locate(first.ids, seed.ids) for seed in side]
        for side in sides
    ]
    if not (common := np.all([where >= 0 for side in places for where in side], axis=0)).any():
        raise InputError("Some of the runs have no question in common, so they cannot be told apart or averaged.")
    scores = [
        np.array([seed.values[where[common]] for seed, where in zip(*pair, strict=True)])
        for pair in zip(sides, places, strict=True)
    ]
    return scores, first.clusters[common]


def _mark(cells: dict[str, Cell], seeds_of: dict[str, list[_Measured]]) -> None:
    """The best is only known afterwards, and so the tests against it are corrected as if all pairs had been tested."""
    top = max(cells, key=lambda model: cells[model].value)
    others = [model for model in cells if cells[model].value < cells[top].value - 1e-12]
    p_values = np.ones(max(len(cells) * (len(cells) - 1) // 2, 1))
    for number, model in enumerate(others):
        (theirs, best), clusters = _paired([seeds_of[model], seeds_of[top]])
        p_values[number] = seed_difference(theirs, best, clusters)[3][0]
    corrected = dict(zip(others, holm(p_values).tolist(), strict=False))
    for model, cell in cells.items():
        cell.best, cell.p_value = model not in corrected, corrected.get(model, np.nan)


def _labels(runs: list[Run]) -> list[tuple[str, str]]:
    """A name and a title for each data set, with just enough added to tell it from the others."""
    records = [run.header.data for run in runs]
    names = [record.benchmark or record.name or "data" for record in records]
    titles = [record.title for record in records]
    uses, labels = Counter(names), []
    for number, (name, title) in enumerate(zip(names, titles, strict=True)):
        namesakes = [place for place, other in enumerate(names) if other == name]
        ways: list[list[Any]] = [
            [records[place].split for place in namesakes],
            [records[place].name for place in namesakes],
            [str(n + 1) for n in range(uses[name])],
        ]
        way = next(way for way in ways if all(way) and len(set(way)) == len(way))
        suffix = f" {way[namesakes.index(number)]}" * (uses[name] > 1)
        labels.append((name + suffix, title + suffix))
    return labels
