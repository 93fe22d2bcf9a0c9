"""A results table as its user holds it: its figures, the runs behind each cell, and its exports."""

import textwrap
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from vqakit.display import NO_MATH
from vqakit.errors import InputError, require_choice
from vqakit.experiments.cells import ALL, Cell, Change, Column
from vqakit.experiments.compare import Comparison, compare
from vqakit.experiments.labels import find_runs
from vqakit.experiments.pooling import Row
from vqakit.experiments.results import Failure, tabulate
from vqakit.experiments.table_options import TableOptions
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.files import AnyPath
from vqakit.runs.caveats import as_text
from vqakit.runs.run import Run
from vqakit.runs.sheets import csv_text
from vqakit.views.caption import MarkNames, caption_of, notes_of
from vqakit.views.grid import Grid
from vqakit.views.latex import latex_of
from vqakit.views.typeset import Typeset


class ResultsTable:
    """Models by data sets. `columns` holds the figures, and `lines` is the order of the table's rows."""

    def __init__(self, lines: list[Row], columns: list[Column]) -> None:
        self.lines = lines
        self.columns = columns
        self.models = list(dict.fromkeys(line.model for line in lines))
        self._counts: dict[Cell, str] = {}
        self._grid = Grid(lines, columns)
        self.typeset = Typeset(self._grid, self._made_of)

    @classmethod
    def of(cls, runs: Any, *, progress: bool = True, failed: Sequence[Failure] = (), **options: Any) -> Self:
        """The options are those of `vk.results`. A sweep adds the runs that `failed`."""
        wanted = TableOptions(**options)
        return cls(*tabulate(find_runs(runs, "vk.results", progress), wanted, failed))

    @property
    def rows(self) -> pd.DataFrame:
        """One row for each cell that has a figure, or that failed. `spread` is the standard deviation between seeds."""
        records = [
            self._record(line, column)
            for line in self.lines
            for column in self.columns
            if (cell := column.cells.get(line)) and (cell.runs or cell.has_figure or cell.error)
        ]
        return pd.DataFrame(records).astype({"condition": "str"})

    def _record(self, line: Row, column: Column) -> dict[str, object]:
        cell = column.cells[line]
        change = cell.change or Change(line, np.nan, np.nan, np.nan, np.nan)
        return {
            "model": line.model,
            "benchmark": column.name,
            **({"group": column.group} if self._grid.grouped else {}),
            "metric": column.metric_title,
            "seeds": cell.seeds,
            "value": cell.estimate.value,
            "spread": cell.estimate.spread,
            "low": cell.estimate.low,
            "high": cell.estimate.high,
            "best": cell.best,
            "tied": cell.tied,
            "p_value": cell.p_value,
            "protocol": column.protocol,
            "questions": cell.questions,
            "flags": " ".join(cell.flags),
            "condition": line.condition,
            "change": change.value,
            "change_low": change.low,
            "change_high": change.high,
            "change_p_value": change.p_value,
            "caveats": as_text(cell.caveats),
            **{name: cell.spending.get(name, np.nan) for name in column.shown},
            **({"error": cell.error} if cell.error else {}),
        }

    @property
    def notes(self) -> list[str]:
        """What was done to make the runs comparable."""
        return notes_of(self._grid)

    @property
    def failures(self) -> list[str]:
        """Why cells failed. An error may say anything about the machine, so no caption, export or report has it."""
        cells: dict[str, dict[str, None]] = {}
        for column in self.columns:
            for line, cell in column.cells.items():
                if cell.error:
                    message = textwrap.shorten(cell.error, 200, placeholder="…").removesuffix(".")
                    cells.setdefault(message, {})[f"{line} on {column.title}"] = None
        return [f"Failed ({'; '.join(names)}): {message}." for message, names in cells.items()]

    def runs(self, model: str, benchmark: str | None = None, condition: str | None = None) -> list[Run]:
        """The seeds of one cell, by default on the model's first data set."""
        row, column = self.position(model, benchmark, ALL, condition)
        cell = self.columns[column].cells.get(self.lines[row])
        return list(cell.runs) if cell else []

    def subject(self, kind: str, row: int, column: int) -> tuple[Any, pd.Series | None]:
        """What `vk.browse` opens for a "cell", a "change" or a whole "column", and the ids of its group, if any.

        A column opens each model's first seed, under the condition of `row`, or else all its rows.
        """
        found, line = self.columns[column], self.lines[row]
        cells = {each: found.cells[each] for each in self.lines if each in found.cells and found.cells[each].runs}
        if kind == "column" and cells:
            rivals = {each: cell for each, cell in cells.items() if each.condition == line.condition}
            shown = rivals if len(rivals) > 1 or (rivals and line.condition) else cells
            source: Any = {str(each): cell.runs[0] for each, cell in shown.items()}
            return source, None if found.group == ALL else next(iter(shown.values())).question_ids
        if not (cell := cells.get(line)):
            error = found.cells[line].error if line in found.cells else None
            raise InputError(f"{line} has no run on {found.title}" + (f". It failed: {error}" if error else ""))
        if kind == "cell":
            source = cell.runs[0] if len(cell.runs) == 1 else _seeds_by_label(line, cell.runs)
        elif cell.change:
            source = _comparison(found, line)
        else:
            raise InputError(f"{line} is not set against another row. Pass baseline= to vk.results.")
        return source, None if found.group == ALL else cell.question_ids

    def _made_of(self, line: Row, column: Column) -> str:
        """How many questions a change has fixed, broken and merely changed. A mean over seeds has no such counts."""
        cell = column.cells[line]
        if cell.change is None or not len(cell.runs) == len(column.cells[cell.change.against].runs) == 1:
            return ""
        if cell not in self._counts:
            diff = _comparison(column, line)
            self._counts[cell] = (
                f"{len(diff.fixed):,} fixed, {len(diff.broken):,} broken, {len(diff.merely_changed):,} changed"
            )
        return self._counts[cell]

    def position(self, model: str | None, benchmark: str | None, group: str, condition: str | None) -> tuple[int, int]:
        """The row and the column with these names. By default the first model, on its first data set."""
        with_runs = [
            line for line in self.lines if any(line in each.cells and each.cells[line].runs for each in self.columns)
        ]
        if model is None:
            require_choice("condition", condition, dict.fromkeys(line.condition for line in self.lines))
            model = next(line.model for line in [*with_runs, *self.lines] if line.condition == condition)
        require_choice("model", model, self.models)
        require_choice("condition", condition, [line.condition for line in self.lines if line.model == model])
        line = Row(model, condition)
        benchmark = benchmark or next(column.name for column in self.columns if line in column.cells)
        names = dict.fromkeys(name for column in self.columns for name in (column.name, column.title))
        require_choice("benchmark", benchmark, names)
        groups: dict[str, int] = {}
        for number, column in enumerate(self.columns):
            if benchmark in (column.name, column.title):
                groups.setdefault(column.group, number)
        require_choice("group", group, groups)
        return self.lines.index(line), groups[group]

    def total(self, benchmark: str) -> Column:
        """The column of a data set's first metric, or of an average."""
        totals = [column for column in self.columns if column.group == ALL]
        require_choice(
            "benchmark", benchmark, dict.fromkeys(name for each in totals for name in (each.name, each.title))
        )
        return next(column for column in totals if benchmark in (column.name, column.title))

    def caption(self) -> str:
        """What the figures are, and how they were tested."""
        return caption_of(self._grid, MarkNames())

    def to_latex(
        self,
        file: AnyPath | None = None,
        *,
        intervals: bool = True,
        caption: str | None = None,
        label: str | None = None,
        overwrite: bool = False,
    ) -> str:
        """A table that fits a two-column page, and needs only `\\usepackage{booktabs}`.

        Args:
            file: write it there too.
            caption: your own, in LaTeX. The caveats are added to it.
            label: by default "tab:results".
        """
        text = latex_of(self._grid, label=label or "tab:results", caption=caption, intervals=intervals)
        return _written(text, file, overwrite)

    def to_markdown(self, file: AnyPath | None = None, *, overwrite: bool = False) -> str:
        """With `file`, it is written there too."""
        return _written(self.typeset.markdown(), file, overwrite)

    def to_csv(self, file: AnyPath | None = None, *, overwrite: bool = False) -> str:
        """`rows` without `error`, and with fractions in full. With `file`, it is written there too."""
        rows = self.rows.drop(columns="error", errors="ignore")
        return _written(csv_text(rows), file, overwrite, encoding="utf-8-sig")

    def to_html(self) -> str:
        return self.typeset.html()

    def __repr__(self) -> str:
        return "\n".join([self.typeset.text(), *self.failures])

    def _repr_html_(self) -> str:
        failures = "".join(f'<p class="{NO_MATH}">{escape(failure)}</p>' for failure in self.failures)
        return self.to_html() + failures


def _comparison(column: Column, line: Row) -> Comparison:
    """Of a cell's change. That of a group has only the group's questions, so that its figures are the cell's."""
    change = column.cells[line].change
    assert change is not None
    sides = [column.cells[change.against].runs, column.cells[line].runs]
    if column.group != ALL:
        ids = column.cells[line].question_ids
        sides = [
            [run.select(ids[ids.isin(run.questions.rows["question_id"])].tolist()) for run in side] for side in sides
        ]
    diff = compare(*sides, metric=column.measured_by, questions="common")
    diff.names = str(change.against), str(line)
    return diff


def _seeds_by_label(line: Row, runs: list[Run]) -> dict[str, Run]:
    by_seed = {f"{line} (seed {run.seed})": run for run in runs if run.seed is not None}
    return by_seed if len(by_seed) == len(runs) else {f"{line} ({at})": run for at, run in enumerate(runs, 1)}


def _written(text: str, file: AnyPath | None, overwrite: bool, encoding: str = "utf-8") -> str:
    if file is not None:
        refuse_existing(path := Path(file).expanduser(), overwrite)
        with replacing(path) as temporary:
            temporary.write_text(text, encoding=encoding, newline="")
    return text
