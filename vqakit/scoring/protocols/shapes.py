"""The protocols for boxes, points and spans. What they read is already on the scale of the references."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import InputError
from vqakit.scoring.one_by_one import ScoreOne
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.wrapping import bounds
from vqakit.scoring.shapes.misfits import misfit
from vqakit.scoring.shapes.overlap import RIGHT_FROM, iou, lies_in
from vqakit.scoring.shapes.reading import Written, chosen, find_boxes, find_clicks, find_spans
from vqakit.scoring.shapes.references import BOX, POINT, SPAN, reference_shapes, shape_kind
from vqakit.scoring.shapes.scales import (
    REPLY_SCALE,
    UNKNOWN,
    are_fractions,
    conversion,
    on_reference_scale,
    reply_scale,
    scale_meant,
    scaled,
)
from vqakit.scoring.shapes.texts import listed_numbers, shape_array, shape_numbers, shape_texts

_ROLES = {BOX: "boxes", POINT: "points", SPAN: "spans"}
# A box that halves its reference must not fall short by a rounding.
_ROUNDING = 1e-9
# So many replies are enough to show that another scale gains a point.
MOST_TRIED = 5000


class AsWritten(NamedTuple):
    """For each reply its shape, with NaN if it has none, and the scale that its spelling states, or ""."""

    shapes: np.ndarray
    own_scales: np.ndarray


class ShapeProtocol(Protocol):
    """A reply without a shape is wrong, and stays in the count. Of several references, the best fit counts.

    Attributes:
        kinds: the references that it can grade.
        numbers: how many an answer has.
    """

    kinds: tuple[str, ...]
    numbers: int
    noun: str
    find_all: Callable[[str], list[Written]]

    @abstractmethod
    def fit(self, shapes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """From 0 to 1, for each pair."""

    def refusal(self, questions: Questions) -> str | None:
        if shape_kind(questions.rows) in self.kinds or not len(questions):
            return None
        role = _ROLES[self.kinds[0]]
        return (
            f"The {self.name!r} protocol needs references that are {role}. Name their column with "
            f"columns={{{role!r}: NAME}} in vk.load or vk.score."
        )

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        if not len(replies):
            return replies
        shapes = self.on_scale(self.as_written(replies), questions.rows, reply_scale(questions.rows))
        return pd.Series(shape_texts(shapes), index=replies.index, dtype="str")

    def as_written(self, replies: pd.Series) -> AsWritten:
        """Most replies have one plain list and no digit before it. Those are read without Python."""
        texts = pa.array(replies.fillna(""), pa.large_string())
        listed = r"\[ ?" + " ?, ?".join([r"[0-9]{1,9}(?:\.[0-9]{1,20})?"] * self.numbers) + r" ?\]"
        plain = pc.extract_regex(texts, rf"^(?:[^0-9]|_2d)*(?P<list>{listed})[^0-9]*$")
        shapes = listed_numbers(pc.struct_field(plain, "list"), r"^\[", self.numbers)
        own_scales = np.full(len(replies), "", dtype=object)
        others = np.flatnonzero(np.isnan(shapes[:, 0]))
        for place, reply in zip(others.tolist(), texts.take(others).to_pylist(), strict=True):
            if written := chosen(reply, self.find_all):
                shapes[place] = written.numbers
                own_scales[place] = written.scale or ""
        return AsWritten(shapes, own_scales)

    def one_by_one(self, questions: Questions) -> ScoreOne:
        kind, scale = shape_kind(questions.rows) or self.kinds[0], reply_scale(questions.rows)
        references, wanted = questions.references, reference_shapes(questions, kind)
        conversion_of = cache(partial(conversion, questions.rows))
        if kind != SPAN and np.isnan(conversion_of(scale)).any():
            raise InputError(f"The scale {scale!r} needs sizes that this data set lacks. Load it with its images.")

        def score(place: int, reply: str) -> float:
            if (written := chosen(reply, self.find_all)) is None:
                return 0.0
            shape = np.array([written.numbers])
            if kind != SPAN:
                own = scale_meant(written.scale or "", scale, fractions=are_fractions(shape)[0])
                shape = scaled(shape, conversion_of(own)[place], own)
            start = references.starts[place]
            return self.fit(shape, wanted[start : start + references.counts[place]]).max() >= RIGHT_FROM - _ROUNDING

        return score

    def offers_several(self, reply: str) -> bool:
        """Whether another shape follows the one that counts."""
        shapes = self.find_all(reply)
        first = chosen(reply, lambda _: shapes)
        later = (each for each in shapes if first and each.start >= first.start)
        return len({each.numbers for each in later}) > 1

    def on_scale(self, written: AsWritten, rows: pd.DataFrame, scale: str) -> np.ndarray:
        return written.shapes if scale == UNKNOWN else on_reference_scale(*written, rows, scale)

    def best_fits(self, shapes: np.ndarray, questions: Questions) -> np.ndarray:
        references = questions.references
        if not len(references.codes):
            return np.zeros(len(questions))
        wanted = reference_shapes(questions, shape_kind(questions.rows) or self.kinds[0])
        return references.best(self.fit(shapes[references.owners], wanted))

    def scores_of(self, shapes: np.ndarray, questions: Questions) -> np.ndarray:
        return (self.best_fits(shapes, questions) >= RIGHT_FROM - _ROUNDING).astype(float)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        if REPLY_SCALE in questions.rows and (questions.rows[REPLY_SCALE] == UNKNOWN).any():
            return np.full(len(questions), np.nan)
        return self.scores_of(shape_array(answers, self.numbers), questions)

    def span(self, reply: str, answer: str, question: Questions) -> tuple[int, int] | None:
        start, end = bounds(reply)
        written = chosen(reply[start:end], self.find_all)
        return written and (start + written.start, start + written.end)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if np.isnan(score):
            return "The scale of the model's coordinates is not known"
        numbers = shape_numbers(answer)
        if numbers is None or len(numbers) != self.numbers:
            return f"No {self.noun} could be read from the reply"
        return self._verdict(self.best_fits(np.array([numbers]), question)[0])

    def caveats(self, graded: Graded) -> dict[str, str]:
        labelled = graded.questions.references.labelled
        if (labelled & graded.answers.notna().to_numpy()).any() and np.isnan(graded.scores[labelled]).all():
            return {"scale": "the scale of the model's coordinates is not known; give it to run.rescore(coordinates=)"}
        scored = np.flatnonzero(~np.isnan(graded.scores))
        scored = scored[:: len(scored) // MOST_TRIED + 1]
        found = self.misfit(shape_array(graded.answers.iloc[scored], self.numbers), graded.questions.take(scored))
        return {"scale": f"{found}; see run.rescore(coordinates=)"} if found else {}

    def misfit(self, shapes: np.ndarray, questions: Questions) -> str | None:
        if SPAN in self.kinds:
            return None
        return misfit(shapes, questions, partial(self.scores_of, questions=questions))

    def _verdict(self, fit: float) -> str:
        return f"The {self.noun} has an IoU of {np.floor(100 * fit + _ROUNDING) / 100:.2f}, and needs {RIGHT_FROM}"


class _Overlap(ShapeProtocol):
    thresholds: tuple[float, ...]

    def fit(self, shapes: np.ndarray, references: np.ndarray) -> np.ndarray:
        return iou(shapes, references)

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        fits = self.best_fits(shape_array(graded.answers, self.numbers), graded.questions)
        figures = {f"accuracy@{threshold}": fits >= threshold - _ROUNDING for threshold in self.thresholds}
        unscored = np.isnan(graded.scores)
        return {name: Metric(np.where(unscored, np.nan, part)) for name, part in (figures | {"mean_iou": fits}).items()}


class Iou(_Overlap):
    name = "iou"
    kinds = (BOX,)
    numbers = 4
    noun = "box"
    thresholds = (0.3, 0.7, 0.9)
    find_all = staticmethod(find_boxes)


class TemporalIou(_Overlap):
    name = "temporal-iou"
    kinds = (SPAN,)
    numbers = 2
    noun = "span"
    thresholds = (0.3, 0.7)
    find_all = staticmethod(find_spans)

    def as_written(self, replies: pd.Series) -> AsWritten:
        written = super().as_written(replies)
        return written._replace(shapes=np.sort(written.shapes, axis=1))

    def on_scale(self, written: AsWritten, rows: pd.DataFrame, scale: str) -> np.ndarray:
        return written.shapes


class PointInBox(ShapeProtocol):
    """A reply that gives a box means its centre."""

    name = "point-in-box"
    kinds = (BOX, POINT)
    numbers = 2
    noun = "point"
    find_all = staticmethod(find_clicks)

    def fit(self, shapes: np.ndarray, references: np.ndarray) -> np.ndarray:
        return lies_in(shapes, references).astype(float)

    def caveats(self, graded: Graded) -> dict[str, str]:
        exact = "the references are points, so only a reply that hits one exactly is right; give boxes round them"
        return super().caveats(graded) | ({"points": exact} if shape_kind(graded.questions.rows) == POINT else {})

    def _verdict(self, fit: float) -> str:
        return f"The point lies {'in' if fit else 'outside'} the reference"


IOU, POINT_IN_BOX, TEMPORAL_IOU = Iou(), PointInBox(), TemporalIou()
FOR_SHAPE = {BOX: IOU, POINT: POINT_IN_BOX, SPAN: TEMPORAL_IOU}
