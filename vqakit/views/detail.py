"""All that there is to say about one question."""

import io
import math
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from vqakit.analysis.kinds import reasons_at
from vqakit.data.media.images import decode_image
from vqakit.data.rows import COMPLEMENT
from vqakit.errors import InputError
from vqakit.experiments.align import Placed
from vqakit.runs.groups import describing_columns
from vqakit.runs.store.replies import TOP_LABELS
from vqakit.views.questions import QuestionViews, shortened
from vqakit.views.rich_text import rich_text
from vqakit.views.sequences import has_clip, page_facts
from vqakit.views.transcripts import has_steps

LARGE_SIDE = 400
SMALL_SIDE = 160
_TINY_SIDE = 72
_MOST_PICTURES_AT_ONCE = 6
_MOST_EXPLAINED = 4
_NO_IMAGE = "This question has no image."
_SUPPLY_IMAGES = "To see them, use vk.load(file, images=folder), and pass that as data= to vk.score or vk.open_run."
_SUPPLY_DATA = (
    "The run's data set has moved or changed, or was made in memory. To see its images, pass it as data= to "
    "vk.open_run."
)
_LONG_TEXT = 20_000
_LONGEST_ANSWER = 100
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
    detail, context = views.card(position, _LONG_TEXT), views.cell(position, "context")
    for answer, placed in zip(detail["answers"], views.runs, strict=True):
        answer |= describe_reply(placed, position)
    own_pictures = len(views.pictures(position, LARGE_SIDE)) > 1
    prompts = [_prompt(placed, position) for placed in views.runs]
    sides = _sides(views, position, detail["answers"], prompts, own_pictures)
    detail |= {
        "context": context and shortened(context, _LONG_TEXT),
        "pictures": _pictures(views, position, own_pictures),
        "no_image": _why_no_image(views, position),
        "images_hint": _why_no_image(views, position) != _NO_IMAGE,
        "has_clip": has_clip(views),
        "has_steps": views.current is not None and has_steps(views.current, position),
        "votes": [[shortened(text, _LONG_TEXT), count] for text, count in views.votes(position)[:_MOST_LISTED]],
        "parts": [views.card(part) | {"picture": views.picture(part, _TINY_SIDE)} for part in views.parts(position)],
        "sides": sides,
        "prompt": prompts[views.chosen] if prompts and not (sides and sides[views.chosen]["prompt"]) else None,
    }
    if views.current and "attention" in views.current.run.kept.names:
        detail["attention"] = describe_attention(_output(views.current, "attention", position))
    return detail


def describe_surroundings(views: QuestionViews, position: int) -> dict[str, Any]:
    """Why each score is what it is, the question's other columns, and the questions that belong with it."""
    rows, placed = views.rows, views.current
    row = rows.iloc[position]
    same_image = np.flatnonzero((rows["image_id"] == row["image_id"]).to_numpy())
    others = np.setdiff1d(same_image, [position, *views.parts(position)])
    own = rows.iloc[[position]] if placed is None else placed.table.iloc[[placed.places[position]]]
    named = ([] if row.get("image_ids") == [] else ["image_id"]) + describing_columns(own)
    facts = {name: _fact(value) for name in named if pd.notna(value := own[name].iat[0])}
    explained = range(len(views.runs)) if len(views.runs) <= _MOST_EXPLAINED else [views.chosen]
    found: dict[str, Any] = {
        "reasons": [
            list(reasons_at(each.run, int(each.places[position]))) if number in explained else []
            for number, each in enumerate(views.runs)
        ],
        "others": list(map(views.card, others[:_MOST_LISTED])),
        "other_count": len(others),
        "pair": _pair(views, row.get(COMPLEMENT)),
    }
    if placed:
        run = placed.run
        values = zip(_RUN_FACTS.items(), placed.cells(position, *_RUN_FACTS), strict=True)
        facts |= {name: form.format(value) for (name, form), value in values if pd.notna(value)}
        if TOP_LABELS in run.kept.names and run.header.answers:
            answers = [shortened(run.header.answers[label]) for label in _output(placed, TOP_LABELS, position)]
            found["top"] = list(zip(answers, numbers(_output(placed, "top_probabilities", position)), strict=True))
    facts.pop("wording", None)
    return found | {"facts": [[str(name).replace("_", " "), value] for name, value in facts.items()]}


def _fact(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.6g}"
    return shortened(str(value))


def _prompt(placed: Placed, position: int) -> str | None:
    text = placed.run.lazy_replies.rows(placed.places[[position]]).iloc[0].get("prompt")
    return shortened(text, _LONG_TEXT) if isinstance(text, str) else None


def _pictures(views: QuestionViews, position: int, of_each_run: bool) -> list[dict[str, Any]]:
    found = []
    for run in range(len(views.runs)) if of_each_run else [views.chosen]:
        facts = page_facts(views, position, run)
        for place, own in enumerate(facts):
            picture: dict[str, Any] = own | {"run": run, "place": place}
            # Of many, each is read when the user turns to it.
            if len(facts) > _MOST_PICTURES_AT_ONCE and place:
                picture["later"] = True
            else:
                picture |= views.picture(position, LARGE_SIDE, place, run)
            if of_each_run:
                name = own.get("label", f"image {place + 1}")
                picture["label"] = views.labels[run] if len(facts) == 1 else f"{views.labels[run]}: {name}"
            found.append(picture)
    return found


def _why_no_image(views: QuestionViews, position: int) -> str:
    if views.images is not None or views.cell(position, "image_ids") == []:
        return _NO_IMAGE
    if views.data is None:
        return _SUPPLY_DATA
    if views.data.unseen:
        return views.data.unseen
    if views.data.feature_store is not None:
        return f"The data set has features, and no images. {_SUPPLY_IMAGES}"
    return f"The data set has no images, or they were not found. {_SUPPLY_IMAGES}"


def _sides(
    views: QuestionViews, position: int, answers: list[dict[str, Any]], prompts: list[str | None], own_pictures: bool
) -> list[dict[str, Any]] | None:
    """What each run was shown, where that is not the same for all."""
    runs = range(len(views.runs))
    questions, options = ([views.cell(position, name, run) for run in runs] for name in ("question", "options"))
    reworded, reordered = (any(each != values[0] for each in values) for values in (questions, options))
    prompted = len(set(prompts) - {None}) > 1 and not (reworded or reordered)
    if not (own_pictures or reworded or reordered or prompted):
        return None
    return [
        {
            "own_picture": own_pictures,
            "question": shortened(questions[run], _LONG_TEXT) if reworded else None,
            "options": views.options(position, run, {run: answers[run]}, _LONG_TEXT) if reordered else [],
            "prompt": prompts[run] if prompted else None,
        }
        for run in runs
    ]


def describe_reply(placed: Placed, position: int) -> dict[str, Any]:
    """`reply` is the text before, in and after the part that was read; None where it is no more than the answer."""
    answer, reply, reasoning, status = placed.cells(
        position, "prediction", "raw_prediction", "reasoning", "reply_status"
    )
    parts = None
    if not isinstance(reply, str) and isinstance(answer, str):
        reply = answer
    # A protocol that reads nothing from a reply leaves all of it as the answer.
    is_long = isinstance(reply, str) and len(reply) > _LONGEST_ANSWER
    if is_long and reply.strip() == str(answer).strip():
        parts = [shortened(reply, _LONGEST_REPLY), "", ""]
    elif isinstance(reply, str) and reply.strip() and reply.strip().rstrip(".") != str(answer).rstrip("."):
        question = placed.run.questions.take(placed.places[[position]])
        was_read = isinstance(answer, str) and status != "unread"
        start, end = (was_read and placed.run.rule.span(reply, answer, question)) or (0, 0)
        parts = [shortened(part, _LONGEST_REPLY) for part in (reply[:start], reply[start:end], reply[end:])]
    reasoning = shortened(reasoning, _LONGEST_REPLY) if isinstance(reasoning, str) else None
    return {
        "reply": parts,
        "rich_reply": parts and rich_text(*parts),
        "reasoning": reasoning,
        "rich_reasoning": reasoning and rich_text(reasoning),
    }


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


def whole_image(views: QuestionViews, position: int, index: int, run: int) -> tuple[bytes, str]:
    """An image at full resolution and its media type: the file itself where a browser shows it as models see it."""
    images, image_id = views.images_of(run), views.image_ids(position, run)[index]
    assert images is not None
    content = images.read_bytes(image_id)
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
