"""The forward stage: putting questions to one model. It knows nothing of folders, or of how replies are graded."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.engine.batching import Batcher, batch_caller, input_names
from vqakit.engine.interpret import KEEPABLE, Interpreter, as_prediction
from vqakit.engine.loop import call_model, device_if_needed, evaluating, inference_mode, map_tensors, naming_failures
from vqakit.engine.stages import default_workers, run_stages
from vqakit.errors import InputError, require_choice, require_positive
from vqakit.models.batch import Batch, Model, Staged, as_tensor_on
from vqakit.models.identity import modules_of, name_of
from vqakit.models.served.model import ServedModel
from vqakit.models.served.window import sliding_window
from vqakit.runs.store.replies import Answered
from vqakit.scoring.references import References

if TYPE_CHECKING:
    from vqakit.models.devices import AnyDevice

# The number of each batch, and the positions of its questions in the data set.
Plan = list[tuple[int, np.ndarray]]

# Workers read these once the model has asked for them. `features` is left out, as a copy for each question.
_READ_AHEAD = {"distinct_features", "distinct_region_mask", "distinct_images", "image_lists", "rows", "prompts"}
_BATCHES_SORTED_TOGETHER = 32
_FEATURE_READERS = 2


@dataclass(frozen=True, kw_only=True)
class Asking:
    """How to call a model. See `vk.validate`."""

    inputs: str | Sequence[str] | None = None
    prepare: Callable[[Batch], Any] | None = None
    workers: int | None = None
    keep: str | Sequence[str] = ()
    device: AnyDevice = None
    backbone: Any = None
    seed: int | None = None
    step: int | None = None


class Forward:
    def __init__(self, model: Model, data: Dataset, references: References, how: Asking) -> None:
        self.model, self.how, self.device = model, how, device_if_needed(model, how.device)
        self.keep = list(dict.fromkeys([how.keep] if isinstance(how.keep, str) else how.keep))
        for name in self.keep:
            require_choice("Each of keep", name, KEEPABLE)
        if how.workers not in (None, 0):
            require_positive("workers", how.workers)
        if how.prepare is not None and (how.inputs or isinstance(model, ServedModel) or not callable(how.prepare)):
            raise InputError("prepare must be a function of a Batch, and goes with neither inputs= nor a served model")
        if hasattr(model, "main_input_name") and not (how.inputs or how.prepare):
            raise InputError(
                "A transformers model needs its processor. Pass vk.load_model(model, processor=processor)."
            )
        self._call, self._used = batch_caller(model, how.inputs), set(input_names(how.inputs))
        self._own_prepare = model.prepare if isinstance(model, Staged) and not how.inputs else None
        # Whoever prepares works on the CPU, and only the result is sent to the device.
        on = None if how.prepare or self._own_prepare else self.device
        self.batcher = Batcher(model, data, references, on, seed=how.seed, backbone=how.backbone)
        self.interpreter = Interpreter(self.batcher.answers, self.keep)

    def ask(
        self,
        plan: Plan,
        keep: Callable[[Answered], None],
        *,
        digests: bool = False,
        stop: threading.Event | None = None,
    ) -> Generator[Answered, None, None]:
        """Pass the replies to `keep` as they come, and yield them. `digests` records the content of the media too."""
        if not plan:
            return
        batcher, asked = self.batcher, np.concatenate([positions for _, positions in plan])
        place_of = np.empty(len(batcher.order), dtype=np.int64)
        place_of[asked] = np.arange(len(asked))
        stamps, number_of = batcher.marks(asked, "stamp"), np.empty_like(place_of)

        def marks(positions: np.ndarray) -> dict[str, np.ndarray]:
            found = {name: values[place_of[positions]] for name, values in stamps.items()}
            return found | batcher.marks(positions, "digest") if digests else found

        def batches() -> Iterator[np.ndarray]:
            for number, positions in self._ordered(plan):
                number_of[positions] = number
                yield positions

        if isinstance(model := self.model, ServedModel):
            stopping = threading.Event()

            def request(single: tuple[np.ndarray, str]) -> Answered:
                one, prompt = single
                batch = batcher.batch(one)
                batch.prompts = [prompt]  # a whole batch's prompts take hardly longer to make than one
                return self._answered(number_of[one[0]], one, batch, model.answer(batch, stopping), marks(one))

            # One question at a time, so that no request waits for the slowest of its batch.
            singles = (pair for each in batches() for pair in zip(each[:, None], batcher.prompts(each), strict=True))
            yield from sliding_window(request, singles, model.concurrency, keep, stopping, stop)
            return
        modules = modules_of(model)
        with evaluating(modules, self.device), job_of(model):
            require_same_weights = _watching_weights(modules)

            def forward(positions: np.ndarray, prepared: tuple[Batch, Any, dict[str, np.ndarray]]) -> Answered:
                (batch, given, marked), number = prepared, number_of[positions[0]]
                with naming_failures(number), inference_mode(training=self.how.step is not None):
                    answered = self._answered(number, positions, batch, self._output(batch, given), marked)
                    require_same_weights()
                return answered

            def name(position: int) -> str:
                return f"question {batcher.question_ids[position]}"

            stages = run_stages(batches(), partial(self._prepared, marks), forward, self._workers(), name)
            with closing(stages):
                for _, answered in stages:
                    keep(answered)
                    yield answered

    def check_sees_images(self, stop: threading.Event) -> None:
        """A server whose model reads only text may drop the images without a word."""
        if isinstance(self.model, ServedModel):
            order = self.batcher.order
            if pictured := [at for at, ids in zip(order, self.batcher.image_id_lists(order), strict=True) if ids]:
                self.model.check_sees_images(self.batcher.batch(np.array(pictured[:1])), stop)

    def _ordered(self, plan: Plan) -> Iterator[tuple[int, np.ndarray]]:
        """Sorting within a window asks the questions of the plan, and reads only the next images' sizes."""
        if not (isinstance(self.model, Staged) and self.model.orders_by_size):
            yield from plan
            return
        for start in range(0, len(plan), _BATCHES_SORTED_TOGETHER):
            numbers, parts = zip(*plan[start : start + _BATCHES_SORTED_TOGETHER], strict=True)
            ordered = self.batcher.by_size(np.concatenate(parts))
            yield from zip(numbers, np.split(ordered, np.cumsum(list(map(len, parts)))[:-1]), strict=True)

    def _workers(self) -> int:
        if self.how.workers is not None:
            return self.how.workers
        # Stored features need no decoding, so their readers leave the model a core. Each holds a large batch.
        only_reads = self.batcher.data.feature_store is not None and not (self.how.prepare or self._own_prepare)
        return min(max(default_workers() - 1, 1), _FEATURE_READERS) if only_reads else default_workers()

    def _prepared(self, marks: Callable[[np.ndarray], Any], positions: np.ndarray) -> tuple[Batch, Any, Any]:
        """This runs in a worker."""
        batch, given = self.batcher.batch(positions), None
        for name in self._used & _READ_AHEAD:
            getattr(batch, name)
        if self.how.prepare is not None:
            with inference_mode(training=True):
                given = self.how.prepare(batch)
            if self.device is not None and self.device.type == "cuda":
                given = map_tensors(partial(as_tensor_on, target=self.device), given)
        elif self._own_prepare is not None:
            given = self._own_prepare(batch)
        return batch, given, marks(positions)

    def _output(self, batch: Batch, given: Any) -> Any:
        if self.how.prepare is None:
            return self._call(batch) if self._own_prepare is None else self.model(given)
        if self.device is not None and self.device.type != "cuda":
            given = map_tensors(partial(as_tensor_on, target=self.device), given)
        args, keywords = ((), given) if isinstance(given, Mapping) else ((given,), {})
        return call_model(self.model, args, keywords, "It is called with what prepare returns, and a dict as keywords.")

    def _answered(self, number: int, positions: np.ndarray, batch: Batch, output: Any, marks: Any) -> Answered:
        columns, outputs = self.interpreter(as_prediction(output), batch, number)
        self._used = self._used | vars(batch).keys()
        if "prompts" in vars(batch):
            columns["prompt"] = np.array(batch.prompts, dtype=object)
        data = self.batcher.data
        for condition in data.conditions:
            if condition.shown_in and condition.shown_in.isdisjoint(vars(batch)):
                fields = " or ".join(f"batch.{name}" for name in sorted(condition.shown_in))
                raise InputError(f"{condition.name} does not reach {name_of(self.model)}, which never reads {fields}.")
        return Answered(int(number), positions, columns | marks, outputs)


def job_of(model: Any) -> AbstractContextManager[Any]:
    return model.job() if isinstance(model, Staged) else nullcontext()


def _watching_weights(modules: Sequence[Any]) -> Callable[[], None]:
    """torch counts the changes made in place. Lazy weights, and those made in inference mode, have no count."""
    # With `max_norm`, an embedding changes its own weights.
    parts = [part for module in modules for part in module.modules() if not getattr(part, "max_norm", None)]
    weights = [weight for part in parts for weight in part.parameters(recurse=False)]
    watched = [(each, each._version) for each in weights if not (hasattr(each, "materialize") or each.is_inference())]

    def require_same() -> None:
        if any(weight._version != version for weight, version in watched):
            raise InputError("the model's weights changed while it was being validated, so the job stopped")

    return require_same
