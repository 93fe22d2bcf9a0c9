"""Conversations as a row for each turn of the user, with the turns before it and the images so far."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec
import pandas as pd

from vqakit.data.dialogue import HISTORY
from vqakit.data.request import SYSTEM, USER
from vqakit.data.tables import names
from vqakit.data.tables.chat_records import bare_questions, text_of, value_at, with_calls
from vqakit.data.tables.opening import Given
from vqakit.data.tables.refusals import refusal
from vqakit.errors import InputError
from vqakit.io.cells import Columns, as_list, as_text, find_column, first_cells, is_list, plain_name

# The role of a model's turn, and the column for the one that follows each question.
ANSWERING_TURN = "assistant"
# Holds each turn's own images until the rows are made.
TURN_IMAGES = "turn images"
_SPEAKERS = dict.fromkeys(("human", "user"), USER) | dict.fromkeys(("system", "developer"), SYSTEM)
_SPEAKERS |= dict.fromkeys(("gpt", "assistant", "model", "bot"), ANSWERING_TURN)
_TOOLS = ("tool", "function", "function_call", "observation", "tool_call", "tool_response")
_TURN_KEYS = frozenset(("from", "value", "role", "content", "text", USER, ANSWERING_TURN))
_TAG = "<image>"
# Qwen-VL's way to show an image.
_NAMED_IMAGE = re.compile(r"(?:Picture \d{1,3}: ?)?<img>([^<]*)</img>\n?")


@dataclass(eq=False, slots=True)
class _Exchange:
    """A turn of the user, with a tag for each image, and the last reply to it.

    `beside` has the fields of those turns that are named as a prediction or a reference is.
    """

    asked: Any
    images: list[Any]
    answer: Any = None
    beside: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class _Dialogue:
    """`other_media` has the file of its first video and of its first sound, by kind."""

    system: list[str] = field(default_factory=list)
    exchanges: list[_Exchange] = field(default_factory=list)
    other_media: dict[str, Any] = field(default_factory=dict)


def conversation_column(columns: Columns) -> str | None:
    name = find_column(columns, names.CONVERSATION)
    has_turns = name and any(is_list(cell) and len(cell) and type(cell[0]) is dict for cell in columns[name])
    return name if has_turns else None


def with_last_reply(columns: Columns) -> Columns:
    """Beside its question, a conversation is a model's way to its answer, of which the last reply counts."""
    if (name := conversation_column(columns)) is None or ANSWERING_TURN in columns:
        return columns
    last = [cell[-1] if is_list(cell) and len(cell) else None for cell in columns[name]]
    replies = [_reply_in(turn) if _SPEAKERS.get(_speaker(turn)) == ANSWERING_TURN else None for turn in last]
    return columns | {ANSWERING_TURN: replies} if first_cells(replies) else columns


def turn_lists(columns: Columns, where: object, given: Given) -> Columns:
    """For each row, lists with an item for each turn: its question, the reply, the history and the images so far."""
    if (name := conversation_column(columns)) is None:
        return columns
    try:
        dialogues = list(_dialogues(columns[name], f"{where}: {name!r}"))
    except InputError as error:
        raise refusal(f"{error}.", _first_exchange(columns[name], name), given) from None
    # LLaMA-Factory has the system message beside the conversation.
    for dialogue, text in zip(dialogues, columns.get(SYSTEM, ()), strict=False):
        if isinstance(text, str) and text.strip() and not dialogue.system:
            dialogue.system.append(text)
    prompts = as_text(
        [each.asked for dialogue in dialogues for each in dialogue.exchanges], f"{where}: column {name!r}"
    )
    bare = iter(bare_questions(pd.Series(prompts)).tolist())
    flat = {key: cells for key, cells in columns.items() if key != name and not find_column([key], names.QUESTION)}
    flat["question"] = [
        [_question(dialogue, place, next(bare)) for place in range(len(dialogue.exchanges))] for dialogue in dialogues
    ]
    if any(each.answer is not None for dialogue in dialogues for each in dialogue.exchanges):
        flat[ANSWERING_TURN] = [[each.answer for each in dialogue.exchanges] for dialogue in dialogues]
    for key in dict.fromkeys(key for dialogue in dialogues for each in dialogue.exchanges for key in each.beside):
        flat.setdefault(key, _cells_beside(dialogues, key))
    has_turns = any(len(dialogue.exchanges) > 1 for dialogue in dialogues)
    if has_turns or any(dialogue.system for dialogue in dialogues):
        flat[HISTORY] = list(map(_histories, dialogues))
    for kind in ("video", "audio"):
        if any(files := [dialogue.other_media.get(kind) for dialogue in dialogues]):
            flat.setdefault(kind, files)
    image = find_column(flat, names.IMAGE)
    listed = as_list(flat[image]) if image else [None] * len(dialogues)
    so_far = list(map(_images_so_far, dialogues, listed))
    if any(images != [cell] * len(images) for images, cell in zip(so_far, listed, strict=True)):
        flat[TURN_IMAGES] = so_far
    elif has_turns and not find_column(flat, (*names.IMAGE, *names.IMAGE_ID, *names.VIDEO, *names.GROUP)):
        flat["group_id"] = list(range(len(dialogues)))
    return flat


def with_turn_images(columns: Columns) -> Columns:
    """Once there is a row for each turn, its images replace those of the whole conversation."""
    if TURN_IMAGES not in columns:
        return columns
    name = find_column(columns, names.IMAGE) or "image"
    return {key: cells for key, cells in columns.items() if key != TURN_IMAGES} | {name: columns[TURN_IMAGES]}


def _cells_beside(dialogues: list[_Dialogue], key: str) -> list[Any]:
    """What only last turns have is a single cell, as if it stood beside the conversation."""
    if any(key in each.beside for dialogue in dialogues for each in dialogue.exchanges[:-1]):
        return [[each.beside.get(key) for each in dialogue.exchanges] for dialogue in dialogues]
    return [dialogue.exchanges[-1].beside.get(key) for dialogue in dialogues]


def _question(dialogue: _Dialogue, place: int, bare: str | None) -> str | None:
    """Images without a tag go to the first turn, so a later turn that brings the first ones keeps its tags."""
    if bare is None or not place:
        return bare
    tags = [str(each.asked).count(_TAG) for each in dialogue.exchanges[: place + 1]]
    if any(tags[:-1]):
        return bare
    return f"{_TAG}\n" * (tags[-1] - bare.count(_TAG)) + bare


def _histories(dialogue: _Dialogue) -> list[str | None]:
    messages = [{"role": SYSTEM, "content": text} for text in dialogue.system]
    histories = []
    for each in dialogue.exchanges:
        histories.append(msgspec.json.encode(messages).decode() if messages else None)
        messages.append({"role": USER, "content": str(each.asked or "")})
        if each.answer is not None:
            messages.append({"role": ANSWERING_TURN, "content": str(each.answer)})
    return histories


def _images_so_far(dialogue: _Dialogue, cell: Any) -> list[Any]:
    """`cell` has the row's own images. Where there is a tag for each of several, the tags say when it is shown."""
    images = [image for each in dialogue.exchanges for image in each.images]
    counts = [len(each.images) for each in dialogue.exchanges]
    if cell is not None and (is_list(cell) or not images):
        images = list(cell) if is_list(cell) else [cell]
        counts = [str(each.asked).count(_TAG) for each in dialogue.exchanges]
        if sum(counts) != len(images) or counts[0] == len(images):
            return [cell] * len(counts)
    if not images:
        return [cell] * len(counts)
    return [images[: sum(counts[: place + 1])] for place in range(len(counts))]


def _speaker(turn: Any) -> str:
    name = turn.get("from") or turn.get("role") if isinstance(turn, dict) else None
    return str(name).strip().lower()


def _content(turn: Any) -> Any:
    return turn["value"] if turn.get("value") is not None else turn.get("content")


def _reply_in(turn: Any) -> Any:
    return with_calls(text_of(_content(turn)), turn)


def _first_exchange(cells: Any, name: str) -> list[Given]:
    """Whatever the speakers are called, conversations of two turns can be read by the turns' places."""
    if not all(is_list(cell) and len(cell) == 2 for cell in cells):
        return []
    keys = [key for key in ("value", "content", "text") if value_at(first_cells(cells), 0, 0, key)]
    return [{"question": f"{name}.0.{key}", "answers": f"{name}.1.{key}"} for key in keys]


def _dialogues(cells: Any, where: str) -> Iterator[_Dialogue]:
    for row, turns in enumerate(cells, 1):
        try:
            yield _dialogue(turns)
        except InputError as error:
            raise InputError(f"{where} in row {row} {error}") from None


def _dialogue(turns: Any) -> _Dialogue:
    dialogue = _Dialogue()
    awaits_a_tool = False
    for turn in turns if is_list(turns) else ():
        if not isinstance(turn, dict):
            raise InputError("must be a list of turns, each a record")
        if "user" in turn:
            dialogue.exchanges.append(_Exchange(turn["user"], [], turn.get("assistant"), _answers_beside(turn)))
            continue
        role = _SPEAKERS.get(_speaker(turn))
        content = _content(turn)
        text = content if type(content) is str else text_of(content)
        if role == SYSTEM and text:
            dialogue.system.append(str(text))
        # Some templates have the user return what a tool gave.
        elif role == USER and not awaits_a_tool:
            dialogue.exchanges.append(_users_turn(content, dialogue))
        elif role == ANSWERING_TURN and dialogue.exchanges:
            may_call = "tool_calls" in turn or type(content) is not str
            dialogue.exchanges[-1].answer = _reply_in(turn) if may_call and turn is turns[-1] else text
        elif role is None and _speaker(turn) not in _TOOLS:
            raise InputError(f"has a turn from {_speaker(turn)!r}; wanted {', '.join(_SPEAKERS)} or tool")
        if role in (USER, ANSWERING_TURN) and dialogue.exchanges:
            dialogue.exchanges[-1].beside |= _answers_beside(turn)
        awaits_a_tool = role == ANSWERING_TURN and "<tool_call>" in str(text)
    if not dialogue.exchanges:
        raise InputError("has no turn from human or user")
    return dialogue


def _answers_beside(turn: dict[str, Any]) -> dict[str, Any]:
    return {key: turn[key] for key in turn if key not in _TURN_KEYS and _names_an_answer(key) and turn[key] is not None}


@lru_cache
def _names_an_answer(key: str) -> bool:
    """A turn's `label` or `target` may only say whether to train on it."""
    return names.is_reply_name(key) or plain_name(key) in names.TRUTH


def _users_turn(content: Any, dialogue: _Dialogue) -> _Exchange:
    if isinstance(content, str) and "<img>" in content:
        return _Exchange(_NAMED_IMAGE.sub(f"{_TAG}\n", content), _NAMED_IMAGE.findall(content))
    if not is_list(content):
        return _Exchange(content, [])
    texts = []
    images = []
    for part in content:
        kind = str(value_at(part, "type")).removesuffix("_url").removeprefix("input_")
        file = (
            value_at(part, kind)
            or value_at(part, f"{kind}_url", "url")
            or value_at(part, "url")
            or value_at(part, "path")
        )
        if kind == "image":
            texts.append(_TAG)
            images += [] if file is None else [file]
        elif kind in ("video", "audio"):
            dialogue.other_media.setdefault(kind, file or kind)
        elif text := text_of([part]):
            texts.append(text)
    return _Exchange("\n".join(texts), images)


def visdial_records(content: Any, where: object) -> list[dict[str, Any]] | None:
    """VisDial (Das et al., 2017) lists each text once, and its dialogues give their places. None for other content."""
    questions, answers, dialogues = (value_at(content, "data", key) for key in ("questions", "answers", "dialogs"))
    if not all(isinstance(part, list) for part in (questions, answers, dialogues)):
        return None
    records = []
    try:
        for dialogue in dialogues:
            caption = dialogue.get("caption")
            turns = [{"role": SYSTEM, "content": f"The caption of the image is: {caption}"}] if caption else []
            for turn in (turn for turn in dialogue["dialog"] if "question" in turn):
                turns.append({"role": USER, "content": questions[turn["question"]]})
                turns += [{"role": ANSWERING_TURN, "content": answers[turn["answer"]]}] if "answer" in turn else []
            records.append({"id": dialogue["image_id"], "image_id": dialogue["image_id"], "messages": turns})
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{where}: dialogue {len(records) + 1} is not in VisDial's layout ({error!r})") from error
    return records
