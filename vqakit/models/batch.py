"""What a model is given, and what it may give back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from vqakit.data.variation import seeds_for
from vqakit.errors import InputError
from vqakit.published.benchmark import Benchmark
from vqakit.published.prompts import full_questions, prompts_for

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor, device

_OWN_PROMPT_TOKENS = 512
Value = TypeVar("Value")


class _on_first_use(Generic[Value]):
    """`cached_property` without the lock that Python 3.11 shares between instances, which would make workers queue."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, batch: Any, _: Any = None) -> Value:
        return self if batch is None else vars(batch).setdefault(self._make.__name__, self._make(batch))  # type: ignore[return-value]


class Batch:
    """Some questions, with those about one image next to each other.

    Images and features are read on first use, and torch is imported only when a tensor is asked for.

    Attributes:
        question_ids, questions: ids and text.
        image_ids: the id of each distinct image.
        label_texts: each label as text, for models that write their answers; None where there is none.
        seed: the `seed` of the validation, or None.
        image_places, label_numbers: `image_index` and `labels` as they were given, on the CPU.
    """

    def __init__(
        self,
        *,
        question_ids: list[Any],
        questions: list[str],
        image_ids: list[Any],
        image_index: Any,
        labels: Any,
        label_texts: list[str | None],
        read_images: Callable[[], list[Image]],
        read_features: Callable[[], Any] | None = None,
        read_region_mask: Callable[[], Any] | None = None,
        encoded: tuple[Any, Any] | None = None,
        read_rows: Callable[[], pd.DataFrame] | None = None,
        read_image_lists: Callable[[], list[list[Image]]] | None = None,
        read_image_files: Callable[[], list[list[bytes]]] | None = None,
        benchmark: Benchmark | None = None,
        template: str | None = None,
        seed: int | None = None,
        device: device | None = None,
    ) -> None:
        self.question_ids, self.questions, self.image_ids = question_ids, questions, image_ids
        self.image_places, self.label_numbers = np.asarray(image_index), np.asarray(labels)
        self.label_texts, self.encoded = label_texts, encoded
        self.read_images, self.read_features, self.read_rows = read_images, read_features, read_rows
        self.read_image_lists, self.read_image_files = read_image_lists, read_image_files
        self.read_region_mask = read_region_mask
        self.seed, self._benchmark, self._template, self._device = seed, benchmark, template, device

    def __len__(self) -> int:
        return len(self.questions)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} questions on {len(self.image_ids)} images>"

    @_on_first_use
    def rows(self) -> pd.DataFrame:
        """The questions' columns, without their references."""
        return (
            self.read_rows()
            if self.read_rows
            else pd.DataFrame({"question_id": self.question_ids, "question": self.questions})
        )

    @_on_first_use
    def options(self) -> list[list[str] | None]:
        """The texts of each question's options, in the order of their letters; None for an open question."""
        return [cell if isinstance(cell, list) else None for cell in self.rows.get("options", [None] * len(self))]

    @_on_first_use
    def full_questions(self) -> list[str]:
        """Each question after its context and before its lettered options."""
        return full_questions(self.rows)

    @_on_first_use
    def prompts(self) -> list[str]:
        """What a chat model is asked: the condition's template, or the model's, or else the benchmark's prompt."""
        return prompts_for(self.rows, self._benchmark, self._template)

    @_on_first_use
    def seeds(self) -> list[int]:
        """For a model that samples: a seed for each question, the same in any batch and after a restart."""
        return seeds_for(self.seed or 0, self.question_ids).tolist()

    @property
    def reply_tokens(self) -> int:
        """How long a reply may need to be, reasoning aside. The user's own prompt may ask for more than a word."""
        return max((self._benchmark or Benchmark).max_tokens, 0 if self._template is None else _OWN_PROMPT_TOKENS)

    @_on_first_use
    def image_index(self) -> Tensor:
        """Each question's place among the distinct images, int64."""
        return self._send(self.image_places.astype(np.int64))

    @_on_first_use
    def labels(self) -> Tensor:
        """int64, counted from 0 over the answers that the logits cover; -1 is "none"."""
        return self._send(self.label_numbers.astype(np.int64))

    @_on_first_use
    def tokens(self) -> Tensor:
        """Word ids, int64, shaped (questions, seq_length). They count from 1, and 0 pads on the right."""
        return self._encoded(0)

    @_on_first_use
    def lengths(self) -> Tensor:
        """The number of words in each question, int64."""
        return self._encoded(1)

    @_on_first_use
    def distinct_features(self) -> Tensor:
        """The features of each image once. `distinct_features[image_index]` equals `features`."""
        if self.read_features is None:
            raise InputError(
                "The model asks for image features, and the data set has none. "
                "Pass features= to vk.load (--features), or make them with vk.extract."
            )
        return self._send(self.read_features())

    @_on_first_use
    def distinct_region_mask(self) -> Tensor:
        """For features shaped (regions, channels): which regions of each image are real, and not padding."""
        if len(shape := self.distinct_features.shape) != 3:
            raise InputError(f"region_mask needs features shaped (regions, channels); these are {tuple(shape[1:])}")
        mask = self.read_region_mask() if self.read_region_mask else None
        return self._send(np.ones(shape[:2], dtype=bool) if mask is None else mask)

    @_on_first_use
    def region_mask(self) -> Tensor:
        """The same for each question."""
        return self.distinct_region_mask[self.image_index]

    @_on_first_use
    def distinct_images(self) -> list[Image]:
        """Each image once, in RGB."""
        return self.read_images()

    @_on_first_use
    def features(self) -> Tensor:
        """Features for each question. This copies them; `distinct_features` is the fast path."""
        return self.distinct_features[self.image_index]

    @_on_first_use
    def images(self) -> list[Image]:
        """The first image of each question; None for one that has no image."""
        return [self.distinct_images[place] for place in self.image_places.tolist()]

    @_on_first_use
    def image_lists(self) -> list[list[Image]]:
        """All the images of each question, which may be none. Questions that share an image share the object."""
        return self.read_image_lists() if self.read_image_lists else [[image] for image in self.images]

    def _encoded(self, part: int) -> Tensor:
        if self.encoded is None:
            raise InputError(
                "The model asks for tokens, and neither it nor the data set has a word vocabulary. "
                "Use batch.questions, give the model an ix_to_word attribute, or load h5/json files."
            )
        return self._send(np.asarray(self.encoded[part]).astype(np.int64))

    def _send(self, values: Any) -> Tensor:
        return as_tensor_on(values, self._device)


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
        raw_answers: what the model wrote, where `answers` is a trimmed form of it.
        cut: whether each reply was cut off by a limit on tokens.
        declined: why a reply holds no answer, such as a refusal or a filter; None where it may hold one.
        failures: why a question got no reply, or None where it got one. The same call asks those again.
        reasoning, prompt_tokens, reply_tokens, latency: kept as columns of the run. Latency is in seconds.
        served_model, system_fingerprint: what a server said of itself with each reply.
    """

    answers: Sequence[str] | None = None
    logits: Tensor | None = None
    confidence: Tensor | Sequence[float] | None = None
    cost: Tensor | Sequence[float] | None = None
    descriptor: Tensor | None = None
    attention: Tensor | None = None
    raw_answers: Sequence[str] | None = None
    probabilities: bool | Tensor | None = None
    cut: Sequence[bool] | None = None
    declined: Sequence[str | None] | None = None
    failures: Sequence[str | None] | None = None
    reasoning: Sequence[str | None] | None = None
    prompt_tokens: Sequence[int | None] | None = None
    reply_tokens: Sequence[int | None] | None = None
    latency: Sequence[float] | None = None
    served_model: Sequence[str | None] | None = None
    system_fingerprint: Sequence[str | None] | None = None

    def __post_init__(self) -> None:
        if self.probabilities is not None and not isinstance(self.probabilities, bool):
            if self.logits is not None:
                raise InputError("A Prediction takes logits or probabilities, and not both")
            self.logits, self.probabilities = self.probabilities, True


class Staged:
    """A model that does its own preparing, which the engine runs in worker threads while the device is busy.

    Attributes:
        prompt: the template of its prompts; None for the benchmark's.
        orders_by_size: whether it is faster on batches whose images and prompts are of like size.
        stays: whether it must never be moved to another device.
    """

    prompt: str | None = None
    orders_by_size = False
    stays = False

    def prepare(self, batch: Batch) -> Any:
        """What the model is then called with."""
        return batch

    def job(self) -> AbstractContextManager[Any]:
        """Open for the length of one job."""
        return nullcontext()


Model: TypeAlias = Callable[..., Any]
