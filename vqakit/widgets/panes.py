"""The plain values from which the page draws its controls and plots."""

import math
from typing import Any

import numpy as np
import pandas as pd

from vqakit.display import percent
from vqakit.experiments.compare import metric_title
from vqakit.experiments.paired import estimate, figure
from vqakit.runs.groups import NO_VALUE, category_columns, running_means
from vqakit.runs.run import flag_words
from vqakit.views.detail import numbers
from vqakit.views.questions import OUTCOMES, QuestionViews, shortened
from vqakit.widgets.filters import AGREEMENTS, CHANGES, REVIEWS, Filters
from vqakit.widgets.reviewing import review_key

_MOST_POINTS = 2000
_LONGEST_CATEGORY = 120
_USUAL_CATEGORIES = ("course", "answer_type", "question_type", "category", "subject", "task")


def describe_setup(views: QuestionViews, filters: Filters, *, plot_batches: bool) -> dict[str, Any]:
    """What changes only with the source, or with the choice among its runs."""
    placed, run = views.current, views.run
    present = [name for name in ("score", "confidence", "cost") if not np.isnan(views.numbers(name)).all()]
    table, scored = views.rows if placed is None else placed.table, "score" in present
    names = ["course"] if "course" in views.rows and "course" not in table else []
    names += [name for name in category_columns(table) if isinstance(name, str) and _is_category(name, filters)]
    names.sort(key=lambda name: name not in _USUAL_CATEGORIES)
    if placed is not None and (table["reply_status"] != "ok").any():
        names.append("reply_status")
    has_batches = placed is not None and bool(table["batch"].notna().any())
    outcomes = (CHANGES if views.diff else AGREEMENTS) if len(views.runs) > 1 else OUTCOMES if scored else ()
    return {
        "title": shortened(views.title),
        "labels": views.labels,
        "run": views.chosen,
        "scored": scored,
        "has_images": any(views.images_of(each) is not None for each in range(max(len(views.runs), 1))),
        "varied": len(views.conditions) > 1 or len({each.run.setup.prompt for each in views.runs} - {None}) > 1,
        "outcomes": list(outcomes),
        "alone": [] if views.diff else filters.lone_outcomes,
        "reviews": list(REVIEWS) if placed else [],
        "columns": [[name, filters.categories(name)[1].tolist()] for name in names],
        "groupings": [*names, "error_kind"] if scored else names,
        "sorts": [*(name for name in ("difference", "times_forgotten") if name in views.rows), *present, "id"],
        "has_batches": has_batches,
        "batches": describe_batches(run.batches) if run is not None and has_batches and plot_batches else None,
        "review_key": None if run is None else review_key(run),
    }


def _is_category(name: str, filters: Filters) -> bool:
    """Free text that is mostly blank, such as MMMU's explanations, also has few distinct values."""
    codes, labels = filters.categories(name)
    mostly_lone = len(labels) > 10 and (np.bincount(codes) == 1).mean() > 0.8
    return name != "wording" and not mostly_lone and labels.str.len().max() <= _LONGEST_CATEGORY


def describe_figures(views: QuestionViews, flags: np.ndarray | None, overall: bool) -> dict[str, Any]:
    """One figure for each run on the flagged questions, or `overall`, and the `lead`, which says what they are."""
    if (run := views.run) is None:
        return {"lead": None, "figures": []}
    part = None if overall else flags
    chosen, protocols = (
        views.once(np.ones(len(views.rows), dtype=bool) if part is None else part),
        {placed.run.protocol for placed in views.runs},
    )
    whole = part is None and all(len(placed.places) == len(placed.table) for placed in views.runs)
    # A benchmark's own metric, such as a total over its categories, means little on a filtered part.
    by_headline = whole and {placed.run.headline for placed in views.runs} == {run.headline} != {"accuracy"}
    figures = []
    for number, each in enumerate(placed.run for placed in views.runs):
        value = "" if np.isnan(mean := pd.Series(views.scores_of(number)[chosen]).mean()) else percent(mean)
        if by_headline and value:
            highest = each.metric_parts[each.headline].highest
            value = figure(estimate([each], each.headline).value, highest) + ("%" if highest == 1 else "")
        figures.append(
            {"value": f"{value} ({each.protocol})" if len(protocols) > 1 else value, "flags": flag_words(each)}
        )
    if not any(each["value"] for each in figures):
        return {"lead": None, "figures": figures}
    name = metric_title(run, run.headline).replace("_", " ") if by_headline else "accuracy"
    name = name if flags is None else f"overall {name}" if overall else f"{name} of these"
    lead = {
        "name": name[0].upper() + name[1:],
        "about": f"({run.protocol} protocol)" if len(protocols) == 1 else "",
        "explanation": "The protocol is the way in which answers are read and scored. See run.protocols().",
    }
    return {"lead": lead | figures[0] if len(figures) == 1 else lead, "figures": figures}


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
    """The size and accuracy of each group among the flagged questions, the largest first."""
    (codes, labels), flags = filters.categories(column), views.once(flags)
    sizes, accuracy = np.bincount(codes, flags, len(labels)).astype(np.int64), None
    if column == "error_kind":
        sizes[labels == NO_VALUE] = 0
    else:
        scored = flags & ~np.isnan(views.scores)
        counted = np.bincount(codes, scored, len(labels))
        accuracy = np.bincount(codes, np.where(scored, views.scores, 0), len(labels)) / np.where(
            counted, counted, np.nan
        )
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return {
        "column": column,
        "labels": labels[order].tolist(),
        "sizes": sizes[order].tolist(),
        "accuracy": None if accuracy is None else numbers(accuracy[order]),
    }
