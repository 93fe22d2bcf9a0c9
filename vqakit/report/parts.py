"""The parts of a report on a run, a comparison, a results table or a training: a number, and the planned sections."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from vqakit import analysis, plots
from vqakit.display import figure, in_points, p_text, without_locations
from vqakit.errors import InputError, counted, name_some
from vqakit.experiments.align import align
from vqakit.experiments.cells import Column
from vqakit.experiments.checkpoints import COURSES, Checkpoints
from vqakit.experiments.compare import Comparison, metric_title
from vqakit.experiments.paired import estimate
from vqakit.experiments.pooling import Row
from vqakit.plots.canvas import spoken
from vqakit.plots.scores import strengths_in
from vqakit.report.sections import (
    FILLER,
    FIRST,
    USEFUL,
    Planned,
    Section,
    Table,
    columns_to_show,
    largest_groups,
    plan_for_run,
    plan_in_short,
)
from vqakit.runs.caveats import VARIED, as_facts
from vqakit.runs.measures import UNKNOWN_RANGE, StoredMetric
from vqakit.runs.run import RIGHT_FROM, Run
from vqakit.scoring.protocol import Metric
from vqakit.views.results_table import ResultsTable

# Past these, further models and changes are in the table only, which keeps the file under 10 MB.
_MOST_CELLS, _MOST_CHANGES = 30, 30
_SHORT_TABLE, _MOST_OPENING_BARS = 5, 8


@dataclass
class Part:
    """The first part of a report is open, and the others are folded.

    Attributes:
        metric, number, meaning: the headline figure, with the words above it and beside it.
        caveats: the sentence of each, by the word to show. `notes` are what else a reader may want to know.
        table, plot: shown in the open, under the number. A long table comes after the findings.
        examples: the ids from which a few are shown in the open too, under `examples_title`.
    """

    title: str
    about: str
    subject: Any
    plan: list[Planned]
    number: str = ""
    metric: str = ""
    meaning: str = ""
    caveats: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    table: Markup | None = None
    table_is_long: bool = False
    plot: tuple[Any, ...] | None = None
    examples: list[Any] = field(default_factory=list)
    examples_title: str = ""
    command: str = ""
    anchor: str = ""


def part_of_run(run: Run, title: str, plan: Iterator[Planned], anchor: str = "") -> Part:
    run.refuse_edits()
    findings = run.findings()
    part = Part(title, _about(run, int(run.units.first.sum())), run, list(plan), anchor=anchor)
    part.caveats = as_facts(run.caveats)
    part.notes = findings.notes
    part.command = run.command
    facts: dict[str, Any] = findings.figures()
    if not np.isnan(run.counted).all():
        found = estimate([run], run.headline)
        highest = run.metric_parts[run.headline].highest
        interval = f"95% interval {figure(found.low, highest)} to {figure(found.high, highest)}"
        part.number = _shown(found.value, highest, 2)
        part.metric = metric_title(run, run.headline)
        part.meaning = f"under the {run.protocol} protocol ({interval})"
        facts.pop(run.headline, None)
    setup = run.setup
    facts |= {"data set": run.header.data_title, "split": setup.split or "not stated", "protocol": run.protocol}
    facts |= {name: getattr(setup, name) for name in ("prompt", "max_tokens", "sampling", "weights", "served_model")}
    facts |= {name: without_locations(str(value)) for name, value in setup.model.items() if name not in facts}
    part.facts = {spoken(name): value for name, value in facts.items() if value is not None}
    return part


def opening_part_of_run(run: Run, plan: Iterator[Planned]) -> Part:
    part = part_of_run(run, run.name, plan)
    if not np.isnan(run.counted).all():
        column = _opening_column(run)
        part.plot = plots.accuracy, run.summary(column).dropna(subset="accuracy")
        lowest = run.counted == np.nanmin(run.counted)
        part.examples = run.questions.rows["question_id"][lowest].tolist()
        part.examples_title = "Right answers" if np.nanmin(run.counted) == 1 else "Wrong answers"
    return part


def _opening_column(run: Run) -> str | None:
    """One with so few values that its chart leaves room for what follows."""
    table = run.table
    return next(
        (name for name in columns_to_show(run) if table[name].nunique(dropna=False) <= _MOST_OPENING_BARS), None
    )


def parts_of_comparison(diff: Comparison, prior: Run | None, shuffled: Run | None) -> list[Part]:
    facts, highest = diff.facts(), diff.highest
    plan: list[Planned] = [("The verdict", partial(_verdict, diff, facts.pop(diff.metric)))]
    for number, column in enumerate(columns_to_show(diff.before)):
        plan.append((f"Change by {spoken(column)}", partial(_change_by, diff, column, not number)))
    for title, rows, verb in (("Broken", diff.broken, "worse"), ("Fixed", diff.fixed, "better")):
        finding = f"It does {verb} than before on {counted(len(rows), 'question')}."
        plan.append(
            (title, partial(Section, "Picked at random.", finding, USEFUL, examples=rows["question_id"].tolist()))
        )
    interval = f"95% interval {figure(diff.low, highest, sign='+')} to {figure(diff.high, highest, sign='+')}"
    part = Part(diff.title, _about(diff.after, len(diff.rows)), diff, plan, figure(diff.difference, highest, sign="+"))
    part.metric = f"change in {metric_title(diff.after, diff.metric)}" + (
        "" if diff.better > 0 else ", lower is better"
    )
    before, after = (_shown(value, highest, 2) for value in diff.summary().iloc[0][["before", "after"]])
    unit = "" if highest == UNKNOWN_RANGE else "points, "
    part.meaning = f"{unit}from {before} to {after} under the {diff.protocol} protocol ({interval})"
    by = _opening_column(diff.before) if isinstance(diff.after.metric_parts[diff.metric], Metric) else None
    part.plot = plots.comparison, diff, np.full(len(diff.rows), "all") if by is None else by
    is_loss = diff.better * diff.difference < 0
    part.examples = (diff.broken if is_loss else diff.fixed)["question_id"].tolist()
    part.examples_title = "Broken" if is_loss else "Fixed"
    part.caveats = diff.caveat_facts()
    part.notes = diff.notes
    shown_above = ("difference", "differ in", "about", "note", *part.caveats)
    part.facts = {name: text for name, text in facts.items() if name not in shown_above}
    title = diff.names[1] + (f", the first of {len(diff.seeds[1])} seeds" if len(diff.seeds[1]) > 1 else "")
    return [part, part_of_run(diff.after, title, plan_for_run(diff.after, prior, shuffled))]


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


def parts_of_checkpoints(steps: Checkpoints) -> list[Part]:
    best, highest = steps.best, steps.highest
    run = steps.run(best.step, best.name)
    plan: list[Planned] = [("The best step", partial(_best_step, steps))]
    told: list[str] = []
    for column in columns_to_show(run):
        plan.append((f"Curves by {spoken(column)}", partial(_curves_by, steps, run, column, told)))
    if len(steps.runs(best.name)) > 1:
        plan += [(f"Questions that are {course}", partial(_course, steps, course)) for course in COURSES[1:-1]]
        plan.append(("Doubtful labels", partial(_doubts, steps)))
    part = Part(steps.title, _about(run, int(run.units.first.sum())), steps, plan, _shown(best.value, highest, 2))
    part.metric = f"{steps.metric} at the best step, {best.step:,}"
    part.meaning = (
        f"under the {steps.protocol} protocol (95% interval {figure(best.low, highest)} to "
        f"{figure(best.high, highest)}), on the half of the images that took no part in choosing that step"
    )
    part.caveats = as_facts(steps.caveats)
    part.notes = steps.notes
    part.plot = plots.checkpoints, steps
    part.facts = {name: text for name, text in steps.facts().items() if name == "questions"}
    return [part, part_of_run(run, f"{best.name} at step {best.step:,}", plan_for_run(run))]


def _about(run: Run, questions: int) -> str:
    split = f", {run.setup.split}" if run.setup.split else ""
    source = f" of {run.header.data_title}" if run.benchmark or run.header.data.name else ""
    return f"{counted(questions, 'question')}{source}{split}"


def _shown(value: float, highest: float, digits: int = 1) -> str:
    return figure(value, highest, digits) + ("%" if highest == 1 else "")


def _metric_for_groups(run: Run, metric: str) -> str:
    """A user's function of the rows would be called hundreds of times for each group, if the run has it at all."""
    return metric if isinstance(run.metric_parts[metric], Metric) else "accuracy"


def _verdict(diff: Comparison, course: str) -> Section:
    before, after = diff.names
    verdict = "better than" if diff.better * diff.difference > 0 else "worse than"
    verdict = f"is {verdict}" if diff.p_value <= 0.05 else "cannot be told from"
    facts = diff.facts()
    text = f"The {diff.metric} goes from {course}. The test is about {facts['about']}."
    text += f" They differ in: {facts['differ in']}." if "differ in" in facts else ""
    return Section(text, f"{after} {verdict} {before} ({p_text(diff.p_value)}).", FIRST)


def _change_by(diff: Comparison, column: str, leads: bool) -> Section:
    has_code = not any(isinstance(run.metric_parts[diff.metric], StoredMetric) for run in chain(*diff.seeds))
    affordable = has_code and diff.rows[column].nunique() <= _MOST_OPENING_BARS
    metric = diff.metric if affordable else _metric_for_groups(diff.after, diff.metric)
    table = largest_groups(diff.summary(column, metric=metric), diff.rows, column, diff.rows["change"] != "same")
    text = "The p-values are corrected for the number of groups."
    section = Section(text, tables=[Table(f"The {metric} for each {spoken(column)}", table, "difference")])
    if metric != diff.metric:  # it may move the other way, so it is no finding about the comparison
        return section
    better = diff.better
    clear = (better * table["difference"][table["p_value"] <= 0.05]).sort_values()
    highest = diff.after.metric_parts[metric].highest
    clauses = [
        f"{verb} most on “{moved.index[0]}” ({in_points(better * moved.iloc[0], highest, 1, '+')})"
        for verb, moved in (("gains", clear[clear > 0][::-1]), ("loses", clear[clear < 0]))
        if len(moved)
    ]
    if clauses:
        section.finding, section.weight = (
            f"By {spoken(column)}, it {' and '.join(clauses)}.",
            2 * USEFUL if leads else FILLER,
        )
    return section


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
    value = _shown(column.cells[best[0]].estimate.value, column.highest)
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


def _best_step(steps: Checkpoints) -> Section:
    best, rows = steps.best, steps.rows.drop(columns="metric")
    several = len(steps.names) > 1
    finding = f"Step {best.step:,}{f' of {best.name}' if several else ''} does best on half of the images"
    finding += f", and {counted(len(best.tied), 'other step')} cannot be told from it." if best.tied else "."
    text = f"Not clearly worse: {name_some((f'{step:,}' for step in best.tied), 40)}." if best.tied else ""
    rows = rows.set_index("step").drop(columns=[name for name in ("name", "flags") if rows[name].nunique() == 1])
    return Section(
        text, finding, FIRST, tables=[Table(f"The {steps.metric} at each step, on all images", rows, "value")]
    )


def _curves_by(steps: Checkpoints, run: Run, column: str, told: list[str]) -> Section:
    """Columns overlap, so only the first in which something fell leads the report. `told` collects those."""
    metric = _metric_for_groups(run, steps.metric)
    highest, table = run.metric_parts[metric].highest, steps.declines(column, steps.best.name, metric)
    section = Section(plots=[(partial(plots.checkpoints, metric=metric), steps, column)])
    # Where accuracy only stands in for the user's metric, its fall says nothing sure about that.
    if metric == steps.metric and len(table := table[table["p_value"] <= 0.05]):
        top = table.iloc[0]
        section.finding = (
            f"On the {spoken(column)} “{top.name}” it gets worse: from {_shown(top['before'], highest)} "
            f"at step {top['peak']:,} to {_shown(top['after'], highest)} at the end."
        )
        section.weight = FILLER if told else USEFUL + abs(top["difference"]) / highest
        told.append(column)
        section.text = (
            "The p-values are corrected for all groups and steps. The examples were forgotten since the peak."
        )
        section.tables = [Table("Groups that are worse at the last step than at their peak", table)]
    return section


def _course(steps: Checkpoints, course: str) -> Section:
    questions = steps.questions
    questions = questions[questions["name"] == steps.best.name] if "name" in questions else questions
    ids = questions["question_id"][questions["course"] == course].tolist()
    words = {
        "learned": "It learns {} for good.",
        "forgotten": "It forgets {} that it had right at first.",
        "unstable": "It goes back and forth on {}.",
    }
    finding = words[course].format(counted(len(ids), "question")) if ids else ""
    text = "Picked at random, each with the steps at which its answer changed." if ids else "There are none."
    return Section(text, finding, USEFUL / 2 if course == "unstable" else USEFUL, examples=ids, most_examples=6)


def _doubts(steps: Checkpoints) -> Section:
    if (table := analysis.doubtful_labels(steps)).empty:
        raise InputError("No step speaks against a reference.")
    never = steps.questions["question_id"][steps.questions["course"] == "never"].nunique()
    finding = f"It never learns {counted(never, 'question')}, among which wrong labels gather." if never else ""
    text = "The questions whose reference the steps speak against most."
    return Section(text, finding, USEFUL, examples=table["question_id"].head(12).tolist())
