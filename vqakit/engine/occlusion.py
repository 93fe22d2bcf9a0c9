"""`vk.occlusion`: where a model looks, found by hiding each part of the image (Zeiler and Fergus, 2014)."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image, ImageStat

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.late_columns import with_late_columns
from vqakit.data.media.images import ImageStore
from vqakit.data.rows import image_lists, object_array
from vqakit.display import facts_text, percent
from vqakit.engine.asker import Asker
from vqakit.engine.askers import asker_for
from vqakit.engine.loop import random_state_kept
from vqakit.engine.options import Asking
from vqakit.engine.planning import choose_batch_size
from vqakit.errors import InputError, require_positive
from vqakit.models.batch import Batch, Model
from vqakit.progress import progress_bar
from vqakit.runs.grades import Grader
from vqakit.runs.store.replies import FAILED, Answered, collected
from vqakit.scoring.questions import NORMALISE, Questions
from vqakit.scoring.references import References

if TYPE_CHECKING:
    from vqakit.models.devices import AnyDevice

_FINEST_GRID, _SHOWN_SIDE = 32, 336


@dataclass(eq=False, repr=False)
class Occlusion:
    """The result of `vk.occlusion`.

    Attributes:
        values: shaped (grid, grid), from the top left: how far hiding each part lowers the answer's probability. For
            a model that gives none, 1 where the answer changes and 0 where it does not. NaN where a request failed.
        answer, probability: the reply to the whole image, and its probability or NaN.
    """

    values: np.ndarray
    answer: str
    probability: float
    image: Image.Image | None

    def __repr__(self) -> str:
        if np.isnan(self.probability):
            finding = {"changes": f"when {int(np.nansum(self.values))} of the {self.values.size} parts are hidden"}
        else:
            row, column = np.unravel_index(np.nanargmax(self.values), self.values.shape)
            lowest = percent(self.probability - self.values[row, column], 1)
            finding = {
                "probability": f"{percent(self.probability, 1)}, and {lowest} without row {row}, column {column}"
            }
        return facts_text(f"Occlusion of the answer {self.answer[:80]!r}", finding)

    def _repr_png_(self) -> bytes | None:
        """The image, beside a copy that is lit only where hiding it hurts. No colour is changed."""
        if self.image is None:
            return None
        image = self.image.resize(
            [max(round(side * _SHOWN_SIDE / max(self.image.size)), 1) for side in self.image.size]
        )
        # A fall of under a tenth is no more than dim, so that noise does not look like a finding.
        light = np.nan_to_num(self.values).clip(0) / max(np.nan_to_num(self.values).max(), 0.1)
        mask = Image.fromarray((50 + 205 * light).astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST)
        both = Image.new("RGBA", (2 * image.width + 8, image.height))
        both.paste(image)
        both.paste(Image.composite(image, Image.new("RGB", image.size), mask), (image.width + 8, 0))
        both.save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()


def occlusion(
    model: Model,
    data: Dataset,
    question_id: Any,
    grid: int = 6,
    *,
    inputs: str | Sequence[str] | None = None,
    prepare: Callable[[Batch], Any] | None = None,
    batch_size: int | None = None,
    device: "AnyDevice" = None,
    backbone: Any = None,
    progress: bool = True,
) -> Occlusion:
    """Hide each of `grid` by `grid` parts of a question's first image, and measure what that does to the answer.

    Pixels are hidden under the image's mean colour, and a grid of stored features is set to zero. A served model
    gets one request for each part, and one more. The other arguments are those of `vk.validate`.
    """
    require_dataset(data, "vk.occlusion(model, data, question_id)")
    require_positive("grid", grid)
    if grid > _FINEST_GRID:
        raise InputError(f"grid may be at most {_FINEST_GRID}, got {grid}")
    if data.video_store is not None:
        raise InputError("Occlusion hides parts of an image. For videos, try vk.conditions.frames or shuffled_frames.")
    one = with_late_columns(data.select([question_id]))
    if data.imageless or not (images := image_lists(one.rows)[0]) or not (data.image_store or data.feature_store):
        raise InputError(f"Question {question_id} has no image to hide parts of. Pass images= or features= to vk.load.")
    how = Asking(inputs=inputs, prepare=prepare, device=device, backbone=backbone)
    size = choose_batch_size(model, batch_size, None)
    with random_state_kept(None), progress_bar("Hiding", grid**2 + 1, "images", progress) as bar:
        asker = asker_for(model, one, References.from_lists(one.rows["answers"]), how)
        whole = _replies(asker, size, bar)
        if whole["status"][0] == FAILED:
            raise InputError(f"The model gave no reply: {whole['failure'][0]}")
        answer = whole["reply"][0].strip()
        # With its own answer as the label, a model's cost is the negative logarithm of that answer's probability.
        parts = [*([None] if asker.may_give_costs else []), *product(range(grid), repeat=2)]
        hidden = _with_hidden_parts(one, images, parts, grid)
        replies = _replies(asker_for(model, hidden, References.from_lists([[answer]] * len(parts)), how), size, bar)
    probabilities = np.exp(-replies["cost"].to_numpy())
    if parts[0] is None and not np.isnan(probabilities[0]):
        probability, values = float(probabilities[0]), probabilities[0] - probabilities[1:]
    else:
        probability, values = np.nan, _changes(one, whole, replies)[-(grid**2) :]
    picture = data.image(images[0]) if data.image_store else None
    return Occlusion(values.reshape(grid, grid), answer, probability, picture)


def _replies(asker: Asker, size: int, bar: Any) -> pd.DataFrame:
    answered: list[Answered] = []
    count = len(asker.maker.rows)
    plan = list(enumerate(np.split(np.arange(count), range(size, count, size))))
    with asker.in_job():
        for each in asker.ask(plan, answered.append):
            bar.update(min(len(each.positions), bar.total - bar.n))
    return collected(answered)[0]


def _changes(one: Dataset, whole: pd.DataFrame, replies: pd.DataFrame) -> np.ndarray:
    """Another wording of the same answer is no change."""
    both = pd.concat([whole, replies], ignore_index=True)
    questions = Questions(one.rows.iloc[[0] * len(both)].reset_index(drop=True))
    read = Grader.choose("normalised").grade(questions, both, chat=True)["prediction"].fillna("").map(NORMALISE)
    return np.where(both["status"] == FAILED, np.nan, read != read[0])[1:]


def _with_hidden_parts(one: Dataset, images: list[Any], parts: list[Any], grid: int) -> Dataset:
    """The question once for each part, on an image whose id is that part's place in the list."""
    copies = np.zeros(len(parts), dtype=int)
    rows = one.rows.iloc[copies].reset_index(drop=True).assign(image_id=np.arange(len(parts)))
    if "image_ids" in rows:
        others = list(range(len(parts), len(parts) + len(images) - 1))
        rows["image_ids"] = object_array([[number, *others] for number in range(len(parts))])
    shown = [(images[0], part) for part in parts] + [(other, None) for other in images[1:]]
    stored = None if one.feature_store is None else one.feature_store.read(images[:1])[0]
    features: Any = _HiddenFeatures(stored, parts, grid) if stored is not None and stored.ndim == 3 else None
    if features is None and one.image_store is None:
        raise InputError(
            "These features are no grid, and there are no images to hide parts of. Pass images= to vk.load."
        )
    return replace(
        one,
        rows=rows,
        encoding=one.encoding and replace(one.encoding.take(copies), labels=None),
        image_store=one.image_store and _HiddenImages(one.image_store, shown, grid),
        feature_store=features,
        plain=one.plain or one,
    )


def _span(place: int, grid: int, length: int) -> tuple[int, int]:
    """Rounded outwards, so that a part is never empty."""
    return place * length // grid, -(-(place + 1) * length // grid)


class _HiddenImages(ImageStore):
    def __init__(self, store: ImageStore, shown: list[tuple[Any, Any]], grid: int) -> None:
        self._store, self._shown, self._grid = store, shown, grid
        self._decoded: dict[Any, Image.Image] = {}

    def __str__(self) -> str:
        return f"{self._store}, with parts hidden"

    def read(self, image_id: Any, longest_side: int | None = None) -> Image.Image:
        original, part = self._shown[image_id]
        if original not in self._decoded:
            self._decoded[original] = self._store.read(original)
        image = self._decoded[original].copy()
        if part is not None:
            (top, bottom), (left, right) = (
                _span(part[0], self._grid, image.height),
                _span(part[1], self._grid, image.width),
            )
            image.paste(tuple(map(round, ImageStat.Stat(image).mean)), (left, top, right, bottom))
        return image

    def read_bytes(self, image_id: Any) -> bytes:
        self.read(image_id).save(buffer := io.BytesIO(), "PNG", compress_level=1)
        return buffer.getvalue()

    def sizes(self, image_ids: Iterable[Any]) -> list[tuple[int, int]]:
        return self._store.sizes([self._shown[image_id][0] for image_id in image_ids])

    def _digest(self, image_id: Any) -> str:
        return "never stored"


@dataclass(eq=False)
class _HiddenFeatures:
    """Stands in for a FeatureStore. A grid has its channels last, unless only its last two sides are equal."""

    stored: np.ndarray
    parts: list[Any]
    grid: int
    transform = None

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def read(self, image_ids: Sequence[int]) -> np.ndarray:
        stack, shape = np.repeat(self.stored[None], len(image_ids), axis=0), self.stored.shape
        grids = stack.transpose(0, 2, 3, 1) if shape[0] != shape[1] == shape[2] else stack
        for features, image_id in zip(grids, image_ids, strict=True):
            if (part := self.parts[image_id]) is not None:
                rows, columns = (slice(*_span(part[axis], self.grid, features.shape[axis])) for axis in (0, 1))
                features[rows, columns] = 0
        return stack

    def region_mask(self, image_ids: Sequence[int]) -> None:
        return None

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        return list(map(str, image_ids))
