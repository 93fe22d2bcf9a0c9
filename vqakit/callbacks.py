"""Validation inside the trainers of transformers and Lightning. Each library is imported only by its own callback."""

import functools
import inspect
import sys
from collections.abc import Collection, Sequence
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError, name_some
from vqakit.io.files import AnyPath
from vqakit.models.loading import load_model
from vqakit.runs.run import Run
from vqakit.training.history import History
from vqakit.training.lineage import Lineage

__all__ = ["LightningValidation", "TrainerValidation"]  # noqa: F822  (made on first use)

_MODEL_OPTIONS = (
    "prompt", "system", "max_new_tokens", "thinking", "one_tile", "processor_options", "generation_options",
)  # fmt: skip


class _StepValidation:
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

    @property
    def state_key(self) -> str:
        """The name under which a checkpoint holds the training's lineage. Two callbacks differ in their prefix."""
        return f"vqakit {self._prefix}"

    def state_dict(self) -> dict[str, Any]:
        return {} if self._history.lineage is None else asdict(self._history.lineage)

    def _begin(self, step: int, saved: dict[str, Any] | None) -> None:
        self._history.begin(step, Lineage(**saved) if saved else None)

    def _scalars(self, run: Run, taken: Collection[str]) -> dict[str, float]:
        found = run.scalars(self._by)
        scalars = {self._prefix + name: value for name, value in found.items()}
        if clashing := [name for name in scalars if name in taken]:
            raise InputError(
                f"The trainer already logs {name_some(clashing)}. Give {type(self).__name__} names of its own, "
                f"as with prefix='{self._prefix}vqa_'."
            )
        return scalars


def _is_split(weight: Any) -> bool:
    return any(hasattr(weight, mark) for mark in ("ds_id", "device_mesh", "_fsdp_flattened", "_is_flat_param"))


class _TrainerValidation(_StepValidation):
    """Validates whenever a transformers `Trainer` evaluates, and logs `run.scalars()` through it.

    So `metric_for_best_model="accuracy"` and early stopping can use the accuracy of generated answers.

    Args:
        processor: by default the trainer's `processing_class`.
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
        processor: Any = None,
        out: AnyPath | None = None,
        prefix: str = "eval_",
        by: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(data, processor, out, prefix, by, options)
        self._phase = "before"
        self._latest: tuple[int, dict[str, float]] | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._model(given)  # a mistake shows now, and not at the first evaluation
        self._begin(state.global_step, state.stateful_callbacks.get(self.state_key))
        # The trainer writes this into every checkpoint. Declaring ExportableState would let it make the callback anew.
        state.stateful_callbacks[self.state_key] = self.state_dict()
        self._phase, self._latest = "training", None
        # Early stopping reads the metrics in the same event in which they are added, so this must come first.
        handler = _calling_trainer().callback_handler
        handler.callbacks = [self, *(other for other in handler.callbacks if other is not self)]

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._phase = "after"
        self._history.close()

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **given: Any) -> None:
        step = state.global_step
        # A trainer with several evaluation sets comes here once for each.
        if self._phase != "training" or self._latest is None or self._latest[0] != step:
            trainer = _calling_trainer()
            with trainer.accelerator.autocast():
                if self._phase == "before" and args.eval_strategy != "no" and step == 0:
                    run = self._history.validate_before_training(self._model(given))
                else:
                    # Outside training the weights may be those of another step, such as the best.
                    run = self._history.validate(self._model(given), step, store=self._phase == "training")
            self._latest = step, self._scalars(run, metrics)
            trainer.log(dict(self._latest[1]))
        metrics.update(self._latest[1])

    def _model(self, given: dict[str, Any]) -> Any:
        processor = given["processing_class"] if self._processor is None else self._processor
        if processor is None and not self._takes_batches and hasattr(given["model"], "generate"):
            raise InputError("TrainerValidation needs the model's processor: pass processor=processor")
        return self._model_for(given["model"], processor)


def _calling_trainer() -> Any:
    """A callback is given no way to log, and no reference to its trainer, so that is taken from the call stack."""
    from transformers import Trainer

    frame = inspect.currentframe()
    while frame is not None and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise InputError("TrainerValidation works only inside a transformers Trainer: pass it in callbacks=[...]")
    return frame.f_locals["self"]


class _LightningValidation(_StepValidation):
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
        self._loaded: dict[str, Any] | None = None

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded = state_dict

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._model(module)  # a mistake shows now, and not at the first validation
        # Without a checkpoint, a trainer that fits again goes on from where it stopped.
        self._begin(trainer.global_step, self._loaded if trainer.ckpt_path else self.state_dict())
        self._loaded = None

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._history.close()

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self._history.close()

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
            run = self._history.validate(self._model(module), trainer.global_step, store=store)
        module.log_dict(self._scalars(run, taken), sync_dist=True, batch_size=1)

    def _model(self, module: Any) -> Any:
        if self._processor is None:
            return self._model_for(module, None)
        inner = (part for part in module.modules() if hasattr(getattr(part, "config", None), "model_type"))
        if (network := next(inner, None)) is None:
            raise InputError(f"processor= is for a transformers model, and {type(module).__name__} holds none")
        return self._model_for(network, self._processor)


@functools.cache
def __getattr__(name: str) -> Any:
    """A trainer takes only subclasses of its library's own callback, so the classes are made when they are wanted."""
    if name not in __all__:
        raise AttributeError(f"vqakit.callbacks has {' and '.join(__all__)}, and no {name}")
    # Lightning comes under two names, each with a class of its own.
    own, libraries, parent = {
        "TrainerValidation": (_TrainerValidation, ["transformers"], "TrainerCallback"),
        "LightningValidation": (_LightningValidation, ["lightning", "pytorch_lightning"], "Callback"),
    }[name]
    found = [each for each in libraries if each in sys.modules] or list(filter(find_spec, libraries))
    if not found:
        raise InputError(f"{name} needs {libraries[0]}. Run: pip install {libraries[0]}")
    parents = [getattr(import_module(each), parent) for each in found]
    return type(name, (own, *parents), {"__doc__": own.__doc__, "__module__": __name__})


def __dir__() -> list[str]:
    return __all__
