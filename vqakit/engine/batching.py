"""Cutting a Dataset into Batches, in a model's own vocabularies."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from vqakit.data.dataset import Dataset
from vqakit.data.vocabulary import UNKNOWN_WORD, encode_answers, encode_questions
from vqakit.engine.loop import call_model
from vqakit.errors import InputError, require_choice
from vqakit.models.batch import Batch
from vqakit.models.identity import answers_of, name_of, words_of
from vqakit.scoring.references import References

FIELDS = (
    "question_ids", "questions", "tokens", "lengths", "labels", "label_texts", "features", "images",
    "distinct_features", "distinct_images", "image_index", "image_ids",
)  # fmt: skip
_INPUTS_ADVICE = "Name the Batch fields that it takes, in order, such as inputs=('features', 'tokens', 'lengths')."


class Batcher:
    """Makes the Batch for any positions in a data set.

    Attributes:
        answers: what the logits cover: the model's answers, or else the data set's.
        order: every position, with the questions about one image next to each other.
    """

    def __init__(self, model: Any, data: Dataset, references: References, device: torch.device) -> None:
        self.data, self.device = data, device
        self.image_of, image_ids = pd.factorize(data.rows["image_id"])
        self._image_ids = image_ids.to_numpy(dtype=object)
        self.order = np.argsort(self.image_of, kind="stable")
        self._question_ids = data.rows["question_id"].to_numpy(dtype=object)
        self._questions = data.rows["question"].to_numpy(dtype=object)
        self.answers = answers_of(model) or (data.encoding.answers if data.encoding else None)
        self._label_texts, self.labels = _labels(data, references, self.answers or [])
        self.encoded = _encode(model, data)

    def batch(self, positions: np.ndarray) -> Batch:
        """`positions` must have the questions about one image next to each other."""
        image_index, distinct = pd.factorize(self.image_of[positions])
        image_ids = self._image_ids[distinct].tolist()
        encoded = self.encoded and (self._send(self.encoded[0][positions]), self._send(self.encoded[1][positions]))
        return Batch(
            question_ids=self._question_ids[positions].tolist(),
            questions=self._questions[positions].tolist(),
            image_ids=image_ids,
            image_index=self._send(image_index),
            labels=self._send(self.labels[positions]),
            label_texts=self._label_texts[positions].tolist(),
            read_images=lambda: list(map(self.data.image, image_ids)),
            read_features=partial(self._read_features, image_ids) if self.data.feature_store else None,
            encoded=encoded,
        )

    def batches(self, chunks: Iterable[np.ndarray]) -> Generator[Batch, None, None]:
        """While the model works on one batch, a thread reads for the next whatever the model has asked for so far."""
        used: set[str] = set()

        def deliver(name: str, read: Callable[[], Any], early: Future[Any] | None) -> Any:
            used.add(name)
            return read() if early is None else early.result()

        def prepare(positions: np.ndarray) -> Batch:
            batch, readers = self.batch(positions), dict[str, Any]()
            for name in ("read_images", "read_features"):
                if read := getattr(batch, name):
                    readers[name] = partial(deliver, name, read, pool.submit(read) if name in used else None)
            return replace(batch, **readers)

        pool = ThreadPoolExecutor(1, "vqakit reader")
        try:
            waiting = None
            for upcoming in map(prepare, chunks):
                if waiting is not None:
                    yield waiting
                waiting = upcoming
            if waiting is not None:
                yield waiting
        finally:
            pool.shutdown(cancel_futures=True)

    def _send(self, values: np.ndarray) -> torch.Tensor:
        return self._to_device(torch.from_numpy(values.astype(np.int64)))

    def _read_features(self, image_ids: list[Any]) -> torch.Tensor:
        assert self.data.feature_store is not None
        return self._to_device(torch.from_numpy(self.data.feature_store.read(image_ids)))

    def _to_device(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.device.type != "cuda":
            return tensor.to(self.device)
        with torch.cuda.device(self.device):
            return tensor.pin_memory().to(self.device, non_blocking=True)


def batch_caller(model: Any, inputs: str | Sequence[str] | None) -> Callable[[Batch], Any]:
    """Call the model with the Batch, or with the fields of it that `inputs` names."""
    names = [inputs] if isinstance(inputs, str) else list(inputs or ())
    for name in names:
        require_choice("Each of inputs", name, FIELDS)

    def call(batch: Batch) -> Any:
        try:
            return call_model(model, [getattr(batch, name) for name in names] or [batch], {}, _INPUTS_ADVICE)
        except (TypeError, AttributeError) as error:
            if not names and "Batch" in str(error):
                error.add_note(f"The model was given a vk.Batch, which has: {', '.join(FIELDS)}. {_INPUTS_ADVICE}")
            raise

    return call


def _labels(data: Dataset, references: References, answers: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each question's label as text, and as a place in `answers`. Other vocabularies are matched by text."""
    texts, encoding = references.commonest[0].copy(), data.encoding
    if encoding is None or encoding.labels is None:
        return texts, encode_answers(texts, answers)
    stored = encoding.labels >= 0
    texts[stored] = np.array(encoding.answers, dtype=object)[encoding.labels[stored]]
    return texts, encoding.labels if answers == encoding.answers else encode_answers(texts, answers)


def _encode(model: Any, data: Dataset) -> tuple[np.ndarray, np.ndarray] | None:
    words, encoding = words_of(model), data.encoding
    if words is None or (encoding and words == encoding.words):
        return None if encoding is None else (encoding.tokens, encoding.lengths)
    if encoding is None:
        tokens, lengths = encode_questions(data.rows["question"], words)
    else:
        tokens, lengths = encoding.tokens_over(words), encoding.lengths
    unknown = words.index(UNKNOWN_WORD) + 1 if UNKNOWN_WORD in words else 0
    known = np.count_nonzero((tokens > 0) & (tokens != unknown))
    if len(data) > 1 and known < lengths.sum() / 4:
        raise InputError(
            f"{name_of(model)} knows only {known:,} of the {lengths.sum():,} words in these questions. "
            "It was trained with another vocabulary; is it the right model for this data set?"
        )
    return tokens, lengths
