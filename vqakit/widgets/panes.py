"""The plain values from which the page draws its controls and plots."""

import hashlib
import math
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.kinds import KINDS
from vqakit.analysis.lineup import Placed
from vqakit.display import percent
from vqakit.runs.batches import running_means
from vqakit.runs.groups import category_columns
from vqakit.views.detail import numbers
from vqakit.views.questions import OUTCOMES, QuestionViews, shortened
from vqakit.widgets.filters import AGREEMENTS, CHANGES, REVIEWS, Filters

_MOST_POINTS = 2000


def describe_setup(views: QuestionViews, filters: Filters, *, plot_batches: bool) -> dict[str, Any]:
    """What changes only with the source, or with the choice among its runs."""
    placed, run = views.current, views.run
    present = [name for name in ("score", "confidence", "cost") if not np.isnan(views.numbers(name)).all()]
    table = views.rows if placed is None else placed.table
    names = [name for name in category_columns(table) if isinstance(name, str)]
    names += ["reply_status"] * (placed is not None and (table["reply_status"] != "ok").any().item())
    columns = [[name, filters.categories(name)[1].tolist()] for name in names]
    has_batches = placed is not None and bool(table["batch"].notna().any())
    several = CHANGES if views.diff else AGREEMENTS
    return {
        "title": shortened(views.title),
        "labels": views.labels,
        "run": views.chosen,
        "scored": "score" in present,
        "outcomes": list(several if len(views.runs) > 1 else OUTCOMES * ("score" in present)),
        "alone": [] if views.diff else filters.lone_outcomes,
        "reviews": list(REVIEWS * bool(placed)),
        "columns": columns + [["error_kind", list(KINDS)]] * ("score" in present),
        "sorts": ["difference"] * bool(views.diff) + present + ["id"],
        "has_batches": has_batches,
        "batches": describe_batches(run.batches) if run is not None and has_batches and plot_batches else None,
        "review_key": placed and review_key(placed),
    }


def review_key(placed: Placed) -> str:
    """What the page files unsaved notes under. It is the same for the same run in a later kernel."""
    start = placed.table[["question_id", "question", "prediction"]].head(20).to_csv()
    return hashlib.sha256(f"{placed.run.name} {start}".encode(errors="replace")).hexdigest()[:16]


def describe_accuracy(views: QuestionViews, flags: np.ndarray) -> dict[str, Any]:
    """The accuracy of the flagged rows: one figure for each run, and a line that names the rule."""
    means = [pd.Series(views.scores_that_count(flags, run)).mean() for run in range(len(views.runs))]
    figures = ["" if np.isnan(mean) else percent(mean) for mean in means]
    line, run = "", views.run
    if run is not None and figures[views.chosen]:
        rule = " under " + ", ".join([run.protocol, *(flag for flag in run.flags if flag != "judged")])
        if views.diff:
            line = " to ".join(figures) + rule
        elif len(figures) == 1:
            line = figures[0] + rule
        else:
            line = f"{shortened(views.labels[views.chosen], 24)}: {figures[views.chosen]}{rule}"
    if len({placed.run.protocol for placed in views.runs}) > 1:
        figures = [f"{figure} under {placed.run.protocol}" for figure, placed in zip(figures, views.runs, strict=True)]
    return {"accuracy": line, "accuracies": figures}


def describe_batches(table: pd.DataFrame) -> dict[str, Any] | None:
    """The points of the cost and error plot. Where there are very many, neighbours share a point."""
    if table.empty:
        return None
    point = np.arange(len(table)) // math.ceil(len(table) / _MOST_POINTS)
    means, groups = running_means(table), table["batch"].groupby(point)
    series = {}
    for name, weights in (("cost", table["cost_size"]), ("error", table["size"])):
        if table[name].notna().any():
            values = (table[name] * weights).groupby(point).sum(min_count=1) / weights.groupby(point).sum()
            series[name] = {"values": numbers(values), "means": numbers(means[name].groupby(point).last())}
    return {"first": groups.first().tolist(), "last": groups.last().tolist(), "series": series}


def describe_bars(views: QuestionViews, filters: Filters, column: str, flags: np.ndarray) -> dict[str, Any]:
    """The size and accuracy of the largest groups among the flagged rows."""
    codes, labels = filters.categories(column)
    scores = views.scores_that_count(flags)
    scored = ~np.isnan(scores)
    sizes = np.bincount(codes[flags], minlength=len(labels))
    counted = np.bincount(codes[scored], minlength=len(labels))
    accuracy = np.bincount(codes[scored], scores[scored], len(labels)) / np.where(counted, counted, np.nan)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return {
        "column": column,
        "labels": labels[order].tolist(),
        "sizes": sizes[order].tolist(),
        "accuracy": numbers(accuracy[order]),
    }
