"""Where requests go, which fields and secrets go with them, and what of all that may be stored."""

import ipaddress
import json
import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from vqakit.errors import InputError
from vqakit.runs.store.request_options import storable, stored_text

_OPENAI = "https://api.openai.com/v1"
_HIDDEN = "[hidden]"
Fields = dict[str, Any]

LIMITS = ("max_tokens", "max_completion_tokens")
# Room for a model that reasons first. The limit is only there to end a reply that never would.
_DEFAULT_LIMIT = 8192
_DEFAULTS = {"temperature": 0, "logprobs": True}
_HEADERS, _QUERIES = ("default_headers", "headers", "extra_headers"), ("default_query", "extra_query")


@dataclass(frozen=True)
class Endpoint:
    """`url` has no password and no query, so it may be shown and stored.

    Attributes:
        own_environment: whether the `OPENAI_` variables are meant for this host.
    """

    url: str
    own_environment: bool
    key: str | None = field(repr=False)
    login: tuple[str, str] | None = field(repr=False)
    query: dict[str, str] = field(repr=False)

    @classmethod
    def choose(cls, base_url: str | None, api_key: str | None) -> Self:
        """`OPENAI_API_KEY` is meant for `OPENAI_BASE_URL` where that is set, and otherwise for OpenAI."""
        intended = os.environ.get("OPENAI_BASE_URL") or _OPENAI
        parts = _split(base_url or intended)
        own = _origin(parts) == _origin(_split(intended))
        key = (api_key or (os.environ.get("OPENAI_API_KEY") if own else None) or "").strip() or None
        if key is None and parts.hostname == urlsplit(_OPENAI).hostname:
            raise InputError(
                "OpenAI needs a key: set OPENAI_API_KEY, or pass api_key=. For another server, pass base_url=."
            )
        if key and not (key.isascii() and key.isprintable()):
            raise InputError("The API key has a line break or a character that is not ASCII; copy it again")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        login = (unquote(parts.username or ""), unquote(parts.password or "")) if "@" in parts.netloc else None
        return cls(
            f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}", own, key, login, dict(parse_qsl(parts.query))
        )

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")

    def client(self, timeout: float) -> Any:
        try:
            import openai
        except ImportError:
            raise InputError('Served models need the `served` extra: pip install ".[served]" in a clone') from None
        http = openai.DefaultHttpxClient(trust_env=not self.is_loopback, follow_redirects=False)
        # Retries are ours, since the client's own would go on after a quota has run out.
        return openai.OpenAI(
            base_url=self.url,
            api_key=self.key or "none",
            timeout=timeout,
            max_retries=0,
            http_client=http,
            default_query=self.query,
        )

    def headers(self, extra: dict[str, str]) -> dict[str, Any]:
        """The client would send its variables to any host, and let one of them replace an explicit key."""
        import openai

        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        foreign = () if self.own_environment else ("OpenAI-Organization", "OpenAI-Project", *filter(None, custom))
        headers: dict[str, Any] = dict.fromkeys(foreign, openai.omit)
        headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        elif self.login:
            headers["Authorization"] = f"Basic {self._basic()}"
        elif not (self.own_environment and "authorization" in map(str.lower, custom)):
            headers["Authorization"] = openai.omit
        return headers | extra

    def without_secrets(self, text: str, *more: str) -> str:
        """Servers quote the key that they refuse, whole or in part."""
        secrets = [self.key, self.login and self.login[1], self.login and self._basic(), *self.query.values(), *more]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            # A placeholder such as "x" or "none" is no secret, and would spoil the message.
            text = text.replace(secret, _HIDDEN) if len(secret) > 5 else text
        return re.sub(r"\bsk-[\w-]*\*+[\w-]*", _HIDDEN, text)

    def _basic(self) -> str:
        return b64encode(":".join(self.login or ()).encode()).decode()


def _split(url: Any) -> Any:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and _origin(parts):
            return parts
    except (ValueError, AttributeError):
        pass
    # The address is not quoted, since it may hold a password.
    raise InputError("base_url must be an address such as 'http://localhost:8000/v1'")


def _origin(parts: Any) -> tuple[str, str, int]:
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme]


class RequestOptions:
    """What the user passed to `vk.load_model`, sorted by where in a request it goes.

    Attributes:
        given: the fields of the body. None stands for one that is left out.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        given = dict(options)
        self.headers = {key: value for name in _HEADERS for key, value in _take_dict(given, name).items()}
        self.query = {key: value for name in _QUERIES for key, value in _take_dict(given, name).items()}
        given |= _take_dict(given, "extra_body")
        if reserved := given.keys() & {"messages", "model", "stream"}:
            raise InputError(f"vqakit sets {', '.join(sorted(reserved))} itself")
        if given.get("n") not in (None, 1):
            raise InputError(
                "A run holds one reply for each question, so n above 1 would be paid for and dropped. "
                "Validate once for each seed=, and join the runs with vk.vote."
            )
        if len({given[name] for name in LIMITS if isinstance(given.get(name), int)}) > 1:
            raise InputError("max_tokens and max_completion_tokens are the same limit; give only one")
        try:
            self.given: Fields = json.loads(json.dumps(given))
        except (TypeError, ValueError) as error:
            raise InputError(f"Request options must be JSON values: {error}") from None

    @property
    def stored(self) -> str | None:
        return stored_text(self.given) if self.given else None

    @property
    def secrets(self) -> list[str]:
        """Every text that is not stored, since a server may quote it in an error."""
        shown = set(_texts(storable(self.given)))
        hidden = [text for text in _texts([self.given, self.headers, self.query]) if text not in shown]
        # A server may quote "Bearer KEY" without its first word.
        return [*hidden, *(word for text in hidden for word in text.split()[-1:])]

    @property
    def wants_seed(self) -> bool:
        return self.given.get("temperature", 0) != 0 and "seed" not in self.given

    @property
    def sets_limit(self) -> bool:
        return bool(self.given.keys() & LIMITS)

    def variants(self) -> list[Fields]:
        """Every set of fields that honours the user's own, with those that give up least of the defaults first.

        `max_tokens` is tried before its newer name, which some servers ignore without a word.
        """
        own = {name: value for name, value in self.given.items() if name not in LIMITS and value is not None}
        limit = next((self.given[name] for name in LIMITS if self.given.get(name) is not None), None)
        if limit is not None:
            limits: list[Fields] = [{name: limit} for name in LIMITS]
        elif self.sets_limit:
            limits = [{}]
        else:
            limits = [*({name: _DEFAULT_LIMIT} for name in LIMITS), {}]
        # The seed is a placeholder for each question's own.
        defaults = _DEFAULTS | ({"seed": None} if self.wants_seed else {})
        choices = [[{name: value}, {}] for name, value in defaults.items() if name not in self.given]
        return [own | {name: part[name] for part in parts for name in part} for parts in product(*choices, limits)]


def _take_dict(options: Fields, name: str) -> Fields:
    value = options.pop(name, None) or {}
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a dict, got {type(value).__name__}")
    return dict(value)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
