"""`vk.ask`: one question about one image."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from PIL.Image import Image

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.media.images import ImageStore, decode_image, upright_rgb
from vqakit.data.rows import build_rows, mask_of
from vqakit.data.vocabulary import Encoding, encode_questions
from vqakit.display import facts_text, percent
from vqakit.engine.askers import asker_for
from vqakit.engine.options import Asking
from vqakit.errors import InputError
from vqakit.io.files import DataFile, existing_path
from vqakit.models.batch import Model
from vqakit.runs.store.replies import TOP_LABELS, Answered
from vqakit.scoring.references import References


@dataclass(eq=False, repr=False)
class Answer:
    """The result of `vk.ask`. `top` maps the likeliest answers to their probabilities, where the model gives any."""

    text: str
    confidence: float
    top: dict[str, float]
    attention: np.ndarray | None

    def __repr__(self) -> str:
        return facts_text(f"Answer: {self.text}", {answer: percent(share, 1) for answer, share in self.top.items()})


def ask(
    model: Model,
    question: str,
    image: Any = None,
    *,
    data: Dataset | None = None,
    like: Any = None,
    inputs: str | Sequence[str] | None = None,
    backbone: Any = None,
) -> Answer:
    """Ask a model one question.

    Args:
        image: a PIL image, a path or a file's bytes; or the id of an image in `data`.
        data: supplies its stored features, and its vocabularies for a model that has none.
        like: the id of a question in `data`, whose options and context go along; without `image`, its images too.
        inputs: as for `vk.validate`.
        backbone: the module that `vk.extract` was given. Hub and Caffe backbones are found without it.
    """
    if not isinstance(question, str) or not question.strip():
        raise InputError(f"The question must be some text, got {question!r}. The order is (model, question, image).")
    if data is not None:
        require_dataset(data, "vk.ask")
    stored = data is not None and isinstance(image, str | int | np.integer) and (data.rows["image_id"] == image).any()
    rows = build_rows("vk.ask", question_id=None, image_id=None, question=[question])
    if like is not None:
        require_dataset(data, "vk.ask with like=")
        assert data is not None
        own = data.rows[mask_of(data.rows, [like])].reset_index(drop=True)
        rows, stored = own.assign(question=rows["question"], answers=rows["answers"]), stored or image is None
    if like is None or image is not None:
        rows = rows.drop(columns="image_ids", errors="ignore").assign(image_id=[image] if stored else 0)
    single = replace(data, rows=rows) if data else Dataset(rows=rows, layout="")
    if not stored:
        # As under a condition, the features of a new image are made when the model reads them.
        given = _OneImage(_open_image(image))
        plain = single.plain or single
        single = replace(single, image_store=given, feature_store=None, plain=plain, unseen=None, imageless=False)
        single = replace(single, video_store=None, sampling=None)
    if known := single.encoding:
        tokens, lengths = encode_questions(rows["question"], known.words, known.tokens.shape[1])
        single.encoding = Encoding(known.words, known.answers, tokens, lengths, None)
    how = Asking(inputs=inputs, backbone=backbone, workers=0, keep_if_given=["attention"])
    asker = asker_for(model, single, References.from_lists([None]), how)
    with asker.in_job():
        [answered] = asker.ask([(0, np.arange(1))], lambda _: None)
    return _answer_in(answered, asker.answers)


def _answer_in(answered: Answered, answers: list[str] | None) -> Answer:
    columns, outputs = answered.columns, answered.outputs
    if "failure" in columns:
        raise InputError(f"The model gave no reply: {columns['failure'][0]}")
    text = columns["reply"][0].strip()
    confidence = float(np.asarray(columns["confidence"], dtype=float)[0])
    top = {} if np.isnan(confidence) else {text: confidence}
    if TOP_LABELS in outputs and answers:
        likeliest = pd.Index(answers)[outputs[TOP_LABELS][0]]
        top = dict(zip(likeliest, outputs["top_probabilities"][0].tolist(), strict=True))
    return Answer(text, confidence, top, outputs["attention"][0] if "attention" in outputs else None)


class _OneImage(ImageStore):
    def __init__(self, image: Image) -> None:
        self._image = image

    def __str__(self) -> str:
        return "the one that was given"

    def read(self, image_id: Any, longest_side: int | None = None) -> Image:
        return self._image.copy()

    def read_bytes(self, image_id: Any) -> bytes:
        self._image.save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    def sizes(self, image_ids: Iterable[Any]) -> list[tuple[int, int]]:
        return [self._image.size for _ in image_ids]

    def _digest(self, image_id: Any) -> str:
        return "never stored"


def _open_image(image: Any) -> Image:
    if isinstance(image, Image):
        return upright_rgb(image)
    if isinstance(image, bytes):
        return decode_image(image, "The image")
    if not isinstance(image, str | PathLike):
        raise InputError(f"image must be a PIL image, a path, bytes, or an image id of data=; got {image!r:.80}")
    return decode_image(DataFile(existing_path(image, "image")).read_bytes(), str(image))
