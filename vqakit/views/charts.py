"""Plain values for charts: colours for any column, a training's curves, and a question's answer at every step."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.runs.groups import NO_VALUE, category_columns
from vqakit.views.detail import numbers
from vqakit.views.questions import graded, shortened

_DISTINCT = ("#3b7dd8", "#e8821e", "#2a9d6f", "#d6455d", "#9067c6", "#a3733f", "#e07fc0", "#b3b023", "#24b3c7")
_LOW_TO_HIGH = ("#5b3a9e", "#3b6fc4", "#2a9fb0", "#57b85f", "#d9c021")
_GREY = "#9aa3ad"
_OUTCOME_COLOURS = {"right": "#3b9ec4", "partly right": "#e0a516", "wrong": "#d6354a"}


@dataclass
class Colouring:
    """`codes` has each row's place in `labels` and `colours`."""

    codes: np.ndarray
    labels: list[str]
    colours: list[str]


def colouring_of(values: pd.Series) -> Colouring:
    """Many numbers fall into five ranges of about equal size. Of anything else, the commonest values get a colour."""
    if values.dtype.kind in "fiu" and values.nunique() > len(_DISTINCT):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        known = np.isfinite(numbers)
        edges = np.unique(np.quantile(numbers[known], np.linspace(0, 1, len(_LOW_TO_HIGH) + 1), method="nearest"))
        codes = np.where(known, np.searchsorted(edges[1:-1], numbers, side="right"), -1)
        labels = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
        colours, rest = list(_LOW_TO_HIGH), NO_VALUE
    else:
        texts = values.astype("str")
        counts = texts.value_counts()
        labels, colours = counts.index[: len(_DISTINCT)].tolist(), list(_DISTINCT)
        if set(labels) <= set(_OUTCOME_COLOURS):
            labels = [label for label in _OUTCOME_COLOURS if label in labels]
            colours = [_OUTCOME_COLOURS[label] for label in labels]
        codes = pd.Index(labels, dtype="str").get_indexer(texts)
        rest = "(others)" if len(counts) > len(labels) else NO_VALUE
    colours = colours[: len(labels)]
    if (codes < 0).any():
        codes, labels, colours = np.where(codes < 0, len(labels), codes), [*labels, rest], [*colours, _GREY]
    return Colouring(codes.astype(np.uint8), labels, colours)


def describe_curves(steps: Checkpoints, metric: str | None, by: str | None) -> dict[str, Any]:
    """A line for each training; with `by`, for each of the largest groups in each."""
    found: dict[str, Any] = {"title": steps.title, "facts": steps.facts(), "names": steps.names, "lines": []}
    if not len(steps):
        return found | {"metrics": [], "columns": []}
    run = next(iter(steps.runs().values()))
    table = steps.rows.assign(group="all", questions=0) if by is metric is None else steps.curves(by, metric)
    sizes = table.groupby("group", sort=False)["questions"].max()
    shown = sizes.nlargest(max(len(_DISTINCT) // len(steps.names), 1)).index
    lines = table[table["group"].isin(shown)].groupby(["name", "group"], sort=False)
    peaks = {name: _clear_declines(steps, name, metric, by) for name in steps.names}
    for number, ((name, group), rows) in enumerate(lines):
        parts = [name if len(steps.names) > 1 or by is None else None, None if by is None else str(group)]
        found["lines"].append({
            "name": name,
            "group": None if by is None else str(group),
            "label": shortened(": ".join(filter(None, parts)), 60),
            "colour": _DISTINCT[number % len(_DISTINCT)],
            "steps": rows["step"].tolist(),
            "peak": peaks[name].get(group),
            **{column: numbers(rows[column]) for column in ("value", "low", "high")},
        })  # fmt: skip
    try:
        best = steps.best.step if metric in (None, steps.metric) else None
    except InputError:
        best = None
    return found | {
        "metric": metric or steps.metric,
        "metrics": [*run.shown_metrics, *(["cost"] if run.table["cost"].count() else [])],
        "by": by,
        "columns": [name for name in category_columns(run.table) if isinstance(name, str) and name != "wording"],
        "left_out": len(sizes) - len(shown),
        "percent": metric != "cost" and bool(run.metric_parts[metric or steps.metric].highest == 1),
        "best": best,
    }


def _clear_declines(steps: Checkpoints, name: str, metric: str | None, by: str | None) -> dict[Any, int]:
    """The peak step of each group that ends clearly worse."""
    if metric == "cost" or len(steps.runs(name)) < 2:
        return {}
    try:
        declines = steps.declines(by, name, metric)
    except InputError:  # a stored metric of the user's own cannot be compared by question
        return {}
    return {group: int(peak) for group, peak in declines["peak"][declines["p_value"] < 0.05].items()}


def courses_of(steps: Checkpoints, name: str) -> pd.DataFrame:
    courses = steps.questions
    courses = courses[courses["name"] == name] if "name" in courses else courses
    return courses[["question_id", "course", "learned_at", "times_forgotten"]]


def describe_course(steps: Checkpoints, name: str, question_id: Any) -> dict[str, Any]:
    """Successive steps with the same answer and score are one span."""
    answers = steps.answers(question_id, name)
    said = zip(answers["step"].tolist(), answers["prediction"].fillna(""), answers["score"].fillna(-1), strict=True)
    spans = []
    for (text, score), group in groupby(said, key=lambda each: each[1:]):
        first, *later = (step for step, _, _ in group)
        words = f"{first:,} to {later[-1]:,}" if later else f"{first:,}"
        spans.append({"steps": words, "text": shortened(text) or None} | graded(np.nan if score < 0 else score))
    courses = courses_of(steps, name)
    own = courses["course"][courses["question_id"] == question_id]
    return {"name": own.iloc[0] if len(own) else None, "spans": spans}
