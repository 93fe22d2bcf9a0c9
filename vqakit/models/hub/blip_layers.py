"""BLIP's forward passes, over the modules that transformers loaded.

The stock passes project the image to keys and values again for each question, and drop the mask in cross-attention,
so that the decoder attends to a question's padding. These take keys and values from the caller, and keep every mask.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

Memory: TypeAlias = tuple[Tensor, Tensor]
"""One layer's keys and values, each shaped (rows, heads, tokens, head size)."""


def encode_pixels(vision: Any, pixels: Tensor) -> Tensor:
    """Map (images, 3, height, width) to (images, patches + 1, hidden), with fused attention."""
    states = vision.embeddings(pixels)
    for layer in vision.encoder.layers:
        attention = layer.self_attn
        mixed = attention.qkv(layer.layer_norm1(states)).chunk(3, dim=-1)
        query, key, value = (_split(part, attention.num_heads) for part in mixed)
        states = states + attention.projection(_merge(scaled_dot_product_attention(query, key, value)))
        states = states + layer.mlp(layer.layer_norm2(states))
    return vision.post_layernorm(states)


def cross_memories(tower: Any, states: Tensor) -> list[Memory]:
    """Project what a text tower will attend to, shaped (rows, tokens, hidden), for each of its layers."""
    return [_project(layer.crossattention, states) for layer in tower.encoder.layer]


def encode_questions(encoder: Any, tokens: Tensor, mask: Tensor, image: Sequence[Memory]) -> Tensor:
    """Map the padded tokens of questions about one image to (questions, tokens, hidden)."""
    # All stand in one row, so that no work goes into padding and one copy of the image serves them.
    question, position = mask.nonzero(as_tuple=True)
    own = question[:, None] == question
    states = encoder.embeddings(input_ids=tokens[mask][None], position_ids=position[None])
    for layer, memory in zip(encoder.encoder.layer, image, strict=True):
        states = _attend(layer.attention, states, _project(layer.attention, states), own)
        states = _attend(layer.crossattention, states, memory, None)
        states = layer.feed_forward_chunk(states)
    return states.new_zeros(*tokens.shape, states.shape[-1]).index_put_((question, position), states[0])


def decode(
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
