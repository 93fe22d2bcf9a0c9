"""Token lists in, and checked probabilities out."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vqakit.errors import InputError, name_some
from vqakit.models.batch import Batch


def tokenize_questions(tokenizer: Any, questions: list[str], limit: int) -> list[list[int]]:
    """Tokenize for an encoder with `limit` positions. Longer questions are cut, as in training, with a warning."""
    tokens = tokenizer(questions, truncation=True, max_length=limit + 1)["input_ids"]
    if all(len(row) <= limit for row in tokens):
        return tokens
    warnings.warn(f"The model reads {limit} tokens of a question; the ends of longer ones are left out", stacklevel=2)
    return tokenizer(questions, truncation=True, max_length=limit)["input_ids"]


def pad_right(rows: Sequence[Sequence[int]], filler: int = 0) -> tuple[Tensor, Tensor]:
    """Return the rows as one int64 tensor, and a mask that is True at their own tokens."""
    width = max(map(len, rows))
    tokens = torch.tensor([[*row, *[filler] * (width - len(row))] for row in rows])
    return tokens, torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]


def pad_left(rows: Sequence[Sequence[int]], filler: int) -> tuple[Tensor, Tensor]:
    tokens, real = pad_right([row[::-1] for row in rows], filler)
    return tokens.flip(1), real.flip(1)


def log_probability(logits: Tensor, tokens: Tensor) -> Tensor:
    """Pick each token's log-probability from logits with one more axis, in float32 whatever the model's type."""
    return logits.float().log_softmax(-1).gather(-1, tokens[..., None])[..., 0]


def require_numbers(confidence: Tensor, batch: Batch) -> None:
    """Refuse answers decoded from NaN logits, which would otherwise be scored as ordinary wrong ones."""
    broken = [batch.question_ids[row] for row in confidence.isnan().nonzero()[:, 0].tolist()]
    if broken:
        raise InputError(
            f"The model's logits are NaN for question {name_some(broken)}. "
            "If it runs in float16, try dtype float32 or bfloat16."
        )
