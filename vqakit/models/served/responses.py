"""What a server sends back, in the spellings that servers have."""

import math
import re
from typing import Any

import msgspec

from vqakit.models.reply import Reply, tool_call
from vqakit.runs.store.replies import CUT, OK, UNREAD

OPENING_TOKENS = 4
# vLLM and SGLang say "abort" when they shut down or drop a request, and DeepSeek has the last.
_UNFINISHED = ("abort", "aborted", "error", "cancelled", "insufficient_system_resource")
_CUT = ("length", "max_tokens", "model_length")


class Unfinished(Exception):
    """The server gave up on a reply, and still answered 200."""


class _Part(msgspec.Struct):
    text: str | None = None


class _Function(msgspec.Struct):
    name: str = ""
    arguments: Any = None


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    tool_calls: list[_Call] | None = None
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Token(msgspec.Struct):
    token: str | None = None
    logprob: float | None = None


class _Logprobs(msgspec.Struct):
    content: list[_Token] | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None
    model: str | None = None
    system_fingerprint: str | None = None


def parse_reply(body: bytes, latency: float) -> Reply:
    """Raises ValueError, or one of msgspec's errors, for anything that is not a chat completion."""
    completion = msgspec.json.decode(body, type=_Completion)
    if not completion.choices:
        raise ValueError("no choices")
    choice, usage = completion.choices[0], completion.usage or _Usage()
    if (finish := (choice.finish_reason or "").lower()) in _UNFINISHED:
        raise Unfinished(f"the server gave up on the reply (finish_reason {finish!r})")
    message = choice.message or _Message()
    text = (
        "".join(part.text or "" for part in message.content) if isinstance(message.content, list) else message.content
    )
    tokens = (choice.logprobs and choice.logprobs.content) or ()
    logprobs = [(token.token or "", min(token.logprob, 0)) for token in tokens if token.logprob is not None]
    declined = None
    if finish.startswith("content_filter"):  # Gemini adds its reason
        declined = "The server's content filter stopped the reply"
    elif not text and not message.tool_calls and finish not in _CUT:
        declined = "The model refused" if message.refusal else "The model returned no text"
    return Reply(
        text=text or message.refusal or "",
        reasoning=next(
            (each for each in (message.reasoning, message.reasoning_content) if each and isinstance(each, str)), None
        ),
        status=CUT if finish in _CUT else UNREAD if declined else OK,
        reason=declined,
        tool_calls=[
            tool_call(call.function.name, call.function.arguments, call.id) for call in message.tool_calls or ()
        ],
        confidence=math.exp(sum(logprob for _, logprob in logprobs)) if logprobs and text else None,
        opening=logprobs[:OPENING_TOKENS],
        prompt_tokens=usage.prompt_tokens,
        reply_tokens=usage.completion_tokens,
        latency=latency,
        served_model=completion.model or None,
        system_fingerprint=completion.system_fingerprint or None,
    )


def server_message(body: bytes) -> str:
    """The server's own words: under `error`, `message` or `detail`, perhaps in a list; or else the page's text."""
    try:
        found = msgspec.json.decode(body)
    except (msgspec.DecodeError, ValueError):
        found = re.sub(r"<[^<>]*>", " ", body[:20_000].decode(errors="replace"))
    while isinstance(found, dict | list) and found:
        inner = (
            found[0]
            if isinstance(found, list)
            else next(filter(None, map(found.get, ("error", "message", "detail"))), None)
        )
        if inner is None:
            break
        found = inner
    return " ".join(str(found).split())[:2000] or "(no message)"
