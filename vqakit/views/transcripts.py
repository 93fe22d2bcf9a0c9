"""A question's messages, step by step: earlier turns, examples, tool calls and what the tools gave."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from PIL import Image

from vqakit.data.media.images import as_data_url
from vqakit.experiments.align import Placed
from vqakit.views.questions import shortened
from vqakit.views.rich_text import rich_text

_PICTURE_SIDE = 240
_LONGEST_TEXT = 20_000
_MOST_PICTURES = 8


def has_steps(placed: Placed, position: int) -> bool:
    """Whether there was more than one question and one reply."""
    reply = placed.run.lazy_replies.rows(placed.places[[position]]).iloc[0].dropna()
    if "transcript" not in reply:
        return False
    roles = [message["role"] for message in msgspec.json.decode(reply["transcript"])]
    return "tool_calls" in reply or len(roles) - roles.count("system") > 1


def describe_transcript(placed: Placed, position: int) -> list[dict[str, Any]]:
    (question_id,) = placed.cells(position, "question_id")
    return list(map(_step, placed.run.transcript(question_id)))


def small_picture(image: Image.Image, longest_side: int) -> dict[str, str]:
    small = image.copy()
    small.thumbnail((longest_side, longest_side))
    return {"url": as_data_url(small)}


def _step(message: Mapping[str, Any]) -> dict[str, Any]:
    parts = message["content"]
    text = shortened("\n".join(part["text"] for part in parts if part["type"] == "text"), _LONGEST_TEXT)
    images = [image for part in parts for image in [part.get("image"), *(part.get("video") or ())[:1]] if image]
    return {
        "role": message["role"],
        "text": text,
        "rich": rich_text(text) if message["role"] == "assistant" else None,
        "reasoning": shortened(message.get("reasoning") or "", _LONGEST_TEXT),
        "calls": list(map(_call, message.get("tool_calls") or ())),
        "pictures": [small_picture(image, _PICTURE_SIDE) for image in images[:_MOST_PICTURES]],
        "more_pictures": max(len(images) - _MOST_PICTURES, 0),
    }


def _call(call: Mapping[str, Any]) -> str:
    function = call.get("function", call)
    arguments = function.get("arguments", {})
    if isinstance(arguments, Mapping):
        arguments = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return shortened(f"{function.get('name')}({arguments})", _LONGEST_TEXT)
