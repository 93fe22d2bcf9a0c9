"""Reading a message up to the end of its images once, and going on from there for each question.

With a model's own tiling, an image is a thousand tokens and a question is twenty. Unlike `generate`, this also drops a
row as soon as its reply has ended, and reads a label without reading the message again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from vqakit.models.hub.decoding import (
    Choose,
    Written,
    as_written,
    ends_reply,
    label_costs,
    log_probability,
    pad_left,
    pad_right,
    still_going,
)

# In these, a later token sees the images only through the cache, and its position is one number.
# The tests compare each with plain `generate`.
ARCHITECTURES = frozenset({
    "deepseek_vl", "glm46v", "glm4v", "glm4v_moe", "idefics3", "internvl", "llava", "llava_next", "llava_onevision",
    "llava_onevision1_5", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "smolvlm", "vipllava",
    "llama", "mistral", "qwen2", "qwen3",
})  # fmt: skip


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

    spread = len(set(getattr(network, "hf_device_map", {}).values())) > 1
    if network.config.model_type not in ARCHITECTURES or spread:
        return False
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=network.config).layers)


def prefix_length(tokens: list[int], image_token: int) -> int:
    """Up to the last image token. Never the whole message, since a reply starts from its last token's logits."""
    return max((place for place, token in enumerate(tokens[:-1], 1) if token == image_token), default=0)


def read_prefixes(network: Any, arguments: Mapping[str, Any], lengths: list[int]) -> list[Prefix]:
    """`arguments` are padded on the right, which needs no mask, since no token looks ahead."""
    cache = network(**arguments, use_cache=True, logits_to_keep=1).cache
    # Qwen numbers an image's tokens by row and column, so it takes fewer positions than it has tokens.
    deltas = getattr(network.base_model, "rope_deltas", None)
    shifts = [0] * len(lengths) if deltas is None else deltas.flatten().tolist()
    prefixes = []
    for row, (length, shift) in enumerate(zip(lengths, shifts, strict=True)):
        own = slice(row, row + 1), slice(None), slice(length)
        # Copied, so that a prefix which is kept does not keep its whole batch.
        layers = [(layer.keys[own].clone(), layer.values[own].clone()) for layer in cache.layers]
        prefixes.append(Prefix(layers, length, length + shift))
    return prefixes


def continue_prefixes(
    network: Any,
    device: torch.device,
    prefixes: Sequence[Prefix],
    rests: Sequence[list[int]],
    labels: Sequence[list[int] | None],
    *,
    choose: Choose,
    stops: list[int],
    limit: int,
) -> list[Written]:
    """Reply to messages that are each a prefix and the rest of its tokens."""
    state, ending = _State(network, device, prefixes), torch.tensor(stops).to(device)
    logits = state.read(*pad_left(rests, stops[0]), keep=1)
    costs = torch.full((len(labels),), torch.nan)
    if any(labels):
        wanted, real = pad_right([label or [] for label in labels], stops[0])
        following = [state.peek(wanted[:, :-1])] if wanted.shape[1] > 1 else []
        costs = label_costs(log_probability(torch.cat([logits, *following], dim=1), wanted.to(device)), real)
    tokens = torch.full((len(rests), limit), stops[0], device=device)
    scores, rows = torch.zeros(len(rests), limit, device=device), torch.arange(len(rests), device=device)
    for step in range(limit):
        best = choose(logits[:, 0], step, rows)
        tokens[rows, step], scores[rows, step] = best, log_probability(logits[:, 0], best)
        if step == limit - 1 or not len(going := still_going(~ends_reply(best, ending))):
            break
        if len(going) < len(rows):  # or one long reply would cost as much as if all were long
            state.keep_rows(going)
            rows, best = rows[going], best[going]
        logits = state.read(best[:, None], keep=1)
    return as_written(tokens[:, : step + 1], scores[:, : step + 1], costs, stops)


class _State:
    """What the model has read of each row, padded on the left. All of it is on the device."""

    def __init__(self, network: Any, device: torch.device, prefixes: Sequence[Prefix]) -> None:
        from transformers import DynamicCache

        self._network, self._device, self._cache = network, device, DynamicCache(config=network.config)
        longest = max(prefixes, key=lambda prefix: prefix.length)
        lengths = torch.tensor([prefix.length for prefix in prefixes])
        self._padded = any(prefix.length < longest.length for prefix in prefixes)
        self._mask = (torch.arange(longest.length) >= longest.length - lengths[:, None]).long().to(device)
        self._positions = torch.tensor([prefix.position for prefix in prefixes])[:, None].to(device)
        for depth, widest in enumerate(longest.layers):
            empty = tuple(part[:, :, :0] for part in widest)
            pairs = [prefix.layers[depth] if prefix.length else empty for prefix in prefixes]
            keys, values = (
                torch.cat([pad(part, (0, 0, longest.length - part.shape[2], 0)) for part in parts])
                for parts in zip(*pairs, strict=True)
            )
            self._cache.update(keys, values, depth)

    def read(self, tokens: Tensor, real: Tensor | None = None, keep: int = 0) -> Tensor:
        """Go on by these tokens, and give the logits after the last `keep` of them, or after all."""
        tokens = tokens.to(self._device)
        self._padded |= real is not None and not bool(real.all())
        counts = torch.ones_like(tokens) if real is None else real.long().to(self._device)
        self._mask = torch.cat([self._mask, counts], dim=1)
        positions = self._positions + (counts.cumsum(1) - 1).clamp(min=0)
        self._positions = self._positions + counts.sum(1, keepdim=True)
        inputs = {
            "input_ids": tokens,
            "attention_mask": self._mask if self._padded else None,
            "position_ids": positions,
        }
        return self._network(**inputs, cache=self._cache, use_cache=True, logits_to_keep=keep).logits

    def peek(self, tokens: Tensor) -> Tensor:
        """The logits after each of these tokens, which are then forgotten."""
        before = self._mask, self._positions
        logits = self.read(tokens)
        self._cache.crop(-tokens.shape[1])
        self._mask, self._positions = before
        return logits

    def keep_rows(self, rows: Tensor) -> None:
        self._cache.batch_select_indices(rows)
        self._mask, self._positions = self._mask[rows], self._positions[rows]
