"""The text around a chat model: the message that it reads, and the reply that a label stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PIL.Image import Image

from vqakit.errors import InputError

_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPEN_THOUGHT = re.compile(r"<(\w+:)?think>\s*\Z")
_MARKER = "VQAKIT"


@dataclass(frozen=True, eq=False)
class Message:
    """What the user says, as texts and images in their order.

    Attributes:
        subject: names it in errors.
        label: the tokens of the reply whose cost is wanted.
        seed: decides the reply of a model that samples.
    """

    subject: str
    parts: Sequence[str | Image]
    label: list[int] | None = None
    seed: int = 0

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if not isinstance(part, str)]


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
        self._system = [] if system is None else self._system_turns(system)
        self._opening = self._render([*self._system, self._turn("user", ["?"])])
        self.open_thought = found[0] if (found := _OPEN_THOUGHT.search(self._opening)) else ""
        self.thinks = thinking or bool(self.open_thought)
        # What the model writes before an answer, often a space as after "Assistant:", and the token that ends it.
        answered = [*self._system, self._turn("user", ["?"]), self._turn("assistant", [_MARKER])]
        before, _, after = self._render(answered, add_generation_prompt=False).rpartition(_MARKER)
        self._lead = before.removeprefix(self._opening) if before.startswith(self._opening) else ""
        self._end = next((token for token in self._encode(after) if token in stops), stops[0])

    def apply(self, messages: Sequence[Message], owner: Any, **options: Any) -> Any:
        conversations = [[*self._system, self._turn("user", message.parts)] for message in messages]
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True} | self._switches | options
        return owner.apply_chat_template(conversations, **options)

    def label_tokens(self, label: str) -> list[int]:
        """The label as the model would write it, with the token that ends it."""
        # In context, because some tokenizers put a space before any text that they are given.
        opening, tokens = self._encode(self._opening), self._encode(self._opening + self._lead + label)
        own = tokens[len(opening) :] if tokens[: len(opening)] == opening else self._encode(self._lead + label)
        return [*own, self._end]

    def _system_turns(self, system: str) -> list[dict[str, Any]]:
        from jinja2 import TemplateError

        try:
            if _MARKER in self._render([self._turn("system", [_MARKER]), self._turn("user", ["?"])]):
                return [self._turn("system", [system])]
        except TemplateError:
            pass
        raise InputError("The model's chat template has no place for a system message; put its text in prompt=")

    def _turn(self, role: str, parts: Sequence[str | Image]) -> dict[str, Any]:
        if self._owner is self._tokenizer:
            return {"role": role, "content": "".join(map(str, parts))}
        kinds = ["text" if isinstance(part, str) else "image" for part in parts]
        return {"role": role, "content": [{"type": kind, kind: part} for kind, part in zip(kinds, parts, strict=True)]}

    def _render(self, turns: list[dict[str, Any]], add_generation_prompt: bool = True) -> str:
        options = {"tokenize": False, "add_generation_prompt": add_generation_prompt} | self._switches
        return self._owner.apply_chat_template([turns], **options)[0]

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False)["input_ids"]
