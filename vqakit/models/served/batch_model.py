"""A provider's model as far as it can be known without a server: what it is called, and what it is sent."""

import re
from typing import Any

from vqakit.data.asking import Wording
from vqakit.data.request import Request
from vqakit.errors import InputError
from vqakit.models.calls import served_call
from vqakit.models.chat_model import ChatModel
from vqakit.models.served.endpoint import Fields, RequestOptions
from vqakit.models.served.messages import as_messages
from vqakit.models.served.requests import Sent, body_of

_OF_A_CONNECTION = ("base_url", "api_key", "concurrency", "timeout", "max_retries", "check_images")
# A batch cannot find out by trying that these refuse a temperature and logprobs.
_REASONS = re.compile(r"o\d|gpt-([5-9]|\d\d)")


class BatchedModel(ChatModel):
    def __init__(self, name: str, *, prompt: str | None = None, system: str | None = None, **options: Any) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"model must be its name at the provider, got {name!r:.80}")
        self.name = name.strip().removeprefix("openai:")
        self._wording = Wording(prompt, system)
        self._options = RequestOptions(options)
        if self._options.headers or self._options.query or options.keys() & _OF_A_CONNECTION:
            raise InputError("A batch file holds no address, key or header. Give those when you upload it.")
        self._reasons = _REASONS.match(self.name) is not None
        unwanted = {"max_tokens", "temperature", "logprobs"} - self._options.given.keys() if self._reasons else set()
        self._fields = next(each for each in self._options.variants() if unwanted.isdisjoint(each))
        self.details = {"name": self.name, "prompt": prompt, "system": system, "options": self._options.stored}
        self.load_call = served_call(self.name, self._wording, self._options.given, has_address=False)

    @property
    def own_wording(self) -> Wording:
        return self._wording

    @property
    def job_caveats(self) -> dict[str, str]:
        if "temperature" in self._fields or "temperature" in self._options.given:
            return {}
        return {"sampled": "the model takes no temperature of 0, so another run may give other replies"}

    def body_of(self, request: Request) -> Fields:
        seed = request.seed if self._options.wants_seed else None
        sent = Sent(as_messages(request.turns), list(request.tools), seed, request.max_tokens, None)
        body = {"model": self.name} | body_of(sent, self._fields, self._options)
        if self._reasons and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body
