"""What a model is given, and what it may give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from PIL.Image import Image
from torch import Tensor

from vqakit.errors import InputError


@dataclass(eq=False, repr=False, kw_only=True)
class Batch:
    """Some questions, with those about one image next to each other. Images and features are read on first use.

    Attributes:
        question_ids, questions: ids and text.
        image_ids: the id of each distinct image.
        image_index: int64; each question's place among the distinct images.
        labels: int64, counted from 0 over the answers that the logits cover; -1 is "none".
        label_texts: each label as text, for models that write their answers; None where there is none.
    """

    question_ids: list[Any]
    questions: list[str]
    image_ids: list[Any]
    image_index: Tensor
    labels: Tensor
    label_texts: list[str | None]
    read_images: Callable[[], list[Image]]
    read_features: Callable[[], Tensor] | None = None
    encoded: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.questions)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} questions on {len(self.image_ids)} images>"

    @property
    def tokens(self) -> Tensor:
        """Word ids, int64, shaped (questions, seq_length). They count from 1, and 0 pads on the right."""
        return self._require_encoded()[0]

    @property
    def lengths(self) -> Tensor:
        """The number of words in each question, int64."""
        return self._require_encoded()[1]

    @cached_property
    def distinct_features(self) -> Tensor:
        """The features of each image once. `distinct_features[image_index]` equals `features`."""
        if self.read_features is None:
            raise InputError(
                "The model asks for image features, and the data set has none. "
                "Pass features= to vk.load (--features), or make them with vk.extract."
            )
        return self.read_features()

    @cached_property
    def distinct_images(self) -> list[Image]:
        """Each image once, in RGB."""
        return self.read_images()

    @cached_property
    def features(self) -> Tensor:
        """Features for each question. This copies them; `distinct_features` is the fast path."""
        return self.distinct_features[self.image_index]

    @cached_property
    def images(self) -> list[Image]:
        """The image of each question."""
        return [self.distinct_images[place] for place in self.image_index.tolist()]

    def _require_encoded(self) -> tuple[Tensor, Tensor]:
        if self.encoded is None:
            raise InputError(
                "The model asks for tokens, and neither it nor the data set has a word vocabulary. "
                "Use batch.questions, give the model an ix_to_word attribute, or load h5/json files."
            )
        return self.encoded


@dataclass(eq=False, kw_only=True)
class Prediction:
    """A model's output for one Batch: `answers` or `logits`, and one row per question in every field.

    Attributes:
        answers: the text to score.
        logits: shaped (questions, answers), over `model.answers` or else the data set's answer vocabulary.
        confidence: by default the softmax probability of the top logit.
        cost: by default the label's negative log-likelihood under the logits; NaN where there is no label.
        descriptor: any vector worth keeping, such as the last hidden layer.
        attention: shaped (questions, height, width), (questions, maps, height, width) or (questions, regions).
        raw_answers: what the model wrote, where `answers` is a trimmed form of it.
    """

    answers: Sequence[str] | None = None
    logits: Tensor | None = None
    confidence: Tensor | Sequence[float] | None = None
    cost: Tensor | Sequence[float] | None = None
    descriptor: Tensor | None = None
    attention: Tensor | None = None
    raw_answers: Sequence[str] | None = None


Model: TypeAlias = Callable[..., Any]
