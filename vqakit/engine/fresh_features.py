"""Features for images that have none stored: new ones, and those that a condition has changed."""

import json
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.engine.loop import device_for, evaluating
from vqakit.errors import InputError

if TYPE_CHECKING:
    import torch
    from PIL.Image import Image

    from vqakit.models.backbones import Backbone


class FreshFeatures:
    """Makes them with the backbone that made the model's. `spec` is that backbone, where its record is not enough."""

    def __init__(self, model: Any, data: Dataset, spec: Any = None) -> None:
        self._model, self._data, self._spec = model, data, spec
        self._stored = (data.plain or data).feature_store
        self._backbone: Backbone | None = None
        self._one_at_a_time = threading.Lock()

    def of(self, read_images: Callable[[], list["Image"]]) -> Any:
        import torch

        images, store = read_images(), self._stored
        if self._data.imageless and store is not None:
            like = store.read(store.row_of.index[:1].tolist())
            return np.zeros((len(images), *like.shape[1:]), dtype=like.dtype)
        own = getattr(self._model, "backbone", None)
        record = own if isinstance(own, dict) else store and store.backbone
        if not record:
            wanted = f"the images under {self._data.condition}" if self._data.condition else "a new image"
            raise InputError(
                "This model works on stored features, and it is not known which backbone made them, so it cannot "
                f"look at {wanted}. Train it on features from vk.extract."
            )
        device = device_for(self._model, None)
        with self._one_at_a_time:
            backbone = self._backbone = self._backbone or self._load(record, device)
            with evaluating(backbone.modules, device), torch.no_grad():
                features = backbone.run(images).cpu()
        if record is not own and store and store.transform:
            return np.stack([store.transform(row) for row in features.numpy()])
        return features

    def _load(self, record: dict[str, Any], device: "torch.device") -> "Backbone":
        from vqakit.models.backbones import load_recorded

        backbone = (
            _recorded(json.dumps(record), device) if self._spec is None else load_recorded(record, device, self._spec)
        )
        with evaluating(backbone.modules, device):
            if "witness" in record and not backbone.gives(record["witness"]):
                raise InputError(
                    f"This backbone gives other features than {record['name']}, which the model's were made with. "
                    "Pass that one as backbone=."
                )
        return backbone


@lru_cache(maxsize=1)
def _recorded(record: str, device: "torch.device") -> "Backbone":
    """Kept, since people ask several questions in a row and a backbone takes seconds to load."""
    import torch

    from vqakit.models.backbones import load_recorded

    with torch.inference_mode(False):
        return load_recorded(json.loads(record), device)
