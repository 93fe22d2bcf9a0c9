"""Cutting a Dataset into Batches, in a model's own vocabularies and features."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from vqakit.data.asking import RequestMaker
from vqakit.data.dataset import Dataset
from vqakit.data.vocabulary import UNKNOWN_WORD, encode_answers, encode_questions
from vqakit.engine.loop import call_model, device_for, evaluating
from vqakit.engine.options import input_names
from vqakit.errors import InputError
from vqakit.models.batch import FIELDS, Batch, BatchSource
from vqakit.models.identity import answers_of, name_of, words_of
from vqakit.runs.groups import image_clusters
from vqakit.scoring.references import References

if TYPE_CHECKING:
    import torch
    from PIL.Image import Image

    from vqakit.models.backbones import Backbone

_INPUTS_ADVICE = "Name the Batch fields that it takes, in order, such as inputs=('features', 'tokens', 'lengths')."


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which questions belong together.

    Attributes:
        image_of, image_ids: each question's place among the distinct first images, and the ids of those.
        clusters: a number that all questions share which are linked by an image or a group.
        order: every position, with the questions about one image, and those of one cluster, next to each other.
    """

    image_of: np.ndarray
    image_ids: np.ndarray
    clusters: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        image_of, image_ids = pd.factorize(rows["image_id"])
        clusters = image_clusters(rows)
        return cls(image_of, image_ids.to_numpy(dtype=object), clusters, np.lexsort([image_of, clusters]))


class Batcher:
    """Makes the Batch for any positions in a data set. It may be used from several threads.

    Attributes:
        answers: what the logits cover: the model's answers, or else the data set's.
        labels: each question's place in `answers`, or -1.
    """

    def __init__(
        self,
        model: Any,
        data: Dataset,
        references: References,
        device: "torch.device | None",
        *,
        seed: int | None = None,
        backbone: Any = None,
    ) -> None:
        maker = RequestMaker(data, seed=seed)
        self.grouping = Grouping.of(maker.rows)
        self.image_of = self.grouping.image_of
        self.order = self.grouping.order
        self.answers = answers_of(model) or (data.encoding.answers if data.encoding else None)
        label_texts = label_texts_of(data, references)
        self.labels = _label_numbers(data, label_texts, self.answers or [])
        self.source = BatchSource(
            maker=maker,
            questions=maker.rows["question"].array,
            image_of=self.grouping.image_of,
            image_ids=self.grouping.image_ids,
            labels=self.labels,
            label_texts=label_texts,
            encoded=_encode(model, data),
            make_features=None if data.plain is None else FreshFeatures(model, data, backbone).of,
            device=device,
        )

    def batch(self, positions: np.ndarray) -> Batch:
        """`positions` must have the questions about one image next to each other."""
        return Batch(self.source, positions)


def batch_caller(model: Any, inputs: str | Sequence[str] | None) -> Callable[[Batch], Any]:
    """Call the model with the Batch, or with the fields of it that `inputs` names."""
    names = input_names(inputs)

    def call(batch: Batch) -> Any:
        try:
            return call_model(model, [getattr(batch, name) for name in names] or [batch], {}, _INPUTS_ADVICE)
        except (TypeError, AttributeError) as error:
            if not names and "Batch" in str(error):
                error.add_note(f"The model was given a vk.Batch, which has: {', '.join(FIELDS)}. {_INPUTS_ADVICE}")
            raise

    return call


def label_texts_of(data: Dataset, references: References) -> np.ndarray:
    """Each question's label: that of the h5 file, or else its commonest reference."""
    texts, encoding = references.commonest[0].copy(), data.encoding
    if encoding is not None and encoding.labels is not None:
        stored = encoding.labels >= 0
        texts[stored] = np.array(encoding.answers, dtype=object)[encoding.labels[stored]]
    return texts


def _label_numbers(data: Dataset, texts: np.ndarray, answers: list[str]) -> np.ndarray:
    """Another vocabulary than the data set's is matched by text."""
    encoding = data.encoding
    if encoding is not None and encoding.labels is not None and answers == encoding.answers:
        return encoding.labels
    return encode_answers(texts, answers) if answers else np.full(len(texts), -1)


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


class FreshFeatures:
    """Makes them with the backbone that made the model's. `spec` is that backbone, where its record is not enough."""

    def __init__(self, model: Any, data: Dataset, spec: Any = None) -> None:
        self._model, self._data, self._spec = model, data, spec
        self._stored = (data.plain or data).feature_store
        self._backbone: Backbone | None = None
        self._one_at_a_time = threading.Lock()

    def of(self, read_images: Callable[[], list["Image"]]) -> Any:
        import torch

        images, store = read_images(), self._stored
        if self._data.imageless and store is not None:
            like = store.read(store.row_of.index[:1].tolist())
            return np.zeros((len(images), *like.shape[1:]), dtype=like.dtype)
        own = getattr(self._model, "backbone", None)
        record = own if isinstance(own, dict) else store and store.backbone
        if not record:
            wanted = f"the images under {self._data.condition}" if self._data.condition else "a new image"
            raise InputError(
                "This model works on stored features, and it is not known which backbone made them, so it cannot "
                f"look at {wanted}. Train it on features from vk.extract."
            )
        device = device_for(self._model, None)
        with self._one_at_a_time:
            backbone = self._backbone = self._backbone or self._load(record, device)
            with evaluating(backbone.modules, device), torch.no_grad():
                features = backbone.run(images).cpu()
        if record is not own and store and store.transform:
            return np.stack([store.transform(row) for row in features.numpy()])
        return features

    def _load(self, record: dict[str, Any], device: "torch.device") -> "Backbone":
        from vqakit.models.backbones import load_recorded

        backbone = (
            _recorded(json.dumps(record), device) if self._spec is None else load_recorded(record, device, self._spec)
        )
        with evaluating(backbone.modules, device):
            if "witness" in record and not backbone.gives(record["witness"]):
                raise InputError(
                    f"This backbone gives other features than {record['name']}, which the model's were made with. "
                    "Pass that one as backbone=."
                )
        return backbone


@lru_cache(maxsize=1)
def _recorded(record: str, device: "torch.device") -> "Backbone":
    """Kept, since people ask several questions in a row and a backbone takes seconds to load."""
    import torch

    from vqakit.models.backbones import load_recorded

    with torch.inference_mode(False):
        return load_recorded(json.loads(record), device)
