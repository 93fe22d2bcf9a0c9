"""What chat models are given and return: prompts, conversations, and a server's whole reply."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.tables import names
from vqakit.errors import InputError
from vqakit.io.cells import Columns, as_text, find_column, is_list

# The column for the turn that follows each question.
ANSWERING_TURN = "assistant"
_IMAGE_TAGS = r"^(\s*(<image>|<img>[^<]*</img>))+\s*|(\s*<image>)+\s*$"
_HOW_TO_ANSWER = r"(please )?(answer|respond|reply)\b[^\n?]*"
_LAST_INSTRUCTION = rf"(?i)(\s*\n\s*{_HOW_TO_ANSWER})+\s*$"
_INSTRUCTION_AFTER_QUESTION = rf"(?i)\?\s+{_HOW_TO_ANSWER}$"
_YES_OR_NO = r"(?i)\s+please answer yes or no\.?$"
_ASKING, _ANSWERING = ("human", "user"), ("gpt", "assistant", "model", "bot")
_OTHERS = ("system", "developer", "tool", "function", "function_call", "observation")
# Qwen-VL's way to show an image.
_NAMED_IMAGE = re.compile(r"(?:Picture \d{1,3}: ?)?<img>([^<]*)</img>\n?")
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


def conversation_lists(columns: Columns, where: object) -> Columns:
    """Turns as a list of questions and a list of answers for each row, with any images that the turns name."""
    name = find_column(columns, names.CONVERSATION)
    if name is None or not any(is_list(cell) and len(cell) and type(cell[0]) is dict for cell in columns[name]):
        return columns
    rows = [_exchanges(cell, f"{where}: {name!r} in row {row}") for row, cell in enumerate(columns[name], 1)]
    prompts = as_text([prompt for asked, _, _ in rows for prompt in asked], f"{where}: column {name!r}")
    bare = iter(bare_questions(pd.Series(prompts)).tolist())
    flat = {key: cells for key, cells in columns.items() if key != name and not find_column([key], names.QUESTION)}
    flat["question"] = [[next(bare) for _ in asked] for asked, _, _ in rows]
    if not find_column(flat, names.ANSWER):
        flat[ANSWERING_TURN] = [answers for _, answers, _ in rows]
    for kind in ("video", "audio"):
        if any(parts := [_parts_of_kind(cell, kind) for cell in columns[name]]):
            flat.setdefault(kind, parts)
    if any(images for _, _, images in rows) and not find_column(flat, names.IMAGE):
        flat["image"] = [images for _, _, images in rows]
    return flat


def _parts_of_kind(turns: Any, kind: str) -> str | None:
    """The type of a turn's first part that is of this kind, such as `video_url`."""
    types = (str(value_at(part, "type")) for turn in turns if is_list(parts := turn.get("content")) for part in parts)
    return next((name for name in types if kind in name), None)


def _exchanges(turns: Any, where: str) -> tuple[list[Any], list[Any], list[Any]]:
    asked: list[Any] = []
    answers: list[Any] = []
    images: list[Any] = []
    for turn in turns if is_list(turns) else ():
        if not isinstance(turn, dict):
            raise InputError(f"{where} must be a list of turns, each a record")
        if "user" in turn:
            asked.append(turn["user"])
            answers.append(turn.get("assistant"))
            continue
        speaker, content = (
            str(turn.get("from", turn.get("role"))).strip().lower(),
            turn.get("value", turn.get("content")),
        )
        if speaker in _ASKING:
            text = text_of(content)
            images += _NAMED_IMAGE.findall(text) if isinstance(text, str) else ()
            asked.append(_NAMED_IMAGE.sub("", text) if isinstance(text, str) else text)
            answers.append(None)
            parts: Any = content if is_list(content) else ()
            images += filter(None, (value_at(part, "image") or value_at(part, "image_url", "url") for part in parts))
        elif speaker in _ANSWERING and asked:
            answers[-1] = text_of(content)
        elif speaker not in _OTHERS + _ANSWERING:
            raise InputError(f"{where} has a turn from {speaker!r}; wanted {', '.join(_ASKING + _ANSWERING)} or system")
    if not asked:
        raise InputError(f"{where} has no turn from {' or '.join(_ASKING)}")
    return asked, answers, images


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
        "response": text_of(content),
        "failed": not (
            value_at(body, "choices") or value_at(body, "output") or value_at(body, "stop_reason") or content
        ),
        "cut": (ending or value_at(body, "stop_reason")) in _CUT,
        "model_id": value_at(body, "model"),
        "reasoning": value_at(message, "reasoning_content") or value_at(message, "reasoning"),
        "prompt_tokens": value_at(body, "usage", "prompt_tokens") or value_at(body, "usage", "input_tokens"),
        "reply_tokens": value_at(body, "usage", "completion_tokens") or value_at(body, "usage", "output_tokens"),
    }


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
