"""ChatModels made of the user's functions: `vk.chat_model`, and a function from a list of prompts to their replies."""

import asyncio
import inspect
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

from vqakit.data.request import Request
from vqakit.errors import InputError, counted, require_positive
from vqakit.models.chat_model import ChatModel, Exchange, SelfPaced, Work
from vqakit.models.identity import name_of
from vqakit.models.reply import Reply, as_reply
from vqakit.models.stages import in_batches
from vqakit.models.window import sliding_window

_PROMPTS_AT_ONCE = 8


def chat_model(
    function: Callable[[Request], Any], details: Mapping[str, Any] | None = None, concurrency: int = 1
) -> ChatModel:
    """A model from a function that answers one request, such as a call to a provider's own SDK.

    Args:
        function: takes a request, with its `messages`, `max_tokens` and `seed`, and gives text or a `vk.Reply`.
            It may be async. An exception stops the job, and keeps the replies so far.
        details: all that decides the replies, such as `{"model": "large", "version": 2}`. A folder resumes only for
            the same details, and without them only with `resume=True`.
        concurrency: how many requests are open at a time.
    """
    if not callable(function) or isinstance(function, type):
        raise InputError(f"vk.chat_model takes a function of one request, got {function!r:.80}")
    if not isinstance(details, Mapping | None):
        raise InputError(f"details must be a dict, such as {{'version': 2}}; got {details!r:.80}")
    require_positive("concurrency", concurrency)
    return _OfRequests(function, details, concurrency)


class _OfFunction(SelfPaced):
    def __init__(self, function: Callable[..., Any], details: Mapping[str, Any] | None = None) -> None:
        self.function = function
        self.details = getattr(function, "details", {}) if details is None else details
        self.name = name_of(function)

    def __repr__(self) -> str:
        return f"<Chat model {self.name}>"


class _OfRequests(_OfFunction):
    def __init__(self, function: Callable[[Request], Any], details: Mapping[str, Any] | None, concurrency: int) -> None:
        super().__init__(function, details)
        self.concurrency = concurrency

    def work_through(self, requests: Iterable[Request], work: Work) -> Generator[Exchange, None, None]:
        if self.concurrency > 1:
            yield from sliding_window(
                self._ask, requests, self.concurrency, lambda pair: work.keep(*pair), stop=work.stop
            )
            return
        # In the caller's thread, where a debugger, an interrupt and a trainer's autocast all work.
        for request, reply in map(self._ask, requests):
            work.keep(request, reply)
            yield request, reply

    def _ask(self, request: Request) -> Exchange:
        torch = sys.modules.get("torch")
        began = time.monotonic()
        try:
            with nullcontext() if torch is None else torch.no_grad():
                given = self.function(request)
            reply = as_reply(_awaited(given) if inspect.isawaitable(given) else given)
        except InputError as error:
            raise InputError(f"For {request.subject}: {error}") from error
        except Exception as error:
            error.add_note(f"This happened for {request.subject}.")
            raise
        return request, reply if reply.latency is not None else replace(reply, latency=time.monotonic() - began)


class OfPrompts(_OfFunction):
    """A judge in its simplest form. None in place of a reply is a failed request."""

    def work_through(self, requests: Iterable[Request], work: Work) -> Generator[Exchange, None, None]:
        for batch in in_batches(requests, getattr(self.function, "batch_size", _PROMPTS_AT_ONCE)):
            exchanges = list(zip(batch, self._replies([request.prompt for request in batch]), strict=True))
            for request, reply in exchanges:
                work.keep(request, reply)
            yield from exchanges

    def _replies(self, prompts: Sequence[str]) -> list[Reply]:
        given = self.function(prompts)
        replies = [] if isinstance(given, str) or given is None else list(given)
        if len(replies) != len(prompts) or not all(isinstance(reply, str | Reply | None) for reply in replies):
            raise InputError(
                f"The judge must return a list with one text for each of its {counted(len(prompts), 'prompt')}"
            )
        return [Reply.failed("no reply") if reply is None else as_reply(reply) for reply in replies]


def _awaited(awaitable: Awaitable[Any]) -> Any:
    async def wait() -> Any:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(wait(), _event_loop())
    try:
        return future.result()
    finally:
        future.cancel()


_starting_loop = threading.Lock()


def _event_loop() -> asyncio.AbstractEventLoop:
    with _starting_loop:
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    """One for the process: an async client is bound to the loop that first used it, and a notebook's own is busy."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="vqakit event loop", daemon=True).start()
    return loop
