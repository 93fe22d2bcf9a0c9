"""Looking into a model from the browser: asking it again, hiding parts of the image, and the map of descriptors."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from vqakit.analysis.descriptors import Descriptors, map_points
from vqakit.data.media.images import as_data_url, decode_image
from vqakit.display import failure_text
from vqakit.errors import InputError, counted
from vqakit.experiments.align import Placed
from vqakit.runs.groups import describing_columns
from vqakit.views.charts import Colouring, colouring_of
from vqakit.views.detail import LARGE_SIDE, describe_attention, numbers
from vqakit.views.questions import QuestionViews, shortened
from vqakit.widgets.filters import Filter

_LONGEST_ANSWER = 20_000
_GRID = 6
_LEAST_EFFECT = 0.02
_LASSO_SIDE = 2048
_SIMILAR = 6
_SIMILAR_SIDE = 72


def describe_answer(
    model: Any, inputs: str | Sequence[str], views: QuestionViews, position: int, question: str, upload: bytes | None
) -> dict[str, Any]:
    """An upload takes the place of the question's own images. Its options and context stay."""
    from vqakit.engine.ask import ask

    shown: dict[str, Any] = {}
    try:
        if upload is not None:
            shown["picture"] = {"url": as_data_url(decode_image(upload, "The upload", LARGE_SIDE))}
        if views.data is None and upload is None:
            raise InputError("The run's images are unavailable. Pass data= to vk.open_run, or upload an image.")
        like = None if views.data is None else views.rows["question_id"].iat[position]
        answer = ask(model, question, upload, data=views.data, like=like, inputs=inputs)
    except Exception as error:  # a user's model may raise anything, and a callback's traceback is seen by nobody
        return shown | {"problem": failure_text(error)}
    return shown | {
        "text": shortened(answer.text, _LONGEST_ANSWER),
        "top": list(zip(map(shortened, answer.top), numbers(list(answer.top.values())), strict=True)),
        "attention": None if answer.attention is None else describe_attention(answer.attention),
    }


def occlusion_requests(model: Any) -> int:
    """What one map costs on a served model; 0 for any other."""
    return _GRID * _GRID + 1 if hasattr(model, "traffic") else 0


def describe_occlusion(model: Any, inputs: str | Sequence[str], views: QuestionViews, position: int) -> dict[str, Any]:
    from vqakit.engine.occlusion import occlusion

    if views.data is None:
        raise InputError("The run's images are unavailable. Pass data= to vk.open_run.")
    question_id = views.rows["question_id"].iat[position]
    try:
        found = occlusion(model, views.data, question_id, _GRID, inputs=inputs or None, progress=False)
    except Exception as error:
        raise InputError(failure_text(error)) from error
    if failed := int(np.isnan(found.values).sum()):
        raise InputError(f"{counted(failed, 'request')} failed, so the map would have holes. Try again.")
    values, answer = found.values.clip(0), f"“{shortened(found.answer, 40)}”"
    if values.max() < _LEAST_EFFECT:
        return {"map": None, "words": f"No single part of the image matters to the answer {answer}."}
    return {
        "map": (values / values.max()).round(3).tolist(),
        "words": f"Hiding the bright parts harms the answer {answer} most.",
    }


class MapPane:
    """The map is made on a thread when it is first asked for, so that the browser stays usable meanwhile."""

    def __init__(self, views: QuestionViews, placed: Placed) -> None:
        self._views, self._placed = views, placed
        self._points: np.ndarray | None = None
        self._progress: dict[str, Any] = {}
        self._colourings: dict[str, Colouring] = {}

    @cached_property
    def descriptors(self) -> Descriptors:
        return Descriptors(self._placed.run, "vk.browse")

    def colours(self) -> list[str]:
        table = self._placed.table
        own = [name for name in ("prediction", "confidence", "cost") if table[name].count()]
        described = [name for name in describing_columns(table) if isinstance(name, str) and table[name].count()]
        return (["outcome", "error_kind"] if table["score"].count() else []) + described + own

    def describe(self, colour: str, passing: np.ndarray, with_points: bool) -> dict[str, Any]:
        """Until there is a map, how far it is. Then a colour and a flag for each row, and perhaps the points."""
        if not self._progress:
            self._progress = {"stage": "reading the descriptors", "share": 0}
            (maker := threading.Thread(target=self._make, name="vqakit map", daemon=True)).start()
            maker.join(0.2)
        if self._points is None:
            return dict(self._progress)
        if colour not in self._colourings:
            self._colourings[colour] = colouring_of(self._views.values(colour))
        colouring = self._colourings[colour]
        buffers = [colouring.codes.tobytes(), np.packbits(passing).tobytes()]
        if with_points:
            buffers.append((self._points * 65535).round().astype("<u2").tobytes())
        return {"labels": colouring.labels, "colours": colouring.colours, "buffers": buffers}

    def lasso(self, outline: list[list[float]]) -> Filter:
        """The outline is filled on a grid finer than a screen, which takes the same time for any number of corners."""
        grid = Image.new("L", (_LASSO_SIDE + 1,) * 2)
        ImageDraw.Draw(grid).polygon([(round(x * _LASSO_SIDE), round(y * _LASSO_SIDE)) for x, y in outline], fill=1)
        columns, rows = (self._made() * _LASSO_SIDE).round().astype(np.intp).T
        flags = np.asarray(grid)[rows, columns] > 0
        return Filter(outline, f"{counted(int(flags.sum()), 'question')} on the map", flags)

    def nearest(self, at: list[float]) -> int:
        return int(((self._made() - np.array(at, dtype=np.float32)) ** 2).sum(axis=1).argmin())

    def similar(self, position: int) -> list[dict[str, Any]]:
        placed, views = self._placed, self._views
        positions = np.full(len(placed.table), -1)
        positions[placed.places] = np.arange(len(placed.places))
        places, cosines = self.descriptors.nearest(int(placed.places[position]), _SIMILAR + int((positions < 0).sum()))
        found = [(near, cosine) for near, cosine in zip(positions[places], cosines, strict=True) if near >= 0]
        return [
            views.card(near) | {"similarity": round(cosine, 3), "picture": views.picture(near, _SIMILAR_SIDE)}
            for near, cosine in found[:_SIMILAR]
        ]

    def _made(self) -> np.ndarray:
        if self._points is None:
            raise InputError("The map is not ready yet.")
        return self._points

    def _make(self) -> None:
        def report(stage: str, share: float) -> None:
            self._progress = {"stage": stage, "share": share}

        try:
            self._points = map_points(self._placed.run, report)[self._placed.places]
        except Exception as error:  # a thread's traceback would land under whichever cell ran last
            self._progress = {"problem": failure_text(error)}
