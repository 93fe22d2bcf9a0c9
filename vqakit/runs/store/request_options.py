"""Which of a served model's request options a run may hold in clear. Any other could be a key."""

import hashlib
import json
from typing import Any

_HARMLESS = frozenset({
    "max_tokens", "max_completion_tokens", "min_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "n", "stop",
    "stop_token_ids", "logprobs", "top_logprobs", "logit_bias", "frequency_penalty", "presence_penalty",
    "repetition_penalty", "repeat_penalty", "reasoning_effort", "effort", "verbosity", "service_tier", "guided_choice",
    "skip_special_tokens", "ignore_eos", "enable_thinking", "think", "type",
})  # fmt: skip
# These hold further fields. Their numbers and switches are harmless, and their texts are judged by their own names.
_NESTED = frozenset({
    "chat_template_kwargs", "mm_processor_kwargs", "processor_kwargs", "reasoning", "thinking", "response_format",
})  # fmt: skip


def stored_text(fields: dict[str, Any]) -> str:
    """A run resumes only for a model whose options give the same text."""
    return json.dumps(storable(fields), sort_keys=True)


def storable(fields: dict[str, Any], nested: bool = False) -> dict[str, Any]:
    """With a digest in place of each value that is not known to be harmless."""

    def keep(name: str, value: Any) -> Any:
        if name in _NESTED and isinstance(value, dict):
            return storable(value, nested=True)
        is_number = isinstance(value, int | float)
        if value is None or name in _HARMLESS or (is_number and (nested or name in _NESTED)):
            return value
        return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]

    return {name: keep(name, value) for name, value in fields.items()}
