"""A turn of a dialogue is a row. Its column `history` holds the earlier messages, as JSON."""

import re
from collections.abc import Sequence

import msgspec

from vqakit.data.parts import Media, Part
from vqakit.data.request import USER, Turn
from vqakit.errors import InputError
from vqakit.published.prompts import interleaved

HISTORY = "history"
_TAG = re.compile(r"<(?:image|video)>\n?")


def read_history(cell: object) -> list[dict[str, str]]:
    """A column of that name which holds anything else is the user's own, and no dialogue."""
    if not isinstance(cell, str) or not cell.startswith("["):
        return []
    try:
        messages = msgspec.json.decode(cell, type=list[dict[str, str]])
    except msgspec.DecodeError:
        return []
    return messages if all(message.keys() >= {"role", "content"} for message in messages) else []


def user_turn(prompt: str, media: Sequence[Media]) -> Turn:
    """Each picture or video stands where the prompt has its tag, and else before the text."""
    tagged = prompt.replace("<video>", "<image>") if media else prompt
    if tags := tagged.count("<image>"):
        tagged = "<image>" * (len(media) - tags) + tagged
    parts = interleaved(tagged, len(media)) or [""]
    return Turn(USER, tuple(part if isinstance(part, str) else media[part] for part in parts))


def conversation(history: Sequence[dict[str, str]], prompt: str, media: Sequence[Media]) -> tuple[Turn, ...]:
    """The earlier turns and then the question. The tags take the media in order, and those without one come first."""
    first = next((place for place, message in enumerate(history) if message["role"] == USER), None)
    if first is None:
        return (*(Turn(each["role"], (each["content"],)) for each in history), user_turn(prompt, media))
    tags = [len(_TAG.findall(each["content"])) if each["role"] == USER else 0 for each in history]
    untagged = len(media) - sum(tags) - len(_TAG.findall(prompt))
    if media and untagged < 0:
        raise InputError(f"A dialogue has places for {len(media) - untagged} images, and its question has {len(media)}")
    # Where the earlier turns place theirs, the rest belong to the question.
    waiting = list(media)
    turns = []
    for place, message in enumerate(history):
        parts: list[Part] = []
        if place == first and not sum(tags):
            parts += [waiting.pop(0) for _ in range(max(untagged, 0))]
        texts = _TAG.split(message["content"]) if tags[place] else [message["content"]]
        for number, text in enumerate(texts):
            parts += [waiting.pop(0)] if number and waiting else []
            parts += [text] if text else []
        turns.append(Turn(message["role"], tuple(parts) or ("",)))
    return (*turns, user_turn(prompt, waiting))
