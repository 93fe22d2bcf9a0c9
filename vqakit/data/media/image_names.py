"""Recognising one image under the different names that files give it."""

import re
from typing import Any

import numpy as np
import pandas as pd

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_FOLDERS_AND_SUFFIX = r"(?i)^.*[/\\]|\.(" + "|".join(suffix[1:] for suffix in IMAGE_SUFFIXES) + ")$"
_NUMBER = r"^(?:.*[_-])?0*([0-9]+)$"


def stem_of(name: str) -> str:
    return re.sub(_FOLDERS_AND_SUFFIX, "", name)


def number_in(stem: str) -> str:
    """`COCO_val2014_000000000042` gives `42`; a name that does not end in a number is kept."""
    return re.sub(_NUMBER, r"\1", stem)


def match_images(wanted: Any, known: Any, *, by_number: bool = True) -> np.ndarray:
    """Each wanted image's place among the known ones, or -1 where it has none or more than one.

    Names are compared as they are, then without folder and suffix, and then, if one side is plain numbers, by the
    number that the other ends in.
    """
    wanted, known = pd.Index(wanted).astype("str"), pd.Index(known).astype("str")
    places = _unambiguous_places(wanted, known)
    if (places >= 0).any():
        return places
    wanted, known = (names.str.replace(_FOLDERS_AND_SUFFIX, "", regex=True) for names in (wanted, known))
    places = _unambiguous_places(wanted, known)
    if (places >= 0).any() or not by_number or not (wanted.str.isdigit().all() or known.str.isdigit().all()):
        return places
    return _unambiguous_places(*(names.str.replace(_NUMBER, r"\1", regex=True) for names in (wanted, known)))


def _unambiguous_places(wanted: pd.Index, known: pd.Index) -> np.ndarray:
    single = np.flatnonzero(~known.duplicated(keep=False))
    return np.append(single, -1)[known[single].get_indexer(wanted)]
