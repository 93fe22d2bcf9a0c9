"""Which pictures of one set are copies of those of another, perhaps resized or compressed again.

Thumbnails find a few candidates for each picture, and a close look at each pair decides. Where many pictures have
almost one thumbnail, as the filled-in copies of a form do, larger previews choose the candidates among them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.media.images import ImageStore
from vqakit.progress import progress_bar

if TYPE_CHECKING:
    from PIL.Image import Image

_THUMBNAIL_SIDE = 8
_PREVIEW_SIDE = 128
_DECODED_SIDE = 64
_LONGEST_COMPARED = 2048
_DIRECTIONS = 12
_NEIGHBOURS = 4
_FITTED_ON = 4000
_PREVIEWS_AT_A_TIME = 1024
# Two copies may differ on average by a share of the picture's own contrast, and anywhere by some grey levels.
_THUMBNAIL_SHARE = 0.4
_OVERALL_SHARE = 0.2
_OVERALL_LEVELS = 64
_OVERALL_SIDE = 96
# On paper, one spot may differ by so many times what is usual at an edge, and some levels more. That is just above
# what synthetic forms gave when they were scaled to a third, or saved as a JPEG of quality 30.
_SPOT_TIMES = 2.2
_SPOT_LEVELS = 9
_SPOT_SIDE = 3
_EDGE_SIDE = 5
_PAPER_LEVELS = 12


@dataclass(frozen=True)
class Pictures:
    store: ImageStore
    ids: list[Any]

    def read(self, place: int, longest_side: int) -> "Image":
        return self.store.read(self.ids[place], longest_side)


def copies(train: Pictures, test: Pictures, *, progress: bool) -> pd.DataFrame:
    """The places of each pair of copies, in the columns `test` and `train`."""
    with progress_bar("Reading images", len(train.ids) + len(test.ids), "images", progress) as bar:
        train_thumbnails = _thumbnails(train, bar)
        test_thumbnails = _thumbnails(test, bar)
    # Equal files are looked at once.
    train_firsts = _first_equal_files(train, train_thumbnails)
    test_firsts = _first_equal_files(test, test_thumbnails)
    known, asked = np.unique(train_firsts), np.unique(test_firsts)
    near, close = _nearest(train_thumbnails[known], test_thumbnails[asked])
    crowded = close.sum(axis=1) == _NEIGHBOURS
    close[crowded] = False
    candidates = list(zip(asked[np.nonzero(close)[0]].tolist(), known[near[close]].tolist(), strict=True))
    if crowded.any():
        in_crowd = _nearest(test_thumbnails[asked[crowded]], train_thumbnails[known])[1].sum(axis=1) > 0
        in_crowd[near[crowded]] = True
        candidates += _nearest_previews(train, known[in_crowd], test, asked[crowded], progress)
    pairs = []
    with progress_bar("Comparing images", len(candidates), "pairs", progress) as bar:
        for mine, other in candidates:
            if _alike(test.read(mine, _LONGEST_COMPARED), train.read(other, _LONGEST_COMPARED)):
                pairs.append((mine, other))
            bar.update()
    matched = pd.DataFrame(pairs, columns=["mine", "other"], dtype=int)
    matched = matched.merge(pd.DataFrame({"mine": test_firsts, "test": range(len(test.ids))}))
    return matched.merge(pd.DataFrame({"other": train_firsts, "train": range(len(train.ids))}))[["test", "train"]]


def _thumbnails(pictures: Pictures, bar: Any) -> np.ndarray:
    from PIL.Image import Resampling

    pictures.store.expect(pictures.ids)
    pixels = bytearray()
    for place in range(len(pictures.ids)):
        pixels += pictures.read(place, _DECODED_SIDE).resize((_THUMBNAIL_SIDE,) * 2, Resampling.BOX).tobytes()
        bar.update()
    return np.frombuffer(pixels, np.uint8).reshape(-1, 3 * _THUMBNAIL_SIDE**2)


def _first_equal_files(pictures: Pictures, thumbnails: np.ndarray) -> np.ndarray:
    """For each picture, the place of the first with the same bytes. Only those with one thumbnail can be."""
    firsts = np.arange(len(thumbnails))
    repeated = np.flatnonzero(pd.Series(list(map(bytes, thumbnails)), dtype=object).duplicated(keep=False))
    seen: dict[tuple[bytes, str], int] = {}
    for place, digest in zip(
        repeated.tolist(), pictures.store.digests([pictures.ids[at] for at in repeated]), strict=True
    ):
        firsts[place] = seen.setdefault((bytes(thumbnails[place]), digest), place)
    return firsts


def _nearest(known: np.ndarray, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each thumbnail of `asked`, the places of its nearest in `known`, and which are roughly equal to it."""
    from scipy.spatial import KDTree

    count = min(_NEIGHBOURS, len(known))
    if not count or not len(asked):
        return np.empty((len(asked), 0), dtype=int), np.empty((len(asked), 0), dtype=bool)
    some = known[:: len(known) // _FITTED_ON + 1].astype(np.float32)
    some -= some.mean(axis=0)
    directions = np.linalg.eigh(some.T @ some)[1][:, -_DIRECTIONS:]
    # A copy is many times nearer than any other picture, so a search that may miss by a factor of four finds it.
    nearest = KDTree(known @ directions).query(asked @ directions, k=list(range(1, count + 1)), eps=3)[1]
    values = asked.astype(np.float32)
    limits = _THUMBNAIL_SHARE * values.std(axis=1) + 1
    close = np.column_stack([np.sqrt(np.square(values - known[places]).mean(axis=1)) <= limits for places in nearest.T])
    return nearest, close


def _nearest_previews(
    train: Pictures, known: np.ndarray, test: Pictures, asked: np.ndarray, progress: bool
) -> Iterator[tuple[int, int]]:
    """Each place in `asked`, with each of the few in `known` whose previews are nearest and roughly equal."""
    with progress_bar("Reading similar images", len(known) + len(asked), "images", progress) as bar:
        theirs = _previews(train, known, bar)
        ours = _previews(test, asked, bar)
    # What all have in common would swamp a few digits in single precision.
    common = theirs[:_PREVIEWS_AT_A_TIME].mean(axis=0, dtype=np.float32)
    for start in range(0, len(asked), _PREVIEWS_AT_A_TIME):
        mine = ours[start : start + _PREVIEWS_AT_A_TIME] - common
        distances = []
        for other_start in range(0, len(known), _PREVIEWS_AT_A_TIME):
            others = theirs[other_start : other_start + _PREVIEWS_AT_A_TIME] - common
            distances.append(np.square(others).sum(axis=1) - 2 * mine @ others.T)
        nearest = np.hstack(distances).argpartition(_NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
        for row, rows in enumerate(nearest, start):
            preview = ours[row].astype(np.float32)
            differences = np.sqrt(np.square(theirs[rows] - preview).mean(axis=1))
            for other in rows[differences <= _THUMBNAIL_SHARE * preview.std() + 1]:
                yield int(asked[row]), int(known[other])


def _previews(pictures: Pictures, places: np.ndarray, bar: Any) -> np.ndarray:
    previews = np.empty((len(places), _PREVIEW_SIDE**2), dtype=np.uint8)
    for row, place in enumerate(places):
        previews[row] = _grey(pictures.read(place, _LONGEST_COMPARED), (_PREVIEW_SIDE,) * 2).ravel()
        bar.update()
    return previews


def _alike(first: "Image", second: "Image") -> bool:
    """In grey, and at half the size of the smaller at most, where the ways of resizing and compressing nearly agree."""
    width, height = (max(min(sides) // 2, 1) for sides in zip(first.size, second.size, strict=True))
    small = (min(width, _OVERALL_SIDE), min(height, _OVERALL_SIDE))
    one, other = (_grey(image, small).astype(np.float32) for image in (first, second))
    difference = np.abs(one - other)
    if np.sqrt(np.square(difference).mean()) > _OVERALL_SHARE * one.std() + 1 or difference.max() > _OVERALL_LEVELS:
        return False
    one, other = (_grey(image, (width, height)).astype(np.float32) for image in (first, second))
    return not (_is_on_paper(one) and _differ_in_a_spot(one, other))


def _is_on_paper(grey: np.ndarray) -> bool:
    """Whether most of it is one plain ground, as in a form or a chart. There a few marks are all its meaning."""
    return bool(np.median(np.abs(grey - np.median(grey))) <= _PAPER_LEVELS)


def _differ_in_a_spot(one: np.ndarray, other: np.ndarray) -> bool:
    """What resizing and compressing leave is spread over all the edges. Another amount in a form stands out."""
    from scipy.ndimage import uniform_filter

    error = np.sqrt(uniform_filter(np.square(one - other), _SPOT_SIDE).clip(0))
    both = (one + other) / 2
    variance = uniform_filter(np.square(both), _EDGE_SIDE) - np.square(uniform_filter(both, _EDGE_SIDE))
    contrast = np.sqrt(variance.clip(0))
    usual = np.median(error[contrast >= contrast.max() / 3])
    return bool(error.max() > _SPOT_TIMES * usual + _SPOT_LEVELS)


def _grey(image: "Image", size: tuple[int, int]) -> np.ndarray:
    from PIL.Image import Resampling

    return np.asarray(image.convert("L").resize(size, Resampling.BILINEAR))
