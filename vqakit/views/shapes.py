"""Boxes, points and spans of time, as a page draws them over a question's picture."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from vqakit.data.media.images import as_data_url
from vqakit.errors import InputError
from vqakit.scoring.shapes.references import HEIGHT, SCALE, SHAPE, SPAN, WIDTH, drawn, from_drawn
from vqakit.views.questions import QuestionViews

# A target whose longer side is below this share of the image's gets an enlarged inset.
_TINY = 0.06
_INSET_ZOOM = 4
_LEAST_INSET = 0.05
_INSET_SIDE = 320


class QuestionShapes:
    """The shapes of one question: as fractions of its image, or in seconds."""

    def __init__(self, views: QuestionViews, position: int) -> None:
        self._views = views
        self._position = position
        rows = views.rows if views.current is None else views.current.table
        place = position if views.current is None else views.current.places[position]
        self._row = {name: rows[name].iat[place] for name in (SHAPE, SCALE, WIDTH, HEIGHT) if name in rows}
        self.kind: str = self._row[SHAPE]
        self.size = None if self.kind == SPAN else self._image_size()

    def describe(self, corrected: Sequence[str] | None) -> dict[str, Any]:
        """A correction takes the place of the references, which stay as `replaced`."""
        views = self._views
        references = self._drawn(views.cell(self._position, "answers") or ())
        answers = (placed.cells(self._position, "prediction")[0] for placed in views.runs)
        return {
            "kind": self.kind,
            "size": self.size,
            "references": self._drawn(corrected) if corrected else references,
            "replaced": references if corrected else [],
            "answers": [drawn(self._row, answer, self.size) for answer in answers],
        }

    def as_reference(self, fractions: Sequence[float]) -> str:
        return from_drawn(self._row, fractions, self.size)

    def inset(self, references: Sequence[Sequence[float]]) -> dict[str, Any] | None:
        """A square round a tiny target, cut from the whole image. `window` is its corner and side in pixels."""
        if self.size is None or not references or len(references[0]) != 4:
            return None
        width, height = self.size
        left, top, right, bottom = references[0]
        longer = max((right - left) * width, (bottom - top) * height)
        if longer > _TINY * max(self.size):
            return None
        side = min(round(max(_INSET_ZOOM * longer, _LEAST_INSET * max(self.size))), width, height)
        x = min(max(round((left + right) / 2 * width - side / 2), 0), width - side)
        y = min(max(round((top + bottom) / 2 * height - side / 2), 0), height - side)
        assert self._views.images is not None
        with suppress(InputError):
            image = self._views.images.read(self._views.image_ids(self._position)[0])
            part = image.crop((x, y, x + side, y + side)).resize((_INSET_SIDE, _INSET_SIDE))
            return {"url": as_data_url(part), "window": [x, y, side]}
        return None

    def _drawn(self, texts: Iterable[str]) -> list[tuple[float, ...]]:
        return list(filter(None, (drawn(self._row, text, self.size) for text in texts)))

    def _image_size(self) -> tuple[int, int] | None:
        images = self._views.images
        image_ids = self._views.image_ids(self._position)[:1]
        if images is None or not image_ids:
            return None
        with suppress(InputError):
            width, height = images.sizes(image_ids)[0]
            return (int(width), int(height)) if width else None
        return None
