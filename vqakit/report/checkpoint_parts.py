"""The parts of a report on a training's checkpoints."""

from functools import partial

from vqakit import analysis, plots
from vqakit.display import figure
from vqakit.errors import InputError, counted, name_some
from vqakit.experiments.checkpoints import COURSES, Checkpoints
from vqakit.plots.canvas import spoken
from vqakit.report.parts import Part, about_line, metric_for_groups, on_its_scale, part_of_run
from vqakit.report.sections import (
    FILLER,
    FIRST,
    USEFUL,
    Planned,
    Section,
    Table,
    columns_to_show,
    plan_for_run,
)
from vqakit.runs.caveats import as_facts
from vqakit.runs.run import Run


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
    part = Part(
        steps.title, about_line(run, int(run.units.first.sum())), steps, plan, on_its_scale(best.value, highest, 2)
    )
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
    metric = metric_for_groups(run, steps.metric)
    highest, table = run.metric_parts[metric].highest, steps.declines(column, steps.best.name, metric)
    section = Section(plots=[(partial(plots.checkpoints, metric=metric), steps, column)])
    # Where accuracy only stands in for the user's metric, its fall says nothing sure about that.
    if metric == steps.metric and len(table := table[table["p_value"] <= 0.05]):
        top = table.iloc[0]
        section.finding = (
            f"On the {spoken(column)} “{top.name}” it gets worse: from {on_its_scale(top['before'], highest)} "
            f"at step {top['peak']:,} to {on_its_scale(top['after'], highest)} at the end."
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
