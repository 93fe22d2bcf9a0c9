"""Greedy replies and the cost of labels, through `generate`, which knows every architecture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vqakit.models.hub.text import log_probability, pad_right


@dataclass(frozen=True)
class Written:
    """One reply.

    Attributes:
        tokens: without the end token.
        log_probability: of the tokens and the end token.
        cost: the negative log-likelihood of the label, or NaN.
    """

    tokens: list[int]
    cut: bool
    log_probability: float
    cost: float


def as_written(tokens: Tensor, scores: Tensor, costs: Tensor, stops: list[int]) -> list[Written]:
    """From the tokens chosen at each step and their log-probabilities. What follows an end token is ignored."""
    ends = torch.isin(tokens, torch.tensor(stops)).long()
    ended = ends.cumsum(1)
    totals = scores.where(ended - ends == 0, 0).sum(1)
    return [
        Written(row[over == 0].tolist(), not over[-1], float(total), float(cost))
        for row, over, total, cost in zip(tokens, ended, totals, costs, strict=True)
    ]


def generate_replies(
    network: Any, arguments: Mapping[str, Any], stops: list[int], limit: int, labels: Sequence[list[int] | None]
) -> list[Written]:
    costs = torch.full((len(labels),), torch.nan)
    if any(labels):
        # Forcing `generate` leaves positions, masks and token types to each architecture's own code.
        forced, real = pad_right([label or [] for label in labels], stops[0])
        _, scores = _generate(network, arguments, forced.shape[1], None, forced.to(network.device))
        costs = -scores.where(real, 0).sum(1).where(real[:, 0], torch.nan)
    return as_written(*_generate(network, arguments, limit, stops, None), costs, stops)


def _generate(
    network: Any, arguments: Mapping[str, Any], steps: int, stops: list[int] | None, forced: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Take the likeliest or the forced token at each step. Return the tokens and their log-probabilities."""
    chosen: list[Tensor] = []
    scores: list[Tensor] = []

    def choose(_: Tensor, logits: Tensor) -> Tensor:
        tokens = logits.argmax(-1) if forced is None else forced[:, min(len(chosen), steps - 1)]
        chosen.append(tokens)
        scores.append(log_probability(logits, tokens))
        return torch.full_like(logits, -torch.inf).scatter(1, tokens[:, None], 0)

    network.generate(**arguments, max_new_tokens=steps, eos_token_id=stops, logits_processor=[choose])
    return torch.stack(chosen[:steps], dim=1).cpu(), torch.stack(scores[:steps], dim=1).cpu()
