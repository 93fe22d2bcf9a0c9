"""The calls of tools in a local model's reply."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from vqakit.models.reply import tool_call

_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)


def calls_in(text: str, tokenizer: Any) -> list[dict[str, Any]]:
    """By the checkpoint's own description of its replies if it has one, and else as Qwen and Hermes write them."""
    if getattr(tokenizer, "response_schema", None) or getattr(tokenizer, "response_template", None):
        with suppress(ValueError, TypeError, KeyError):  # a reply that does not fit is tried in the usual form
            calls = tokenizer.parse_response(text).get("tool_calls") or ()
            return [tool_call(call["function"]["name"], call["function"].get("arguments")) for call in calls]
    return list(map(_from_json, _TAGGED.findall(text.rpartition("</think>")[2])))


def _from_json(text: str) -> dict[str, Any]:
    try:
        call = msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError:
        return tool_call("", text)
    return tool_call(str(call.get("name", "")), call.get("arguments"))
