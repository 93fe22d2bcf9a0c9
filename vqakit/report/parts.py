"""The parts of a report on a run or a comparison: a number, and the planned sections."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from markupsafe import Markup

from vqakit import plots
from vqakit.display import figure, in_points, p_text, without_locations
from vqakit.errors import counted
from vqakit.experiments.compare import Comparison, metric_title
from vqakit.experiments.paired import estimate
from vqakit.plots.canvas import spoken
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
)
from vqakit.runs.caveats import as_facts
from vqakit.runs.measures import UNKNOWN_RANGE, StoredMetric
from vqakit.runs.run import Run
from vqakit.scoring.protocol import Metric

_MOST_OPENING_BARS = 8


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
    part = Part(title, about_line(run, int(run.units.first.sum())), run, list(plan), anchor=anchor)
    part.caveats = as_facts(run.caveats)
    part.notes = findings.notes
    part.command = run.command
    facts: dict[str, Any] = findings.figures()
    if not np.isnan(run.counted).all():
        found = estimate([run], run.headline)
        highest = run.metric_parts[run.headline].highest
        interval = f"95% interval {figure(found.low, highest)} to {figure(found.high, highest)}"
        part.number = on_its_scale(found.value, highest, 2)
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
    part = Part(
        diff.title, about_line(diff.after, len(diff.rows)), diff, plan, figure(diff.difference, highest, sign="+")
    )
    part.metric = f"change in {metric_title(diff.after, diff.metric)}" + (
        "" if diff.better > 0 else ", lower is better"
    )
    before, after = (on_its_scale(value, highest, 2) for value in diff.summary().iloc[0][["before", "after"]])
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


def about_line(run: Run, questions: int) -> str:
    split = f", {run.setup.split}" if run.setup.split else ""
    source = f" of {run.header.data_title}" if run.benchmark or run.header.data.name else ""
    return f"{counted(questions, 'question')}{source}{split}"


def on_its_scale(value: float, highest: float, digits: int = 1) -> str:
    return figure(value, highest, digits) + ("%" if highest == 1 else "")


def metric_for_groups(run: Run, metric: str) -> str:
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
    metric = diff.metric if affordable else metric_for_groups(diff.after, diff.metric)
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
