"""`vk.callbacks.TrainerValidation`."""

import inspect
from typing import Any

from vqakit.callbacks.validation import StepValidation
from vqakit.data.dataset import Dataset
from vqakit.errors import InputError
from vqakit.io.files import AnyPath

try:
    from transformers import Trainer, TrainerCallback
except ImportError as error:
    raise InputError(
        f'TrainerValidation needs transformers ({error}). In a clone, run: pip install ".[hub]"'
    ) from error


class TrainerValidation(StepValidation, TrainerCallback):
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
        self._history.begin(state.global_step)
        self._phase, self._latest = "training", None
        # Early stopping reads the metrics in the same event in which they are added, so this must come first.
        handler = _calling_trainer().callback_handler
        handler.callbacks = [self, *(other for other in handler.callbacks if other is not self)]

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._phase = "after"

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **given: Any) -> None:
        step = state.global_step
        # A trainer with several evaluation sets comes here once for each.
        if self._phase != "training" or self._latest is None or self._latest[0] != step:
            # Outside training the weights may be those of another step, such as the best.
            store = self._phase == "training" or (self._phase == "before" and args.eval_strategy != "no")
            self._latest = step, self._scalars(self._model(given), step, metrics, store=store)
            _calling_trainer().log(dict(self._latest[1]))
        metrics.update(self._latest[1])

    def _model(self, given: dict[str, Any]) -> Any:
        processor = given["processing_class"] if self._processor is None else self._processor
        if processor is None and not self._takes_batches and hasattr(given["model"], "generate"):
            raise InputError("TrainerValidation needs the model's processor: pass processor=processor")
        return self._model_for(given["model"], processor)


def _calling_trainer() -> Any:
    """A callback is given no way to log, and no reference to its trainer, so that is taken from the call stack."""
    frame = inspect.currentframe()
    while frame is not None and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise InputError("TrainerValidation works only inside a transformers Trainer: pass it in callbacks=[...]")
    return frame.f_locals["self"]
