"""Whether replies are on the scale that they are taken to be on. One real file scores 89 or 15 by that alone."""

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.scoring.protocols.shapes import IOU, MOST_TRIED, POINT_IN_BOX, AsWritten, ShapeProtocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.wrapping import unwrap_all
from vqakit.scoring.shapes.references import BOX, frames_of, reference_shapes, shape_kind
from vqakit.scoring.shapes.scales import KEYED, PADDED, RESIZED, RESIZED_SIZE, WITH_SIZES, are_fractions, likely_scales

_A_POINT = 0.01
# A poor model has some replies off the image. So many mean another scale.
_MANY = 0.2
_STANDARD_ERRORS = 3
_MUCH_CLOSER = 0.1
_PAST_THE_EDGE = 1.05
_PAST_THE_REFERENCES = 1.25


def require_fitting_scale(
    protocol: ShapeProtocol, questions: Questions, replies: pd.Series, scale: str, *, given: bool
) -> None:
    """A scale that was `given` must only be usable. One that is assumed must fit the replies as well as any other."""
    tried = np.flatnonzero(replies.notna().to_numpy() & questions.references.labelled)
    tried = tried[:: len(tried) // MOST_TRIED + 1]
    questions, texts = questions.take(tried), unwrap_all(replies.iloc[tried])
    if not len(tried):
        return
    written = protocol.as_written(texts)
    read = ~np.isnan(written.shapes[:, 0])
    if protocol is IOU and not given and read.mean() < _MANY:
        _refuse_points(texts)
    if not read.any():
        return
    shapes = protocol.on_scale(written, questions.rows, scale)
    if (unplaced := np.isnan(shapes[read, 0]).mean()) > (0 if given and not _has_own_scale(written) else _MANY):
        _refuse_unknown_sizes(questions.rows, scale, unplaced)
    if given:
        return
    scores = _scores_by_scale(protocol, written, questions, scale)
    better = max(scores.values()) > scores[scale] + _A_POINT
    found = protocol.misfit(shapes, questions)
    if better or (scores[scale] < 0.5 and _are_out_of_range(shapes[read], questions, read)):
        _refuse_scale(protocol, scores, scale, found, sizes_known=not np.isnan(frames_of(questions.rows)).all())
    if found:
        raise InputError(
            f"The replies do not plainly fit the scale {scale!r}, under which they score {scores[scale]:.0%}: {found}. "
            f"Pass the model's scale as coordinates= (--coordinates). 'resized' takes the size of each image as the "
            f"model saw it, from the columns {' and '.join(RESIZED_SIZE)} of the data or of each vk.Reply.",
        )


def _has_own_scale(written: AsWritten) -> bool:
    """A stray reply in fractions needs the image's size, whatever the scale of the others."""
    return bool(not set(written.own_scales) <= {"", KEYED} or (written.shapes.max(axis=1) <= 1).any())


def _scores_by_scale(protocol: ShapeProtocol, written: AsWritten, questions: Questions, own: str) -> dict[str, float]:
    scores = {}
    read = ~np.isnan(written.shapes[:, 0])
    for scale in dict.fromkeys([own, *likely_scales(protocol.numbers)]):
        shapes = protocol.on_scale(written, questions.rows, scale)
        if scale == own or np.isnan(shapes[read, 0]).mean() <= _MANY:
            scores[scale] = float(protocol.scores_of(shapes, questions).mean())
    if own != PADDED and are_fractions(written.shapes[read]).any():
        scores |= _padded_if_plainly_better(protocol, written, questions, own)
    # Read with sizes, boxes only grow, which mends some of any model's that are too small.
    return {name: score for name, score in scores.items() if not name.endswith(WITH_SIZES) or score > 2 * scores[own]}


def _padded_if_plainly_better(
    protocol: ShapeProtocol, written: AsWritten, questions: Questions, own: str
) -> dict[str, float]:
    """Padding moves a shape little, and so mends some near misses of any model. A few questions show it in the IoU."""
    before, after = (protocol.on_scale(written, questions.rows, scale) for scale in (own, PADDED))
    scores = protocol.scores_of(after, questions)
    closer = protocol.best_fits(after, questions) - protocol.best_fits(before, questions)
    fits_far_better = closer.mean() > _MUCH_CLOSER and _is_a_gain(closer)
    is_better = fits_far_better or _is_a_gain(scores - protocol.scores_of(before, questions))
    return {PADDED: float(scores.mean())} if is_better else {}


def _is_a_gain(changes: np.ndarray) -> bool:
    """For scores of 0 and 1, this is McNemar's test."""
    return bool(changes.sum() > _STANDARD_ERRORS * np.sqrt(np.square(changes).sum()))


def _are_out_of_range(shapes: np.ndarray, questions: Questions, read: np.ndarray) -> bool:
    frames = frames_of(questions.rows)[read]
    reach = shapes[:, -2:]
    if not np.isnan(frames).any():
        return bool((reach > _PAST_THE_EDGE * frames).any(axis=1).mean() > _MANY)
    # Without the sizes, the references show roughly how large the images are.
    wanted = reference_shapes(questions, shape_kind(questions.rows) or BOX)[:, -2:]
    too_far = (reach > _PAST_THE_REFERENCES * np.nanmax(wanted, axis=0)).any(axis=1).mean()
    out_of_reach = (wanted > _PAST_THE_REFERENCES * np.nanmax(reach, axis=0, initial=0)).any(axis=1).mean()
    return bool(max(too_far, out_of_reach) > _MANY)


def _refuse_points(replies: pd.Series) -> None:
    if (~np.isnan(POINT_IN_BOX.as_written(replies).shapes[:, 0])).mean() > 0.5:
        raise InputError(
            "The replies give points, and the 'iou' protocol needs boxes. Pass protocol='point-in-box' (--protocol).",
            suggestions=[{"protocol": POINT_IN_BOX.name}],
        )


def _refuse_unknown_sizes(rows: pd.DataFrame, scale: str, share: float) -> None:
    if scale.startswith(RESIZED) and not set(RESIZED_SIZE) <= set(rows.columns):
        raise InputError(
            "coordinates='resized' needs the size to which the model resized each image. A hub model records it. "
            f"Otherwise give the columns {' and '.join(RESIZED_SIZE)}, in the data or in each vk.Reply."
        )
    raise InputError(
        f"{share:.0%} of the replies are on another scale than the references, and the sizes of their images are not "
        "known. Load the data with images=, or with the columns image_width and image_height."
    )


def _refuse_scale(
    protocol: ShapeProtocol, scores: dict[str, float], scale: str, misfit: str | None, *, sizes_known: bool
) -> None:
    ranked = sorted(scores, key=lambda name: -scores[name])
    lines = "".join(f"\n  coordinates={name!r}: {scores[name]:.2%}" for name in ranked)
    more = "" if sizes_known else "\nOther scales need the images' sizes: load the data with images=."
    if scores[ranked[0]] < 0.5:
        why = f"Under {scale!r}, {misfit}. " if misfit else ""
        more += f"\nNone of these fits well. {why}A model that answers in the pixels of its own copy needs 'resized'."
    raise InputError(
        f"The replies do not plainly fit the scale {scale!r}. The scale belongs to the model, so pass its own as "
        f"coordinates= (--coordinates). Under {protocol.name!r}, each would give:{lines}{more}",
        suggestions=[{"coordinates": name} for name in ranked if scores[name] >= scores[ranked[0]] / 2],
    )
