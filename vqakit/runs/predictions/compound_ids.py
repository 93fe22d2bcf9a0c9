"""Joining by two columns, where an id counts only within a video, an image or a task."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from vqakit.data.tables.names import DESCRIPTION
from vqakit.data.tables.question_ids import SEPARATOR, SOURCE_IDS
from vqakit.data.tables.samples import is_plain
from vqakit.io.cells import as_text, locate, plain_name
from vqakit.runs.predictions.reading import Predictions

_MARKS = r"[-_/:#|. ]+"
_FILE_ENDING = r"(?i)\.(?:mp4|avi|mkv|webm|jpe?g|png|pdf)\b"


def by_two_columns(predictions: Predictions, rows: pd.DataFrame) -> Iterator[tuple[np.ndarray, str]]:
    """The places of the predictions, and the keys by which they were found. Nothing, if that is not one way."""
    ids = predictions.keys["id"]
    found = list(_as_one_text(ids, rows) if ids.dtype == "str" else ())
    if SOURCE_IDS in rows and not ids.is_unique:
        found += _as_two_columns(predictions, rows)
    most = max((int((places >= 0).sum()) for places, _ in found), default=0)
    best = [(places, by) for places, by in found if (places >= 0).sum() == most]
    if most and all(np.array_equal(places, best[0][0]) for places, _ in best):
        yield best[0]


def _parts(rows: pd.DataFrame) -> list[str]:
    others = (name for name in rows if name not in (SOURCE_IDS, "question_id"))
    return [name for name in others if DESCRIPTION.search(plain_name(name)) and is_plain(rows[name])]


def _spelt(*parts: pd.Series) -> pd.Series:
    """With one separator, whichever the author chose."""
    first, *others = (part.astype("str").fillna("").reset_index(drop=True) for part in parts)
    whole = first.str.cat(others, sep=SEPARATOR) if others else first
    return whole.str.replace(_FILE_ENDING, "", regex=True).str.replace(_MARKS, SEPARATOR, regex=True)


def _as_one_text(ids: pd.Series, rows: pd.DataFrame) -> Iterator[tuple[np.ndarray, str]]:
    """An id such as `VIDEO_QID`."""
    wanted = _spelt(ids)
    if not wanted.str.contains(SEPARATOR).all():
        return
    own = rows[SOURCE_IDS if SOURCE_IDS in rows else "question_id"]
    candidates: list[tuple[tuple[pd.Series, ...], str]] = [((own,), "id")]
    for name in _parts(rows):
        candidates += [((rows[name], own), f"{name} and id"), ((own, rows[name]), f"id and {name}")]
    for parts, by in candidates:
        if (known := _spelt(*parts)).is_unique:
            yield locate(wanted, known), by


def _as_two_columns(predictions: Predictions, rows: pd.DataFrame) -> Iterator[tuple[np.ndarray, str]]:
    """An id beside a column that the data has too."""
    for name in _parts(rows):
        if name in predictions.unused and is_plain(cells := predictions.unused[name]):
            known = _spelt(rows[name], rows[SOURCE_IDS])
            if known.is_unique:
                part = as_text(cells, f"{predictions.where}: column {name!r}")
                yield locate(_spelt(part, predictions.keys["id"]), known), f"{name} and id"
