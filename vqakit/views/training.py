"""A training's checkpoints as plain values: its curves, and one question's answer at every step."""

from itertools import groupby
from typing import Any

import numpy as np

from vqakit.errors import InputError
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.runs.groups import category_columns
from vqakit.views.colours import DISTINCT
from vqakit.views.detail import numbers
from vqakit.views.questions import graded, shortened


def describe_curves(steps: Checkpoints, metric: str | None, by: str | None) -> dict[str, Any]:
    """A line for each training; with `by`, for each of the largest groups in each."""
    found: dict[str, Any] = {"title": steps.title, "facts": steps.facts(), "names": steps.names, "lines": []}
    if not len(steps):
        return found | {"metrics": [], "columns": []}
    run = next(iter(steps.runs().values()))
    table = steps.rows.assign(group="all", questions=0) if by is metric is None else steps.curves(by, metric)
    sizes = table.groupby("group", sort=False)["questions"].max()
    shown = sizes.nlargest(max(len(DISTINCT) // len(steps.names), 1)).index
    lines = table[table["group"].isin(shown)].groupby(["name", "group"], sort=False)
    for number, ((name, group), rows) in enumerate(lines):
        parts = [name if len(steps.names) > 1 or by is None else None, None if by is None else str(group)]
        found["lines"].append({
            "name": name,
            "group": None if by is None else str(group),
            "label": shortened(": ".join(filter(None, parts)), 60),
            "colour": DISTINCT[number % len(DISTINCT)],
            "steps": rows["step"].tolist(),
            **{column: numbers(rows[column]) for column in ("value", "low", "high")},
        })  # fmt: skip
    try:
        best = steps.best.step if metric in (None, steps.metric) else None
    except InputError:
        best = None
    return found | {
        "metric": metric or steps.metric,
        "metrics": [*run.metric_parts, *(["cost"] if run.table["cost"].count() else [])],
        "by": by,
        "columns": [name for name in category_columns(run.table) if isinstance(name, str) and name != "wording"],
        "left_out": len(sizes) - len(shown),
        "percent": metric != "cost" and bool(run.metric_parts[metric or steps.metric].highest == 1),
        "best": best,
    }


def describe_course(steps: Checkpoints, name: str, question_id: Any) -> list[dict[str, Any]]:
    """Successive steps with the same answer and score are one span."""
    answers = steps.answers(question_id, name)
    said = zip(answers["step"].tolist(), answers["prediction"].fillna(""), answers["score"].fillna(-1), strict=True)
    spans = []
    for (text, score), group in groupby(said, key=lambda each: each[1:]):
        first, *later = (step for step, _, _ in group)
        words = f"{first:,} to {later[-1]:,}" if later else f"{first:,}"
        spans.append({"steps": words, "text": shortened(text) or None} | graded(np.nan if score < 0 else score))
    return spans
