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
    scales = np.where(are_fractions(shapes) & (own_scales == ""), for_fractions(scale), scales)
    converted = np.empty_like(shapes)
    for each in pd.unique(scales):
        chosen = scales == each
        converted[chosen] = scaled(shapes[chosen], factors(rows, each)[chosen], each)
    return converted


def are_fractions(shapes: np.ndarray) -> np.ndarray:
    """No model means a spot inside the first pixel. Asked for fractions, it may give them, whatever its habit."""
    return (np.abs(shapes).max(axis=1) <= 1) & (shapes % 1 != 0).any(axis=1)


def for_fractions(scale: str) -> str:
    """The scale of numbers under 1 from a model with this scale. Out of 100, they are a spot near the corner."""
    return scale if scale.removesuffix(_Y_FIRST) == "0-100" else FRACTIONS + _Y_FIRST * scale.endswith(_Y_FIRST)


def swapped(shapes: np.ndarray) -> np.ndarray:
    """With x and y exchanged."""
    return shapes[:, np.arange(shapes.shape[1]) ^ 1]


def scaled(shapes: np.ndarray, by: np.ndarray, scale: str) -> np.ndarray:
    return (swapped(shapes) if scale.endswith(_Y_FIRST) else shapes) * np.tile(by, shapes.shape[1] // 2)


def factors(rows: pd.DataFrame, scale: str) -> np.ndarray:
    """For each row, what takes x and y from this scale to that of the references."""
    name = scale.removesuffix(_Y_FIRST)
    if name in _RANGES:
        return frames_of(rows) / _RANGES[name]
    if name == RESIZED:
        return frames_of(rows) / image_sizes(rows, RESIZED_SIZE)
    return np.where((rows[SCALE] == PIXELS).to_numpy(bool)[:, None], 1.0, 1 / image_sizes(rows))
