"""Reading a message up to the end of its images once, and going on from there for each question.

With a model's own tiling, an image is a thousand tokens and a question is twenty.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from vqakit.models.hub.decoding import Written, as_written
from vqakit.models.hub.text import log_probability, pad_left, pad_right

# In these, a later token sees the images only through the cache, and its position is one number.
_ARCHITECTURES = ("idefics3", "llava", "llava_next", "qwen2_vl", "qwen2_5_vl", "qwen3_vl")
_FOR_EACH_TOKEN = ("input_ids", "attention_mask", "mm_token_type_ids")


@dataclass(frozen=True)
class Prefix:
    """Each layer's keys and values, shaped (1, heads, tokens, head size), and the position of the next token."""

    layers: list[tuple[Tensor, Tensor]]
    length: int
    position: int


NO_PREFIX = Prefix([], 0, 0)


def can_share_prefixes(network: Any) -> bool:
    """Padding stands between prefix and question, so a layer that looks back a fixed way would see less."""
    from transformers import DynamicCache, DynamicLayer

    plain = all(type(layer) is DynamicLayer for layer in DynamicCache(config=network.config).layers)
    return network.config.model_type in _ARCHITECTURES and plain


def prefix_length(network: Any, tokens: list[int]) -> int:
    """Up to the last image token. Never the whole message, since a reply starts from its last token's logits."""
    places = [place for place, token in enumerate(tokens[:-1], 1) if token == network.config.image_token_id]
    return places[-1] if places else 0


def read_prefix(network: Any, inputs: Mapping[str, Tensor], length: int) -> Prefix:
    """`inputs` is the processor's output for one message."""
    start = {name: value[:, :length] if name in _FOR_EACH_TOKEN else value for name, value in inputs.items()}
    cache = network.base_model(**start, use_cache=True).cache
    # Qwen numbers an image's tokens by row and column, so it takes fewer positions than it has tokens.
    shift = getattr(network.base_model, "rope_deltas", None)
    layers = [(layer.keys, layer.values) for layer in cache.layers]
    return Prefix(layers, length, length + (0 if shift is None else int(shift)))


def continue_prefixes(
    network: Any,
    prefixes: Sequence[Prefix],
    rests: Sequence[list[int]],
    stops: list[int],
    limit: int,
    labels: Sequence[list[int] | None],
) -> list[Written]:
    """Reply to messages that are each a prefix and the rest of its tokens."""
    state = _State(network, prefixes)
    logits = state.read(*pad_left(rests, stops[0]), keep=1)
    costs = torch.full((len(labels),), torch.nan)
    if any(labels):
        wanted, real = pad_right([label or [] for label in labels], stops[0])
        following = [state.peek(wanted[:, :-1], real[:, 1:])] if wanted.shape[1] > 1 else []
        given = log_probability(torch.cat([logits, *following], dim=1), wanted.to(logits.device)).cpu()
        costs = -given.where(real, 0).sum(1).where(real[:, 0], torch.nan)
    tokens, scores = torch.full((len(rests), limit), stops[0]), torch.zeros(len(rests), limit)
    rows = torch.arange(len(rests))
    for step in range(limit):
        best = logits[:, 0].argmax(-1)
        tokens[rows, step], scores[rows, step] = best.cpu(), log_probability(logits[:, 0], best).cpu()
        going = ~torch.isin(tokens[rows, step], torch.tensor(stops))
        if step == limit - 1 or not going.any():
            break
        if not going.all():  # or one long reply would cost as much as if all were long
            state.keep_rows(going.nonzero()[:, 0])
            rows = rows[going]
        logits = state.read(tokens[rows, step, None], torch.ones(len(rows), 1, dtype=torch.bool), keep=1)
    return as_written(tokens, scores, costs, stops)


class _State:
    """What the model has read of each row, padded on the left."""

    def __init__(self, network: Any, prefixes: Sequence[Prefix]) -> None:
        from transformers import DynamicCache

        self._network, self._cache = network, DynamicCache(config=network.config)
        longest = max(prefixes, key=lambda prefix: prefix.length)
        lengths = torch.tensor([prefix.length for prefix in prefixes])
        self._mask = torch.arange(longest.length) >= longest.length - lengths[:, None]
        self._positions = torch.tensor([prefix.position for prefix in prefixes])[:, None]
        for depth, widest in enumerate(longest.layers):
            empty = tuple(part[:, :, :0] for part in widest)
            pairs = [prefix.layers[depth] if prefix.length else empty for prefix in prefixes]
            keys, values = (
                torch.cat([pad(part, (0, 0, longest.length - part.shape[2], 0)) for part in parts])
                for parts in zip(*pairs, strict=True)
            )
            self._cache.update(keys, values, depth)

    def read(self, tokens: Tensor, real: Tensor, keep: int = 0) -> Tensor:
        """Go on by these tokens, and give the logits after the last `keep` of them, or after all."""
        self._mask = torch.cat([self._mask, real], dim=1)
        positions = self._positions + (real.cumsum(1) - 1).clamp(min=0)
        self._positions = self._positions + real.sum(1, keepdim=True)
        inputs = {"input_ids": tokens, "attention_mask": self._mask.long(), "position_ids": positions}
        sent = {name: value.to(self._network.device) for name, value in inputs.items()}
        return self._network(**sent, cache=self._cache, use_cache=True, logits_to_keep=keep).logits

    def peek(self, tokens: Tensor, real: Tensor) -> Tensor:
        """The logits after each of these tokens, which are then forgotten."""
        before = self._mask, self._positions
        logits = self.read(tokens, real)
        self._cache.crop(-tokens.shape[1])
        self._mask, self._positions = before
        return logits

    def keep_rows(self, rows: Tensor) -> None:
        self._cache.batch_select_indices(rows.to(self._network.device))
        self._mask, self._positions = self._mask[rows], self._positions[rows]
