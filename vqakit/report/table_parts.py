"""The parts of a report on a results table."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from markupsafe import Markup

from vqakit import plots
from vqakit.display import in_points
from vqakit.errors import counted, name_some
from vqakit.experiments.align import align
from vqakit.experiments.cells import Column
from vqakit.experiments.pooling import Row
from vqakit.plots.scores import strengths_in
from vqakit.report.parts import Part, on_its_scale, part_of_run
from vqakit.report.sections import (
    FILLER,
    FIRST,
    USEFUL,
    Planned,
    Section,
    Table,
    plan_in_short,
)
from vqakit.runs.caveats import VARIED, as_facts
from vqakit.runs.run import RIGHT_FROM, Run
from vqakit.views.results_table import ResultsTable

# Past these, further models and changes are in the table only, which keeps the file under 10 MB.
_MOST_CELLS = 30
_MOST_CHANGES = 30
_SHORT_TABLE = 5


def parts_of_results(table: ResultsTable) -> list[Part]:
    # A data set's sections are about its first metric.
    totals = {
        number: column
        for number, column in enumerate(table.columns)
        if column is table.total(column.name) and not column.averages
    }
    cells = [
        (row, number, line, cell)
        for number, column in totals.items()
        for row, line in enumerate(table.lines)
        if (cell := column.cells.get(line)) and cell.runs
    ]
    average = table.columns[-1] if table.columns[-1].averages else None
    plan: list[Planned] = [("The average", partial(_on_average, average))] if average else []
    plan += [planned for column in totals.values() for planned in _plan_for_column(table, column)]
    anchors: dict[tuple[str, int, str], str] = {}
    changes = [(abs(cell.change.value) / totals[at].highest, row, at) for row, at, _, cell in cells if cell.change]
    for rank, (_, row, number) in enumerate(sorted(changes, reverse=True)[:_MOST_CHANGES]):
        title = f"What changed for {table.lines[row]} on {totals[number].title}"
        plan.append((title, partial(_change, table, row, number, rank)))
        anchors["change", row, totals[number].name] = f"part0-{len(plan) - 1}"
    parts: list[Part] = []
    # The plain runs come first, since the changes already show the others.
    for row, number, line, cell in sorted(cells, key=lambda each: each[2].condition is not None)[:_MOST_CELLS]:
        anchors["cell", row, totals[number].name] = anchor = f"cell{len(parts)}"
        title = f"{totals[number].title}: {line}" + (f", the first of {len(cell.runs)} seeds" if cell.runs[1:] else "")
        parts.append(part_of_run(cell.runs[0], title, plan_in_short(cell.runs[0]), anchor))

    def link(kind: str, row: int, column: int, html: str) -> str:
        anchor = anchors.get((kind, row, table.columns[column].name))
        return f'<a href="#{anchor}">{html}</a>' if anchor else html

    conditions = {line.condition for line in table.lines} - {None}
    about = f"{counted(len(table.models), 'model')} on {counted(len(totals), 'data set')}"
    about += f", under {counted(len(conditions), 'condition')}" if conditions else ""
    first = Part("Results", about, None, plan, table=Markup(table.typeset.html(link)))
    flags = Counter(flag for column in totals.values() for cell in column.cells.values() for flag in cell.flags)
    marked = {
        flag: f"{counted(count, 'figure')}, marked in the table" for flag, count in flags.items() if flag != VARIED
    }
    first.caveats = as_facts(marked)
    first.table_is_long = len(table.lines) > _SHORT_TABLE
    return [first, *parts]


def _plan_for_column(table: ResultsTable, column: Column) -> Iterator[Planned]:
    plain = {line: cell for line, cell in column.cells.items() if cell.runs and line.condition is None}
    if len(plain) > 1:
        # Where the average has the same winner, a data set's own adds little.
        best = {row for row, cell in table.columns[-1].cells.items() if cell.best and table.columns[-1].averages}
        weight = FILLER if any(plain[row].best for row in best & plain.keys()) else FIRST
        yield f"Where the models disagree on {column.title}", partial(_disagreements, column, list(plain), weight)
        # Beside an average, the same sentence for every data set would crowd out the rest.
        weight = FILLER if best else USEFUL / 2
        yield f"Where all are wrong on {column.title}", partial(_all_wrong, column, list(plain), weight)
    for kind, strengths in strengths_in(column).items():
        if len(set(strengths.values())) > 1:
            yield (
                f"{column.title} by the strength of {kind}",
                partial(Section, plots=[(plots.strength, table, kind, column.name)]),
            )


def _right(column: Column, lines: list[Row]) -> tuple[dict[str, Run], pd.Series, np.ndarray]:
    """Each model's first seed, the questions that all have scored, and which of those each gets right."""
    runs = {str(line): column.cells[line].runs[0] for line in lines}
    aligned = align(runs, "vk.write_report")
    counts = ~np.isnan(aligned.scores).any(axis=0)
    return runs, aligned.ids[counts], aligned.scores[:, counts] >= RIGHT_FROM


def _disagreements(column: Column, lines: list[Row], weight: float) -> Section:
    runs, ids, right = _right(column, lines)
    alone = [ids[own & (right.sum(axis=0) == 1)].tolist() for own in right]
    only = pd.DataFrame({"questions": list(map(len, alone)), "question_ids": alone}, pd.Index(runs, name="model"))
    split = ids[right.any(axis=0) & ~right.all(axis=0)].tolist()
    text = f"On {counted(len(split), 'question')} one model is right and another wrong. These are picked at random."
    section = Section(
        text, weight=weight, tables=[Table("Only this model is right", only, "questions")], examples=split, subject=runs
    )
    section.most_examples = 6
    section.finding = _who_is_best(column, lines, f"On {column.title}")
    return section


def _on_average(column: Column) -> Section:
    lines = [line for line, cell in column.cells.items() if cell.can_be_tested and line.condition is None]
    text = f"The average counts each of {name_some(column.averages, 20)} once."
    return Section(text, _who_is_best(column, lines, "On average") if len(lines) > 1 else "", 2 * FIRST)


def _who_is_best(column: Column, lines: list[Row], where: str) -> str:
    best = [line for line in lines if column.cells[line].best]
    if not best:
        return ""
    tied = [*best[1:], *(line for line in lines if column.cells[line].tied)]
    value = on_its_scale(column.cells[best[0]].estimate.value, column.highest)
    rest = f", but {name_some(tied, 3)} cannot be told from it" if tied else ""
    return f"{where}, {best[0]} does best, with {value}{rest}."


def _all_wrong(column: Column, lines: list[Row], weight: float) -> Section:
    runs, ids, right = _right(column, lines)
    wrong = ids[~right.any(axis=0)].tolist()
    finding = (
        f"Every model is wrong on {len(wrong):,} of the {len(ids):,} questions of {column.title}." if wrong else ""
    )
    text = "Picked at random. A reference may be at fault." if wrong else "Each question is answered by some model."
    return Section(text, finding, weight, examples=wrong, most_examples=6, subject=runs)


def _change(table: ResultsTable, row: int, number: int, rank: int) -> Section:
    column, line = table.columns[number], table.lines[row]
    change, diff = column.cells[line].change, table.subject("change", row, number)[0]
    assert change is not None
    falls = column.better * change.value < 0
    ids = (diff.broken if falls else diff.fixed)["question_id"].tolist()
    text = f"Picked at random from the {counted(len(ids), 'question')} that do {'worse' if falls else 'better'}."
    section = Section(text if ids else "No score changed.", examples=ids, most_examples=6, subject=diff)
    size = in_points(abs(change.value), column.highest, 1)
    same_model = change.against.model == line.model
    if change.low > 0 or change.high < 0:
        under = f"Under {line.condition}" if line.condition else "On the plain data"
        section.weight = USEFUL + abs(change.value) / column.highest
        section.finding = (
            f"{under}, {line.model} {'loses' if falls else 'gains'} {size} on {column.title}."
            if same_model
            else f"{line} is {size} {'behind' if falls else 'ahead of'} {change.against} on {column.title}."
        )
    elif not rank:
        section.finding = f"Even the largest change, {size} for {line} on {column.title}, may be chance."
    return section
