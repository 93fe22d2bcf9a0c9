"""Signs that shapes are good ones, written in another way than they were taken to be."""

from collections.abc import Callable, Iterator

import numpy as np

from vqakit.scoring.questions import Questions
from vqakit.scoring.shapes.references import BOX, frames_of, reference_shapes, shape_kind
from vqakit.scoring.shapes.scales import from_sizes, swapped

# A factor that is fitted to the answers gains a little by chance, most of all on a few questions.
_LEAST_GAIN = 0.25
_FEWEST_GAINED = 5


def misfit(shapes: np.ndarray, questions: Questions, scores_of: Callable[[np.ndarray], np.ndarray]) -> str | None:
    """Says how these shapes, on the references' scale, would score more than twice as well; None if they would not."""
    own = scores_of(shapes).mean() if len(shapes) else 1.0
    if own >= 0.5:
        return None
    scores = {how: scores_of(changed).mean() for how, changed in _rereadings(shapes, questions)}
    how = max(scores, key=lambda name: scores[name])
    if scores[how] - own < max(own, _LEAST_GAIN, _FEWEST_GAINED / len(shapes)):
        return None
    return f"the replies would score {scores[how]:.0%} {how}"


def _rereadings(shapes: np.ndarray, questions: Questions) -> Iterator[tuple[str, np.ndarray]]:
    frames = np.tile(frames_of(questions.rows), shapes.shape[1] // 2)
    yield "with x and y exchanged", swapped(shapes)
    yield "with y first, as a scale that ends in ' yx' has it", swapped(shapes / frames) * frames
    if shapes.shape[1] == 4:
        yield "as x, y, width and height, as a scale that ends in ' xywh' has it", from_sizes(shapes)

    references = questions.references
    wanted = reference_shapes(questions, shape_kind(questions.rows) or BOX)
    # A server shrinks images by one factor, to one area or to one longest side.
    sides = frames[:, :2]
    resizings = {"by one factor": np.ones(len(shapes)), "to one area": np.sqrt(sides.prod(axis=1))}
    for how, sizes in (resizings | {"to one length": sides.max(axis=1)}).items():
        reached = shapes[references.owners].mean(axis=1) * sizes[references.owners]
        usable = reached > 0
        if usable.any():
            factor = np.median(wanted.mean(axis=1)[usable] / reached[usable])
            yield f"in images resized {how}, as 'resized' has it", shapes * factor * sizes[:, None]
