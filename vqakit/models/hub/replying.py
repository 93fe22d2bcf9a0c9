"""What chat and text models share: they write a whole reply to a message, and leave reading it to the protocol."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vqakit.errors import InputError, require_positive
from vqakit.models.batch import Batch, Prediction
from vqakit.models.hub.adapter import Adapter
from vqakit.models.hub.conversation import PLACEHOLDER, Message, Template, require_placeholder
from vqakit.models.hub.decoding import Written
from vqakit.models.hub.source import Source
from vqakit.models.hub.text import require_numbers
from vqakit.scoring.reading.wrapping import unwrap

OPEN_ENDED_TOKENS = 512
REASONING_TOKENS = 4096
# Special tokens that the protocol needs in order to tell the answer from the reasoning.
_STRUCTURE = re.compile("think|thought|answer|solution|of_box|channel|message", re.IGNORECASE)


@dataclass(frozen=True)
class ChatSettings:
    """See `vk.load_model`."""

    prompt: str | None = None
    max_new_tokens: int | None = None
    thinking: bool = False
    one_tile: bool = False

    def __post_init__(self) -> None:
        if self.prompt is not None:
            require_placeholder(self.prompt)
        if self.max_new_tokens is not None:
            require_positive("max_new_tokens", self.max_new_tokens)


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int
    written: Written


class Replier(Adapter):
    """Greedy replies, whatever sampling or penalties the checkpoint suggests.

    Attributes:
        max_new_tokens: None leaves the limit to the task, with room for reasoning on top.
    """

    batch_size = 8
    writes_replies = True

    def __init__(self, source: Source, network: Any, processor: Any, settings: ChatSettings) -> None:
        from transformers import GenerationConfig

        super().__init__(source, network, processor)
        self.prompt, self.max_new_tokens = settings.prompt, settings.max_new_tokens
        self.tokenizer = tokenizer = getattr(processor, "tokenizer", processor)
        own = network.generation_config
        stops = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
        self._stops: list[int] = [
            token for token in dict.fromkeys([*stops, tokenizer.eos_token_id]) if token is not None
        ]
        if not self._stops:
            raise InputError(f"{source.name} names no eos_token_id, so nothing would end its answers")
        if tokenizer.pad_token_id is None:
            tokenizer.pad_token_id = self._stops[0]
        network.generation_config = GenerationConfig(
            eos_token_id=self._stops,
            pad_token_id=tokenizer.pad_token_id,
            decoder_start_token_id=own.decoder_start_token_id,
        )
        self._template = None if network.config.is_encoder_decoder else Template(processor, settings.thinking)
        self._lead, self._end = self._template.label_form(self._stops) if self._template else ("", self._stops[0])
        special = {number: token.content for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._special = re.compile("|".join(map(re.escape, special.values())) or "(?!)")
        self._unspoken = {number for number, text in special.items() if not _STRUCTURE.search(text)}

    @property
    def details(self) -> dict[str, str | None]:
        limit = None if self.max_new_tokens is None else str(self.max_new_tokens)
        return super().details | {"max_new_tokens": limit, "thinking": "True" if self._thinks else None}

    @property
    def _thinks(self) -> bool:
        return self._template is not None and self._template.thinks

    def forward(self, batch: Batch) -> Prediction:
        texts, limit = batch.prompts, batch.reply_tokens
        if self.prompt is not None:
            texts = [self.prompt.replace(PLACEHOLDER, question) for question in batch.full_questions]
            limit = max(limit, OPEN_ENDED_TOKENS)  # the user's prompt may ask for more than the task's does
        parts = zip(batch.question_ids, texts, self._images_in(batch), strict=True)
        messages = [Message(f"Question {question_id}", text, tuple(images)) for question_id, text, images in parts]
        replies = self._reply(messages, limit, [self._label_tokens(text) for text in batch.label_texts])
        confidence = torch.tensor([reply.written.log_probability for reply in replies]).exp()
        require_numbers(confidence, batch)
        return Prediction(
            answers=[reply.text for reply in replies],
            confidence=confidence,
            cost=torch.tensor([reply.written.cost for reply in replies]),
            cut=[reply.written.cut for reply in replies],
            prompt_tokens=[reply.prompt_tokens for reply in replies],
            reply_tokens=[len(reply.written.tokens) + (not reply.written.cut) for reply in replies],
        )

    def complete(self, prompts: Sequence[str]) -> list[str]:
        """The whole reply to each text. The model's own `prompt` is not applied."""
        if isinstance(prompts, str):
            raise InputError("complete takes a list of prompts; put this one in a list")
        messages = [Message(f"Prompt {number}", self._as_plain_text(text)) for number, text in enumerate(prompts, 1)]
        parts = [messages[start : start + self.batch_size] for start in range(0, len(messages), self.batch_size)]
        replies = [reply for part in parts for reply in self._reply(part, OPEN_ENDED_TOKENS, [None] * len(part))]
        if any(math.isnan(reply.written.log_probability) for reply in replies):
            raise InputError(f"The logits of {self.name} are NaN. If it runs in float16, try float32 or bfloat16.")
        return [reply.text for reply in replies]

    def _as_plain_text(self, text: str) -> str:
        """A text that spells a special token, such as a reply that is being judged, must not end the turn."""
        return self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)

    def _images_in(self, batch: Batch) -> Sequence[Sequence[Any]]:
        raise NotImplementedError

    def _read(self, messages: Sequence[Message]) -> list[tuple[int, Any]]:
        """Each message's number of tokens, and whatever `_write` needs of it."""
        raise NotImplementedError

    def _write(self, rows: Sequence[Any], limit: int, labels: Sequence[list[int] | None]) -> list[Written]:
        raise NotImplementedError

    @torch.inference_mode()
    def _reply(self, messages: Sequence[Message], limit: int, labels: Sequence[list[int] | None]) -> list[Reply]:
        rows = self._read(messages)
        rooms = [self._room(*row) for row in zip(messages, (length for length, _ in rows), labels, strict=True)]
        replies: dict[int, Reply] = {}

        def write(places: Sequence[int], limit: int) -> None:
            # Rows near the end of the context get what is left of it, whatever else is in their batch.
            alike = defaultdict(list)
            for place in places:
                alike[min(limit, rooms[place])].append(place)
            for steps, group in alike.items():
                written = self._write([rows[place][1] for place in group], steps, [labels[place] for place in group])
                for place, one in zip(group, written, strict=True):
                    replies[place] = Reply(self._text(one.tokens), rows[place][0], one)

        write(range(len(rows)), self.max_new_tokens or limit + REASONING_TOKENS * self._thinks)
        if self.max_new_tokens is None and not self._thinks:
            # Some models reason although nothing in their template says so.
            cut = [place for place, reply in replies.items() if reply.written.cut and rooms[place] > limit]
            write([place for place in cut if _has_reasoning(replies[place].text)], limit + REASONING_TOKENS)
        return [replies[place] for place in range(len(rows))]

    def _room(self, message: Message, length: int, label: list[int] | None) -> int:
        """How long a reply can be. Cutting the message would take off its instruction, so a long one is refused."""
        most = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        if most is None:
            return 2**31
        room = most if self.network.config.is_encoder_decoder else most - length
        if length > most or room < len(label or [self._end]):
            raise InputError(
                f"{message.subject} takes {length + len(label or [self._end]):,} tokens with its images, prompt and "
                f"answer; {self.name} reads at most {most:,}"
            )
        return room

    def _label_tokens(self, label: str | None) -> list[int] | None:
        """The label as the model would write it, with the token that ends it."""
        if label is None:
            return None
        if self._template is None:
            return self.tokenizer(text_target=label)["input_ids"]
        return [*self._template.reply_tokens(self._lead + label), self._end]

    def _text(self, tokens: list[int]) -> str:
        text = self.tokenizer.decode([token for token in tokens if token not in self._unspoken])
        return (self._template.open_thought if self._template else "") + text


def _has_reasoning(reply: str) -> bool:
    return bool(reply.strip()) and (not unwrap(reply).strip() or "</think>" in reply)
