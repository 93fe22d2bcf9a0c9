"""Signs that shapes are good ones, written in another way than they were taken to be."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from vqakit.scoring.questions import Questions
from vqakit.scoring.shapes.references import BOX, frames_of, image_sizes, reference_shapes, shape_kind
from vqakit.scoring.shapes.scales import from_sizes, swapped

# A factor that is fitted to the answers gains a little by chance, most of all on a few questions.
_LEAST_GAIN = 0.25
_FEWEST_GAINED = 5
_LARGEST_SHARE = 0.1
_LEAST_FACTOR = 1.02

# In words, the shapes that result, and which of them it moves.
Rereading = tuple[str, np.ndarray, np.ndarray]


def misfit(shapes: np.ndarray, questions: Questions, scores_of: Callable[[np.ndarray], np.ndarray]) -> str | None:
    """Says how these shapes, on the references' scale, would score twice as well where that moves them; or None."""
    if not len(shapes):
        return None
    own = scores_of(shapes)
    found = {}
    everywhere = np.ones(len(shapes), dtype=bool)
    of_all = ((how, changed, everywhere) for how, changed in _changes_to_all(shapes, questions))
    for how, changed, moved in chain(of_all if own.mean() < 0.5 else (), _above_a_limit(shapes, questions)):
        if not moved.any() or own[moved].mean() >= 0.5:
            continue
        scores = scores_of(changed)
        gained = (scores - own)[moved].sum()
        if gained >= max(own[moved].sum(), _LEAST_GAIN * moved.sum(), _FEWEST_GAINED, len(shapes) / 100):
            found[how] = scores.mean()
    best = max(found, key=found.__getitem__, default=None)
    return best and f"the replies would score {found[best]:.0%} {best}"


def _above_a_limit(shapes: np.ndarray, questions: Questions) -> Iterator[Rereading]:
    """Qwen2.5-VL and most servers shrink only the images that exceed an area or a length, found from the largest."""
    sizes = image_sizes(questions.rows)
    owners = questions.references.owners
    reached = shapes[owners].mean(axis=1)
    if np.isnan(sizes).any() or not (usable := reached > 0).any():
        return
    stretch = reference_shapes(questions, shape_kind(questions.rows) or BOX).mean(axis=1)[usable] / reached[usable]
    for name, lengths in (("area", np.sqrt(sizes.prod(axis=1))), ("length", sizes.max(axis=1))):
        own = lengths[owners][usable]
        are_largest = own >= np.quantile(own, 1 - _LARGEST_SHARE)
        limit = np.median(own[are_largest] / np.maximum(stretch[are_largest], 1))
        factors = np.maximum(lengths / limit, 1)
        how = f"in images shrunk to at most one {name}, as 'resized' has it"
        yield how, shapes * factors[:, None], factors > _LEAST_FACTOR


def _changes_to_all(shapes: np.ndarray, questions: Questions) -> Iterator[tuple[str, np.ndarray]]:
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
