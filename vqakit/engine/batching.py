"""Cutting a Dataset into Batches, in a model's own vocabularies."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.vocabulary import UNKNOWN_WORD, encode_answers, encode_questions
from vqakit.engine.loop import call_model
from vqakit.errors import InputError, require_choice
from vqakit.models.batch import Batch, as_tensor_on
from vqakit.models.identity import answers_of, name_of, words_of
from vqakit.published.catalogue import benchmark_named
from vqakit.runs.groups import image_clusters
from vqakit.scoring.references import References

if TYPE_CHECKING:
    import torch

FIELDS = (
    "question_ids", "questions", "tokens", "lengths", "labels", "label_texts", "features", "images",
    "distinct_features", "distinct_images", "image_index", "image_ids", "prompts", "options", "image_lists", "rows",
    "region_mask", "distinct_region_mask",
)  # fmt: skip
_INPUTS_ADVICE = "Name the Batch fields that it takes, in order, such as inputs=('features', 'tokens', 'lengths')."
_REFERENCE_COLUMNS = ["answers", "multiple_choice_answer"]


class Batcher:
    """Makes the Batch for any positions in a data set.

    Attributes:
        answers: what the logits cover: the model's answers, or else the data set's.
        order: every position, with the questions about one image, and those of one group, next to each other.
    """

    def __init__(self, model: Any, data: Dataset, references: References, device: "torch.device | None") -> None:
        self.data, self.device = data, device
        self._rows = rows = data.rows.drop(columns=_REFERENCE_COLUMNS, errors="ignore")
        self.image_of, image_ids = pd.factorize(rows["image_id"])
        self._image_ids = image_ids.to_numpy(dtype=object)
        self.clusters = image_clusters(rows)
        self.order = np.lexsort([self.image_of, self.clusters])
        self._question_ids = rows["question_id"].to_numpy(dtype=object)
        self._questions = rows["question"].to_numpy(dtype=object)
        self._benchmark = data.definition or benchmark_named(data.benchmark)
        self._template = data.prompt or getattr(model, "prompt", None)
        self.answers = answers_of(model) or (data.encoding.answers if data.encoding else None)
        self._label_texts, self.labels = _labels(data, references, self.answers or [])
        self.encoded = _encode(model, data)

    def batch(self, positions: np.ndarray) -> Batch:
        """`positions` must have the questions about one image next to each other."""
        image_index, distinct = pd.factorize(self.image_of[positions])
        image_ids, store = self._image_ids[distinct].tolist(), self.data.feature_store
        several = "image_ids" in self._rows or self._text_only
        return Batch(
            question_ids=self._question_ids[positions].tolist(),
            questions=self._questions[positions].tolist(),
            image_ids=image_ids,
            image_index=image_index,
            labels=self.labels[positions],
            label_texts=self._label_texts[positions].tolist(),
            read_images=partial(self._read_first_images, positions, image_ids),
            read_features=None if store is None else lambda: as_tensor_on(store.read(image_ids), self.device),
            read_region_mask=partial(store.region_mask, image_ids) if store else None,
            encoded=self.encoded and (self.encoded[0][positions], self.encoded[1][positions]),
            read_rows=lambda: self._rows.iloc[positions].reset_index(drop=True),
            read_image_lists=partial(self._read_each, positions, self.data.image) if several else None,
            read_image_files=partial(self._read_each, positions, self._read_file),
            benchmark=self._benchmark,
            template=self._template,
            device=self.device,
        )

    def batches(self, chunks: Iterable[np.ndarray]) -> Generator[Batch, None, None]:
        """While the model works on one batch, a thread reads for the next whatever the model has asked for so far."""
        used: set[str] = set()

        def deliver(name: str, read: Callable[[], Any], early: Future[Any] | None) -> Any:
            used.add(name)
            return read() if early is None else early.result()

        def prepare(positions: np.ndarray) -> Batch:
            batch = self.batch(positions)
            for name in ("read_images", "read_features", "read_image_lists"):
                if read := getattr(batch, name):
                    setattr(batch, name, partial(deliver, name, read, pool.submit(read) if name in used else None))
            return batch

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

    def image_id_lists(self, positions: np.ndarray) -> list[list[Any]]:
        """The ids of all the images of each question."""
        if "image_ids" in self._rows:
            return self._rows["image_ids"].to_numpy()[positions].tolist()
        return [[] if self._text_only else [image_id] for image_id in self._image_ids[self.image_of[positions]]]

    @cached_property
    def _text_only(self) -> bool:
        """A table that names no image. Where images are named and not found, a model must not answer blind."""
        nothing = self.data.image_store is None and self.data.benchmark is None
        return nothing and self._rows["image_id"].equals(self._rows["question_id"])

    def _read_first_images(self, positions: np.ndarray, image_ids: list[Any]) -> list[Any]:
        if "image_ids" not in self._rows:
            return list(map(self.data.image, image_ids))
        firsts = self._image_ids[self.image_of[positions]]
        lacking = {first for first, ids in zip(firsts, self.image_id_lists(positions), strict=True) if not ids}
        return [None if image_id in lacking else self.data.image(image_id) for image_id in image_ids]

    def _read_each(self, positions: np.ndarray, read: Callable[[Any], Any]) -> list[list[Any]]:
        lists = self.image_id_lists(positions)
        distinct = {image_id: read(image_id) for image_id in dict.fromkeys(each for ids in lists for each in ids)}
        return [[distinct[image_id] for image_id in ids] for ids in lists]

    def _read_file(self, image_id: Any) -> Any:
        store = self.data.image_store
        return self.data.image(image_id) if store is None else store.read_bytes(image_id)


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
