"""The scale on which a model gives coordinates, and bringing them onto that of the references."""

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.scoring.shapes.references import FRACTIONS, PIXELS, SCALE, frames_of, image_sizes

# What a protocol is told of the replies, beside the questions' own columns.
REPLY_SCALE = "reply_scale"
RESIZED_SIZE = ("resized_width", "resized_height")
RESIZED = "resized"
# Replies that fit no scale plainly are kept, and not scored.
UNKNOWN = "unknown"
_RANGES = {FRACTIONS: 1, "0-100": 100, "0-999": 999, "0-1000": 1000, "0-1023": 1023}
# Fractions of the square that a model sees: round the whole image, or cut from its middle.
PADDED, CROPPED = "0-1 padded", "0-1 cropped"
SCALES = (PIXELS, *_RANGES, PADDED, CROPPED, RESIZED)
# Each of Florence-2's tokens is one of 1,000 bins, and stands for its middle.
BINS = "1000 bins"
Y_FIRST = " yx"
WITH_SIZES = " xywh"
# A spelling with keys says which number is which, and leaves the range to the model.
KEYED = "keyed"


def checked_scale(coordinates: object) -> str:
    if not isinstance(coordinates, str) or range_of(coordinates) not in SCALES:
        raise InputError(
            f"coordinates must be one of {', '.join(map(repr, SCALES))}, perhaps followed by {Y_FIRST!r} where y "
            f"comes first, or by {WITH_SIZES!r} where a box is a corner and its size; got {coordinates!r:.80}"
        )
    return coordinates


def range_of(scale: str) -> str:
    """Without the order of the numbers."""
    return scale.removesuffix(Y_FIRST if scale.endswith(Y_FIRST) else WITH_SIZES)


def likely_scales(numbers: int) -> list[str]:
    """Those that models use for shapes of so many numbers. Only location tokens run to 1,023, and they say so."""
    scales = [PIXELS, FRACTIONS, "0-100", "0-1000", "0-1000 yx", RESIZED, "pixels yx", "0-1 yx"]
    return [*scales, "pixels xywh", "0-1000 xywh"] if numbers == 4 else scales


def reply_scale(rows: pd.DataFrame) -> str:
    """Unless one is given, it is that of the references."""
    return str(rows[REPLY_SCALE if REPLY_SCALE in rows else SCALE].iat[0])


def on_reference_scale(shapes: np.ndarray, own_scales: np.ndarray, rows: pd.DataFrame, scale: str) -> np.ndarray:
    """NaN where that takes a size that is not known.

    Args:
        shapes: a point or a box for each row, as written.
        own_scales: the scale that each one's spelling states, or "".
    """
    scales = np.empty(len(shapes), dtype=object)
    fractions = are_fractions(shapes)
    for own in pd.unique(own_scales):
        for small in (False, True):
            scales[(own_scales == own) & (fractions == small)] = scale_meant(own, scale, fractions=small)
    converted = np.empty_like(shapes)
    for each in pd.unique(scales):
        chosen = scales == each
        converted[chosen] = scaled(shapes[chosen], conversion(rows, each)[chosen], each)
    return converted


def are_fractions(shapes: np.ndarray) -> np.ndarray:
    """No model means a spot inside the first pixel. Asked for fractions, it may give them, whatever its habit."""
    return (np.abs(shapes).max(axis=1) <= 1) & (shapes % 1 != 0).any(axis=1)


def scale_meant(own: str, scale: str, *, fractions: bool) -> str:
    """From what a shape's spelling states and the model's scale. Out of 100, fractions are a spot near the corner."""
    if own not in ("", KEYED):
        return own
    name = range_of(scale)
    order = "" if own == KEYED else scale.removeprefix(name)
    return (FRACTIONS if fractions and name not in ("0-100", PADDED, CROPPED) else name) + order


def from_sizes(boxes: np.ndarray) -> np.ndarray:
    """Two corners, from a corner, a width and a height."""
    if boxes.shape[1] != 4:
        raise InputError(f"A scale that ends in {WITH_SIZES!r} is for the 'iou' protocol. Leave that ending out.")
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def swapped(shapes: np.ndarray) -> np.ndarray:
    """With x and y exchanged."""
    return shapes[:, np.arange(shapes.shape[1]) ^ 1]


def scaled(shapes: np.ndarray, by: np.ndarray, scale: str) -> np.ndarray:
    """`by` is the `conversion` of each shape's row."""
    if scale.endswith(Y_FIRST):
        shapes = swapped(shapes)
    elif scale.endswith(WITH_SIZES):
        shapes = from_sizes(shapes)
    by = np.tile(by, shapes.shape[1] // 2)
    return shapes * by[..., 0, :] + by[..., 1, :]


def as_a_model_writes(shapes: np.ndarray, rows: pd.DataFrame, scale: str) -> np.ndarray:
    """The inverse of `scaled`, rounded as models round. NaN where that takes a size that is not known."""
    by = np.tile(conversion(rows, scale), shapes.shape[1] // 2)
    written = (shapes - by[..., 1, :]) / by[..., 0, :]
    if scale.endswith(Y_FIRST):
        written = swapped(written)
    elif scale.endswith(WITH_SIZES) and shapes.shape[1] == 4:
        written = np.hstack([written[:, :2], written[:, 2:] - written[:, :2]])
    return written.round(3 if range_of(scale) in (FRACTIONS, PADDED, CROPPED) else 0)


def conversion(rows: pd.DataFrame, scale: str) -> np.ndarray:
    """What takes x and y from this scale to that of the references, shaped (rows, 2, 2): a factor, then an offset."""
    name = range_of(scale)
    if name in (PADDED, CROPPED):
        frames, sizes = frames_of(rows), image_sizes(rows)
        side = (np.max if name == PADDED else np.min)(sizes, axis=1, keepdims=True)
        square = frames * side / sizes
        return np.stack([square, (frames - square) / 2], axis=1)
    if name == BINS:
        bins = frames_of(rows) / 1000
        return np.stack([bins, bins / 2], axis=1)
    factors = _factors(rows, name)
    return np.stack([factors, np.zeros_like(factors)], axis=1)


def _factors(rows: pd.DataFrame, name: str) -> np.ndarray:
    if name in _RANGES:
        return frames_of(rows) / _RANGES[name]
    if name == RESIZED:
        return frames_of(rows) / image_sizes(rows, RESIZED_SIZE)
    return np.where((rows[SCALE] == PIXELS).to_numpy(bool)[:, None], 1.0, 1 / image_sizes(rows))
