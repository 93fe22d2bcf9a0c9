"""What chat models are given and return: prompts, and a server's whole reply."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.io.cells import Columns, is_list

_IMAGE_TAGS = r"^(\s*(<image>|<video>|<img>[^<]*</img>))+\s*|(\s*<(image|video)>)+\s*$"
_HOW_TO_ANSWER = r"(please )?(answer|respond|reply)\b[^\n?]*"
_LAST_INSTRUCTION = rf"(?i)(\s*\n\s*{_HOW_TO_ANSWER})+\s*$"
_INSTRUCTION_AFTER_QUESTION = rf"(?i)\?\s+{_HOW_TO_ANSWER}$"
_YES_OR_NO = r"(?i)\s+please answer yes or no\.?$"
_CUT = ("length", "max_tokens", "max_output_tokens")


def bare_questions(prompts: pd.Series) -> pd.Series:
    """A model is given the benchmark's instruction when it is asked, so one in the file would be said twice.

    >>> bare_questions(pd.Series(["<image>\\nIs it red?\\nAnswer with one word."])).tolist()
    ['Is it red?']
    """
    return _replaced(_replaced(prompts, _IMAGE_TAGS, ""), _LAST_INSTRUCTION, "")


def without_instructions(questions: pd.Series) -> pd.Series:
    """For comparing: also drops an instruction on the question's own line, which programs often reword."""
    return _replaced(_replaced(bare_questions(questions), _YES_OR_NO, ""), _INSTRUCTION_AFTER_QUESTION, "?")


def _replaced(texts: pd.Series, pattern: str, replacement: str) -> pd.Series:
    """Arrow's engine takes linear time. pandas may choose Python's, which is quadratic on a run of blank lines."""
    replaced = pc.replace_substring_regex(pa.array(texts, pa.large_string()), pattern, replacement)
    return pd.Series(replaced, dtype="str").set_axis(texts.index)


def last_question(messages: Any) -> Any:
    """The text of the user's last turn. What is no list of turns is returned as it is."""
    if not is_list(messages):
        return messages
    asked = [value_at(message, "content") for message in messages if value_at(message, "role") == "user"]
    return text_of(asked[-1]) if asked else None


def reply_columns(bodies: Iterable[Any]) -> Columns:
    """A server's whole replies as columns with the usual names."""
    replies = list(map(_reply, bodies))
    return {key: [reply[key] for reply in replies] for key in _reply(None)}


def _reply(body: Any) -> dict[str, Any]:
    """From OpenAI's chat completions and responses, and from Anthropic's messages."""
    message = value_at(body, "choices", 0, "message")
    output = [item for item in value_at(body, "output") or () if value_at(item, "type") == "message"]
    content = (
        value_at(message, "content")
        or value_at(message, "refusal")
        or value_at(output, -1, "content")
        or value_at(body, "content")
    )
    ending = value_at(body, "choices", 0, "finish_reason") or value_at(body, "incomplete_details", "reason")
    ending = ending or value_at(body, "choices", 0, "stop_reason")
    return {
        "response": with_calls(text_of(content), message or {"content": content}),
        "failed": not (
            value_at(body, "choices") or value_at(body, "output") or value_at(body, "stop_reason") or content
        ),
        "cut": (ending or value_at(body, "stop_reason")) in _CUT,
        "model_id": value_at(body, "model"),
        "reasoning": value_at(message, "reasoning_content") or value_at(message, "reasoning"),
        "prompt_tokens": value_at(body, "usage", "prompt_tokens") or value_at(body, "usage", "input_tokens"),
        "reply_tokens": value_at(body, "usage", "completion_tokens") or value_at(body, "usage", "output_tokens"),
    }


def with_calls(text: Any, message: Any) -> Any:
    """A last message may call a tool, as an agent clicks. The calls follow its text, as a local model writes them."""
    content = value_at(message, "content")
    uses = [part for part in content if value_at(part, "type") == "tool_use"] if is_list(content) else []
    calls = value_at(message, "tool_calls")
    arguments = [value_at(call, "function", "arguments") for call in (calls if is_list(calls) else ())]
    arguments += [value_at(part, "input") for part in uses]
    if not any(arguments) or "<tool_call>" in str(text):
        return text
    texts = (each if isinstance(each, str) else json.dumps(each, default=str) for each in arguments if each)
    return "\n".join(filter(None, [text, *(f"<tool_call>{each}</tool_call>" for each in texts)]))


def text_of(content: Any) -> Any:
    if not is_list(content):
        return content
    texts = (part if isinstance(part, str) else value_at(part, "text") for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))


def value_at(value: Any, *steps: str | int) -> Any:
    """What lies at the end of a path through records and lists, or None."""
    for step in steps:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if is_list(value) and -len(value) <= step < len(value) else None
    return value
