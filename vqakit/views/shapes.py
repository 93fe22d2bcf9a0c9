"""Boxes, points and spans of time, as a page draws them over a question's picture."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from vqakit.data.media.images import as_data_url
from vqakit.errors import InputError
from vqakit.scoring.shapes.references import HEIGHT, POINT, SCALE, SHAPE, SPAN, WIDTH, drawn, from_drawn
from vqakit.views.questions import QuestionViews

# A target whose longer side is below this share of the image's gets an enlarged inset.
_TINY = 0.06
_INSET_ZOOM = 4
_LEAST_INSET = 0.05
_INSET_SIDE = 320
# A point has no size. On an image as large as this, what it points at may be tiny.
LARGE_IMAGE = 1600


def clip_seconds(views: QuestionViews, position: int, run: int) -> float:
    """The time of the last frame that the run was shown; 0 without the video."""
    data = views.data_of(run)
    videos = None if data is None else data.video_store
    with suppress(InputError):
        if videos is not None and (source := videos.sources.get(views.image_ids(position, run)[0])):
            return round(source.nominal_times(videos.sampling)[-1], 1)
    return 0


class QuestionShapes:
    """The shapes of one question: as fractions of its image, or in seconds.

    Args:
        run: where the runs saw different images, the one whose image and answer are meant.
    """

    def __init__(self, views: QuestionViews, position: int, run: int | None = None) -> None:
        self._views = views
        self._position = position
        self._alone = run
        self._run = views.chosen if run is None else run
        placed = views.runs[self._run] if views.runs else None
        rows = views.rows if placed is None else placed.table
        place = position if placed is None else placed.places[position]
        self._row = {name: rows[name].iat[place] for name in (SHAPE, SCALE, WIDTH, HEIGHT) if name in rows}
        self.kind: str = self._row[SHAPE]
        self.size = None if self.kind == SPAN else self._image_size()

    def describe(self, corrected: Sequence[str] | None) -> dict[str, Any]:
        """A correction takes the place of the references, which stay as `replaced`."""
        views = self._views
        references = self._drawn(views.cell(self._position, "answers", self._run) or ())
        answers = (
            placed.cells(self._position, "prediction")[0] if self._alone in (None, run) else None
            for run, placed in enumerate(views.runs)
        )
        return {
            "kind": self.kind,
            "size": self.size,
            "seconds": clip_seconds(views, self._position, self._run) if self.kind == SPAN else 0,
            "alone": self._alone,
            "references": self._drawn(corrected) if corrected else references,
            "replaced": references if corrected else [],
            "answers": [drawn(self._row, answer, self.size) for answer in answers],
        }

    def as_reference(self, fractions: Sequence[float]) -> str:
        return from_drawn(self._row, fractions, self.size)

    def inset(self, references: Sequence[Sequence[float]]) -> dict[str, Any] | None:
        """A square round a tiny target, cut from the whole image. `window` is its corner and side in pixels."""
        if self.size is None or not references:
            return None
        width, height = self.size
        left, top = references[0][:2]
        right, bottom = references[0][-2:]
        longer = max((right - left) * width, (bottom - top) * height)
        if longer > _TINY * max(self.size) or (self.kind == POINT and max(self.size) < LARGE_IMAGE):
            return None
        side = min(round(max(_INSET_ZOOM * longer, _LEAST_INSET * max(self.size))), width, height)
        x = min(max(round((left + right) / 2 * width - side / 2), 0), width - side)
        y = min(max(round((top + bottom) / 2 * height - side / 2), 0), height - side)
        images = self._views.images_of(self._run)
        assert images is not None
        with suppress(InputError):
            image = images.read(self._views.image_ids(self._position, self._run)[0])
            part = image.crop((x, y, x + side, y + side)).resize((_INSET_SIDE, _INSET_SIDE))
            return {"url": as_data_url(part), "window": [x, y, side]}
        return None

    def _drawn(self, texts: Iterable[str]) -> list[tuple[float, ...]]:
        return list(filter(None, (drawn(self._row, text, self.size) for text in texts)))

    def _image_size(self) -> tuple[int, int] | None:
        images = self._views.images_of(self._run)
        image_ids = self._views.image_ids(self._position, self._run)[:1]
        if images is None or not image_ids:
            return None
        with suppress(InputError):
            width, height = images.sizes(image_ids)[0]
            # A condition's images give the sizes of their files, and the row has the size that it leaves.
            if not pd.isna(self._row.get(WIDTH)) and self._views.conditions - {None}:
                width, height = self._row[WIDTH], self._row[HEIGHT]
            return (int(width), int(height)) if width else None
        return None
