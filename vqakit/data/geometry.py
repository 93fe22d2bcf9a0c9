"""Moving the references that are shapes along with a condition."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.scoring.questions import Questions
from vqakit.scoring.shapes.references import (
    BOX,
    PIXELS,
    SCALE,
    SECONDS,
    SPAN,
    described,
    frames_of,
    image_sizes,
    reference_shapes,
    shape_kind,
)

if TYPE_CHECKING:
    from PIL.Image import Image

    from vqakit.data.dataset import Dataset

# From x and y, as fractions of the image, to the same in the changed image.
Geometry = Callable[[Any, Any], tuple[Any, Any]]


def unmoved(x: Any, y: Any) -> tuple[Any, Any]:
    return x, y


def with_moved_references(
    data: "Dataset", name: str, geometry: Geometry | None, change: Callable[["Image"], "Image"]
) -> pd.DataFrame:
    """The rows under a condition on images. A box becomes the upright one round its corners, cut to the image."""
    rows, kind = data.rows, shape_kind(data.rows)
    if kind is None or kind == SPAN:
        return rows
    if geometry is None:
        raise InputError(
            f"The references are shapes on the images, and the condition {name!r} does not say where they go. Give it "
            "geometry=, a function from x and y, as fractions of the image, to the same in the changed image: "
            "lambda x, y: (1 - x, y) for a mirror, and lambda x, y: (x, y) where nothing moves."
        )
    questions, sizes = Questions(rows), image_sizes(rows)
    new_sizes = _changed_sizes(sizes, change)
    if geometry is unmoved and np.array_equal(sizes, new_sizes, equal_nan=True):
        return rows
    references, scale = questions.references, rows[SCALE].iat[0]
    shapes = reference_shapes(questions, kind)
    pairs = shapes.shape[1] // 2
    fractions = shapes / np.tile(frames_of(rows)[references.owners], pairs)
    if np.isnan(fractions).any():
        raise InputError(f"The condition {name!r} cannot move references on an image whose size is not known")
    x, y = (fractions[:, [0, 2, 0, 2]], fractions[:, [1, 1, 3, 3]]) if kind == BOX else np.hsplit(fractions, 2)
    x, y = _moved(geometry, x, y, name)
    low, high = np.column_stack([x.min(axis=1), y.min(axis=1)]), np.column_stack([x.max(axis=1), y.max(axis=1)])
    if lost := int(((high < 0) | (low > 1)).any(axis=1).sum()):
        raise InputError(
            f"The condition {name!r} moves {lost:,} of the references off their images, so those questions would have "
            "no answer. Leave them out first, with data.select(...)."
        )
    moved = (np.hstack([low, high]) if kind == BOX else low).clip(0, 1)
    if scale == PIXELS:
        moved = moved * np.tile(new_sizes[references.owners], pairs)
    return rows.assign(**described(moved, references.counts, kind, scale, new_sizes))


def with_mirrored_spans(data: "Dataset") -> pd.DataFrame:
    """The rows for clips that run backwards under the same times."""
    rows, videos = data.rows, data.video_store
    if shape_kind(rows) != SPAN or videos is None or data.image_store is None:
        return rows
    clip_ids = rows["image_id"].unique().tolist()
    data.image_store.expect(clip_ids)
    ends = {}
    for clip_id in clip_ids:
        source = videos.sources.get(clip_id)
        times = source.nominal_times(videos.sampling) if source else [0.0]
        ends[clip_id] = times[0] + times[-1]
    questions = Questions(rows)
    references = questions.references
    totals = rows["image_id"].map(ends).to_numpy(float)[references.owners]
    mirrored = (totals[:, None] - reference_shapes(questions, SPAN)[:, ::-1]).clip(0)
    return rows.assign(**described(mirrored, references.counts, SPAN, SECONDS, image_sizes(rows)))


def _moved(geometry: Geometry, x: np.ndarray, y: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A point at a time, so that the function may branch."""
    try:
        points = np.array(list(map(geometry, x.ravel().tolist(), y.ravel().tolist())), dtype=float).reshape(x.size, 2)
    except (TypeError, ValueError) as error:
        raise InputError(f"geometry= of {name!r} must take x and y, and return the two: {error}") from error
    return points[:, 0].reshape(x.shape), points[:, 1].reshape(y.shape)


def _changed_sizes(sizes: np.ndarray, change: Callable[["Image"], "Image"]) -> np.ndarray:
    """Tried on a blank image of each size. A geometry cannot depend on what an image shows, so neither may its size."""
    from PIL import Image

    changed = sizes.copy()
    for width, height in np.unique(sizes[~np.isnan(sizes[:, 0])], axis=0):
        changed[(sizes == (width, height)).all(axis=1)] = change(Image.new("RGB", (int(width), int(height)))).size
    return changed
