"""Why a box, a point or a span is wrong."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from vqakit.scoring.protocols.shapes import ShapeProtocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.wrapping import unwrap_all
from vqakit.scoring.shapes.overlap import iou, shared_extent
from vqakit.scoring.shapes.references import BOX, SPAN, extent, frames_of, reference_shapes, shape_kind
from vqakit.scoring.shapes.scales import WITH_SIZES, likely_scales, swapped
from vqakit.scoring.shapes.texts import shape_array

SHAPE_KINDS = {
    "no shape": "no box, point or span could be read from the reply",
    "x and y swapped": "it is right with x and y exchanged",
    "another scale": "it is right on another scale than the model's usual one",
    "outside the image": "it lies past the edge of the image",
    "too large": "it holds the reference, and much besides",
    "too small": "it is only a part of the reference",
    "near miss": "it overlaps the reference too little, or lies just beside it",
    "elsewhere": "it misses the reference, or barely touches it",
}
# One shape holds another if it has this share of it.
_HOLDS = 0.85
_NEAR_IOU = 0.1


def shape_causes(
    protocol: ShapeProtocol, questions: Questions, answers: pd.Series, replies: pd.Series
) -> Iterator[tuple[str, np.ndarray]]:
    """Each kind with the wrong answers that it fits, in the order in which they are tried."""
    shapes, kind = shape_array(answers, protocol.numbers), shape_kind(questions.rows) or BOX
    yield "no shape", np.isnan(shapes[:, 0])
    if kind != SPAN:
        yield "x and y swapped", protocol.scores_of(swapped(shapes), questions) > 0
        written = protocol.as_written(unwrap_all(replies))
        # Read with sizes, any box near the image's corner that is a little small would fit.
        scales = [scale for scale in likely_scales(protocol.numbers) if not scale.endswith(WITH_SIZES)]
        rescaled = (protocol.on_scale(written, questions.rows, scale) for scale in scales)
        yield "another scale", np.any([protocol.scores_of(each, questions) > 0 for each in rescaled], axis=0)
        centres = (shapes[:, :2] + shapes[:, -2:]) / 2
        yield "outside the image", ((centres < 0) | (centres > frames_of(questions.rows))).any(axis=1)

    references = questions.references
    wanted, given = reference_shapes(questions, kind), shapes[references.owners]
    if kind == SPAN or protocol.numbers == 4:
        shared = shared_extent(given, wanted)
        yield "too large", references.count((shared > 0) & (shared >= _HOLDS * extent(wanted))) > 0
        yield "too small", references.count((shared > 0) & (shared >= _HOLDS * extent(given))) > 0
        near = iou(given, wanted) >= _NEAR_IOU
    else:
        # No further from the target than its shorter side is long.
        low, high = wanted[:, :2], wanted[:, -2:]
        near = np.linalg.norm(given - given.clip(low, high), axis=1) <= (high - low).min(axis=1)
    yield "near miss", references.count(near) > 0
    yield "elsewhere", np.ones(len(shapes), dtype=bool)
