"""BLIP for question answering: the answers that it gives one at a time, in batches.

The stock passes project the image to keys and values again for each question, and drop the mask in cross-attention,
so that the decoder attends to a question's padding. The passes here use the same modules, and do neither.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from vqakit.errors import InputError, name_some
from vqakit.models.batch import Batch, Prediction
from vqakit.models.devices import pinned_for
from vqakit.models.hub.base import Parts, ShortAnswerer, image_key, require_numbers
from vqakit.models.hub.decoding import Decoding, log_probability, pad_right, still_going
from vqakit.models.hub.replying import ChatSettings

Memory: TypeAlias = tuple[Tensor, Tensor]
"""One layer's keys and values, each shaped (rows, heads, tokens, head size)."""


@dataclass(frozen=True)
class _Prepared:
    question_ids: list[Any]
    keys: list[Hashable]
    pixels: Tensor
    image_places: list[int]
    questions: list[list[int]]
    labels: dict[int, list[int]]
    seeds: Sequence[int]


class Blip(ShortAnswerer):
    """Answers of at most `max_new_tokens`. The descriptor is the state of the question's first token."""

    def __init__(self, parts: Parts, settings: ChatSettings) -> None:
        super().__init__(parts)
        self.max_new_tokens, self._decoding = settings.max_new_tokens or 10, Decoding(settings.generation_options)
        if others := [*self._decoding.passed, *(["eos_token_id"] if self._decoding.stops else [])]:
            raise InputError(f"BLIP's generation_options are those of sampling, and not {name_some(others)}")
        text = self.core.config.text_config
        self._start, self._end, self._positions = text.bos_token_id, text.sep_token_id, text.max_position_embeddings

    @property
    def details(self) -> dict[str, str | None]:
        return super().details | {"max_new_tokens": str(self.max_new_tokens), "generation": self._decoding.text}

    def prepare(self, batch: Batch) -> _Prepared:
        images = self._single_images(batch)
        return _Prepared(
            batch.question_ids,
            list(map(image_key, images)),
            pinned_for(self.device, self.processor.image_processor(images, return_tensors="pt")["pixel_values"]),
            batch.image_places.tolist(),
            self._tokenize_questions(batch.questions, self._positions),
            self._tokenize_labels(batch),
            batch.seeds if self._decoding.samples else [0] * len(batch),
        )

    def _answer(self, prepared: _Prepared) -> Prediction:
        pixels = self.send(prepared.pixels)
        images = self._shared("image", prepared.keys, lambda new: _encode_pixels(self.core.vision_model, pixels[new]))
        states, mask = self._encode_questions(prepared, torch.stack(images))
        questions = [_project(layer.crossattention, states) for layer in self.core.text_decoder.bert.encoder.layer]
        cost = self._cost(prepared.labels, questions, mask)
        tokens, confidence = self._write(questions, mask, prepared.seeds)
        require_numbers(confidence, [f"question {question_id}" for question_id in prepared.question_ids])
        answers = self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        cut = [self._end not in row for row in tokens]
        descriptor = states[:, 0].float()
        return Prediction(answers=answers, confidence=confidence, cost=cost.cpu(), cut=cut, descriptor=descriptor)

    def _tokenize_labels(self, batch: Batch) -> dict[int, list[int]]:
        labels = {}
        for row, text in enumerate(batch.label_texts):
            if text is None:
                continue
            labels[row] = self.tokenizer(text, add_special_tokens=False)["input_ids"]
            if len(labels[row]) >= self._positions:
                raise InputError(
                    f"The label of question {batch.question_ids[row]} has {len(labels[row]):,} tokens; "
                    f"{self.name} can write at most {self._positions - 1:,}"
                )
        return labels

    def _encode_questions(self, prepared: _Prepared, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each question's states, padded, and their mask. An image's questions stand in one row, to share its keys."""
        packed: list[list[tuple[int, int, int]]] = [[] for _ in images]
        places = []
        for row, (image, tokens) in enumerate(zip(prepared.image_places, prepared.questions, strict=True)):
            places.append(range(len(packed[image]), len(packed[image]) + len(tokens)))
            packed[image] += [(token, position, row + 1) for position, token in enumerate(tokens)]
        ids, positions, owners = (
            self.send(pad_right([[at[part] for at in each] for each in packed])[0]) for part in range(3)
        )
        own = (owners[:, :, None] == owners[:, None])[:, None]
        encoder = self.core.text_encoder
        states = encoder.embeddings(input_ids=ids, position_ids=positions)
        for layer in encoder.encoder.layer:
            states = _attend(layer.attention, states, _project(layer.attention, states), own)
            states = _attend(layer.crossattention, states, _project(layer.crossattention, images), None)
            states = layer.feed_forward_chunk(states)
        columns, mask = map(self.send, pad_right(places))
        return states[self.send(prepared.image_places)[:, None], columns], mask

    def _write(self, questions: list[Memory], mask: Tensor, seeds: Sequence[int]) -> tuple[list[list[int]], Tensor]:
        """Return each answer's tokens, and its probability with its end token."""
        steps, device = min(self.max_new_tokens, self._positions), mask.device
        choose = self._decoding.chooser(seeds, steps, device)
        written = torch.full((len(mask), steps), self._end, device=device)
        total, rows = torch.zeros(len(mask), dtype=torch.float32, device=device), torch.arange(len(mask), device=device)
        tokens = torch.full((len(mask),), self._start, device=device)
        past: list[Memory] = []
        for step in range(steps):
            logits, past = _decode(self.core.text_decoder, tokens[:, None], questions, mask, past)
            tokens = choose(logits[:, 0], step, rows)
            total[rows] += log_probability(logits[:, 0], tokens)
            written[rows, step] = tokens
            if not len(going := still_going(tokens != self._end)):
                break
            if len(going) < len(rows):
                rows, tokens, mask = rows[going], tokens[going], mask[going]
                past, questions = ([(key[going], value[going]) for key, value in kept] for kept in (past, questions))
        return written.tolist(), total.exp().cpu()

    def _cost(self, labels: dict[int, list[int]], questions: list[Memory], mask: Tensor) -> Tensor:
        # Labels of like length go together, or one sentence would make every "yes" cost as much as itself.
        groups = defaultdict(list)
        for row, label in labels.items():
            groups[len(label).bit_length()].append(row)
        cost = torch.full((len(mask),), torch.nan, dtype=torch.float32, device=mask.device)
        for group in groups.values():
            rows = self.send(group)
            tokens, real = map(self.send, pad_right([[self._start, *labels[row], self._end] for row in group]))
            memories = [(key[rows], value[rows]) for key, value in questions]
            logits, _ = _decode(self.core.text_decoder, tokens[:, :-1], memories, mask[rows])
            cost[rows] = -log_probability(logits, tokens[:, 1:]).where(real[:, 1:], 0).sum(1)
        return cost


def _encode_pixels(vision: Any, pixels: Tensor) -> list[Tensor]:
    """Map (images, 3, height, width) to each image's (patches + 1, hidden), with fused attention."""
    states = vision.embeddings(pixels)
    for layer in vision.encoder.layers:
        attention = layer.self_attn
        mixed = attention.qkv(layer.layer_norm1(states)).chunk(3, dim=-1)
        query, key, value = (_split(part, attention.num_heads) for part in mixed)
        states = states + attention.projection(_merge(scaled_dot_product_attention(query, key, value)))
        states = states + layer.mlp(layer.layer_norm2(states))
    return list(vision.post_layernorm(states))


def _decode(
    decoder: Any, tokens: Tensor, questions: Sequence[Memory], mask: Tensor, past: Sequence[Memory] = ()
) -> tuple[Tensor, list[Memory]]:
    """Continue answers by `tokens`. Return logits shaped (rows, tokens, vocabulary), and the next call's `past`."""
    seen = past[0][0].shape[2] if past else 0
    positions = torch.arange(seen + tokens.shape[1], device=tokens.device)
    causal = positions <= positions[seen:, None]
    states = decoder.bert.embeddings(input_ids=tokens, position_ids=positions[None, seen:])
    present = []
    for depth, layer in enumerate(decoder.bert.encoder.layer):
        key, value = _project(layer.attention, states)
        if past:
            key, value = torch.cat([past[depth][0], key], dim=2), torch.cat([past[depth][1], value], dim=2)
        present.append((key, value))
        states = _attend(layer.attention, states, (key, value), causal)
        states = _attend(layer.crossattention, states, questions[depth], mask[:, None, None])
        states = layer.feed_forward_chunk(states)
    return decoder.cls(states), present


def _project(block: Any, states: Tensor) -> Memory:
    heads = block.self.num_attention_heads
    return _split(block.self.key(states), heads), _split(block.self.value(states), heads)


def _attend(block: Any, states: Tensor, memory: Memory, mask: Tensor | None) -> Tensor:
    query = _split(block.self.query(states), block.self.num_attention_heads)
    return block.output(_merge(scaled_dot_product_attention(query, *memory, attn_mask=mask)), states)


def _split(states: Tensor, heads: int) -> Tensor:
    return states.unflatten(-1, (heads, -1)).transpose(1, 2)


def _merge(states: Tensor) -> Tensor:
    return states.transpose(1, 2).flatten(2)
