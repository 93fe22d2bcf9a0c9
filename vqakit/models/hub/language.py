"""Language models that read text alone: judges, and baselines that show what can be answered without the image."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from vqakit.errors import InputError
from vqakit.models.batch import Batch
from vqakit.models.hub.conversation import Message
from vqakit.models.hub.decoding import Written, generate_replies
from vqakit.models.hub.replying import ChatSettings, Replier
from vqakit.models.hub.source import Source
from vqakit.models.hub.text import pad_left, pad_right


class Language(Replier):
    """A causal model with a chat template, or an encoder and decoder such as Flan-T5, which gets the text as it is."""

    def __init__(self, source: Source, dtype: torch.dtype | str, settings: ChatSettings, *, causal: bool) -> None:
        from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

        if settings.one_tile:
            raise InputError(f"{source.name} reads text alone, so one_tile does not apply")
        tokenizer = source.read_processor(AutoTokenizer)
        if causal and not tokenizer.chat_template:
            raise InputError(
                f"{source.name} has no chat template, so it would go on with a text and not reply to it. "
                "Use its instruction-tuned version."
            )
        reader = AutoModelForCausalLM if causal else AutoModelForSeq2SeqLM
        network = source.read_network(reader, wanted="a whole language model", dtype=dtype)
        super().__init__(source, network, tokenizer, settings)

    @property
    def details(self) -> dict[str, str | None]:
        return super().details | {"sees": "text only"}

    def _images_in(self, batch: Batch) -> Sequence[Sequence[Any]]:
        warnings.warn(f"{self.name} reads text alone, so it answers without seeing any image", stacklevel=1)
        return [()] * len(batch)

    def _read(self, messages: Sequence[Message]) -> list[tuple[int, Any]]:
        if self._template is None:
            rows = self.tokenizer([message.text for message in messages], verbose=False)["input_ids"]
        else:
            turns = [[self._template.turn(message.text)] for message in messages]
            rows = self._template.apply(turns, return_dict=True)["input_ids"]
        return [(len(tokens), tokens) for tokens in rows]

    def _write(self, rows: Sequence[Any], limit: int, labels: Sequence[list[int] | None]) -> list[Written]:
        tokens, real = (pad_right if self._template is None else pad_left)(rows, self.tokenizer.pad_token_id)
        arguments = {"input_ids": self.send(tokens), "attention_mask": self.send(real.long())}
        return generate_replies(self.network, arguments, self._stops, limit, labels)
