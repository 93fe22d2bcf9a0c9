"""Chat vision-language models, asked through their own chat template and with their own preprocessing."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from vqakit.errors import InputError
from vqakit.models.batch import Batch
from vqakit.models.hub.chat_images import PIXELS, PreparedOnce, encode_separately, with_encodings
from vqakit.models.hub.conversation import Message
from vqakit.models.hub.decoding import Written, generate_replies
from vqakit.models.hub.prefixes import NO_PREFIX, can_share_prefixes, continue_prefixes, prefix_length, read_prefix
from vqakit.models.hub.replying import ChatSettings, Replier
from vqakit.models.hub.source import Source


@dataclass(frozen=True)
class _Row:
    """`shared` is the work that messages about the same images have in common: a prefix, an encoding or nothing."""

    message: Message
    tokens: list[int]
    shared: Any


class Chat(Replier):
    def __init__(self, source: Source, dtype: torch.dtype | str, settings: ChatSettings) -> None:
        from transformers import AutoModelForImageTextToText

        processor = source.read_chat_processor()
        is_chat = hasattr(processor, "image_processor") and processor.chat_template
        if not is_chat or source.config.get("is_encoder_decoder"):
            raise InputError(
                f"{source.name} is a {source.model_type!r} model; wanted a decoder-only vision-language model with an "
                "image processor and a chat template. For any other, pass vk.validate a function that takes a Batch."
            )
        if settings.one_tile:
            if not hasattr(processor.image_processor, "do_image_splitting"):
                raise InputError(
                    f"{source.name} has no switch for splitting images, so one_tile does not apply. "
                    "Its sizes can be set on model.processor.image_processor."
                )
            processor.image_processor.do_image_splitting = False
        network = source.read_network(AutoModelForImageTextToText, wanted="a whole vision-language model", dtype=dtype)
        super().__init__(source, network, processor, settings)
        self._require_plain(self.prompt or "", "The prompt")
        self.tokenizer.padding_side = "left"  # a reply must follow its prompt with nothing in between
        self._shares_prefixes = can_share_prefixes(network)
        self._shares_encodings = True

    @property
    def details(self) -> dict[str, str | None]:
        splitting = getattr(self.processor.image_processor, "do_image_splitting", None)
        return super().details | {"image_splitting": None if splitting is None else str(splitting)}

    def _images_in(self, batch: Batch) -> Sequence[Sequence[Image]]:
        for question_id, question in zip(batch.question_ids, batch.full_questions, strict=True):
            self._require_plain(question, f"Question {question_id}")
        return batch.image_lists

    def _read(self, messages: Sequence[Message]) -> list[tuple[int, Any]]:
        processor = copy.copy(self.processor)
        processor.image_processor = prepared = PreparedOnce(self.processor.image_processor)
        rows = []
        for message in messages:
            prepared.key = self.key_of(message.images)
            inputs = self._process([message], processor)
            tokens = inputs["input_ids"][0].tolist()
            self._room(message, len(tokens), None)
            rows.append((len(tokens), _Row(message, tokens, self._share(prepared.key, inputs, tokens, message))))
        return rows

    def _share(self, key: object, inputs: Mapping[str, Tensor], tokens: list[int], message: Message) -> Any:
        if self._shares_prefixes:
            if not message.images:
                return NO_PREFIX
            length = prefix_length(self.network, tokens)
            return self.shared((key, tokens[:length]), lambda: read_prefix(self.network, self._sent(inputs), length))
        if not message.images or not self._shares_encodings:
            return None
        encoding = self.shared(key, lambda: encode_separately(self.network, self._sent(inputs)))
        self._shares_encodings = encoding is not None
        return encoding

    def _write(self, rows: Sequence[_Row], limit: int, labels: Sequence[list[int] | None]) -> list[Written]:
        if self._shares_prefixes:
            rests = [row.tokens[row.shared.length :] for row in rows]
            return continue_prefixes(self.network, [row.shared for row in rows], rests, self._stops, limit, labels)
        written: dict[int, Written] = {}
        # Not every processor takes messages with and without images together.
        for pictured in (False, True):
            if places := [place for place, row in enumerate(rows) if bool(row.message.images) == pictured]:
                inputs = self._process([rows[place].message for place in places], self.processor)
                if pictured and self._shares_encodings:
                    others = self._sent({name: value for name, value in inputs.items() if name != PIXELS})
                    arguments = with_encodings(others, [rows[place].shared for place in places])
                else:
                    arguments = self._sent(inputs)
                wanted = [labels[place] for place in places]
                written |= zip(
                    places, generate_replies(self.network, arguments, self._stops, limit, wanted), strict=True
                )
        return [written[place] for place in range(len(rows))]

    def _process(self, messages: Sequence[Message], processor: Any) -> Mapping[str, Tensor]:
        assert self._template is not None
        return self._template.apply(
            [[self._template.turn(message.text, message.images)] for message in messages],
            processor,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        )

    def _sent(self, inputs: Mapping[str, Tensor]) -> dict[str, Any]:
        return {name: self.send(value) for name, value in inputs.items()}

    def _require_plain(self, text: str, subject: str) -> None:
        token = getattr(self.processor, "image_token", None)
        if token is not None and str(token) in text:
            raise InputError(f"{subject} contains {token}, which {self.name} keeps for the image's place; remove it")
