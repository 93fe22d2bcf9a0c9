"""The text around a chat model: the message that it reads, and the reply that a label stands for."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PIL.Image import Image

from vqakit.data.media.clips import Clip
from vqakit.data.parts import Picture, Video
from vqakit.data.request import ASSISTANT, SYSTEM, USER, Turn, system_turns
from vqakit.errors import InputError

_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPEN_THOUGHT = re.compile(r"<(\w+:)?think>\s*\Z")
_MARKER = "VQAKIT"


@dataclass(frozen=True, eq=False)
class Message:
    """A request as one network will read it.

    Attributes:
        subject: names it in errors.
        label: the tokens of the reply whose cost is wanted.
        seed: decides the reply of a model that samples.
    """

    subject: str
    turns: Sequence[Turn]
    label: list[int] | None = None
    seed: int = 0
    tools: Sequence[Mapping[str, Any]] = ()

    @property
    def images(self) -> list[Image]:
        return [media.image for turn in self.turns for media in turn.media if isinstance(media, Picture)]

    @property
    def clips(self) -> list[Clip]:
        return [media.clip for turn in self.turns for media in turn.media if isinstance(media, Video)]

    def only_turn(self, model_name: str) -> Turn:
        """For a model without a chat template."""
        if len(self.turns) > 1:
            raise InputError(f"{self.subject} has several messages, and {model_name} has no chat template for them")
        return self.turns[0]


class Template:
    """A checkpoint's chat template, with thinking switched on or off where it has a switch.

    Args:
        owner: a processor, whose messages have parts, or a tokenizer, whose messages are text.

    Attributes:
        source: the template as it was when this was made.
        open_thought: the tag with which the template itself starts the model's reasoning, or "".
        thinks: whether replies are expected to begin with reasoning.
    """

    def __init__(self, owner: Any, tokenizer: Any, stops: list[int], *, thinking: bool, system: str | None) -> None:
        self.source, self._owner, self._tokenizer = owner.chat_template, owner, tokenizer
        code = " ".join(re.findall(r"{%.*?%}", str(self.source), re.DOTALL))
        self._switches = {name: thinking for name in _THINKING_SWITCHES if re.search(rf"(?<![\w.'\"]){name}\b", code)}
        self._shows_system = False
        asked = [*system_turns(system), Turn(USER, ("?",))]
        self._require_place_for(asked)
        self._opening = self._render(asked)
        self.open_thought = found[0] if (found := _OPEN_THOUGHT.search(self._opening)) else ""
        self.thinks = thinking or bool(self.open_thought)
        # What the model writes before an answer, often a space as after "Assistant:", and the token that ends it.
        answered = [*asked, Turn(ASSISTANT, (_MARKER,))]
        before, _, after = self._render(answered, add_generation_prompt=False).rpartition(_MARKER)
        self._lead = before.removeprefix(self._opening) if before.startswith(self._opening) else ""
        self._end = next((token for token in self._encode(after) if token in stops), stops[0])

    def apply(self, messages: Sequence[Message], owner: Any, **options: Any) -> Any:
        for message in messages:
            self._require_place_for(message.turns)
        conversations = [list(map(self._as_message, message.turns)) for message in messages]
        if tools := messages[0].tools:
            if "tools" not in str(self.source):
                raise InputError("The model's chat template has no place for tools, so it cannot be told of them")
            options["tools"] = list(tools)
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True} | self._switches | options
        return owner.apply_chat_template(conversations, **options)

    @cached_property
    def shows_video(self) -> bool:
        """Whether a video's part leaves a mark in the prompt."""
        from jinja2 import TemplateError

        asked = [{"role": USER, "content": [{"type": "video"}, {"type": "text", "text": "?"}]}]
        with suppress(TemplateError, TypeError):
            return self._owner.apply_chat_template([asked], tokenize=False)[0] != self._render(
                [Turn(USER, ("?",))], False
            )
        return False

    def label_tokens(self, label: str) -> list[int]:
        """The label as the model would write it, with the token that ends it."""
        # In context, because some tokenizers put a space before any text that they are given.
        opening, tokens = self._encode(self._opening), self._encode(self._opening + self._lead + label)
        own = tokens[len(opening) :] if tokens[: len(opening)] == opening else self._encode(self._lead + label)
        return [*own, self._end]

    def _require_place_for(self, turns: Sequence[Turn]) -> None:
        """Some templates drop a system message without a word."""
        from jinja2 import TemplateError

        if self._shows_system or turns[0].role != SYSTEM:
            return
        with suppress(TemplateError):
            self._shows_system = _MARKER in self._render([Turn(SYSTEM, (_MARKER,)), Turn(USER, ("?",))])
        if not self._shows_system:
            raise InputError("The model's chat template has no place for a system message; put its text in prompt=")

    def _as_message(self, turn: Turn) -> dict[str, Any]:
        if self._owner is self._tokenizer:
            return {"role": turn.role, "content": turn.text, **turn.fields}
        return turn.as_message(
            lambda media: {"video": media.clip.frames} if isinstance(media, Video) else {"image": media.image}
        )

    def _render(self, turns: Sequence[Turn], add_generation_prompt: bool = True) -> str:
        options = {"tokenize": False, "add_generation_prompt": add_generation_prompt} | self._switches
        return self._owner.apply_chat_template([list(map(self._as_message, turns))], **options)[0]

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False)["input_ids"]
