"""How far shapes overlap. A box is two corners and a span two times, so one formula serves both."""

import numpy as np

from vqakit.scoring.shapes.references import SPAN, extent
from vqakit.scoring.shapes.texts import shape_numbers, shape_text

RIGHT_FROM = 0.5
# Points have no extent. Those within this share of their distance from the image's corner agree.
_NEAR_POINTS = 0.03


def shared_extent(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    half = first.shape[-1] // 2
    low = np.maximum(first[..., :half], second[..., :half])
    high = np.minimum(first[..., half:], second[..., half:])
    return (high - low).clip(0).prod(axis=-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection over the union; 0 where either shape is missing or empty."""
    shared = shared_extent(first, second)
    union = extent(first) + extent(second) - shared
    return np.divide(shared, union, out=np.zeros(shared.shape), where=union > 0)


def lies_in(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Edges included. A reference that is a point is a box without extent."""
    inside = (boxes[..., :2] <= points) & (points <= boxes[..., -2:])
    return inside[..., 0] & inside[..., 1]


def joined(texts: list[str | None], kind: str) -> tuple[str | None, int]:
    """The mean of the largest group of shapes that agree with one of them, and how many those are.

    >>> joined(["[0, 0, 10, 10]", "[50, 50, 60, 60]", "[0, 2, 10, 12]", "no idea"], "box")
    ('[0, 1, 10, 11]', 2)
    """
    read = [numbers for text in texts if (numbers := shape_numbers(text))]
    if not read:
        return None, 0
    count = 2 if kind == SPAN else max(map(len, read))
    shapes = np.array([numbers for numbers in read if len(numbers) == count]).reshape(-1, count)
    if not len(shapes):
        return None, 0
    if kind == SPAN or count == 4:
        agree = (iou(shapes[:, None], shapes[None]) >= RIGHT_FROM) | np.eye(len(shapes), dtype=bool)
    else:
        distances = np.linalg.norm(shapes[:, None] - shapes[None], axis=-1)
        agree = distances <= _NEAR_POINTS * np.linalg.norm(shapes, axis=1).max()
    group = agree[agree.sum(axis=1).argmax()]
    return shape_text(shapes[group].mean(axis=0)), int(group.sum())
