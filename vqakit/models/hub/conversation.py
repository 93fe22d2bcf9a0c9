"""The text around a chat model: the message that it reads, the reply that a label stands for, the answer in a reply."""

import re
from typing import Any

from PIL.Image import Image

from vqakit.errors import InputError

PLACEHOLDER = "{question}"
DEFAULT_PROMPT = PLACEHOLDER + "\nAnswer the question using a single word or phrase."


def require_placeholder(prompt: object) -> None:
    if not isinstance(prompt, str) or PLACEHOLDER not in prompt:
        raise InputError(f"prompt must be text with {PLACEHOLDER} where the question goes; got {prompt!r}")


def user_turn(text: str, image: Image | None = None) -> dict[str, Any]:
    return {"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": text}]}


def trim_answer(reply: str) -> str:
    r"""Keep a reply's first line, without outer space or a closing full stop.

    >>> [trim_answer(reply) for reply in [" Yes.", "\n2.5.\nIt is on the dial.", "5 p.m.", ""]]
    ['Yes', '2.5', '5 p.m.', '']
    """
    line = reply.strip().partition("\n")[0].strip()
    abbreviated = re.search(r"(?<![a-z])([a-z]\.){2,}$", line, re.IGNORECASE)
    return line if abbreviated else line.rstrip(".。").rstrip()


class ReplyTokenizer:
    """Tokenize a label as the chat template would write it in the assistant's turn, with the token that ends it."""

    def __init__(self, processor: Any, stop_tokens: list[int]) -> None:
        self._tokenizer = processor.tokenizer
        marker = "VQAKIT"
        asked = [user_turn("?")]
        answered = [*asked, {"role": "assistant", "content": [{"type": "text", "text": marker}]}]
        self._opening = processor.apply_chat_template(asked, add_generation_prompt=True)
        before, _, after = processor.apply_chat_template(answered).rpartition(marker)
        # What the model itself has to write before its answer: often a space, as after "Assistant:".
        self._lead = before.removeprefix(self._opening) if before.startswith(self._opening) else ""
        self._opening_tokens = self._encode(self._opening)
        self._end = next((token for token in self._encode(after) if token in stop_tokens), stop_tokens[0])

    def __call__(self, label: str) -> list[int]:
        # In context, because some tokenizers put a space before any text that they are given.
        tokens = self._encode(self._opening + self._lead + label)
        start = len(self._opening_tokens)
        own = tokens[start:] if tokens[:start] == self._opening_tokens else self._encode(self._lead + label)
        return [*own, self._end]

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False)["input_ids"]
