"""The plain values from which the page draws its controls, plots and detail pane."""

import math
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.kinds import KINDS
from vqakit.data.rows import COMPLEMENT
from vqakit.io.cells import locate
from vqakit.runs.batches import running_means
from vqakit.runs.groups import category_columns, describing_columns
from vqakit.runs.store.outputs import TOP_LABELS
from vqakit.views.questions import OUTCOMES, QuestionViews, shortened
from vqakit.widgets.filters import CHANGES, Filters

LARGE_SIDE = 640
_LONG_TEXT = 4000
_MOST_POINTS = 2000
_MOST_LISTED = 30
_ATTENTION_SIDE = 64


def numbers(values: Any, digits: int = 4) -> list[float | None]:
    """JSON has no NaN or infinity."""
    return [
        round(value, digits) if math.isfinite(value) else None for value in np.asarray(values, dtype=float).tolist()
    ]


def describe_setup(examples: QuestionViews, filters: Filters, can_ask: bool) -> dict[str, Any]:
    """What does not change while browsing."""
    run, diff = examples.run, examples.diff
    present = [name for name in ("score", "confidence", "cost") if not np.isnan(examples.numbers(name)).all()]
    names = [name for name in category_columns((diff.before if diff else examples).rows) if isinstance(name, str)]
    columns = {name: filters.categories(name)[1].tolist() for name in names}
    return {
        "title": shortened(examples.title),
        "protocol": run.protocol if run is not None and "score" in present else None,
        "outcomes": CHANGES if diff else OUTCOMES * ("score" in present),
        "columns": columns | ({"error_kind": list(KINDS)} if "score" in present else {}),
        "sorts": ["difference"] * bool(diff) + present + ["id"],
        "batches": None if run is None or diff else describe_batches(run.batches),
        "images": examples.has_images,
        "tags": None if run is None else "stored" if run.folder else "in memory",
        "can_ask": can_ask,
    }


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


def describe_bars(examples: QuestionViews, filters: Filters, column: str, flags: np.ndarray) -> dict[str, Any]:
    """The size and accuracy of the largest groups among the flagged rows."""
    codes, labels = filters.categories(column)
    scored = flags & ~np.isnan(examples.scores)
    sizes = np.bincount(codes[flags], minlength=len(labels))
    counted = np.bincount(codes[scored], minlength=len(labels))
    accuracy = np.bincount(codes[scored], examples.scores[scored], len(labels)) / np.where(counted, counted, np.nan)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return {
        "column": column,
        "labels": labels[order].tolist(),
        "sizes": sizes[order].tolist(),
        "accuracy": numbers(accuracy[order]),
    }


def describe_question(examples: QuestionViews, position: int) -> dict[str, Any]:
    rows, run = examples.rows, examples.run
    row = rows.iloc[position]
    same_image = np.flatnonzero((rows["image_id"] == row["image_id"]).to_numpy())
    others = same_image[same_image != position]
    named = ["image_id", *describing_columns(rows.iloc[[position]]), *(["raw_prediction"] * ("raw_prediction" in rows))]
    facts = {str(name).replace("_", " "): shortened(str(row[name])) for name in named if pd.notna(row[name])}
    detail = examples.card(position, _LONG_TEXT) | {
        "picture": examples.picture(position, LARGE_SIDE),
        "votes": [[shortened(text), count] for text, count in examples.votes(position)[:_MOST_LISTED]],
        "reasons": examples.reasons(position),
        "others": list(map(examples.card, others[:_MOST_LISTED])),
        "other_count": len(others),
        "pair": None,
    }
    if (
        COMPLEMENT in rows
        and pd.notna(row[COMPLEMENT])
        and (pair := locate([row[COMPLEMENT]], rows["question_id"])[0]) >= 0
    ):
        detail["pair"] = examples.card(pair) | {"picture": examples.picture(pair, 160)}
    if run is None:
        return detail | {"facts": facts}
    question_id, answered = row["question_id"], run.table.iloc[examples.places[position]]
    for name, form in (("confidence", ".3f"), ("cost", ".3f"), ("batch", "d")):
        facts |= {name: format(answered[name], form)} if pd.notna(answered[name]) else {}
    if TOP_LABELS in run.kept.names:
        answers, shares = (run.outputs(name, question_id)[0] for name in ("top_answers", "top_probabilities"))
        detail["top"] = list(zip(map(shortened, answers), numbers(shares), strict=True))
    if "attention" in run.kept.names:
        detail["attention"] = describe_attention(run.outputs("attention", question_id)[0])
    return detail | {"facts": facts} | dict(zip(("tags", "note"), run.tags.of(question_id), strict=True))


def describe_attention(attention: np.ndarray) -> dict[str, Any]:
    """`maps` to lay over the image, each scaled to a peak of 1; or, for regions, the strongest of them."""
    attention = np.nan_to_num(attention)
    # A flat row of 49, 196 or more is a grid. 36 and 100 are the usual numbers of regions.
    if attention.ndim == 1 and (side := math.isqrt(attention.size)) ** 2 == attention.size and side not in (6, 10):
        attention = attention.reshape(side, side)
    if attention.ndim < 2:
        order = np.argsort(-attention.ravel(), kind="stable")[:5]
        return {
            "regions": list(zip((f"region {place}" for place in order), numbers(attention.ravel()[order]), strict=True))
        }
    step = math.ceil(max(attention.shape[-2:]) / _ATTENTION_SIDE)
    maps = attention.reshape(-1, *attention.shape[-2:])[:8, ::step, ::step].astype(float)
    maps -= np.minimum(maps.min(axis=(1, 2), keepdims=True), 0)
    return {"maps": (maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), 1e-30)).round(3).tolist()}
