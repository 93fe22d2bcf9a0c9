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
_RANGES = {FRACTIONS: 1, "0-100": 100, "0-1000": 1000, "0-1024": 1024}
SCALES = (PIXELS, *_RANGES, RESIZED)
_Y_FIRST = " yx"


def checked_scale(coordinates: object) -> str:
    if not isinstance(coordinates, str) or coordinates.removesuffix(_Y_FIRST) not in SCALES:
        raise InputError(
            f"coordinates must be one of {', '.join(map(repr, SCALES))}, perhaps followed by {_Y_FIRST!r} where y "
            f"comes first; got {coordinates!r:.80}"
        )
    return coordinates


def likely_scales() -> list[str]:
    """Those that models use. Only location tokens run to 1,024, and they say so themselves."""
    return [PIXELS, FRACTIONS, "0-100", "0-1000", "0-1000 yx", RESIZED, "pixels yx", "0-1 yx"]


def reply_scale(rows: pd.DataFrame) -> str:
    """Unless one is given, it is that of the references."""
    return str(rows[REPLY_SCALE if REPLY_SCALE in rows else SCALE].iat[0])


def on_reference_scale(shapes: np.ndarray, own_scales: np.ndarray, rows: pd.DataFrame, scale: str) -> np.ndarray:
    """NaN where that takes a size that is not known.

    Args:
        shapes: a point or a box for each row, as written.
        own_scales: the scale that each one's spelling states, or "".
    """
    scales = np.where(own_scales == "", scale, own_scales)
    # No model means a spot inside the first pixel. One that is asked for fractions may give them, whatever its habit.
    is_fraction = (np.abs(shapes).max(axis=1) <= 1) & (shapes % 1 != 0).any(axis=1) & (own_scales == "")
    if not scale.startswith("0-100 ") and scale != "0-100":
        scales = np.where(is_fraction, FRACTIONS + _Y_FIRST * scale.endswith(_Y_FIRST), scales)
    converted = np.empty_like(shapes)
    for each in pd.unique(scales):
        chosen = scales == each
        converted[chosen] = _converted(shapes[chosen], rows if chosen.all() else rows[chosen], each)
    return converted


def swapped(shapes: np.ndarray) -> np.ndarray:
    """With x and y exchanged."""
    return shapes[:, np.arange(shapes.shape[1]) ^ 1]


def _converted(shapes: np.ndarray, rows: pd.DataFrame, scale: str) -> np.ndarray:
    name = scale.removesuffix(_Y_FIRST)
    shapes = shapes if name == scale else swapped(shapes)
    if name in _RANGES:
        factors = frames_of(rows) / _RANGES[name]
    elif name == RESIZED:
        factors = frames_of(rows) / image_sizes(rows, RESIZED_SIZE)
    else:
        factors = np.where((rows[SCALE] == PIXELS).to_numpy(bool)[:, None], 1.0, 1 / image_sizes(rows))
    return shapes * np.tile(factors, shapes.shape[1] // 2)
