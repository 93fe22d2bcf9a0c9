"""Run a chat model's image encoder apart from its language model, so that questions can share the result."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

PIXELS = "pixel_values"
# The rest of an encoder's usual output is a by-product that the language model does not read.
KNOWN_FIELDS = {"pooler_output", "deepstack_features", "last_hidden_state", "hidden_states", "attentions"}


class PreparedOnce:
    """Stands in for an image processor, and gives its last result again while `key` stays the same."""

    def __init__(self, image_processor: Any) -> None:
        self._processor = image_processor
        self.key: object = None
        self._last: tuple[object, Any] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._processor, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self._last is None or self._last[0] != self.key:
            self._last = self.key, self._processor(*arguments, **options)
        return copy.copy(self._last[1])  # since processors take entries out of it


@dataclass(frozen=True)
class ImageEncoding:
    """What the language model reads of one image: features for its input, and for some models for later layers too."""

    output_class: type
    features: Tensor | Sequence[Tensor]
    layers: Sequence[Sequence[Tensor]]


def encode_separately(network: Any, inputs: Mapping[str, Tensor]) -> ImageEncoding | None:
    """Encode the processor's output for one message. None means that this architecture has to be given the pixels."""
    encoder = getattr(network.base_model, "get_image_features", None)
    takes_encodings = "mm_encoder_outputs" in inspect.signature(network.forward).parameters
    if encoder is None or not takes_encodings or PIXELS not in inputs:
        return None
    arguments = {name: inputs[name] for name in inspect.signature(encoder).parameters if name in inputs}
    output = encoder(**arguments, return_dict=True)
    layers = output.get("deepstack_features", [])
    if output.keys() - KNOWN_FIELDS or not all(isinstance(part, Tensor) for layer in layers for part in layer):
        return None
    return ImageEncoding(type(output), output.pooler_output, layers)


def with_encodings(inputs: Mapping[str, Tensor], encodings: Sequence[ImageEncoding]) -> dict[str, Any]:
    """Replace the pixels in a model's inputs by the encoding of each row's image."""
    fields: dict[str, Any] = {"pooler_output": _join([encoding.features for encoding in encodings])}
    if encodings[0].layers:
        layers = zip(*(encoding.layers for encoding in encodings), strict=True)
        fields["deepstack_features"] = [_join(layer) for layer in layers]
    others = {name: value for name, value in inputs.items() if name != PIXELS}
    return others | {"mm_encoder_outputs": {"image": encodings[0].output_class(**fields)}}


def _join(parts: Sequence[Any]) -> Tensor | list[Tensor]:
    return torch.cat(list(parts)) if isinstance(parts[0], Tensor) else [piece for part in parts for piece in part]
