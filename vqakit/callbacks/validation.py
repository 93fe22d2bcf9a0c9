"""What the two callbacks share."""

from collections.abc import Collection
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError, name_some
from vqakit.io.files import AnyPath
from vqakit.models.loading import load_model
from vqakit.runs.run import Run
from vqakit.training.history import History

_MODEL_OPTIONS = (
    "prompt", "system", "max_new_tokens", "thinking", "one_tile", "processor_options", "generation_options",
)  # fmt: skip


class StepValidation:
    def __init__(
        self, data: Dataset, processor: Any, out: AnyPath | None, prefix: str, by: Any, options: dict[str, Any]
    ) -> None:
        self._settings = {name: options.pop(name) for name in _MODEL_OPTIONS if name in options}
        self._history = History(data, out, **options)
        self._processor, self._prefix, self._by = processor, prefix, by
        self._takes_batches = any(options.get(name) for name in ("inputs", "prepare"))

    @property
    def run(self) -> Run | None:
        """The latest validation."""
        return self._history.run

    def _model_for(self, network: Any, processor: Any) -> Any:
        # Ranks ask unlike questions, so a network that fetches its weights from the others would wait for ever.
        if any(_is_split(weight) for weight in network.parameters()):
            raise InputError(
                f"{type(self).__name__} needs the whole model on each rank, and FSDP or DeepSpeed has split this one. "
                "Validate its saved checkpoints instead, with vk.validate(model, data, step=n, out=...)."
            )
        if processor is not None and not self._takes_batches:
            return load_model(network, processor=processor, **self._settings)
        if self._settings:
            raise InputError(f"{name_some(self._settings)} is for a transformers model; pass its processor= too")
        return network

    def _scalars(self, model: Any, step: int, taken: Collection[str], *, store: bool) -> dict[str, float]:
        found = self._history.validate(model, step, store=store).scalars(self._by)
        scalars = {self._prefix + name: value for name, value in found.items()}
        if clashing := [name for name in scalars if name in taken]:
            raise InputError(
                f"The trainer already logs {name_some(clashing)}. Give {type(self).__name__} names of its own, "
                f"as with prefix='{self._prefix}vqa_'."
            )
        return scalars


def _is_split(weight: Any) -> bool:
    return any(hasattr(weight, mark) for mark in ("ds_id", "device_mesh", "_fsdp_flattened", "_is_flat_param"))
