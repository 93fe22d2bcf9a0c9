"""Where requests go, and which secrets go with them."""

import ipaddress
import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from vqakit.errors import InputError

_OPENAI = "https://api.openai.com/v1"
_HIDDEN = "[hidden]"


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
