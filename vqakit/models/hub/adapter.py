"""What all hub models share: their description, and encoding each image once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import torch
from PIL.Image import Image
from torch import Tensor, nn

from vqakit.errors import InputError, counted
from vqakit.io.stamps import content_digest
from vqakit.models.batch import Batch
from vqakit.models.hub.source import Source


class Adapter(nn.Module):
    """A transformers network and its processor, as a module that maps a Batch to a Prediction.

    Attributes:
        network, processor: the objects that transformers loaded.
        batch_size: the default for validation.
    """

    batch_size: int
    prompt: str | None = None

    def __init__(self, source: Source, network: Any, processor: Any) -> None:
        super().__init__()
        self.network: Any = network
        self.processor = processor
        self.name = source.name
        self.revision = source.revision
        self._last_image: tuple[object, Any] | None = None
        self.register_load_state_dict_post_hook(Adapter._forget_image)

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def dtype(self) -> torch.dtype:
        return self.network.dtype

    @property
    def details(self) -> dict[str, str | None]:
        """What decides the answers, apart from the weights."""
        dtype = str(self.dtype).removeprefix("torch.")
        return {"name": self.name, "revision": self.revision, "prompt": self.prompt, "dtype": dtype}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} model {self.name}, {self.details['dtype']} on {self.device}>"

    def train(self, mode: bool = True) -> Self:
        self._forget_image()  # a change of mode is the usual sign that the weights have changed, or soon will
        return super().train(mode)

    def encode_image(self, image: Image) -> Any:
        """Do the work that does not depend on the question."""
        raise NotImplementedError

    def encodings(self, batch: Batch) -> Iterator[Any]:
        """Yield the encoding of each distinct image."""
        for question_id, image_ids in zip(batch.question_ids, batch.rows.get("image_ids", ()), strict=False):
            if len(image_ids) != 1:
                raise InputError(
                    f"Question {question_id} has {counted(len(image_ids), 'image')}, and {self.name} reads "
                    "exactly one. Use a chat model, or data.select(data.rows['image_ids'].str.len() == 1)."
                )
        for image in batch.distinct_images:
            yield self.shared(self.key_of([image]), partial(self.encode_image, image))

    def key_of(self, images: Sequence[Image]) -> object:
        """Ids cannot be the key: data sets reuse them, and shuffling puts other pictures behind them."""
        contents = [(content_digest(image.tobytes()), image.size, image.mode) for image in images]
        return contents, self.device, self.dtype, images and repr(vars(self.processor.image_processor))

    def shared(self, key: object, work: Callable[[], Any]) -> Any:
        """Do the work, unless the last had the same key. The next batch may go on with the same image."""
        last = self._last_image
        if last is None or last[0] != key:
            last = self._last_image = (key, work())
        return last[1]

    def send(self, values: Any) -> Tensor:
        """Copy a tensor or list to the model's device without waiting for it, with floats in the model's type."""
        tensor = torch.as_tensor(values)
        dtype = self.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.to(self.device, dtype, non_blocking=self.device.type == "cuda")

    def _forget_image(self, *_: object) -> None:
        self._last_image = None
