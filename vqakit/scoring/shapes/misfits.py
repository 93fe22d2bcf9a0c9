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

    sides = frames[:, :2]
    # A server shrinks images by one factor, to one area or to one longest side.
    resized = "in images resized {}, as 'resized' has it"
    stretches = {
        resized.format("by one factor"): np.ones_like(sides),
        resized.format("to one area"): np.sqrt(sides.prod(axis=1, keepdims=True)) * np.ones(2),
        resized.format("to one length"): sides.max(axis=1, keepdims=True) * np.ones(2),
        "as pixels": 1 / sides,
        "on a scale that runs to one number on both sides, such as '0-1000'": sides,
    }
    owners = questions.references.owners
    wanted = reference_shapes(questions, shape_kind(questions.rows) or BOX).mean(axis=1)
    for how, stretch in stretches.items():
        stretched = shapes * np.tile(stretch, shapes.shape[1] // 2)
        reached = stretched[owners].mean(axis=1)
        if (usable := reached > 0).any():
            yield how, stretched * np.median(wanted[usable] / reached[usable])
