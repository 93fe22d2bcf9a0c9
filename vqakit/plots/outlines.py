"""The boxes, points and spans to draw for one question, for the figure of examples and for the report.

Shapes differ by more than colour. A reference is solid, and a point that is one is a ring. An answer is dashed, a
point that is one is a cross, and beside other runs it has its run's number.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vqakit.scoring.shapes.references import SPAN, drawn, shape_kind
from vqakit.views.questions import QuestionViews
from vqakit.views.shapes import LARGE_IMAGE, clip_seconds

REFERENCE_COLOUR = "#16c060"
_ANSWER_COLOURS = ("#ff3d8b", "#ffb000", "#2fa8ff", "#b77bff")
# A target under this share of the image's sides is also shown enlarged, in a window of at least the second.
_TINY, _LEAST_WINDOW = 0.06, 0.04
# Right and down from a shape's centre. Runs take these corners in turn, so that equal answers do not share one.
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])

Window = tuple[float, float, float, float]


@dataclass(frozen=True)
class Outline:
    """`numbers` are fractions of the image, or seconds. `run` counts from 0, and is None for a reference."""

    numbers: tuple[float, ...]
    run: int | None
    tag: str = ""

    @property
    def colour(self) -> str:
        return REFERENCE_COLOUR if self.run is None else _ANSWER_COLOURS[self.run % len(_ANSWER_COLOURS)]

    @property
    def is_in_view(self) -> bool:
        return max(self.numbers[:2]) <= 1 and min(self.numbers[-2:]) >= 0

    @property
    def centre(self) -> np.ndarray:
        return np.reshape(self.numbers, (-1, 2)).mean(axis=0)

    def tag_centre(self, gap: tuple[float, float]) -> tuple[float, float]:
        """Outside a corner, where it cannot hide a small box. `gap` is the room it needs across and down."""
        side = _CORNERS[(self.run or 0) % len(_CORNERS)]
        corner = np.where(side < 0, self.numbers[:2], self.numbers[-2:])
        x, y = np.clip(corner + side * gap, gap, np.subtract(1, gap)).tolist()
        return x, y

    def within(self, window: Window) -> Self:
        """As fractions of that part of the image."""
        corner = np.array(window[:2])
        points = (np.reshape(self.numbers, (-1, 2)) - corner) / (np.array(window[2:]) - corner)
        return replace(self, numbers=tuple(points.ravel().tolist()))


def has_spans(views: QuestionViews) -> bool:
    return shape_kind(views.rows) == SPAN


def end_of_axis(views: QuestionViews, position: int, spans: list[Outline]) -> float:
    """The end of the clip, unless a span runs past it."""
    return max([clip_seconds(views, position, views.chosen), *(span.numbers[1] for span in spans)]) or 1


def outlines_of(
    views: QuestionViews, position: int, size: tuple[int, int] | None, shown: int | None = None
) -> list[Outline]:
    """On the image of the run `shown`. A run whose condition has moved the references saw another picture."""
    if shape_kind(views.rows) is None:
        return []
    rows = [placed.table.iloc[placed.places[position]] for placed in views.runs]
    row = rows[views.chosen if shown is None else shown]
    references = row["answers"] if isinstance(row["answers"], list) else []
    outlines = [Outline(numbers, None) for text in references if (numbers := drawn(dict(row), text, size))]
    for run, own in enumerate(rows):
        on_this_picture = own["answers"] == row["answers"] and shown in (None, run)
        if (
            on_this_picture
            and own["reply_status"] != "unread"
            and (numbers := drawn(dict(own), own["prediction"], size))
        ):
            outlines.append(Outline(numbers, run, str(run + 1) if len(rows) > 1 else ""))
    return outlines


def enlarged_window(outlines: list[Outline], size: tuple[int, int]) -> Window | None:
    """The surroundings of a target that would be too small to see. A point's is taken to be, on a large image."""
    target = next((np.reshape(each.numbers, (-1, 2)) for each in outlines if each.run is None), None)
    if target is None or np.ptp(target, axis=0).max() >= _TINY:
        return None
    if len(target) == 1 and max(size) < LARGE_IMAGE:
        return None
    side = max(4 * np.ptp(target, axis=0).max(), _LEAST_WINDOW)
    left, top = np.clip(target.mean(axis=0) - side / 2, 0, 1 - side).tolist()
    return left, top, left + side, top + side


def untagged_in(window: Window | None, outlines: list[Outline]) -> list[Outline]:
    """On the whole image, tags would hide what the window holds. Its enlargement has them."""
    if window is None:
        return outlines

    def is_held(outline: Outline) -> bool:
        return all(0 <= number <= 1 for number in outline.within(window).numbers)

    return [replace(outline, tag="") if is_held(outline) else outline for outline in outlines]


def emptiest_corner(outlines: list[Outline]) -> tuple[bool, bool]:
    """Whether the corner of the image that is farthest from every shape is on the right, and at the bottom."""
    centres = np.array([outline.centre for outline in outlines if outline.is_in_view] or [np.full(2, 0.5)])
    distances = np.linalg.norm(0.5 + 0.3 * _CORNERS[:, None] - centres, axis=2)
    right, down = _CORNERS[distances.min(axis=1).argmax()].tolist()
    return right > 0, down > 0


def pixels_of(window: Window, size: tuple[int, int]) -> tuple[float, float, float, float]:
    left, top, right, bottom = window
    return left * size[0], top * size[1], right * size[0], bottom * size[1]
