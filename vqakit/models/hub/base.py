"""What all transformers models share: their description, their device, and work that is done once for an image."""

import json
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import content_digest
from vqakit.models.batch import Batch, Prediction, Staged
from vqakit.models.devices import questions_that_fit
from vqakit.models.traits import Traits

# Training, saving and moving change these, and replies do not depend on them.
_INCIDENTAL = {"_name_or_path", "architectures", "dtype", "transformers_version", "use_cache", "processor_class"}


@dataclass(frozen=True)
class Parts:
    """A network with its processor, from files or from the user's memory.

    Attributes:
        stays: whether the network must stay on its devices: it is the user's, or spread, or quantised.
        base: for an adapter, the name of the model that it changes, with its revision on the hub.
    """

    network: Any
    processor: Any
    name: str
    revision: str | None = None
    stays: bool = False
    base: str | None = None


class HubModel(nn.Module, Traits):
    """A transformers network and its processor.

    Neither is ever changed, since they may be the user's own and in the middle of training.

    Attributes:
        network, processor: the objects that transformers loaded, or that the user gave.
    """

    orders_by_size = True
    largest_default_batch = None
    cpu_batch_size = 32

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.network: Any = parts.network
        self.processor, self.name, self.revision, self.stays = parts.processor, parts.name, parts.revision, parts.stays
        self._base = parts.base
        self.tokenizer = SharedTokenizer(getattr(parts.processor, "tokenizer", parts.processor))
        self.training = parts.network.training
        self._batch_size: int | None = None
        self._jobs = 0
        self._kept: dict[str, dict[Hashable, Any]] = {}

    @property
    def core(self) -> Any:
        """The transformers model inside any wrappers. Adapters such as LoRA sit in its own layers."""
        return core_of(self.network)

    @property
    def device(self) -> torch.device:
        """Where inputs go. Weights that `device_map` has offloaded are on no device."""
        return next((weight.device for weight in self.network.parameters() if not weight.is_meta), torch.device("cpu"))

    @property
    def dtype(self) -> torch.dtype:
        return self.core.dtype

    @property
    def batch_size(self) -> int:
        """The default for validation: on a GPU, as many questions as its free memory should hold."""
        return self._batch_size or questions_that_fit(self.device, self._question_bytes()) or self.cpu_batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self._batch_size = size

    @property
    def details(self) -> dict[str, str | None]:
        """What decides the answers, apart from the weights. It is read afresh, so later changes show."""
        config, images = self.core.config, getattr(self.processor, "image_processor", None)
        template = getattr(self.processor, "chat_template", None)
        own = {} if images is None else _plain(vars(self.processor))
        settings = {} if images is None else _plain(json.loads(images.to_json_string()))
        sizes = {name: settings[name] for name in ("size", "min_pixels", "max_pixels") if settings.get(name)}
        return {
            "name": self.name,
            "revision": self.revision,
            "base": self._base,
            "dtype": str(self.dtype).removeprefix("torch."),
            "attention": config._attn_implementation,
            "adapter": _adapter_state(self.network),
            "image_size": json.dumps(sizes, sort_keys=True) if sizes else None,
            "preprocessing": _digest([template, own, settings, len(self.tokenizer)]),
            "configuration": _digest(_plain(json.loads(config.to_json_string(use_diff=False)))),
        }

    def __repr__(self) -> str:
        return f"<{type(self).__name__} model {self.name}, {str(self.dtype).removeprefix('torch.')} on {self.device}>"

    @contextmanager
    def in_job(self) -> Iterator[None]:
        """Only in here does work on an image last from one batch to the next, since weights may change afterwards."""
        self._jobs, self._kept = self._jobs + 1, {}
        try:
            yield
        finally:
            self._jobs, self._kept = self._jobs - 1, {}

    def send(self, values: Any) -> Tensor:
        """Copy a tensor or list to the model's device without waiting for it, with floats in the model's type."""
        tensor, device = torch.as_tensor(values), self.device
        sent = tensor.to(device, non_blocking=device.type == "cuda")
        return sent.to(self.dtype) if sent.is_floating_point() else sent

    def _question_bytes(self) -> int:
        """A generous guess at the device memory that one question takes."""
        return 64 * 2**20

    @contextmanager
    def _running(self) -> Iterator[None]:
        in_training = [part for part in self.network.modules() if part.training]
        # Qwen-VL remembers the positions of its last input, and uses them for the next.
        remembering = [part for part in (self.core, self.core.base_model) if "rope_deltas" in vars(part)]
        positions = [part.rope_deltas for part in remembering]
        try:
            for part in in_training:
                part.training = False
            # A tensor that a layer caches in inference mode could not be used in training later.
            with torch.inference_mode(not self.stays), torch.no_grad():
                yield
        finally:
            for part in in_training:
                part.training = True
            for part, position in zip(remembering, positions, strict=True):
                part.rope_deltas = position

    def _shared(self, kind: str, keys: Sequence[Hashable], work: Callable[[list[int]], Sequence[Any]]) -> list[Any]:
        """A result for each key, from one call of `work` with the place of each distinct key that is new.

        The last result is kept, since the next batch may go on with the same image.
        """
        known = dict(self._kept.get(kind, {}))
        if places := {key: place for place, key in enumerate(keys) if key not in known}:
            known |= zip(places, work(list(places.values())), strict=True)
        if self._jobs and keys:
            self._kept[kind] = {keys[-1]: known[keys[-1]]}
        return [known[key] for key in keys]

    def _require_one_image(self, subject: str, count: int) -> None:
        if count != 1:
            raise InputError(
                f"{subject} has {counted(count, 'image')}, and {self.name} reads exactly one. "
                "Use a chat model, or data.select(data.rows['image_ids'].str.len() == 1)."
            )


class ShortAnswerer(HubModel, Staged):
    """A model that reads the bare question and exactly one image, and so takes a Batch."""

    def prepare(self, batch: Batch) -> Any:
        """The work that needs no device. Several threads may be in here at once."""
        raise NotImplementedError

    def forward(self, batch: Any) -> Prediction:
        """Takes a Batch, or what `prepare` made of it."""
        prepared = self.prepare(batch) if isinstance(batch, Batch) else batch
        with self._running():
            return self._answer(prepared)

    def _answer(self, prepared: Any) -> Prediction:
        raise NotImplementedError

    def _single_images(self, batch: Batch) -> list[Image]:
        """The distinct images, for a model that reads exactly one for each question."""
        for question_id, images in zip(batch.question_ids, batch.image_lists, strict=True):
            self._require_one_image(f"Question {question_id}", len(images))
        by_place = dict(zip(batch.image_places.tolist(), batch.image_lists, strict=True))
        return [by_place[place][0] for place in range(len(by_place))]

    def _tokenize_questions(self, questions: list[str], limit: int) -> list[list[int]]:
        """For an encoder with `limit` positions. Longer questions are cut, as in training, with a warning."""
        tokens = self.tokenizer(questions, truncation=True, max_length=limit + 1)["input_ids"]
        if all(len(row) <= limit for row in tokens):
            return tokens
        warnings.warn(
            f"The model reads {limit} tokens of a question; the ends of longer ones are left out", stacklevel=2
        )
        return self.tokenizer(questions, truncation=True, max_length=limit)["input_ids"]


class SharedTokenizer:
    """Stands in for a tokenizer, so that threads can share it and its settings stay as they were.

    A tokenizer stores how it was last asked to pad and cut, and fails if two threads ask at once.

    Attributes:
        side, filler: where and with which token to pad, whatever the tokenizer's own settings are.
    """

    _lock = threading.RLock()

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self.side, self.filler = tokenizer, "right", tokenizer.eos_token_id

    def __len__(self) -> int:
        return self._call(self._tokenizer.__len__)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(self._tokenizer, *arguments, **options | {"padding_side": self.side})

    def __getattr__(self, name: str) -> Any:
        if name == "_tokenizer" or name.startswith("__"):
            raise AttributeError(name)
        with self._lock:
            found = getattr(self._tokenizer, name)
        return partial(self._call, found) if callable(found) else found

    def _call(self, method: Any, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            backend = getattr(self._tokenizer, "backend_tokenizer", None)
            padding, truncation = (None, None) if backend is None else (backend.padding, backend.truncation)
            if borrows := bool(options.get("padding")) and self._tokenizer.pad_token is None:
                self._tokenizer.pad_token_id = self.filler
            try:
                return method(*arguments, **options)
            finally:
                if borrows:
                    self._tokenizer.pad_token = None
                if backend is not None and backend.padding != padding:
                    backend.enable_padding(**padding) if padding else backend.no_padding()
                if backend is not None and backend.truncation != truncation:
                    backend.enable_truncation(**truncation) if truncation else backend.no_truncation()


def generator_of(network: Any) -> Any:
    """Without the wrappers of `torch.compile` and of distributed training, which have no `generate` of their own."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return generator_of(network.module)
    return generator_of(network._orig_mod) if "_orig_mod" in network._modules else network


def core_of(network: Any) -> Any:
    inner = generator_of(network)
    return core_of(inner.get_base_model()) if hasattr(type(inner), "get_base_model") else inner


def adapts_inputs(network: Any) -> bool:
    """Whether a PEFT wrapper does more than change layers, as prompt tuning does, so that it cannot be bypassed."""
    return any(
        config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None) or config.peft_type == "XLORA"
        for config in getattr(generator_of(network), "peft_config", {}).values()
    )


def image_key(image: Image) -> Hashable:
    """Ids cannot be the key: data sets reuse them, and shuffling puts other pictures behind them."""
    return content_digest(image.tobytes()), image.size, image.mode


def require_numbers(confidence: Tensor, subjects: Sequence[str]) -> None:
    """Refuse answers decoded from NaN logits, which would otherwise be scored as ordinary wrong ones."""
    if broken := [subjects[row] for row in confidence.isnan().nonzero()[:, 0].tolist()]:
        raise InputError(
            f"The model's logits are NaN for {name_some(broken)}. If it runs in float16, try dtype float32 or bfloat16."
        )


def _adapter_state(network: Any) -> str | None:
    """The same weights give other replies once an adapter is switched, switched off or scaled."""
    layers = [part for part in network.modules() if hasattr(type(part), "adapter_layer_names")]
    if not (names := list(getattr(generator_of(network), "peft_config", ()))):
        return None
    states = [(part.active_adapters, part.disable_adapters, getattr(part, "scaling", None)) for part in layers]
    active = sorted({name for on, disabled, _ in states if not disabled for name in on}) if states else names
    return f"{', '.join(active) or 'disabled'} {_digest(states)}"


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _plain(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if name not in _INCIDENTAL and isinstance(value, dict | list | tuple | str | int | float)
    }


def _digest(value: Any) -> str:
    return content_digest(json.dumps(value, sort_keys=True, default=str).encode())[:12]
