"""`vk.callbacks.LightningValidation`."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from vqakit.callbacks.validation import StepValidation
from vqakit.data.dataset import Dataset
from vqakit.errors import InputError
from vqakit.io.files import AnyPath


def _callback_classes() -> list[type]:
    """Lightning comes under two names, and each accepts only its own class of callback."""
    names = [name for name in ("lightning", "pytorch_lightning") if find_spec(name)]
    if not names:
        raise InputError("LightningValidation needs Lightning. Run: pip install lightning")
    return [import_module(name).Callback for name in [name for name in names if name in sys.modules] or names]


class LightningValidation(StepValidation, *_callback_classes()):  # type: ignore[misc]
    """Validates whenever a Lightning `Trainer` does, or else after each epoch, and logs `run.scalars()` through it.

    So `ModelCheckpoint(monitor="val_accuracy", mode="max")` and `EarlyStopping` can use them.

    Args:
        inputs: the Batch fields that the LightningModule's `forward` takes, as for `vk.validate`.
        processor: validate the transformers or PEFT model inside the LightningModule, with this processor.
        out: a folder that gets a run for each step, for `vk.checkpoints`.
        prefix: comes before each scalar's name.
        by: as for `run.scalars`.
        options: those of `vk.validate`, and those of `vk.load_model` for a model in memory, such as `prompt`.
            `overwrite=True` moves the steps of an earlier training into a hidden folder inside `out`.
    """

    def __init__(
        self,
        data: Dataset,
        *,
        inputs: str | Sequence[str] | None = None,
        processor: Any = None,
        out: AnyPath | None = None,
        prefix: str = "val_",
        by: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(data, processor, out, prefix, by, options | {"inputs": inputs})

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._model(module)  # a mistake shows now, and not at the first validation
        self._history.begin(trainer.global_step)

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        if not trainer.sanity_checking:
            self._log(trainer, module)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        if not trainer.enable_validation:
            self._log(trainer, module)

    def _log(self, trainer: Any, module: Any) -> None:
        # After the first time, the trainer's metrics hold this callback's own names.
        taken = trainer.callback_metrics if self.run is None else ()
        # Outside training the weights may be those of another step, such as the best.
        store = trainer.state.fn == "fit"
        with trainer.precision_plugin.forward_context():
            scalars = self._scalars(self._model(module), trainer.global_step, taken, store=store)
        module.log_dict(scalars, sync_dist=True, batch_size=1)

    def _model(self, module: Any) -> Any:
        if self._processor is None:
            return self._model_for(module, None)
        inner = (part for part in module.modules() if hasattr(getattr(part, "config", None), "model_type"))
        if (network := next(inner, None)) is None:
            raise InputError(f"processor= is for a transformers model, and {type(module).__name__} holds none")
        return self._model_for(network, self._processor)
