"""The text around a chat model: the message that it reads, and the reply that a label stands for."""

import re
from dataclasses import dataclass
from typing import Any

from PIL.Image import Image

from vqakit.errors import InputError

PLACEHOLDER = "{question}"
_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPEN_THOUGHT = re.compile(r"<(\w+:)?think>\s*\Z")


@dataclass(frozen=True, eq=False)
class Message:
    """What the user says. `subject` names it in errors."""

    subject: str
    text: str
    images: tuple[Image, ...] = ()


def require_placeholder(prompt: object) -> None:
    if not isinstance(prompt, str) or PLACEHOLDER not in prompt:
        raise InputError(f"prompt must be text with {PLACEHOLDER} where the question goes; got {prompt!r}")


class Template:
    """A checkpoint's chat template, with thinking switched on or off where it has a switch.

    Args:
        owner: a processor, whose messages have parts, or a tokenizer, whose messages are text.

    Attributes:
        open_thought: the tag with which the template itself starts the model's reasoning, or "".
        thinks: whether replies are expected to begin with reasoning.
    """

    def __init__(self, owner: Any, thinking: bool) -> None:
        self._owner, self._tokenizer = owner, getattr(owner, "tokenizer", owner)
        code = " ".join(re.findall(r"{%.*?%}", str(owner.chat_template), re.DOTALL))
        self._switches = {name: thinking for name in _THINKING_SWITCHES if re.search(rf"(?<![\w.'\"]){name}\b", code)}
        self._opening = self.apply([[self.turn("?")]], tokenize=False)[0]
        self.open_thought = found[0] if (found := _OPEN_THOUGHT.search(self._opening)) else ""
        self.thinks = thinking or bool(self.open_thought)

    def turn(self, text: str, images: tuple[Image, ...] = (), role: str = "user") -> dict[str, Any]:
        parts = [*({"type": "image", "image": image} for image in images), {"type": "text", "text": text}]
        return {"role": role, "content": text if self._owner is self._tokenizer else parts}

    def apply(self, conversations: list[list[dict[str, Any]]], owner: Any = None, **options: Any) -> Any:
        options = {"add_generation_prompt": True} | self._switches | options
        return (owner or self._owner).apply_chat_template(conversations, **options)

    def label_form(self, stops: list[int]) -> tuple[str, int]:
        """What the model writes before an answer, often a space as after "Assistant:", and the token that ends it."""
        marker = "VQAKIT"
        answered = [self.turn("?"), self.turn(marker, role="assistant")]
        before, _, after = self.apply([answered], tokenize=False, add_generation_prompt=False)[0].rpartition(marker)
        lead = before.removeprefix(self._opening) if before.startswith(self._opening) else ""
        return lead, next((token for token in self._encode(after) if token in stops), stops[0])

    def reply_tokens(self, text: str) -> list[int]:
        # In context, because some tokenizers put a space before any text that they are given.
        opening, tokens = self._encode(self._opening), self._encode(self._opening + text)
        return tokens[len(opening) :] if tokens[: len(opening)] == opening else self._encode(text)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False)["input_ids"]
