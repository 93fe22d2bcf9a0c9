"""What a model of features and tokens is given, and what it may give back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from vqakit.data.asking import RequestMaker, Wording
from vqakit.data.request import Request
from vqakit.data.variation import seeds_for
from vqakit.errors import InputError
from vqakit.models.reply import Reply
from vqakit.models.traits import Traits
from vqakit.published.prompts import full_questions
from vqakit.runs.store.replies import CUT

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor, device

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchSource:
    """What all the batches of a job draw on. Each array has a value for every question of the data set.

    Attributes:
        image_of, image_ids: each question's place among the distinct first images, and the ids of those.
        labels, label_texts: each label as a place among the answers, and as text.
        encoded: the tokens and their lengths, in the model's vocabulary.
        make_features: for data under a condition, makes features of the images that its argument reads.
    """

    maker: RequestMaker
    questions: pd.api.extensions.ExtensionArray
    image_of: np.ndarray
    image_ids: np.ndarray
    labels: np.ndarray
    label_texts: np.ndarray
    encoded: tuple[np.ndarray, np.ndarray] | None = None
    make_features: Callable[[Callable[[], list[Image]]], Any] | None = None
    device: device | None = None


class _field(Generic[Value]):
    """A field of a Batch: made on first use, and noted whenever it is read."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make = make
        self._name = make.__name__
        self.__doc__ = make.__doc__

    def __get__(self, batch: Any, _: Any = None) -> Value:
        if batch is None:
            return self  # type: ignore[return-value]
        batch.fields_read.add(self._name)
        if self._name not in vars(batch):
            vars(batch)[self._name] = self._make(batch)
        return vars(batch)[self._name]

    def __set__(self, batch: Any, value: Value) -> None:
        vars(batch)[self._name] = value


class Batch:
    """Some questions, with those about one image next to each other.

    Every field is made on first use, and torch is imported only when a tensor is asked for.

    Attributes:
        positions: the questions' places in the data set.
        fields_read: the fields that a model has read, on which its replies can therefore depend.
    """

    def __init__(self, source: BatchSource, positions: np.ndarray) -> None:
        self.source = source
        self.positions = positions
        self.fields_read: set[str] = set()
        self._maker = source.maker

    @property
    def image_places(self) -> np.ndarray:
        """`image_index` on the CPU."""
        return self._images[0]

    @property
    def _image_ids(self) -> list[Any]:
        return self._images[1]

    @cached_property
    def _images(self) -> tuple[np.ndarray, list[Any]]:
        places, distinct = pd.factorize(self.source.image_of[self.positions])
        return places, self.source.image_ids[distinct].tolist()

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} questions on {len(self._image_ids)} images>"

    def load(self, names: Iterable[str]) -> None:
        """Make these fields ahead of a model, which has then not read them yet."""
        read = set(self.fields_read)
        for name in names:
            getattr(self, name)
        self.fields_read = read

    @_field
    def question_ids(self) -> list[Any]:
        return self._maker.question_ids[self.positions].tolist()

    @_field
    def questions(self) -> list[str]:
        return self.source.questions.take(self.positions).to_numpy(dtype=object).tolist()

    @_field
    def image_ids(self) -> list[Any]:
        """The id of each distinct image."""
        return list(self._image_ids)

    @_field
    def label_texts(self) -> list[str | None]:
        """Each label as text, for models that write their answers; None where there is none."""
        return self.source.label_texts[self.positions].tolist()

    @_field
    def rows(self) -> pd.DataFrame:
        """The questions' columns, without their references."""
        return self._maker.rows_at(self.positions)

    @_field
    def options(self) -> list[list[str] | None]:
        """The texts of each question's options, in the order of their letters; None for an open question."""
        rows = self._maker.rows
        cells = rows["options"].to_numpy()[self.positions] if "options" in rows else [None] * len(self)
        return [list(cell) if isinstance(cell, list) else None for cell in cells]

    @_field
    def full_questions(self) -> list[str]:
        """Each question after its context and before its lettered options."""
        return full_questions(self._maker.rows_at(self.positions))

    @_field
    def prompts(self) -> list[str]:
        """What a chat model is asked: the condition's template, or else the benchmark's prompt."""
        return self._maker.prompts(self.positions)

    @_field
    def requests(self) -> list[Request]:
        """All that a chat model is given for each question."""
        return self._maker.requests(self.positions)

    @_field
    def seeds(self) -> list[int]:
        """For a model that samples: a seed for each question, the same in any batch and after a restart."""
        return seeds_for(self._maker.seed or 0, self._maker.question_ids[self.positions]).tolist()

    @_field
    def reply_tokens(self) -> int:
        """How long a reply may need to be, reasoning aside."""
        return self._maker.max_tokens

    @_field
    def image_index(self) -> Tensor:
        """Each question's place among the distinct images, int64."""
        return self._send(self.image_places.astype(np.int64))

    @_field
    def labels(self) -> Tensor:
        """int64, counted from 0 over the answers that the logits cover; -1 is "none"."""
        return self._send(self.source.labels[self.positions].astype(np.int64))

    @_field
    def tokens(self) -> Tensor:
        """Word ids, int64, shaped (questions, seq_length). They count from 1, and 0 pads on the right."""
        return self._encoded(0)

    @_field
    def lengths(self) -> Tensor:
        """The number of words in each question, int64."""
        return self._encoded(1)

    @_field
    def distinct_features(self) -> Tensor:
        """The features of each image once. `distinct_features[image_index]` equals `features`."""
        if (store := self._maker.data.feature_store) is not None:
            return self._send(store.read(self._image_ids))
        if self.source.make_features is not None:
            return self._send(self.source.make_features(self._read_first_images))
        raise InputError(
            "The model asks for image features, and the data set has none. "
            "Pass features= to vk.load (--features), or make them with vk.extract."
        )

    @_field
    def distinct_region_mask(self) -> Tensor:
        """For features shaped (regions, channels): which regions of each image are real, and not padding."""
        if len(shape := self.distinct_features.shape) != 3:
            raise InputError(f"region_mask needs features shaped (regions, channels); these are {tuple(shape[1:])}")
        store = self._maker.data.feature_store
        mask = None if store is None else store.region_mask(self._image_ids)
        return self._send(np.ones(shape[:2], dtype=bool) if mask is None else mask)

    @_field
    def region_mask(self) -> Tensor:
        """The same for each question."""
        return self.distinct_region_mask[self.image_index]

    @_field
    def distinct_images(self) -> list[Image]:
        """Each image once, in RGB."""
        return self._read_first_images()

    @_field
    def features(self) -> Tensor:
        """Features for each question. This copies them; `distinct_features` is the fast path."""
        return self.distinct_features[self.image_index]

    @_field
    def images(self) -> list[Image]:
        """The first image of each question; None for one that has no image."""
        distinct = self.distinct_images
        return [distinct[place] for place in self.image_places.tolist()]

    @_field
    def image_lists(self) -> list[list[Image]]:
        """All the images of each question, which may be none. Questions that share an image share the object."""
        if not self._maker.lists_images:
            return [[image] for image in self.images]
        lists = self._maker.image_ids(self.positions)
        distinct = {image_id: self._maker.data.image(image_id) for image_id in set().union(*lists)}
        return [[distinct[image_id] for image_id in ids] for ids in lists]

    def requests_in(self, wording: Wording, *, with_labels: bool) -> list[Request]:
        """The requests for a chat model that is called with this batch. They are its `requests` from then on."""
        self.requests = RequestMaker(self._maker.data, wording, self._maker.seed).requests(self.positions)
        if with_labels:
            for request, label in zip(self.requests, self.label_texts, strict=True):
                request.label = label
        return self.requests

    def _read_first_images(self) -> list[Any]:
        data = self._maker.data
        if data.video_store is not None:
            raise InputError("These questions are about videos. Use a chat model, or read batch.requests.")
        lacking = set()
        if "image_ids" in data.rows and not data.imageless:
            lists = self._maker.image_ids(self.positions)
            lacking = {place for place, ids in zip(self.image_places.tolist(), lists, strict=True) if not ids}
        return [None if place in lacking else data.image(image_id) for place, image_id in enumerate(self._image_ids)]

    def _encoded(self, part: int) -> Tensor:
        if self.source.encoded is None:
            raise InputError(
                "The model asks for tokens, and neither it nor the data set has a word vocabulary. "
                "Use batch.questions, give the model an ix_to_word attribute, or load h5/json files."
            )
        return self._send(np.asarray(self.source.encoded[part][self.positions]).astype(np.int64))

    def _send(self, values: Any) -> Tensor:
        return as_tensor_on(values, self.source.device)


FIELDS = tuple(name for name, member in vars(Batch).items() if isinstance(member, _field))


def as_tensor_on(values: Any, target: device | None) -> Tensor:
    import torch

    from vqakit.models.devices import to_device

    tensor = torch.as_tensor(values)
    if target is None or tensor.device == target:
        return tensor
    if target.type != "cuda" or tensor.device.type != "cpu":
        return to_device(tensor, target)
    with torch.cuda.device(target):
        return tensor.pin_memory().to(target, non_blocking=True)


@dataclass(eq=False, kw_only=True)
class Prediction:
    """A model's output for one Batch: `answers` or `logits`, and one row per question in every field.

    Attributes:
        answers: the replies, whole. The protocol reads the answer in each.
        logits: shaped (questions, answers), over `model.answers` or else the data set's answer vocabulary.
        probabilities: whether `logits` are really probabilities. By default they are if the first batch's rows are
            non-negative and sum to 1. You may also give the probabilities here, in place of `logits`.
        confidence: by default the softmax probability of the top logit.
        cost: by default the label's negative log-likelihood under the logits; NaN where there is no label.
        descriptor: any vector worth keeping, such as the last hidden layer.
        attention: shaped (questions, height, width), (questions, maps, height, width) or (questions, regions).
        cut: whether each answer was cut off by a limit on tokens.
        replies: a chat model's, with all else that each says.
    """

    answers: Sequence[str] | None = None
    logits: Tensor | None = None
    confidence: Tensor | Sequence[float] | np.ndarray | None = None
    cost: Tensor | Sequence[float] | np.ndarray | None = None
    descriptor: Tensor | None = None
    attention: Tensor | None = None
    probabilities: bool | Tensor | None = None
    cut: Sequence[bool] | None = None
    replies: Sequence[Reply] | None = None

    def __post_init__(self) -> None:
        if self.probabilities is not None and not isinstance(self.probabilities, bool):
            if self.logits is not None:
                raise InputError("A Prediction takes logits or probabilities, and not both")
            self.logits = self.probabilities
            self.probabilities = True

    @classmethod
    def of(cls, replies: Sequence[Reply]) -> Prediction:
        return cls(
            answers=[reply.text for reply in replies],
            confidence=np.array([reply.confidence for reply in replies], dtype=float),
            cost=np.array([reply.cost for reply in replies], dtype=float),
            cut=[reply.status == CUT for reply in replies],
            replies=replies,
        )


class Staged(Traits):
    """A model of a Batch that does its own preparing, which runs in worker threads while the device is busy."""

    def prepare(self, batch: Batch) -> Any:
        """What the model is then called with."""
        return batch


Model: TypeAlias = Callable[..., Any]
