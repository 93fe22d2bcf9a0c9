"""How a data set writes its boxes: what the four numbers are, and how far they run."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from vqakit.errors import InputError
from vqakit.scoring.shapes.texts import shape_text

# People draw boxes a little past the edge.
PAST_THE_EDGE = 1.03
CORNERS, WITH_SIZE, CENTRED = "xyxy", "xywh", "cxcywh"
_ORDERS = (CORNERS, WITH_SIZE, CENTRED)
_RANGES = {"0-100": 100, "0-999": 999, "0-1000": 1000}
# Without the images' sizes, corners and sizes rarely pass for two corners in this many rows.
_ROWS_THAT_PROVE_CORNERS = 4
# So many boxes in pixels would not all keep to a corner of much larger images.
_ROWS_THAT_SHOW_A_RANGE = 20
_MUCH_LARGER = 1.4


@dataclass(frozen=True)
class BoxForm:
    """`span` is a key of `_RANGES`, or None for pixels and fractions, which tell themselves apart."""

    order: str
    span: str | None = None

    @classmethod
    def named(cls, box_format: object) -> Self:
        order, _, span = str(box_format).partition(" ")
        if order not in _ORDERS or span not in ("", *_RANGES):
            raise InputError(
                f"box_format must be one of {', '.join(map(repr, _ORDERS))}, perhaps followed by a range as in "
                f"'xyxy 0-1000' ({', '.join(_RANGES)}); got {box_format!r:.80}"
            )
        return cls(order, span or None)

    def __str__(self) -> str:
        return f"{self.order} {self.span}" if self.span else self.order

    def corners(self, shapes: np.ndarray) -> np.ndarray:
        """As fractions, if there is a range. Points only take the range."""
        shapes = shapes / _RANGES[self.span] if self.span else shapes
        if self.order == CORNERS or shapes.shape[1] != 4:
            return shapes
        start, size = np.split(shapes, 2, axis=1)
        start = start - size / 2 if self.order == CENTRED else start
        return np.hstack([start, start + size])

    def misfits(self, boxes: np.ndarray, limits: np.ndarray) -> int:
        """`limits` are the width and height of each box's image, where those are known."""
        low, high = np.split(self.corners(boxes), 2, axis=1)
        frames = np.ones_like(limits) if self.span else limits
        is_before_the_edge = (self.order == CENTRED) & (low < (1 - PAST_THE_EDGE) * frames)
        return int(((high < low) | (high > frames * PAST_THE_EDGE) | is_before_the_edge).any(axis=1).sum())


def only_fitting_form(boxes: np.ndarray, limits: np.ndarray, where: object, order: str | None = None) -> BoxForm:
    """The one that the whole column fits. `order` is set where the boxes' spelling states it."""
    usual = [BoxForm(each) for each in ([order] if order else (CORNERS, WITH_SIZE))]
    fitting = [form for form in usual if not form.misfits(boxes, limits)]
    ranged = [BoxForm(*each) for each in product([order] if order else _ORDERS, _likely_ranges(boxes, limits))]
    rarer = [form for form in (*ranged, *([] if order else [BoxForm(CENTRED)])) if not form.misfits(boxes, limits)]
    in_doubt = any(form.span for form in rarer) and (not fitting or _keep_to_a_corner(boxes, limits))
    unbounded = np.isnan(limits).all() and len(boxes) >= _ROWS_THAT_PROVE_CORNERS
    if not in_doubt and (order or len(fitting) == 1 or (fitting and unbounded)):
        return (fitting or usual)[0]

    counts = " and ".join(f"{form.misfits(boxes, limits):,}" for form in usual)
    found = "fit both forms" if len(fitting) > 1 else f"fit neither form: {counts} do not"
    found = "may not be in pixels" if in_doubt else found
    others = sorted(usual, key=lambda form: form.misfits(boxes, limits))
    offered = [*rarer, *fitting] if in_doubt else fitting or rarer or others
    raise InputError(
        f"{where}: the boxes, such as {shape_text(boxes[0])}, {found}. Pass box_format='xyxy' if they are two corners, "
        "box_format='xywh' if they are a corner, a width and a height, or 'cxcywh' for a centre and those "
        "(--box-format). A range may follow, as in 'xyxy 0-1000'.",
        suggestions=[{"box_format": str(form)} for form in offered],
    )


def _likely_ranges(boxes: np.ndarray, limits: np.ndarray) -> list[str]:
    """Fractions and boxes without their images' sizes have none."""
    if np.isnan(limits).any() or (limits == 1).all():
        return []
    return ["0-100"] if boxes.max() <= 100 * PAST_THE_EDGE else ["0-1000"]


def _keep_to_a_corner(boxes: np.ndarray, limits: np.ndarray) -> bool:
    reach = 100 if boxes.max() <= 100 * PAST_THE_EDGE else 1000
    return bool((limits.max(axis=1) > _MUCH_LARGER * reach).sum() >= _ROWS_THAT_SHOW_A_RANGE)


def require_upright(corners: np.ndarray, form: BoxForm, where: object) -> None:
    """Published data has a stray faulty box, which nothing can match. Many show that the form is another."""
    inverted = (corners[:, 2:] < corners[:, :2]).any(axis=1)
    if inverted.sum() > len(corners) / 50:
        raise InputError(
            f"{where}: as {str(form)!r}, {inverted.sum():,} of the boxes would end before they begin, such as "
            f"{shape_text(corners[inverted][0])}. For a corner, a width and a height, pass box_format='xywh'.",
            suggestions=[{"box_format": str(BoxForm(WITH_SIZE, form.span))}],
        )
