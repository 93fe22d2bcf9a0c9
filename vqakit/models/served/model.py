"""A chat model behind an OpenAI-compatible endpoint."""

import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from vqakit.data.asking import Wording
from vqakit.data.request import Request
from vqakit.errors import InputError, require_positive
from vqakit.models.calls import served_call
from vqakit.models.chat_model import Exchange, SelfPaced, Work
from vqakit.models.reply import Reply
from vqakit.models.served.checks import sign_of_other_weights, why_blind
from vqakit.models.served.endpoint import Endpoint, RequestOptions
from vqakit.models.served.messages import as_messages
from vqakit.models.served.replicas import Replica, Replicas
from vqakit.models.served.requests import Requester, Sent, UnreachableError
from vqakit.models.window import sliding_window, until_stopped

PREFIX = "openai:"


class ServedModel(SelfPaced):
    """Made by `vk.load_model("openai:NAME")`. It is known by its name, prompt and options, wherever it is served."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | Sequence[str] | None = None,
        api_key: str | None = None,
        concurrency: int = 16,
        prompt: str | None = None,
        system: str | None = None,
        check_images: bool = True,
        timeout: float = 300,
        max_retries: int = 4,
        **request_options: Any,
    ) -> None:
        if not name.strip():
            raise InputError(f"Give the model's name on the server, as in '{PREFIX}NAME'")
        require_positive("concurrency", concurrency)
        require_positive("max_retries + 1", max_retries + 1)
        self.name = name.strip()
        self.concurrency = concurrency
        self._wording = Wording(prompt, system)
        self._checks_images = check_images
        addresses = list(base_url) if isinstance(base_url, list | tuple) and base_url else [base_url]
        endpoints = [Endpoint.choose(address, api_key) for address in addresses]  # type: ignore[arg-type]
        self._endpoint = endpoints[0]
        self._options = RequestOptions(request_options)
        self._replicas = Replicas([Replica(each, timeout, self._options.headers) for each in endpoints], concurrency)
        self._requester = Requester(self.name, self._replicas, self._options, timeout, max_retries)
        self.load_call = served_call(self.name, self._wording, self._options.given, has_address=base_url is not None)

    def __repr__(self) -> str:
        return f"<Served model {self.name} at {self._endpoint.url}>"

    @property
    def details(self) -> dict[str, str | None]:  # type: ignore[override]
        options = self._options.stored and self._endpoint.without_secrets(self._options.stored)
        return {"name": self.name, "prompt": self._wording.prompt, "system": self._wording.system, "options": options}

    @property
    def traffic(self) -> dict[str, Any]:  # type: ignore[override]
        """This job's `requests`, `retries`, `failures`, `prompt_tokens` and `reply_tokens`, and its `last_error`."""
        return self._requester.traffic

    @property
    def own_wording(self) -> Wording:
        return self._wording

    @property
    def job_caveats(self) -> dict[str, str]:
        if not self._requester.refused_temperature:
            return {}
        return {"sampled": "the server refused a temperature of 0, so another run may give other replies"}

    @contextmanager
    def in_job(self) -> Iterator[None]:
        """Forget the counts and the failures of an earlier job."""
        self._requester.begin()
        yield

    def work_through(self, requests: Iterable[Request], work: Work) -> Generator[Exchange, None, None]:
        stopping = threading.Event()

        def exchange(request: Request) -> Exchange:
            return request, self._send(stopping, request)

        width = self.concurrency * len(self._replicas.all)
        return sliding_window(exchange, requests, width, lambda pair: work.keep(*pair), stopping, work.stop)

    def require_sight(self, request: Request, stop: threading.Event) -> None:
        """Some servers drop images without a word when their model reads text alone."""

        def check(stopping: threading.Event) -> str | None:
            return why_blind(partial(self._send, stopping), request, stopping.is_set)

        if self._checks_images and (reason := until_stopped(check, stop)):
            raise InputError(
                f"{self.name} at {self._endpoint.url} does not see images: {reason}. Serve a vision model. For a "
                "baseline without images, validate on data.vary(vk.conditions.no_image()). If the model does see "
                "them, pass check_images=False to vk.load_model."
            )

    def sign_of_change(self, request: Request, stored: Reply, stop: threading.Event) -> str | None:
        def check(stopping: threading.Event) -> str | None:
            # A finished folder still opens after its server has gone.
            with suppress(UnreachableError):
                return sign_of_other_weights(partial(self._send, stopping), request, stored, samples=self._may_sample)
            return None

        return until_stopped(check, stop)

    @property
    def _may_sample(self) -> bool:
        return self._options.given.get("temperature", 0) != 0 or self._requester.refused_temperature

    def _send(self, stopping: threading.Event, request: Request, only_tokens: int | None = None) -> Reply:
        """Once `stopping` is set, a request that fails is not tried again."""
        try:
            messages = as_messages(request.turns)
        except InputError as error:
            raise type(error)(f"In preparing {request.subject}: {error}") from error
        seed = request.seed if self._options.wants_seed else None
        return self._requester.send(
            Sent(messages, list(request.tools), seed, request.max_tokens, only_tokens), stopping
        )
