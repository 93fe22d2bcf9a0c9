"""BLIP for question answering: the answers that it gives one at a time, in batches."""

from collections import defaultdict

import torch
from PIL.Image import Image
from torch import Tensor

from vqakit.errors import InputError
from vqakit.models.batch import Batch, Prediction
from vqakit.models.hub.adapter import Adapter
from vqakit.models.hub.blip_layers import Memory, cross_memories, decode, encode_pixels, encode_questions
from vqakit.models.hub.source import Source
from vqakit.models.hub.text import log_probability, pad_right, require_numbers, tokenize_questions


class Blip(Adapter):
    """Greedy answers of at most `max_new_tokens`. The descriptor is the state of the question's first token."""

    batch_size = 32

    def __init__(self, source: Source, dtype: torch.dtype | str, max_new_tokens: int | None) -> None:
        from transformers import BlipForQuestionAnswering, BlipProcessor

        processor = source.read_processor(BlipProcessor)
        network = source.read_network(BlipForQuestionAnswering, wanted="trained for question answering", dtype=dtype)
        super().__init__(source, network, processor)
        self.max_new_tokens = max_new_tokens or 10
        text = network.config.text_config
        self._start, self._end, self._positions = text.bos_token_id, text.sep_token_id, text.max_position_embeddings

    @property
    def details(self) -> dict[str, str | None]:
        return super().details | {"max_new_tokens": str(self.max_new_tokens)}

    def encode_image(self, image: Image) -> list[Memory]:
        pixels = self.processor.image_processor(image, return_tensors="pt")["pixel_values"]
        return cross_memories(self.network.text_encoder, encode_pixels(self.network.vision_model, self.send(pixels)))

    @torch.inference_mode()
    def forward(self, batch: Batch) -> Prediction:
        image_index = batch.image_index.cpu()
        labels = self._tokenize_labels(batch)
        states, mask = self._encode_questions(batch, image_index)
        questions = cross_memories(self.network.text_decoder.bert, states)
        cost = self._cost(labels, questions, mask)
        tokens, confidence = self._write(questions, mask)
        require_numbers(confidence, batch)
        answers = self.processor.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        cut = [self._end not in row for row in tokens]
        descriptor = states[:, 0].float()
        return Prediction(answers=answers, confidence=confidence, cost=cost.cpu(), cut=cut, descriptor=descriptor)

    def _tokenize_labels(self, batch: Batch) -> dict[int, list[int]]:
        labels = {}
        for row, text in enumerate(batch.label_texts):
            if text is None:
                continue
            labels[row] = self.processor.tokenizer(text, add_special_tokens=False)["input_ids"]
            if len(labels[row]) >= self._positions:
                raise InputError(
                    f"The label of question {batch.question_ids[row]} has {len(labels[row]):,} tokens; "
                    f"{self.name} can write at most {self._positions - 1:,}"
                )
        return labels

    def _encode_questions(self, batch: Batch, image_index: Tensor) -> tuple[Tensor, Tensor]:
        tokens, mask = pad_right(tokenize_questions(self.processor.tokenizer, batch.questions, self._positions))
        hidden = self.network.config.text_config.hidden_size
        states = torch.zeros(*tokens.shape, hidden, dtype=self.dtype, device=self.device)
        # Image by image, since the keys and values of one take 40 MB in the base model.
        for place, image in enumerate(self.encodings(batch)):
            rows = (image_index == place).nonzero()[:, 0]
            width = int(mask[rows].any(0).sum())
            states[self.send(rows), :width] = encode_questions(
                self.network.text_encoder, self.send(tokens[rows, :width]), self.send(mask[rows, :width]), image
            )
        return states, self.send(mask)

    def _write(self, questions: list[Memory], mask: Tensor) -> tuple[list[list[int]], Tensor]:
        """Decode greedily. Return each answer's tokens, and its probability with its end token."""
        steps = min(self.max_new_tokens, self._positions)
        written = torch.full((len(mask), steps), self._end, device=self.device)
        total = torch.zeros(len(mask), dtype=torch.float32, device=self.device)
        rows = torch.arange(len(mask), device=self.device)
        tokens = torch.full((len(mask), 1), self._start, device=self.device)
        past: list[Memory] = []
        for step in range(steps):
            logits, past = decode(self.network.text_decoder, tokens, questions, mask, past)
            tokens = logits.argmax(-1)
            total[rows] += log_probability(logits, tokens)[:, 0]
            written[rows, step] = tokens[:, 0]
            if not (going := tokens[:, 0] != self._end).any():
                break
            if not going.all():
                rows, tokens, mask = rows[going], tokens[going], mask[going]
                past, questions = ([(key[going], value[going]) for key, value in kept] for kept in (past, questions))
        return written.tolist(), total.exp().cpu()

    def _cost(self, labels: dict[int, list[int]], questions: list[Memory], mask: Tensor) -> Tensor:
        # Labels of like length go together, or one sentence would make every "yes" cost as much as itself.
        groups = defaultdict(list)
        for row, label in labels.items():
            groups[len(label).bit_length()].append(row)
        cost = torch.full((len(mask),), torch.nan, dtype=torch.float32, device=self.device)
        for group in groups.values():
            rows = self.send(group)
            tokens, real = map(self.send, pad_right([[self._start, *labels[row], self._end] for row in group]))
            memories = [(key[rows], value[rows]) for key, value in questions]
            logits, _ = decode(self.network.text_decoder, tokens[:, :-1], memories, mask[rows])
            cost[rows] = -log_probability(logits, tokens[:, 1:]).where(real[:, 1:], 0).sum(1)
        return cost
