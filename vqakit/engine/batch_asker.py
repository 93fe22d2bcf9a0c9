"""Asking a model of a Batch: workers prepare batches ahead of the one thread that calls it."""

import math
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.transcript import write_transcript
from vqakit.data.variation import SHOW_IMAGES, SHOW_PAIRING
from vqakit.engine.asker import Asker, Keep, Plan
from vqakit.engine.batching import Batcher, batch_caller
from vqakit.engine.digests import (
    COLUMNS,
    FEATURES,
    IMAGES,
    LABEL,
    LIMIT,
    MESSAGES,
    PROMPT,
    SEED,
    TOKENS,
    RequestDigests,
)
from vqakit.engine.interpret import Interpreter, as_prediction
from vqakit.engine.loop import call_model, device_if_needed, inference_mode, map_tensors, naming_failures
from vqakit.engine.options import Asking, input_names
from vqakit.errors import InputError
from vqakit.models.batch import Batch, Model, Staged, as_tensor_on
from vqakit.models.stages import BYTES_A_PIXEL, default_workers, run_stages
from vqakit.runs.store.digests import DIGEST, text_digests
from vqakit.runs.store.replies import TOP_LABELS, Answered
from vqakit.scoring.references import References

# Workers read these once the model has asked for them. `features` is left out, as a copy for each question.
_READ_AHEAD = frozenset(
    {"distinct_features", "distinct_region_mask", "distinct_images", "image_lists", "rows", "prompts"}
)
_OF_FEATURES = frozenset({"features", "distinct_features", "region_mask", "distinct_region_mask"})
# The parts of the digest that a reply gets if the model has read any of these fields.
_PARTS_OF_FIELDS = {
    TOKENS: {"tokens", "lengths"},
    COLUMNS: {"rows"},
    LABEL: {"labels", "label_texts"},
    MESSAGES: {"requests"},
    LIMIT: {"requests", "prompts", "reply_tokens"},
}
_FEATURE_READERS = 2


@dataclass(frozen=True)
class _Prepared:
    """`given` is what `prepare` made of the batch, and `media` are the digests of what it shows."""

    batch: Batch
    given: Any
    media: dict[str, np.ndarray]


class BatchAsker(Asker):
    takes_requests = False

    def __init__(self, model: Model, data: Dataset, references: References, how: Asking) -> None:
        device = device_if_needed(model, how.device)
        if hasattr(model, "main_input_name") and not (how.inputs or how.prepare):
            raise InputError(
                "A transformers model needs its processor. Pass vk.load_model(model, processor=processor)."
            )
        self._call = batch_caller(model, how.inputs)
        self._own_prepare = model.prepare if isinstance(model, Staged) and not how.inputs else None
        self._prepares = how.prepare is not None or self._own_prepare is not None
        # Whoever prepares works on the CPU, and only the result is sent to the device.
        batch_device = None if self._prepares else device
        self._batcher = Batcher(model, data, references, batch_device, seed=how.seed, backbone=how.backbone)
        source = self._batcher.source
        super().__init__(model, source.maker, self._batcher.grouping, how)
        self.chat = bool(getattr(model, "writes_replies", False))
        self.answers = self._batcher.answers
        self.fields_read = frozenset(input_names(how.inputs))
        self.digests = RequestDigests(source.maker, self._stores_in_reach(), source.label_texts, source.encoded)
        self._interpreter = Interpreter(self.answers, how.kept_names, how.keep_if_given)

    def ask(
        self, plan: Plan, keep: Keep, *, resumable: bool = False, stop: threading.Event | None = None
    ) -> Generator[Answered, None, None]:
        if not plan:
            return
        asked = np.concatenate([positions for _, positions in plan])
        if IMAGES in self.digests.media and (resumable or self.maker.data.feature_store is None):
            self._expect_images(asked)
        record_media = self.digests.media_recorder(asked, content=resumable)
        number_of = np.empty(len(self.maker.rows), dtype=np.int64)

        def batches() -> Iterator[np.ndarray]:
            for number, positions in self._in_order(plan):
                number_of[positions] = number
                yield positions

        with self._evaluating() as require_same_weights:

            def forward(positions: np.ndarray, prepared: _Prepared) -> Answered:
                number = int(number_of[positions[0]])
                with naming_failures(number), inference_mode(training=self.how.step is not None):
                    answered = self._answered(number, prepared)
                    require_same_weights()
                return answered

            stages = run_stages(
                batches(),
                partial(self._prepared, record_media),
                forward,
                self._workers(),
                lambda position: f"question {self.maker.question_ids[position]}",
                weigh=self._weigh,
                read_ahead=self.how.read_ahead,
            )
            with closing(stages):
                for _, answered in stages:
                    keep(answered)
                    yield answered

    def _stores_in_reach(self) -> list[str]:
        """With a whole Batch a function can reach them all, if only by opening their files itself."""
        named = set(input_names(self.how.inputs))
        if not named or named & (SHOW_PAIRING | {"requests", "question_ids"}) - _OF_FEATURES:
            return [IMAGES, FEATURES]
        if not named & _OF_FEATURES:
            return []
        return [IMAGES, FEATURES] if self.maker.data.feature_store is None else [FEATURES]

    def _workers(self) -> int:
        if self.how.workers is not None:
            return self.how.workers
        if not self.digests.media and not self._prepares:  # handing over a batch would cost more than making it
            return 0
        # Stored features need no decoding, so their readers leave the model a core. Each holds a large batch.
        only_reads = self.maker.data.feature_store is not None and not self._prepares
        return min(max(default_workers() - 1, 1), _FEATURE_READERS) if only_reads else default_workers()

    def _weigh(self, positions: np.ndarray) -> float:
        """Until the model has shown what it reads, it is taken to read the features if there are any."""
        store, read = self.maker.data.feature_store, self.fields_read
        weight = 0.0
        if store is not None and (read & _OF_FEATURES or not read):
            images = len(pd.unique(self.grouping.image_of[positions]))
            weight += images * math.prod(store.stored_shape) * np.dtype(np.float32).itemsize
        of_pixels = (SHOW_IMAGES | {"requests"}) - (frozenset() if store is None else _OF_FEATURES)
        if read & of_pixels or (not read and store is None):
            weight += BYTES_A_PIXEL * sum(self.maker.pixels(positions).values())
        return weight

    def _prepared(self, record_media: Callable[[np.ndarray], Any], positions: np.ndarray) -> _Prepared:
        """This runs in a worker."""
        media = record_media(positions)
        batch = self._batcher.batch(positions)
        batch.load(self.fields_read & _READ_AHEAD)
        given = None
        if self.how.prepare is not None:
            with inference_mode(training=True):
                given = self.how.prepare(batch)
            if self.device is not None and self.device.type == "cuda":
                given = map_tensors(partial(as_tensor_on, target=self.device), given)
        elif self._own_prepare is not None:
            given = self._own_prepare(batch)
        return _Prepared(batch, given, media)

    def _output(self, prepared: _Prepared) -> Any:
        given = prepared.given
        if self.how.prepare is None:
            return self._call(prepared.batch) if self._own_prepare is None else self.model(given)
        if self.device is not None and self.device.type != "cuda":
            given = map_tensors(partial(as_tensor_on, target=self.device), given)
        args, keywords = ((), given) if isinstance(given, Mapping) else ((given,), {})
        return call_model(self.model, args, keywords, "It is called with what prepare returns, and a dict as keywords.")

    def _answered(self, number: int, prepared: _Prepared) -> Answered:
        batch = prepared.batch
        prediction = as_prediction(self._output(prepared))
        columns, outputs = self._interpreter.read(prediction, batch, number, self.probabilities)
        self.probabilities = self._interpreter.probabilities
        read = frozenset(batch.fields_read)
        self.fields_read |= read

        parts = {SEED} | {part for part, fields in _PARTS_OF_FIELDS.items() if read & fields}
        if TOP_LABELS in outputs:  # the cost of logits is that of the label
            parts.add(LABEL)
        columns |= self.digests.columns(parts, batch.positions)
        if "prompts" in read:
            columns["prompt"] = np.array(batch.prompts, dtype=object)
            columns[DIGEST + PROMPT] = text_digests(batch.prompts)
        if "requests" in read:
            columns["prompt"] = [request.prompt for request in batch.requests]
            columns["transcript"] = [write_transcript(request.made_turns) for request in batch.requests]
        return Answered(number, batch.positions, columns | prepared.media, outputs)
