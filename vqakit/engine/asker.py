"""Putting questions to one model. It knows nothing of folders, or of how the replies will be graded."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.engine import media_marks
from vqakit.engine.batching import Batcher, batch_caller
from vqakit.engine.interpret import KEEPABLE, Interpreter, as_prediction
from vqakit.engine.loop import device_if_needed, evaluating, infer_batches
from vqakit.errors import InputError, require_choice
from vqakit.models.batch import Batch, Model
from vqakit.models.identity import modules_of
from vqakit.models.served.model import ServedModel
from vqakit.models.served.window import sliding_window
from vqakit.runs.store.replies import Answered
from vqakit.scoring.references import References

if TYPE_CHECKING:
    from vqakit.models.devices import AnyDevice

Plan = list[tuple[int, np.ndarray]]


class Asker:
    def __init__(
        self,
        model: Model,
        data: Dataset,
        references: References,
        *,
        inputs: str | Sequence[str] | None,
        keep: str | Sequence[str],
        device: AnyDevice,
    ) -> None:
        self.model, self.inputs, self.device = model, inputs, device_if_needed(model, device)
        self.keep = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
        for name in self.keep:
            require_choice("Each of keep", name, KEEPABLE)
        self._call = batch_caller(model, inputs)
        self.batcher = Batcher(model, data, references, self.device)
        self.interpreter = Interpreter(self.batcher.answers, self.keep)

    def ask(self, plan: Plan, keep: Callable[[Answered], None], *, digests: bool) -> Generator[Answered, None, None]:
        """Pass the replies to `keep` as they come, and yield them. `digests` records the content of the media too."""
        if not plan:
            return
        asked = np.concatenate([positions for _, positions in plan])
        place_of = np.empty(len(self.batcher.order), dtype=np.int64)
        place_of[asked] = np.arange(len(asked))
        stamps = media_marks.stamps(self.batcher, asked)

        def marked(answered: Answered) -> Answered:
            answered.columns |= {name: marks[place_of[answered.positions]] for name, marks in stamps.items()}
            answered.columns |= media_marks.digests(self.batcher, answered.positions) if digests else {}
            return answered

        if isinstance(self.model, ServedModel):
            yield from self._ask_server(self.model, plan, marked, keep)
            return
        with closing(self.replies(plan)) as replies:
            for answered in map(marked, replies):
                keep(answered)
                yield answered

    def replies(self, plan: Plan) -> Generator[Answered, None, None]:
        """Batch by batch."""
        modules = modules_of(self.model)
        with evaluating(modules, self.device), closing(self.batcher.batches(each for _, each in plan)) as batches:
            # With `max_norm`, an embedding changes its own weights.
            parts = [part for module in modules for part in module.modules() if not getattr(part, "max_norm", None)]
            weights = [weight for part in parts for weight in part.parameters(recurse=False)]
            versions = _versions(weights)

            def step(number: int, item: tuple[np.ndarray, Batch]) -> Answered:
                answered = self._interpret(number, *item, self._call(item[1]))
                if any(now != was for now, was in zip(_versions(weights), versions, strict=True) if was is not None):
                    raise InputError("the model's weights changed while it was being validated, so the job stopped")
                return answered

            yield from infer_batches(step, ((number, (each, next(batches))) for number, each in plan))

    def _ask_server(
        self, model: ServedModel, plan: Plan, marked: Callable[[Answered], Answered], keep: Callable[[Answered], None]
    ) -> Generator[Answered, None, None]:
        """One question at a time, so that no request waits for the slowest of its batch."""
        stopping = threading.Event()

        def request(item: tuple[int, np.ndarray]) -> Answered:
            batch = self.batcher.batch(item[1])
            return marked(self._interpret(*item, batch, model.answer(batch, stopping)))

        model.begin()
        singles = ((number, one) for number, positions in plan for one in positions[:, None])
        yield from sliding_window(request, singles, model.concurrency, keep, stopping)

    def _interpret(self, number: int, positions: np.ndarray, batch: Batch, output: Any) -> Answered:
        return Answered(number, positions, *self.interpreter(as_prediction(output), batch, number))


def _versions(weights: list[Any]) -> list[int | None]:
    """torch counts the changes made in place. Lazy weights and those made in inference mode have no count."""
    return [None if hasattr(weight, "materialize") or weight.is_inference() else weight._version for weight in weights]
