"""The printed summary of a run."""

import math
from typing import TYPE_CHECKING

import numpy as np

from vqakit.display import percent
from vqakit.errors import counted
from vqakit.runs.groups import main_category
from vqakit.scoring.grading import grade_answers
from vqakit.scoring.protocols.consensus import CONSENSUS_RULES, Consensus

if TYPE_CHECKING:
    from vqakit.runs.run import Run

_NOTABLE_GAP = 0.005
_MOST_GROUPS = 6
_REFERENCES_FOR_FULL_MARKS = 4


def run_facts(run: "Run") -> dict[str, str]:
    rows, notes = run.rows, list(run.header.data.notes)
    facts = {"accuracy": "not scored: " + ("there are no references" if len(run) else "no batch has finished")}
    if not math.isnan(run.accuracy):
        overall = run.summary().iloc[0]
        facts["accuracy"] = (
            f"{percent(run.accuracy)} under {run.protocol} "
            f"(95% interval {100 * overall['low']:.2f} to {100 * overall['high']:.2f})"
        )
        if (column := main_category(rows)) and rows[column].nunique() <= _MOST_GROUPS:
            means = rows.groupby(column)["score"].mean()
            facts[column.replace("_", " ")] = ", ".join(f"{name} {percent(mean)}" for name, mean in means.items())
        if others := other_protocols(run):
            facts["other rules"] = ", ".join(f"{name} gives {percent(value)}" for name, value in others.items())
        if unscored := int(rows["score"].isna().sum()):
            notes.append(f"{counted(unscored, 'question')} without references not scored")
    if with_cost := int(rows["cost"].count()):
        facts["cost"] = f"{run.cost:.3f}" + (f" over the {with_cost:,} with a label" if with_cost < len(run) else "")
    if not run.complete:
        facts["incomplete"] = f"{len(run):,} of {counted(run.header.data.questions, 'question')} answered"
    if unanswered := int(rows["prediction"].isna().sum()):
        notes.append(f"{counted(unanswered, 'question')} without a prediction counted wrong")
    counts = run.references.counts
    if isinstance(run.rule, Consensus) and (few := int(((counts > 0) & (counts < _REFERENCES_FOR_FULL_MARKS)).sum())):
        notes.append(f"{counted(few, 'question')} with under four references cannot score 100% under this rule")
    return facts | ({"note": "; ".join(notes)} if notes else {})


def other_protocols(run: "Run") -> dict[str, float]:
    """The consensus rules that give half a point more or less than the run's own."""
    if not isinstance(run.rule, Consensus) or math.isnan(run.accuracy):
        return {}
    others = [rule for rule in CONSENSUS_RULES if rule is not run.rule]
    values = {
        rule.name: float(np.nanmean(grade_answers(rule, run.questions, run.rows["prediction"]))) for rule in others
    }
    return {name: value for name, value in values.items() if abs(value - run.accuracy) >= _NOTABLE_GAP - 1e-12}
