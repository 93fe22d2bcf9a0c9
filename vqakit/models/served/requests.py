"""One chat request, seen through to a reply or a failure."""

import math
import random
import re
import threading
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from vqakit.errors import InputError
from vqakit.models.served.endpoint import Endpoint
from vqakit.models.served.responses import Reply, parse_reply, server_message

# Room for a model that reasons first. The limit is only there to end a reply that never would.
_DEFAULTS = {"temperature": 0, "logprobs": True, "max_tokens": 8192}
_LONGEST_WAIT, _FIRST_WAIT, _RATE_LIMIT_PATIENCE = 120.0, 0.25, 3
_LONGEST_BODY = 64 * 2**20
_FAILURES_IN_A_ROW = 50
_NO_QUOTA = re.compile(r"insufficient_quota|credit_balance|billing_hard_limit")
_NO_MODEL = re.compile(
    r"(?i)model_not_found|(unknown|invalid|no such) model|pinned to|not a valid model"
    r"|\bmodel\b[^\n]{0,200}(not found|not exist|not available)"
)
_BAD_KEY = re.compile(r"(?i)api.key.(is.)?(not.valid|invalid)|(invalid|incorrect).api.key")


@dataclass
class _Setback:
    """`tries` is how often such a fault is worth meeting. `outage` says that it is the server's, not the question's."""

    message: str
    tries: int
    wait: float | None = None
    outage: bool = True


class Requester:
    """Safe to call from many threads. It learns once which of its own defaults a server refuses."""

    def __init__(
        self, model: str, endpoint: Endpoint, options: dict[str, Any], timeout: float, max_retries: int
    ) -> None:
        self._model, self._endpoint, self._timeout, self._tries = model, endpoint, timeout, max_retries + 1
        options = dict(options)
        extra_headers = dict(options.pop("extra_headers", None) or {})
        options |= options.pop("extra_body", None) or {}
        self._client, self._headers = endpoint.client(timeout), endpoint.headers(extra_headers)
        self._secrets = [part for value in extra_headers.values() for part in str(value).split()[-1:]]
        self.given = options
        defaults = {
            name: value
            for name, value in _DEFAULTS.items()
            if name != "max_tokens" or "max_completion_tokens" not in options
        }
        self._options = {name: value for name, value in (defaults | options).items() if value is not None}
        self._lock, self._reached, self._outages = threading.Lock(), False, 0

    def begin(self) -> None:
        self._outages = 0

    def send(self, content: str | list[dict[str, Any]], stopping: threading.Event) -> Reply:
        """A fault that every request would meet raises. Any other ends in a Reply with a `failure`."""
        tries = 0
        while isinstance(outcome := self._attempt(content), _Setback):
            tries += outcome.tries > 0
            if outcome.tries and (tries >= outcome.tries or stopping.wait(_delay(outcome, tries))):
                return self._give_up(outcome)
        self._outages = 0
        return outcome

    def _attempt(self, content: Any) -> Reply | _Setback:
        import openai

        options, began = self._options, time.monotonic()
        try:
            with self._client.chat.completions.with_streaming_response.create(
                model=self._model,
                messages=[],
                # Under `extra_body` the client does not walk through the images, and takes any server's options.
                extra_body={"messages": [{"role": "user", "content": content}], **options},
                extra_headers=self._headers,
            ) as response:
                self._reached, body = True, bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    # The client's time-out is for each read, so a server that trickles would never meet it.
                    if time.monotonic() - began > self._timeout or len(body) > _LONGEST_BODY:
                        raise TimeoutError
        except openai.APIStatusError as error:
            self._reached = True
            return self._refused(error, options)
        except Exception as error:  # a broken stream raises whatever the HTTP library has
            if "timeout" in type(error).__name__.lower():
                self._reached = True
                return _Setback(f"no reply within {self._timeout:g} s", min(self._tries, 2))
            if not isinstance(error, openai.APIConnectionError) and not type(error).__module__.startswith("http"):
                raise
            refused = not self._reached and type(error.__cause__).__name__ == "ConnectError"
            if refused:
                raise InputError(
                    self._safe(f"Cannot reach {self._endpoint.url}: {error.__cause__}. Is the server running?")
                ) from None
            return _Setback(f"the connection failed: {error.__cause__ or error}", self._tries)
        try:
            return parse_reply(bytes(body), time.monotonic() - began)
        except (msgspec.DecodeError, ValueError):
            return _Setback(
                f"the server sent no chat completion, but: {server_message(bytes(body))}", min(self._tries, 2)
            )

    def _refused(self, error: Any, sent: dict[str, Any]) -> _Setback:
        status, text = error.status_code, error.response.text
        message = f"{status} {server_message(error.response.content)}"
        if status in (400, 403, 422) and self._drop_refused_default(text, sent):
            return _Setback(message, 0)
        if 300 <= status < 400:
            message = f"{status}, a redirect, which is never followed. Give the new address as base_url"
        lasting = status == 400 and (_NO_MODEL.search(text) or _BAD_KEY.search(text) or "unsupported_parameter" in text)
        if status < 400 or status in (401, 402, 403, 404, 405, 422) or lasting or _NO_QUOTA.search(text):
            advice = " No key was sent; pass api_key=." if status == 401 and not self._endpoint.key else ""
            # Without its cause, which holds the request and its key.
            raise InputError(self._safe(f"{self._endpoint.url} refused {self._model}: {message}{advice}")) from None
        if status in (408, 409, 429) or status >= 500:
            tries = self._tries * (_RATE_LIMIT_PATIENCE if status == 429 and self._tries > 1 else 1)
            return _Setback(message, tries, _retry_after(error.response.headers))
        return _Setback(message, 1, outage=False)

    def _drop_refused_default(self, complaint: str, sent: dict[str, Any]) -> bool:
        """Reasoning models refuse a temperature, logprobs and `max_tokens`. What the user asked for stays."""
        options, complaint = dict(sent), complaint.lower()
        own_limit = not self.given.keys() & {"max_tokens", "max_completion_tokens"}
        if named := [
            name
            for name in ("temperature", "logprobs")
            if name in complaint and name in sent and name not in self.given
        ]:
            del options[named[0]]
        elif (
            "max_tokens" in sent
            and "max_tokens" in complaint
            and re.search("unsupported|not supported|instead", complaint)
        ):
            options["max_completion_tokens"] = options.pop("max_tokens")
        elif own_limit and re.search(r"max_(completion_|new_)?tokens|in the completion", complaint):
            options = {name: value for name, value in sent.items() if not name.startswith("max_") or name in self.given}
        with self._lock:
            if self._options is sent and options != sent:
                self._options = options
        return options != sent

    def _give_up(self, setback: _Setback) -> Reply:
        message = self._safe(setback.message)
        with self._lock:
            self._outages += setback.outage
            if self._outages > _FAILURES_IN_A_ROW:
                raise InputError(
                    f"{self._endpoint.url} has failed {_FAILURES_IN_A_ROW} requests in a row. The last: {message}"
                )
        return Reply(failure=message)

    def _safe(self, text: str) -> str:
        return self._endpoint.without_secrets(text, *self._secrets)[:1000]


def _delay(setback: _Setback, tries: int) -> float:
    # Spread out, or all the requests that were refused together would come back together.
    backoff = min(_FIRST_WAIT * 2 ** (tries - 1), 30) * random.uniform(1, 1.5)
    return backoff if setback.wait is None else min(setback.wait, _LONGEST_WAIT) + random.uniform(0, 0.05)


def _retry_after(headers: Any) -> float | None:
    """The header is a number of seconds, or a date."""
    text = headers.get("retry-after", "")
    for read in (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(text),
        lambda: parsedate_to_datetime(text).timestamp() - time.time(),
    ):
        try:
            return max(seconds, 0) if math.isfinite(seconds := read()) else None
        except ValueError:
            continue
    return None
