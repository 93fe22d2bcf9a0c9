"""Chat vision-language models, asked for a short answer through their own chat template."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from vqakit.errors import InputError
from vqakit.models.batch import Batch, Prediction
from vqakit.models.hub.adapter import Adapter
from vqakit.models.hub.chat_images import PIXELS, ImageEncoding, encode_separately, with_encodings
from vqakit.models.hub.conversation import (
    DEFAULT_PROMPT,
    PLACEHOLDER,
    ReplyTokenizer,
    require_placeholder,
    trim_answer,
    user_turn,
)
from vqakit.models.hub.source import Source
from vqakit.models.hub.text import log_probability, pad_right, require_numbers


class Chat(Adapter):
    """Greedy replies of at most `max_new_tokens`, whatever sampling or penalties the checkpoint suggests."""

    batch_size = 8
    max_new_tokens = 32
    prompt: str

    def __init__(self, source: Source, dtype: torch.dtype | str, prompt: str | None) -> None:
        from transformers import AutoModelForImageTextToText, AutoProcessor, GenerationConfig

        prompt = DEFAULT_PROMPT if prompt is None else prompt
        require_placeholder(prompt)
        processor = source.read_processor(AutoProcessor)
        is_chat = hasattr(processor, "image_processor") and processor.chat_template
        if not is_chat or source.config.get("is_encoder_decoder"):
            raise InputError(
                f"{source.name} is a {source.model_type!r} model; wanted a decoder-only vision-language model with an "
                "image processor and a chat template. For any other, pass vk.validate a function that takes a Batch."
            )
        network = source.read_network(AutoModelForImageTextToText, wanted="a whole vision-language model", dtype=dtype)
        super().__init__(source, network, processor)
        self.prompt = prompt
        self._require_plain(prompt, "The prompt")

        tokenizer = processor.tokenizer
        stops = network.generation_config.eos_token_id
        stops = [token for token in (stops if isinstance(stops, list) else [stops]) if token is not None]
        self._stops = stops + [token for token in [tokenizer.eos_token_id] if token not in (None, *stops)]
        if not self._stops:
            raise InputError(f"{source.name} names no eos_token_id, so nothing would end its answers")
        if tokenizer.pad_token_id is None:
            tokenizer.pad_token_id = self._stops[0]
        tokenizer.padding_side = "left"  # a reply must follow its prompt with nothing in between
        network.generation_config = GenerationConfig(eos_token_id=self._stops, pad_token_id=tokenizer.pad_token_id)
        self._tokenize_reply = ReplyTokenizer(processor, self._stops)
        self._shares_images = True
        # SmolVLM enlarges even a small picture to 16 tiles and an overview, which is 17 times the work.
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False

    @property
    def details(self) -> dict[str, str | None]:
        splitting = getattr(self.processor.image_processor, "do_image_splitting", None)
        return super().details | {
            "max_new_tokens": str(self.max_new_tokens),
            "image_splitting": None if splitting is None else str(splitting),
        }

    def encode_image(self, image: Image) -> ImageEncoding | None:
        if not self._shares_images:
            return None
        inputs = self._process([user_turn("?", image)])
        encoding = encode_separately(self.network, {name: self.send(value) for name, value in inputs.items()})
        self._shares_images = encoding is not None
        return encoding

    @torch.inference_mode()
    def forward(self, batch: Batch) -> Prediction:
        for question_id, question in zip(batch.question_ids, batch.questions, strict=True):
            self._require_plain(question, f"Question {question_id}")
        places = batch.image_index.tolist()
        turns = [
            user_turn(self.prompt.replace(PLACEHOLDER, question), batch.distinct_images[place])
            for question, place in zip(batch.questions, places, strict=True)
        ]
        inputs = self._process(turns)
        # A row without a label is led straight to its end, and its cost is discarded.
        labels = [self._stops[:1] if text is None else self._tokenize_reply(text) for text in batch.label_texts]
        self._require_room(batch, inputs["attention_mask"].sum(1).tolist(), labels)

        encodings = list(self.encodings(batch))
        if self._shares_images:
            sent = {name: self.send(value) for name, value in inputs.items() if name != PIXELS}
            arguments = with_encodings(sent, [encodings[place] for place in places])
        else:
            arguments = {name: self.send(value) for name, value in inputs.items()}

        replies, confidence = self._write(arguments)
        require_numbers(confidence, batch)
        unlabelled = torch.tensor([text is None for text in batch.label_texts])
        cost = torch.zeros(len(batch)) if unlabelled.all() else self._cost(arguments, labels)
        return Prediction(
            answers=[trim_answer(reply) for reply in replies],
            raw_answers=replies,
            confidence=confidence,
            cost=cost.masked_fill(unlabelled, torch.nan),
        )

    def _process(self, turns: list[dict[str, Any]]) -> Mapping[str, Tensor]:
        return self.processor.apply_chat_template(
            [[turn] for turn in turns],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        )

    def _write(self, arguments: Mapping[str, Any]) -> tuple[list[str], Tensor]:
        """Return each greedy reply, and its probability with its end token."""
        tokens, scores = self._generate(arguments, self.max_new_tokens)
        ends = torch.isin(tokens, torch.tensor(self._stops)).long()
        ended = ends.cumsum(1)
        words = [row[kept].tolist() for row, kept in zip(tokens, ended == 0, strict=True)]
        replies = self.processor.tokenizer.batch_decode(words, skip_special_tokens=True)
        return replies, scores.where(ended - ends == 0, 0).sum(1).exp()

    def _cost(self, arguments: Mapping[str, Any], labels: Sequence[list[int]]) -> Tensor:
        # Forcing `generate` leaves positions, masks and token types to each architecture's own code.
        tokens, real = pad_right(labels, self._stops[0])
        _, scores = self._generate(arguments, tokens.shape[1], forced=self.send(tokens))
        return -scores.where(real, 0).sum(1)

    def _generate(
        self, arguments: Mapping[str, Any], steps: int, forced: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Take the likeliest or the forced token at each step. Return the tokens and their log-probabilities."""
        chosen: list[Tensor] = []
        scores: list[Tensor] = []

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            tokens = logits.argmax(-1) if forced is None else forced[:, min(len(chosen), steps - 1)]
            chosen.append(tokens)
            scores.append(log_probability(logits, tokens))
            return torch.full_like(logits, -torch.inf).scatter(1, tokens[:, None], 0)

        # A forced label has a known length, and must not stop at an end token that its own text happens to spell.
        stops = self._stops if forced is None else None
        self.network.generate(**arguments, max_new_tokens=steps, eos_token_id=stops, logits_processor=[choose])
        return torch.stack(chosen[:steps], dim=1).cpu(), torch.stack(scores[:steps], dim=1).cpu()

    def _require_plain(self, text: str, subject: str) -> None:
        token = getattr(self.processor, "image_token", None)
        if token is not None and str(token) in text:
            raise InputError(f"{subject} contains {token}, which {self.name} keeps for the image's place; remove it")

    def _require_room(self, batch: Batch, lengths: list[int], labels: Sequence[list[int]]) -> None:
        # Cutting the message would take off the request for a short answer, so an over-long one is refused.
        limit = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        for question_id, length, label in zip(batch.question_ids, lengths, labels, strict=True):
            needed = length + max(len(label), self.max_new_tokens)
            if limit is not None and needed > limit:
                raise InputError(
                    f"Question {question_id} takes {needed:,} tokens with its image, prompt and answer; "
                    f"{self.name} reads at most {limit:,}"
                )
