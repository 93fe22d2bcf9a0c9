"""All that there is to say about one question."""

import io
import math
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from vqakit.analysis.lineup import Placed
from vqakit.analysis.reasons import reasons_at
from vqakit.data.media.images import decode_image
from vqakit.data.rows import COMPLEMENT
from vqakit.errors import InputError
from vqakit.runs.groups import describing_columns
from vqakit.runs.store.outputs import TOP_LABELS
from vqakit.views.questions import QuestionViews, shortened

LARGE_SIDE = 400
SMALL_SIDE = 160
_LONG_TEXT = 20_000
_LONGEST_REPLY = 200_000
_MOST_LISTED = 30
_ATTENTION_SIDE = 64
_RUN_FACTS = {
    "confidence": "{:.3f}", "cost": "{:.3f}", "batch": "{:.0f}", "prompt_tokens": "{:,.0f}", "reply_tokens": "{:,.0f}",
    "latency": "{:.2f} s",
}  # fmt: skip


def numbers(values: Any, digits: int = 4) -> list[float | None]:
    """JSON has no NaN or infinity."""
    return [
        round(value, digits) if math.isfinite(value) else None for value in np.asarray(values, dtype=float).tolist()
    ]


def describe_question(views: QuestionViews, position: int) -> dict[str, Any]:
    """What a person needs to judge the answers: the card in full, the images, the references and the replies."""
    detail = views.card(position, _LONG_TEXT)
    context = views.rows["context"].iat[position] if "context" in views.rows else None
    for answer, placed in zip(detail["answers"], views.runs, strict=True):
        answer |= describe_reply(placed, position)
    detail |= {
        "context": shortened(context, _LONG_TEXT) if isinstance(context, str) else None,
        "pictures": [views.picture(position, LARGE_SIDE, index) for index in range(detail["images"])],
        "votes": [[shortened(text, _LONG_TEXT), count] for text, count in views.votes(position)[:_MOST_LISTED]],
    }
    if views.current and "attention" in views.current.run.kept.names:
        detail["attention"] = describe_attention(_output(views.current, "attention", position))
    return detail


def describe_surroundings(views: QuestionViews, position: int) -> dict[str, Any]:
    """Why the score is what it is, the question's other columns, and the questions that belong with it."""
    rows, placed = views.rows, views.current
    row = rows.iloc[position]
    rotations = views.rotations(position)
    same_image = np.flatnonzero((rows["image_id"] == row["image_id"]).to_numpy())
    others = np.setdiff1d(same_image, [position, *rotations])
    own = rows.iloc[[position]] if placed is None else placed.table.iloc[[placed.places[position]]]
    named = ["image_id"] * (row.get("image_ids") != []) + describing_columns(own)
    facts = {name: shortened(str(value)) for name in named if pd.notna(value := own[name].iat[0])}
    found: dict[str, Any] = {
        "reasons": [],
        "others": list(map(views.card, others[:_MOST_LISTED])),
        "other_count": len(others),
        "rotations": list(map(views.card, rotations)),
        "pair": _pair(views, row.get(COMPLEMENT)),
    }
    if placed:
        run = placed.run
        found["reasons"] = list(reasons_at(run, int(placed.places[position])))
        if len(rotations):
            whole = views.scores_that_count(np.arange(len(rows)) == position)[position]
            found["reasons"].append(
                f"With its other rotations, the question counts as {'right' if whole else 'wrong'}."
            )
        values = zip(_RUN_FACTS.items(), placed.cells(position, *_RUN_FACTS), strict=True)
        facts |= {name: form.format(value) for (name, form), value in values if pd.notna(value)}
        if TOP_LABELS in run.kept.names and run.header.answers:
            answers = [shortened(run.header.answers[label]) for label in _output(placed, TOP_LABELS, position)]
            found["top"] = list(zip(answers, numbers(_output(placed, "top_probabilities", position)), strict=True))
    return found | {"facts": [[str(name).replace("_", " "), value] for name, value in facts.items()]}


def describe_reply(placed: Placed, position: int) -> dict[str, Any]:
    """`reply` is the text before, in and after the part that was read; None where it is no more than the answer."""
    answer, reply, reasoning, status = placed.cells(
        position, "prediction", "raw_prediction", "reasoning", "reply_status"
    )
    parts = None
    if isinstance(reply, str) and reply.strip() and reply.strip().rstrip(".") != str(answer).rstrip("."):
        question = placed.run.questions.take(placed.places[[position]])
        was_read = isinstance(answer, str) and status != "unread"
        start, end = (was_read and placed.run.rule.span(reply, answer, question)) or (0, 0)
        parts = [shortened(part, _LONGEST_REPLY) for part in (reply[:start], reply[start:end], reply[end:])]
    return {"reply": parts, "reasoning": shortened(reasoning, _LONGEST_REPLY) if isinstance(reasoning, str) else None}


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


def whole_image(views: QuestionViews, position: int, index: int) -> tuple[bytes, str]:
    """An image at full resolution and its media type: the file itself where a browser shows it as models see it."""
    assert views.images is not None
    image_id = views.image_ids(position)[index]
    content = views.images.read_bytes(image_id)
    upright = decode_image(content, f"Image {image_id}")
    original = Image.open(io.BytesIO(content))
    if original.format in ("JPEG", "PNG") and original.mode in ("RGB", "L") and "transparency" not in original.info:
        return content, f"image/{original.format.lower()}"
    buffer = io.BytesIO()
    upright.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue(), "image/png"


def _output(placed: Placed, name: str, position: int) -> np.ndarray:
    return placed.run.kept.read(name, placed.places[[position]])[0]


def _pair(views: QuestionViews, complement: Any) -> dict[str, Any] | None:
    if pd.isna(complement):
        return None
    try:
        (pair,) = views.positions([str(complement)])
    except InputError:
        return None
    return views.card(pair) | {"picture": views.picture(pair, SMALL_SIDE)}
