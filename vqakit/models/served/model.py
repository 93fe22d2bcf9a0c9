"""A chat model behind an OpenAI-compatible endpoint."""

import io
import json
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from vqakit.data.media.images import decode_image
from vqakit.errors import InputError, require_positive
from vqakit.models.batch import Batch, Prediction
from vqakit.models.served.endpoint import Endpoint
from vqakit.models.served.requests import Requester
from vqakit.models.served.responses import Reply
from vqakit.models.served.window import sliding_window

PREFIX = "openai:"
_PLACEHOLDER = "{question}"
_SENT_AS_THEY_ARE = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png"}


class ServedModel:
    """Made by `vk.load_model("openai:NAME")`. It is known by its address, name, prompt and options."""

    writes_replies = True

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        concurrency: int = 16,
        prompt: str | None = None,
        timeout: float = 300,
        max_retries: int = 4,
        **request_options: Any,
    ) -> None:
        if not name.strip():
            raise InputError(f"Give the model's name on the server, as in '{PREFIX}NAME'")
        require_positive("concurrency", concurrency)
        require_positive("max_retries + 1", max_retries + 1)
        if prompt is not None and (not isinstance(prompt, str) or _PLACEHOLDER not in prompt):
            raise InputError(f"prompt must be text with {_PLACEHOLDER} where the question goes; got {prompt!r}")
        if reserved := request_options.keys() & {"messages", "model", "stream", "n"}:
            raise InputError(f"vqakit sets {', '.join(sorted(reserved))} itself")
        self.name, self.concurrency, self.prompt = name.strip(), concurrency, prompt
        self._endpoint = Endpoint.choose(base_url, api_key)
        self._requester = Requester(self.name, self._endpoint, request_options, timeout, max_retries)
        try:
            self._options = json.dumps(self._requester.given, sort_keys=True)
        except TypeError as error:
            raise InputError(f"Request options must be JSON values: {error}") from None

    @property
    def details(self) -> dict[str, str | None]:
        options = None if self._options == "{}" else self._endpoint.without_secrets(self._options)
        return {"name": self.name, "url": self._endpoint.url, "prompt": self.prompt, "options": options}

    def __repr__(self) -> str:
        return f"<Served model {self.name} at {self._endpoint.url}>"

    def __call__(self, batch: Batch) -> Prediction:
        return _as_prediction(self._send_all(self._contents(batch)))

    def begin(self) -> None:
        """Forget the failures of an earlier job."""
        self._requester.begin()

    def answer(self, batch: Batch, stopping: threading.Event) -> Prediction:
        """Ask in this thread. Once `stopping` is set, a request that fails is not tried again."""
        return _as_prediction([self._requester.send(content, stopping) for content in self._contents(batch)])

    def reply_to(self, prompt: str, stopping: threading.Event) -> Reply:
        return self._requester.send(prompt, stopping)

    def complete(self, prompts: list[str]) -> list[str | None]:
        """Reply to plain text. A failed request gives None."""
        return [None if reply.failure else reply.text for reply in self._send_all(list(prompts))]

    def _contents(self, batch: Batch) -> list[Any]:
        texts = (
            batch.prompts
            if self.prompt is None
            else [self.prompt.replace(_PLACEHOLDER, text) for text in batch.full_questions]
        )
        images: list[list[Any]] = batch.read_image_files() if batch.read_image_files else batch.image_lists
        return [
            [
                *({"type": "image_url", "image_url": {"url": _data_url(image)}} for image in own),
                {"type": "text", "text": text},
            ]
            for text, own in zip(texts, images, strict=True)
        ]

    def _send_all(self, contents: list[Any]) -> list[Reply]:
        stopping, replies = threading.Event(), dict[int, Reply]()
        send: Callable[[Any], Reply] = partial(self._requester.send, stopping=stopping)
        width = min(self.concurrency, len(contents))
        self.begin()
        with closing(
            sliding_window(lambda item: (item[0], send(item[1])), enumerate(contents), width, lambda _: None, stopping)
        ) as done:
            replies.update(done)
        return [replies[place] for place in range(len(contents))]


def _as_prediction(replies: list[Reply]) -> Prediction:
    def column(name: str) -> Any:
        values = [getattr(reply, name) for reply in replies]
        # NaN is unequal to itself, and stands for "not given" as None does.
        return values if any(value is not None and value == value for value in values) else None

    names = ("confidence", "cut", "declined", "reasoning", "prompt_tokens", "reply_tokens", "latency")
    return Prediction(answers=column("text"), failures=column("failure"), **{name: column(name) for name in names})


def _data_url(image: Any) -> str:
    """JPEG and PNG files go as they are. Anything else becomes a PNG, which loses nothing and every server reads."""
    kind = next(
        (kind for start, kind in _SENT_AS_THEY_ARE.items() if isinstance(image, bytes) and image.startswith(start)),
        None,
    )
    if kind is None:
        buffer, kind = io.BytesIO(), "png"
        (decode_image(image, "The image") if isinstance(image, bytes) else image).save(buffer, "PNG", compress_level=1)
        image = buffer.getvalue()
    return f"data:image/{kind};base64,{b64encode(image).decode()}"
