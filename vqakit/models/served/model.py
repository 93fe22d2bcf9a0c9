"""A chat model behind an OpenAI-compatible endpoint."""

import io
import threading
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from functools import partial
from typing import Any

from PIL import Image

from vqakit.data.media.images import decode_image
from vqakit.errors import InputError, require_positive
from vqakit.models.batch import Batch, Prediction
from vqakit.models.served.endpoint import Endpoint, Fields, RequestOptions
from vqakit.models.served.requests import Requester
from vqakit.models.served.responses import Reply
from vqakit.models.served.window import sliding_window
from vqakit.published.prompts import interleaved

PREFIX = "openai:"
_PLACEHOLDER = "{question}"
_SENT_AS_THEY_ARE = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png"}
# More than a placeholder such as "[img-0]" takes.
_FEWEST_IMAGE_TOKENS = 8
_CHECK_TOKENS = 16
_COLOURS, _COLOUR_QUESTION = ("green", "red"), "What colour is this image? Answer in one word."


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
        if prompt is not None and (not isinstance(prompt, str) or _PLACEHOLDER not in prompt):
            raise InputError(f"prompt must be text with {_PLACEHOLDER} where the question goes; got {prompt!r}")
        if not isinstance(system, str | None):
            raise InputError(f"system must be the text of the system message; got {type(system).__name__}")
        self.name, self.concurrency, self.prompt, self.system = name.strip(), concurrency, prompt, system
        self._checks_images = check_images
        self._endpoint, self._options = Endpoint.choose(base_url, api_key), RequestOptions(request_options)
        self._requester = Requester(self.name, self._endpoint, self._options, timeout, max_retries)

    @property
    def details(self) -> dict[str, str | None]:
        options = self._options.stored and self._endpoint.without_secrets(self._options.stored)
        asked = {"prompt": self.prompt, "system": self.system, "options": options}
        return {"name": self.name, "url": self._endpoint.url, **asked}

    @property
    def traffic(self) -> dict[str, Any]:
        """This job's `requests`, `retries`, `failures`, `prompt_tokens` and `reply_tokens`, and its `last_error`."""
        return self._requester.traffic

    def __repr__(self) -> str:
        return f"<Served model {self.name} at {self._endpoint.url}>"

    def __call__(self, batch: Batch) -> Prediction:
        return _as_prediction(self._send_all(self._requests(batch)))

    @contextmanager
    def job(self) -> Iterator[None]:
        """Forget the counts and the failures of an earlier job."""
        self._requester.begin()
        yield

    def answer(self, batch: Batch, stopping: threading.Event) -> Prediction:
        """Ask in this thread. Once `stopping` is set, a request that fails is not tried again."""
        return _as_prediction([send(stopping) for send in self._requests(batch)])

    def reply_to(self, prompt: str, stopping: threading.Event) -> Reply:
        return self._request(prompt)(stopping)

    def replies_to(self, prompts: Sequence[str]) -> list[Reply]:
        if isinstance(prompts, str):
            raise InputError("Give a list of prompts; put this one in a list")
        return self._send_all(list(map(self._request, prompts)))

    def complete(self, prompts: Sequence[str]) -> list[str | None]:
        """Reply to plain text. A failed request gives None."""
        return [None if reply.failure else reply.text for reply in self.replies_to(prompts)]

    def check_sees_images(self, batch: Batch, stop: threading.Event | None = None) -> None:
        """Refuse a server that drops images, as some do without a word when their model reads text alone.

        The first question is sent with and without its images, and the server's counts of tokens are compared.
        """
        if not self._checks_images:
            return
        stopping = threading.Event()
        check = partial(self._why_blind, batch.prompts[0], _images_of(batch)[0])
        found = list(sliding_window(check, [stopping], 1, lambda _: None, stopping, stop))
        if found and found[0]:
            raise InputError(
                f"{self.name} at {self._endpoint.url} does not see images: {found[0]}. Serve a vision model. For a "
                "baseline without images, validate on data.vary(vk.conditions.no_image()). If the model does see "
                "them, pass check_images=False to vk.load_model."
            )

    def _why_blind(self, question: str, images: list[Any], stopping: threading.Event) -> str | None:
        swatches = [Image.new("RGB", (448, 448), colour) for colour in _COLOURS]
        # The second try is for when the question itself, or the low limit, is at fault.
        for text, shown, limit in ((question, images, _CHECK_TOKENS), (_COLOUR_QUESTION, swatches[:1], None)):
            seeing, blind = (self._request(text, each, limit=limit)(stopping) for each in (shown, []))
            if stopping.is_set():
                return None
            if not (seeing.failure or blind.failure):
                break
        if seeing.failure and not blind.failure:
            return f"it answers text, and fails on an image ({seeing.failure})"
        if not seeing.prompt_tokens or blind.prompt_tokens is None:
            cause = seeing.failure or blind.failure or "it counts no tokens"
            warnings.warn(f"Could not check that {self._endpoint.url} passes on the images: {cause}", stacklevel=1)
            return None
        if seeing.prompt_tokens - blind.prompt_tokens >= _FEWEST_IMAGE_TOKENS:
            return None
        # Some servers count only the text, and some models read an image without any tokens for it.
        named = (self._request(_COLOUR_QUESTION, [swatch])(stopping).text.lower() for swatch in swatches)
        if all(colour in text for colour, text in zip(_COLOURS, named, strict=True)):
            return None
        return (
            f"a question took {seeing.prompt_tokens:,} tokens with its image and {blind.prompt_tokens:,} without, "
            "and the model could not name the colour of a plain picture"
        )

    def _requests(self, batch: Batch) -> list[Callable[[threading.Event], Reply]]:
        seeded = self._options.wants_seed and batch.seed is not None
        seeds = batch.seeds if seeded else [None] * len(batch)
        asked = zip(batch.prompts, _images_of(batch), seeds, strict=True)
        return [self._request(text, images, seed=seed) for text, images, seed in asked]

    def _request(
        self, text: str, images: Sequence[Any] | None = None, **options: Any
    ) -> Callable[[threading.Event], Reply]:
        content = text if images is None else [_part(part, images) for part in interleaved(text, len(images))]
        messages: list[Fields] = [] if self.system is None else [{"role": "system", "content": self.system}]
        messages.append({"role": "user", "content": content})
        return partial(self._requester.send, messages, **options)

    def _send_all(self, requests: list[Callable[[threading.Event], Reply]]) -> list[Reply]:
        stopping, width = threading.Event(), min(self.concurrency, len(requests))

        def send(place: int) -> tuple[int, Reply]:
            return place, requests[place](stopping)

        with closing(sliding_window(send, range(len(requests)), width, lambda _: None, stopping)) as done:
            replies = dict(done)
        return [replies[place] for place in range(len(requests))]


def _part(part: str | int, images: Sequence[Any]) -> Fields:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": _data_url(images[part])}}


def _images_of(batch: Batch) -> list[list[Any]]:
    return batch.read_image_files() if batch.read_image_files else batch.image_lists


def _as_prediction(replies: list[Reply]) -> Prediction:
    def column(name: str) -> Any:
        values = [getattr(reply, name) for reply in replies]
        # NaN is unequal to itself, and stands for "not given" as None does.
        return values if any(value is not None and value == value for value in values) else None

    shared = {field.name for field in fields(Reply)} & {field.name for field in fields(Prediction)}
    return Prediction(answers=column("text"), failures=column("failure"), **{name: column(name) for name in shared})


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
