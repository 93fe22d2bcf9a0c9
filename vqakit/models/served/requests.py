"""One chat request, seen through to a reply or a failure."""

import math
import random
import re
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from vqakit.errors import InputError
from vqakit.models.reply import Reply
from vqakit.models.served.endpoint import LIMITS, Fields, RequestOptions
from vqakit.models.served.replicas import Replica, Replicas
from vqakit.models.served.responses import Unfinished, parse_reply, server_message

_ABOUT_THE_REQUEST = (400, 403, 413, 422)
_LONGEST_WAIT, _FIRST_WAIT, _RATE_LIMIT_PATIENCE = 120.0, 0.25, 3
_LONGEST_BODY = 64 * 2**20
# Half of the smallest context that servers come with, which is what Ollama cuts a long prompt down to.
_SHORTENED_TO_AT_LEAST = 1000
_NO_QUOTA = re.compile(r"insufficient_quota|credit.balance|billing_hard_limit")
_TOO_LARGE = re.compile(r"(?i)^413|(image|request|payload).{0,80}(exceeds|too large)")
_SMALLER_IMAGES = " To send smaller images, validate on data.vary(vk.conditions.resize(2000))."
_NO_MODEL = re.compile(
    r"(?i)model_not_found|(unknown|invalid|no such) model|pinned to|not a valid model"
    r"|\bmodel\b[^\n]{0,200}(not found|not exist|not available)"
)
_UNSUPPORTED = re.compile(r"unsupported_(parameter|value)")
_BAD_KEY = re.compile(r"(?i)api.key.(is.)?(not.valid|invalid)|(invalid|incorrect).api.key")


class UnreachableError(InputError):
    """Nothing has ever answered at the address."""


@dataclass(frozen=True)
class Sent:
    """A request in a server's own form.

    Attributes:
        needs_tokens: the least that the default limit on the reply must be.
        only_tokens: a lower limit, for a request whose reply hardly matters.
    """

    messages: list[Fields]
    tools: list[Any]
    seed: int | None
    needs_tokens: int
    only_tokens: int | None


@dataclass
class _Setback:
    """`tries` is how often such a fault is worth meeting. An outage is the fault of one replica."""

    message: str
    tries: int
    wait: float | None = None
    is_outage: bool = False
    is_unreachable: bool = False


@dataclass
class _Refusal:
    """The server will not take the request as it is. That may be the fault of a default, the question or the job."""

    status: int
    text: str
    message: str


class Requester:
    """Safe to call from many threads. It learns once which of its own defaults a server refuses.

    Attributes:
        traffic: running counts of `requests`, `retries`, `failures`, `prompt_tokens` and `reply_tokens`, and the
            `last_error`.
    """

    def __init__(
        self, model: str, replicas: Replicas, options: RequestOptions, timeout: float, max_retries: int
    ) -> None:
        self._model = model
        self._replicas = replicas
        self._address = " and ".join(replica.endpoint.url for replica in replicas.all)
        self._timeout = timeout
        self._tries = max_retries + 1
        self._variants = options.variants()
        self._options = options
        self._lock = threading.Lock()
        self._searching = threading.Lock()
        self.begin()

    def begin(self) -> None:
        """Forget what an earlier job met, since another server may now stand at the address."""
        counts = dict.fromkeys(("requests", "retries", "failures", "prompt_tokens", "reply_tokens"), 0)
        self.traffic: dict[str, Any] = counts | {"last_error": None}
        self._replicas.forget_outages()
        self._accepted: Fields | None = None
        # Refusals that were met whichever fields were sent, and so are about something else.
        self._about_no_field: set[str] = set()

    @property
    def refused_temperature(self) -> bool:
        """Whether the server would not take the default of 0, and so may have sampled."""
        accepted = self._accepted
        return accepted is not None and "temperature" not in accepted and "temperature" not in self._options.given

    def send(self, sent: Sent, stopping: threading.Event) -> Reply:
        """A fault that every request would meet raises. Any other ends in a failed Reply."""
        first = self._candidates()[0]
        outcome = self._try(sent, first, stopping)
        if isinstance(outcome, _Refusal):
            # One request searches for the fields that the server takes, and the others learn from it.
            with self._searching if self._accepted is None else nullcontext():
                outcome = self._search(sent, first, outcome, stopping)
        return outcome if isinstance(outcome, Reply) else self._give_up(outcome)

    def _search(self, sent: Sent, fields: Fields, refusal: _Refusal, stopping: threading.Event) -> Reply | _Setback:
        """Try the other sets of fields, after these were refused."""
        refusals = [refusal]
        refused = [fields]
        while _gist(refusal) not in self._about_no_field:
            if stopping.is_set():
                return _Setback(refusal.message, 1)
            if _is_about_the_job(refusal) and not any(name in refusal.text for name in fields):
                break
            if not (untried := [each for each in self._candidates() if each not in refused]):
                self._about_no_field.add(_gist(refusal))
                break
            fields = untried[0]
            outcome = self._try(sent, fields, stopping)
            if not isinstance(outcome, _Refusal):
                return outcome
            refusal = outcome
            refusals.append(refusal)
            refused.append(fields)
        # One name of the limit is bound to be unknown to some servers, and that is not why all variants failed.
        telling = (each for each in reversed(refusals[-2:]) if not any(name in each.text for name in LIMITS))
        return self._lasting_or_not(next(telling, refusals[-1]))

    def _try(self, sent: Sent, fields: Fields, stopping: threading.Event) -> Reply | _Setback | _Refusal:
        outcome = self._persist(body_of(sent, fields, self._options), stopping)
        if isinstance(outcome, Reply):
            self._accept(fields, outcome)
        return outcome

    def _candidates(self) -> list[Fields]:
        """Once a server has taken some fields, only the limit can be in the way, by a prompt that leaves no room."""
        if (accepted := self._accepted) is None:
            return self._variants
        unlimited = {name: value for name, value in accepted.items() if name not in LIMITS}
        return [accepted, unlimited] if unlimited in self._variants else [accepted]

    def _accept(self, fields: Fields, reply: Reply) -> None:
        with self._lock:
            if self._accepted is None or len(fields) < len(self._accepted):
                self._accepted = fields
        self._count(prompt_tokens=reply.prompt_tokens or 0, reply_tokens=reply.reply_tokens or 0)

    def _persist(self, body: Fields, stopping: threading.Event) -> Reply | _Setback | _Refusal:
        tries = 0
        tried: set[Replica] = set()
        while isinstance(outcome := self._attempt_until_taken(body, tried), _Setback):
            self.traffic["last_error"] = self._safe(outcome.message)
            # Going to another replica costs no try and no pause.
            if not outcome.is_outage or len(tried) == len(self._replicas.all):
                tried.clear()
                tries += 1
                if tries >= outcome.tries or stopping.wait(_delay(outcome, tries)):
                    break
            self._count(retries=1)
        return outcome

    def _attempt_until_taken(self, body: Fields, tried: set[Replica]) -> Reply | _Setback | _Refusal:
        """A replica that refuses what another one answers is out of order, whatever its status."""
        refusers: list[Replica] = []
        while True:
            replica, outcome = self._attempt_somewhere(body, tried)
            if isinstance(outcome, Reply):
                for refuser in refusers:
                    self._replicas.note(refuser, is_up=False)
                return outcome
            if isinstance(outcome, _Refusal):
                refusers.append(replica)
                refusal = outcome
            elif not (refusers and outcome.is_outage):
                return outcome
            if len(tried) == len(self._replicas.all):
                return refusal if refusal.status in _ABOUT_THE_REQUEST else self._lasting_or_not(refusal)

    def _attempt_somewhere(self, body: Fields, tried: set[Replica]) -> tuple[Replica, Reply | _Setback | _Refusal]:
        with self._replicas.one(tried) as replica:
            tried.add(replica)
            outcome = self._attempt(body, replica)
            if not isinstance(outcome, _Refusal):
                self._replicas.note(replica, is_up=not (isinstance(outcome, _Setback) and outcome.is_outage))
        if isinstance(outcome, _Setback) and outcome.is_unreachable and self._none_was_reached():
            raise UnreachableError(
                self._safe(f"Cannot reach {self._address}: {outcome.message}. Is the server running?")
            )
        return replica, outcome

    def _none_was_reached(self) -> bool:
        return not self._replicas.any_up and not any(replica.reached for replica in self._replicas.all)

    def _attempt(self, body: Fields, replica: Replica) -> Reply | _Setback | _Refusal:
        import openai

        self._count(requests=1)
        began = time.monotonic()
        try:
            with replica.client.chat.completions.with_streaming_response.create(
                model=self._model,
                messages=[],
                # Under `extra_body` the client does not walk through the images, and takes any server's options.
                extra_body=body,
                extra_headers=replica.headers,
                extra_query=self._options.query,
            ) as response:
                replica.reached = True
                content = bytearray()
                for chunk in response.iter_bytes():
                    content += chunk
                    # The client's time-out is for each read, so a server that trickles would never meet it.
                    if time.monotonic() - began > self._timeout or len(content) > _LONGEST_BODY:
                        raise TimeoutError
        except openai.APIStatusError as error:
            replica.reached = True
            return self._read_status(error)
        except Exception as error:  # a broken stream raises whatever the HTTP library has
            return self._read_broken(error, replica)
        try:
            reply = parse_reply(bytes(content), time.monotonic() - began)
        except Unfinished as error:
            return _Setback(str(error), self._tries)
        except (msgspec.DecodeError, ValueError):
            message = f"the server sent no chat completion, but: {server_message(bytes(content))}"
            return _Setback(message, min(self._tries, 2))
        return _shortened(body["messages"], reply) or reply

    def _read_broken(self, error: Exception, replica: Replica) -> _Setback:
        import openai

        if "timeout" in type(error).__name__.lower():
            replica.reached = True
            return _Setback(f"no reply within {self._timeout:g} s", min(self._tries, 2), is_outage=True)
        if not isinstance(error, openai.APIConnectionError) and not type(error).__module__.startswith("http"):
            raise error
        is_unreachable = type(error.__cause__).__name__ == "ConnectError"
        message = f"the connection failed: {error.__cause__ or error}"
        return _Setback(message, self._tries, is_outage=True, is_unreachable=is_unreachable)

    def _read_status(self, error: Any) -> _Setback | _Refusal:
        status, text = error.status_code, error.response.text
        message = f"{status} {server_message(error.response.content)}"
        if (status in (408, 409, 429) or status >= 500) and not _NO_QUOTA.search(text):
            tries = self._tries * (_RATE_LIMIT_PATIENCE if status == 429 and self._tries > 1 else 1)
            return _Setback(message, tries, _retry_after(error.response.headers), is_outage=status >= 500)
        if 300 <= status < 400:
            message = f"{status}, a redirect, which is never followed. Give the new address as base_url"
        return _Refusal(status, text, message)

    def _lasting_or_not(self, refusal: _Refusal) -> _Setback:
        # Once any request has passed, the user's fields cannot be what is refused.
        bad_field = self._accepted is None and (refusal.status == 422 or _UNSUPPORTED.search(refusal.text))
        if _is_about_the_job(refusal) or bad_field:
            advice = (
                " No key was sent; pass api_key=."
                if refusal.status == 401 and not self._replicas.all[0].endpoint.key
                else ""
            )
            message = f"{self._address} refused {self._model}: {refusal.message}{advice}"
            # Without its cause, which holds the request and its key.
            raise InputError(self._safe(message)) from None
        return _Setback(refusal.message, 1)

    def _give_up(self, setback: _Setback) -> Reply:
        message = self._safe(setback.message)
        message += _SMALLER_IMAGES if _TOO_LARGE.search(message) else ""
        self.traffic["last_error"] = message
        self._count(failures=1)
        return Reply.failed(message)

    def _count(self, **more: int) -> None:
        with self._lock:
            for name, number in more.items():
                self.traffic[name] += number

    def _safe(self, text: str) -> str:
        for replica in self._replicas.all:
            text = replica.endpoint.without_secrets(text, *self._options.secrets)
        return text[:1000]


def body_of(sent: Sent, fields: Fields, options: RequestOptions) -> Fields:
    body = {"messages": sent.messages, **fields, **({"tools": sent.tools} if sent.tools else {})}
    for name in fields.keys() & LIMITS:
        own_limit = fields[name] if options.sets_limit else max(fields[name], sent.needs_tokens)
        body[name] = sent.only_tokens or own_limit
    if body.get("seed", 0) is None:
        del body["seed"]
        # Some servers read the seed into 32 bits.
        body |= {} if sent.seed is None else {"seed": sent.seed % 2**31}
    return body


def _gist(refusal: _Refusal) -> str:
    """Without the numbers and ids that differ from one request to the next."""
    return re.sub(r"\w*\d\w*", "", refusal.message)


def _is_about_the_job(refusal: _Refusal) -> bool:
    named = refusal.status == 400 and (_NO_MODEL.search(refusal.text) or _BAD_KEY.search(refusal.text))
    return bool(refusal.status < 400 or 401 <= refusal.status <= 405 or named or _NO_QUOTA.search(refusal.text))


def _shortened(messages: list[Fields], reply: Reply) -> _Setback | None:
    """Ollama cuts a prompt that is longer than its context, and answers all the same. A word takes a token or more."""
    if (tokens := reply.prompt_tokens or 0) < _SHORTENED_TO_AT_LEAST:
        return None
    contents = [message["content"] for message in messages]
    text = " ".join(
        each if isinstance(each, str) else " ".join(part.get("text", "") for part in each) for each in contents
    )
    words = len(re.findall(r"\w+", text))
    if tokens >= 0.8 * words:
        return None
    message = f"the server read only {tokens:,} tokens of a prompt of {words:,} words; give it a longer context"
    return _Setback(message, 1)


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
