"""Sections as the plain values that the page's template takes, within the report's budget of bytes."""

import base64
import io
from random import Random
from typing import Any

import pandas as pd
from PIL import Image

from vqakit.display import formatted_table
from vqakit.io.cells import locate
from vqakit.plots.canvas import as_png
from vqakit.report.sections import Plot, Section
from vqakit.views.questions import QuestionViews, shortened

_CARDS_FOR_A_ROW = 3
_THUMBNAIL_SIDE = 160
# With these the file stays under 10 MB. Past them, cards have no image, sections no plot, and rows no cards.
_THUMBNAIL_BYTES, _PLOT_BYTES, _CARD_BYTES = 4_000_000, 2_000_000, 600_000


class Layout:
    """Each thumbnail is stored once, however many cards show it."""

    def __init__(self) -> None:
        self.thumbnails: list[str] = []
        self._numbers: dict[str, int] = {}
        self._thumbnail_bytes = self._plot_bytes = self._card_bytes = 0
        self._random = Random(0)

    def section(self, section: Section, views: QuestionViews) -> dict[str, Any]:
        return {
            "title": section.title,
            "text": section.text,
            "pictures": [self._pictures(plot) for plot in section.plots if self._plot_bytes < _PLOT_BYTES],
            "tables": [self._table(caption, frame, views) for caption, frame in section.tables.items() if len(frame)],
            "cards": self._cards(views, section.examples, section.most_examples),
        }

    def _pictures(self, plot: Plot) -> dict[str, str]:
        """One for a desk and one for a phone, where the first would be too small to read."""
        pictures = {"wide": _packed(as_png(*plot)), "narrow": _packed(as_png(*plot, narrow=True, dpi=190))}
        self._plot_bytes += sum(map(len, pictures.values()))
        return pictures

    def _table(self, caption: str, frame: pd.DataFrame, views: QuestionViews) -> dict[str, Any]:
        cells = formatted_table(frame)
        ids = frame["question_ids"] if "question_ids" in frame else [[]] * len(frame)
        rows = [
            {
                "cells": [shortened(str(cell), 160) for cell in row],
                "cards": self._cards(views, chosen, _CARDS_FOR_A_ROW * (self._card_bytes < _CARD_BYTES)),
            }
            for row, chosen in zip(cells.itertuples(), ids, strict=True)
        ]
        names = [str(name).replace("_", " ") for name in (frame.index.name or "", *cells.columns)]
        numeric = [False, *(frame[name].dtype.kind in "fiu" for name in cells)]
        return {"caption": caption, "names": names, "numeric": numeric, "rows": rows}

    def _cards(self, views: QuestionViews, ids: list[Any], most: int) -> list[dict[str, Any]]:
        if not ids or not most:
            return []
        positions = locate(self._random.sample(ids, min(most, len(ids))), views.rows["question_id"])
        cards = [views.card(position) for position in sorted(positions[positions >= 0])]
        for card in cards:
            tags, note = views.run.tags.of(card["id"]) if views.run else ([], "")
            card |= {"tags": [shortened(tag, 60) for tag in tags[:10]], "note": shortened(note, 1000)}
            self._card_bytes += len(str(card))
            card["thumbnail"] = self._thumbnail(views, card["position"])
        return cards

    def _thumbnail(self, views: QuestionViews, position: int) -> int | None:
        if self._thumbnail_bytes > _THUMBNAIL_BYTES or not (url := views.picture(position, _THUMBNAIL_SIDE).get("url")):
            return None
        if url not in self._numbers:
            self._numbers[url], self._thumbnail_bytes = len(self.thumbnails), self._thumbnail_bytes + len(url)
            self.thumbnails.append(url)
        return self._numbers[url]


def _packed(png: bytes) -> str:
    """A plot has few colours, and with a palette it takes a third of the room."""
    buffer = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        buffer, "PNG"
    )
    return base64.b64encode(buffer.getvalue()).decode()
