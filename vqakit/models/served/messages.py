"""Messages in the form that OpenAI-compatible servers take."""

import json
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from vqakit.data.parts import Part, Picture
from vqakit.data.request import TOOL, USER, Turn
from vqakit.models.served.endpoint import Fields
from vqakit.models.served.pictures import data_url


def as_messages(turns: Iterable[Turn]) -> list[Fields]:
    """A tool's message can hold only text, so the tools' pictures follow their results in a turn of the user."""
    messages = []
    for from_tools, group in groupby(turns, lambda turn: turn.role == TOOL):
        own = list(group)
        messages += [_message(turn.without_media() if from_tools else turn) for turn in own]
        if from_tools and (pictures := [media for turn in own for media in turn.media]):
            messages.append(_message(Turn(USER, tuple(pictures))))
    return messages


def _message(turn: Turn) -> Fields:
    """Text alone goes as a string, which every server takes."""
    content = list(map(_part, turn.with_stills().parts)) if turn.media else turn.text
    message = {"role": turn.role, "content": content, **turn.fields}
    message.pop("reasoning", None)
    if "tool_calls" in message:
        message["tool_calls"] = list(map(_call, turn.fields["tool_calls"]))
    return message


def _part(part: Part) -> Fields:
    if isinstance(part, Picture):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "text", "text": part}


def _call(call: Mapping[str, Any]) -> Fields:
    arguments = call["function"].get("arguments", {})
    as_text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {**call, "function": {**call["function"], "arguments": as_text}}
