"""The reply: what a chat model gives for one request."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import msgspec

from vqakit.data.request import Turn
from vqakit.display import without_locations
from vqakit.errors import InputError, require_choice
from vqakit.runs.store.replies import CUT, FAILED, OK, UNREAD

_KEPT_AS_GIVEN = ("reasoning", "prompt_tokens", "reply_tokens", "latency", "served_model", "system_fingerprint")


@dataclass
class Reply:
    """All that a model wrote for one request. Only `text` is required.

    Attributes:
        status: "ok"; "cut" at the token limit; "unread" where it holds no answer, as after a refusal; or "failed"
            where there was no reply. The same call asks failed requests again.
        confidence: the model's probability for the text.
        tool_calls: the calls that it makes, as dicts in transformers' chat format.
        columns: values of your own, which become columns of the run. They must be JSON values.
        reason: why it failed or holds no answer.
        latency: in seconds.
        cost: the negative log-likelihood of the request's label.
        served_model, system_fingerprint: what a server said of itself.
        steps: the messages between the request and this reply, such as calls of tools and their results.
        opening: the first tokens with their log probabilities, by which other weights are noticed.
    """

    text: str
    status: str = OK
    reasoning: str | None = None
    confidence: float | None = None
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    tool_calls: Sequence[Mapping[str, Any]] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    reason: str | None = None
    latency: float | None = None
    cost: float | None = None
    served_model: str | None = None
    system_fingerprint: str | None = None
    opening: Sequence[tuple[str, float]] = ()
    steps: Sequence[Turn] = ()

    def __post_init__(self) -> None:
        if self.status != OK:
            require_choice("A reply's status", self.status, (OK, CUT, UNREAD, FAILED))
            self.text = "" if self.text is None else self.text
        if not isinstance(self.text, str) or not isinstance(self.reasoning, str | None):
            wrong = self.reasoning if isinstance(self.text, str) else self.text
            raise InputError(f"A reply's text and reasoning must be text, got {wrong!r:.80}")
        if not isinstance(self.columns, Mapping) or not all(isinstance(name, str) for name in self.columns):
            raise InputError(f"A reply's columns must be a dict from names to values, got {self.columns!r:.80}")
        self.tool_calls = list(map(_with_parsed_arguments, self.tool_calls or ()))
        # Checked now, since a value that cannot be stored would take the other replies of its part with it.
        self.prompt_tokens = _number(int, "prompt_tokens", self.prompt_tokens)
        self.reply_tokens = _number(int, "reply_tokens", self.reply_tokens)
        self.confidence = _number(float, "confidence", self.confidence)
        self.latency = _number(float, "latency", self.latency)
        self.cost = _number(float, "cost", self.cost)
        if self.confidence is not None and (self.confidence < 0 or self.confidence > 1 + 1e-6):
            raise InputError(f"A reply's confidence is a probability from 0 to 1, got {self.confidence}")

    @classmethod
    def failed(cls, reason: str) -> "Reply":
        return cls("", FAILED, reason=reason)


def tool_call(name: str, arguments: Any, call_id: str | None = None) -> dict[str, Any]:
    """In transformers' chat format. Arguments that are no JSON stay text, so that the model can be told."""
    if isinstance(arguments, str):
        with suppress(msgspec.DecodeError):
            arguments = msgspec.json.decode(arguments.strip() or "{}")
    call = {"type": "function", "function": {"name": name, "arguments": {} if arguments is None else arguments}}
    return call if call_id is None else call | {"id": call_id}


def _with_parsed_arguments(call: Any) -> dict[str, Any]:
    """Providers' SDKs give a call as an object of their own, with its arguments as JSON text."""
    call = call.model_dump() if hasattr(call, "model_dump") else call
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        raise InputError(f"A tool call must be {{'function': {{'name': ..., 'arguments': ...}}}}, got {call!r:.80}")
    return tool_call(function["name"], function.get("arguments"), call.get("id"))


def as_reply(given: object) -> Reply:
    if isinstance(given, Reply):
        return given
    if isinstance(given, str):
        return Reply(given)
    raise InputError(f"the model gave {given!r:.80} as a reply; wanted text or a vk.Reply")


def with_calls_in_text(reply: Reply) -> Reply:
    """Written as a local model writes them, so that they are read like the rest of the reply."""
    if not reply.tool_calls or reply.status != OK or "<tool_call>" in reply.text:
        return reply
    calls = (f"<tool_call>{_as_json('tool_calls', call['function'])}</tool_call>" for call in reply.tool_calls)
    return replace(reply, text="\n".join(filter(None, [reply.text, *calls])))


def reply_columns(replies: Sequence[Reply]) -> dict[str, list[Any]]:
    """The replies as a run stores them. A column that none of them fills is left out."""
    columns: dict[str, list[Any]] = {
        "reply": [None if reply.status == FAILED else reply.text for reply in replies],
        "status": [reply.status for reply in replies],
        "confidence": [reply.confidence for reply in replies],
        "cost": [reply.cost for reply in replies],
    }
    others = {name: [getattr(reply, name) for reply in replies] for name in _KEPT_AS_GIVEN}
    others["failure"] = [_why_no_answer(reply) for reply in replies]
    for name in ("tool_calls", "opening", "columns"):
        others[name] = [_as_json(name, getattr(reply, name)) for reply in replies]
    return columns | {name: values for name, values in others.items() if values.count(None) < len(values)}


def _why_no_answer(reply: Reply) -> str | None:
    reason = reply.reason or (reply.text or "no reply" if reply.status == FAILED else None)
    return reason and without_locations(reason)


def _number(kind: type, name: str, value: Any) -> Any:
    try:
        return None if value is None else kind(value)
    except (TypeError, ValueError):
        raise InputError(f"A reply's {name} must be a number, got {value!r:.80}") from None


def _as_json(name: str, value: Any) -> str | None:
    try:
        return msgspec.json.encode(value, enc_hook=lambda array: array.tolist()).decode() if value else None
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"A reply's {name} must hold JSON values, got {value!r:.80}") from None
