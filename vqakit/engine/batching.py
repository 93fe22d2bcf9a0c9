"""The prepare stage: cutting a Dataset into Batches, in a model's own vocabularies and features."""

import io
import json
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.vocabulary import UNKNOWN_WORD, encode_answers, encode_questions
from vqakit.engine.loop import call_model, device_for, evaluating
from vqakit.errors import InputError, require_choice
from vqakit.models.batch import Batch, Staged
from vqakit.models.identity import answers_of, name_of, words_of
from vqakit.models.served.model import ServedModel
from vqakit.published.catalogue import known_benchmark
from vqakit.published.prompts import prompt_template, prompts_for
from vqakit.runs.groups import image_clusters
from vqakit.scoring.references import References

if TYPE_CHECKING:
    import torch
    from PIL.Image import Image

    from vqakit.models.backbones import Backbone

FIELDS = (
    "question_ids", "questions", "tokens", "lengths", "labels", "label_texts", "features", "images",
    "distinct_features", "distinct_images", "image_index", "image_ids", "prompts", "options", "image_lists", "rows",
    "region_mask", "distinct_region_mask", "seeds",
)  # fmt: skip
_INPUTS_ADVICE = "Name the Batch fields that it takes, in order, such as inputs=('features', 'tokens', 'lengths')."
_REFERENCE_COLUMNS = ["answers", "multiple_choice_answer"]


class Batcher:
    """Makes the Batch for any positions in a data set. It may be used from several threads.

    Attributes:
        answers: what the logits cover: the model's answers, or else the data set's.
        order: every position, with the questions about one image, and those of one group, next to each other.
        prompt: the template of the prompts, as a run records it.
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
        if data.unseen and not data.imageless:
            raise InputError(data.unseen)
        self.data, self.device, self._seed = data, device, seed
        self._rows = rows = data.rows.drop(columns=_REFERENCE_COLUMNS, errors="ignore")
        self.image_of, image_ids = pd.factorize(rows["image_id"])
        self._image_ids = image_ids.to_numpy(dtype=object)
        self.clusters = image_clusters(rows)
        self.order = np.lexsort([self.image_of, self.clusters])
        self.question_ids = rows["question_id"].to_numpy(dtype=object)
        self._questions = rows["question"].to_numpy(dtype=object)
        self._template = data.prompt or (model.prompt if isinstance(model, Staged | ServedModel) else None)
        self.prompt = prompt_template(data.definition, self._template)
        self.answers = answers_of(model) or (data.encoding.answers if data.encoding else None)
        self._label_texts, self.labels = _labels(data, references, self.answers or [])
        self.encoded = _encode(model, data)
        self._fresh_features = FreshFeatures(model, data, backbone)

    def batch(self, positions: np.ndarray) -> Batch:
        """`positions` must have the questions about one image next to each other."""
        image_index, distinct = pd.factorize(self.image_of[positions])
        image_ids, store = self._image_ids[distinct].tolist(), self.data.feature_store
        several = "image_ids" in self._rows or self._text_only
        batch = Batch(
            question_ids=self.question_ids[positions].tolist(),
            questions=self._questions[positions].tolist(),
            image_ids=image_ids,
            image_index=image_index,
            labels=self.labels[positions],
            label_texts=self._label_texts[positions].tolist(),
            read_images=partial(self._read_first_images, positions, image_ids),
            read_region_mask=partial(store.region_mask, image_ids) if store else None,
            encoded=self.encoded and (self.encoded[0][positions], self.encoded[1][positions]),
            read_rows=lambda: self._rows.iloc[positions].reset_index(drop=True),
            read_image_lists=partial(self._read_each, positions, self.data.image) if several else None,
            read_image_files=partial(self._read_each, positions, self._read_file),
            benchmark=self.data.definition,
            template=self._template,
            seed=self._seed,
            device=self.device,
        )
        if store is not None:
            batch.read_features = partial(store.read, image_ids)
        elif self.data.plain is not None:
            batch.read_features = partial(self._fresh_features.of, batch.read_images)
        return batch

    def prompts(self, positions: np.ndarray) -> list[str]:
        return prompts_for(self._rows.iloc[positions].reset_index(drop=True), self.data.definition, self._template)

    def image_id_lists(self, positions: np.ndarray) -> list[list[Any]]:
        """The ids of all the images of each question."""
        if self._text_only:
            return [[] for _ in positions]
        if "image_ids" in self._rows:
            return self._rows["image_ids"].to_numpy()[positions].tolist()
        return self._image_ids[self.image_of[positions], None].tolist()

    def marks(self, positions: np.ndarray, mark: str) -> dict[str, np.ndarray]:
        """Which images and features each question is asked on, so that a later job can tell if they are the same.

        Args:
            mark: "stamp", which is cheap and may change although the content has not, or "digest".
        """
        found, plain = {}, self.data.plain or self.data
        for kind, store in (
            ("images", self.data.image_store),
            ("features", self.data.feature_store or plain.feature_store),
        ):
            if store is None or self._text_only:
                continue
            describe = getattr(store, f"{mark}s")
            if "image_ids" in self._rows:
                lists = [ids if kind == "images" else ids[:1] for ids in self.image_id_lists(positions)]
                distinct = list(dict.fromkeys(image_id for ids in lists for image_id in ids))
                texts = dict(zip(distinct, describe(distinct), strict=True))
                found[f"{kind}_{mark}"] = np.array(
                    [" ".join(map(texts.__getitem__, ids)) for ids in lists], dtype=object
                )
            else:
                codes, images = pd.factorize(self.image_of[positions])
                found[f"{kind}_{mark}"] = np.array(describe(self._image_ids[images].tolist()), dtype=object)[codes]
        return found

    def by_size(self, positions: np.ndarray) -> np.ndarray:
        """The largest images and longest prompts first, with the questions about one image still together."""
        lists = self.image_id_lists(positions)
        pixels = dict(self._pixel_counts({image_id for ids in lists for image_id in ids}))
        # In steps of half an octave, so that among images of nearly one size the prompts decide.
        sizes = np.array([round(2 * math.log2(1 + sum(map(pixels.__getitem__, ids)))) for ids in lists])
        lengths = pd.Series(list(map(len, self.prompts(positions))))
        image = self.image_of[positions]
        keys = pd.DataFrame({"size": sizes, "length": lengths}).groupby(image).transform("max")
        return positions[np.lexsort([-lengths, image, -keys["length"], -keys["size"]])]

    @cached_property
    def _text_only(self) -> bool:
        """A table that names no image. Where images are named and not found, a model must not answer blind."""
        nothing = self.data.image_store is None and known_benchmark(self.data.benchmark) is None
        return self.data.imageless or (nothing and self._rows["image_id"].equals(self._rows["question_id"]))

    def _pixel_counts(self, image_ids: set[Any]) -> Iterator[tuple[Any, int]]:
        """From the headers of the user's files. A damaged one is reported later, with its question."""
        from PIL import Image

        store = (self.data.plain or self.data).image_store
        for image_id in image_ids:
            count = 0
            with suppress(InputError, OSError, Image.DecompressionBombError):
                count = math.prod(Image.open(io.BytesIO(store.read_bytes(image_id))).size) if store else 0
            yield image_id, count

    def _read_first_images(self, positions: np.ndarray, image_ids: list[Any]) -> list[Any]:
        if "image_ids" not in self._rows or self.data.imageless:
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


def input_names(inputs: str | Sequence[str] | None) -> list[str]:
    names = [inputs] if isinstance(inputs, str) else list(inputs or ())
    for name in names:
        require_choice("Each of inputs", name, FIELDS)
    return names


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
