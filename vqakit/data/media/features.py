"""Image features, read on demand, and finding each image's row in the h5 files."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.feature_arrays import (
    FEATURE_KEYS,
    ID_KEYS,
    FeatureArray,
    PerImage,
    Stacked,
    arrays_by_image,
    keyed_arrays,
    read_image_ids,
)
from vqakit.data.media.image_files import match_images
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import MISSING, content_digest, file_stamp
from vqakit.io.h5_files import open_h5
from vqakit.io.splits import split_in

Transform = Callable[[np.ndarray], Any]

_DIGEST_VALUES = 2**22
_MOST_GROUPS_SEARCHED = 20


class FeatureStore:
    """Features by image id.

    The file is open only during a read. So the store pickles and forks, and the file can be replaced, on Windows too.

    Where images have different numbers of regions, all are padded with zeros to the most that any has. That number
    does not depend on the batch, so neither does the answer of a model that takes no notice of the padding.

    Attributes:
        backbone: how `vk.extract` made the features, if it did.
    """

    def __init__(self, array: FeatureArray, row_of: pd.Series) -> None:
        self.path, self.key, self.stored_shape, self.backbone = array.path, array.key, array.shape, array.backbone
        self.row_of = row_of
        self.transform: Transform | None = None
        self._padding: tuple[Transform | None, int | None] | None = None
        self._use(array)

    def __str__(self) -> str:
        least = "" if self._array.counts is None else f"{self._array.counts[self.row_of].min()} to "
        return f"{least}{' x '.join(map(str, self.stored_shape))} for each image, in {self.path.name}"

    def read(self, image_ids: Sequence[Any]) -> np.ndarray:
        """The features of these images, stacked, as float32 unless `transform` gives another type."""
        if self.transform is None or not len(image_ids):
            return self._read_stored(image_ids).astype(np.float32, copy=False)
        rows, length = self._transformed(image_ids), self._padded_length()
        if length is not None and all(len(row) <= length for row in rows):
            rows = [np.pad(row, [(0, length - len(row))] + [(0, 0)] * (row.ndim - 1)) for row in rows]
        if len(shapes := {row.shape for row in rows}) > 1:
            raise InputError(f"transform must give one shape for every image; it gave {' and '.join(map(str, shapes))}")
        return np.stack(rows)

    def region_mask(self, image_ids: Sequence[Any]) -> np.ndarray | None:
        """Shaped (images, regions), and False at the padding. None where `read` pads nothing."""
        if (length := self._padded_length()) is None:
            return None
        assert self._array.counts is not None
        unchanged = self.transform is None
        counts = (
            self._array.counts[self._rows(image_ids)] if unchanged else list(map(len, self._transformed(image_ids)))
        )
        return np.arange(length) < np.array(counts)[:, None]

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        """For each image, a cheap text that changes whenever its stored row does, and sometimes when it does not."""
        stamp = content_digest(" ".join([self.key, *map(file_stamp, self._files)]).encode())
        return [f"{stamp}:{row}" for row in self.row_of.reindex(list(image_ids), fill_value=-1).tolist()]

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        """For each image, a digest of its stored row, which `transform` does not enter."""
        image_ids = list(image_ids)
        known = [image_id for image_id in image_ids if image_id in self.row_of.index]
        step = max(_DIGEST_VALUES // math.prod(self.stored_shape), 1)
        rows = (row for start in range(0, len(known), step) for row in self._unpadded(known[start : start + step]))
        digests = dict(zip(known, map(content_digest, rows), strict=True))
        return [digests.get(image_id, MISSING) for image_id in image_ids]

    def _rows(self, image_ids: Sequence[Any]) -> list[int]:
        try:
            return self.row_of.to_numpy()[list(map(self.row_of.index.get_loc, image_ids))].tolist()
        except KeyError as error:
            raise InputError(f"{self.path}: {self.key!r} has no features for the image {error}") from None

    def _read_stored(self, image_ids: Sequence[Any]) -> np.ndarray:
        rows = self._rows(image_ids)
        changed = any(file_stamp(path) != stamp for path, stamp in self._files.items())
        if not changed and (stack := self._array.read_directly(rows)) is not None:
            return stack
        with open_h5(self.path) as file:
            if changed:
                if self.key not in file or (now := self._array.again(file)).outline != self._array.outline:
                    raise InputError(f"{self.path}: {self.key!r} has changed since it was loaded; load it again")
                self._use(now)
            try:
                return self._array.read(file, rows)
            except (OSError, RuntimeError) as error:
                raise InputError(f"{self.path}: cannot read {self.key!r}; the file may be damaged: {error}") from error

    def _unpadded(self, image_ids: Sequence[Any]) -> Iterable[np.ndarray]:
        stack, counts = self._read_stored(image_ids), self._array.counts
        if counts is None:
            return stack
        return [row[:count] for row, count in zip(stack, counts[self._rows(image_ids)], strict=True)]

    def _transformed(self, image_ids: Sequence[Any]) -> list[np.ndarray]:
        assert self.transform is not None
        return [np.asarray(self.transform(row.astype(np.float32, copy=False))) for row in self._unpadded(image_ids)]

    def _padded_length(self) -> int | None:
        """A transform that gives the fewest and the most regions one shape, as a mean does, needs no padding."""
        if self._array.counts is None or self.transform is None:
            return None if self._array.counts is None else self.stored_shape[0]
        if self._padding is None or self._padding[0] is not self.transform:
            counts = self._array.counts[self.row_of]
            fewest, most = self._transformed(self.row_of.index[[counts.argmin(), counts.argmax()]].tolist())
            self._padding = self.transform, None if fewest.shape == most.shape else max(len(most), len(fewest))
        return self._padding[1]

    def _use(self, array: FeatureArray) -> None:
        self._array, self._files = array, {path: file_stamp(path) for path in (array.path, *array.sources)}


def features_by_id(paths: Sequence[Path], image_ids: pd.Series | pd.Index, split: str | None = None) -> FeatureStore:
    """The array or group, among those in these files, whose ids cover all the images."""
    wanted = pd.Index(image_ids).unique()
    problem, stores = None, []
    for path in paths:
        with open_h5(path) as file:
            for kind, key, ids_key, stored in _candidates(file):
                rows = match_images(wanted, stored)
                if (rows >= 0).all():
                    stores.append(FeatureStore(kind(file, key, rows), pd.Series(rows, index=wanted)))
                    continue
                lacking = wanted[rows < 0]
                if (kind is Stacked or len(lacking) < len(wanted)) and (problem is None or len(lacking) < problem[0]):
                    named = f"{counted(len(lacking), 'image')} of {len(wanted):,}: {name_some(lacking)}"
                    problem = len(lacking), f"{path}: {ids_key!r} lacks (or repeats) {named}"
            keys = name_some(file, 12)
    if stores:
        return _of_split(stores, split)
    raise InputError(
        problem[1]
        if problem
        else f"{path} has no features with image ids. Wanted one of {', '.join(FEATURE_KEYS)} beside one of "
        f"{', '.join(ID_KEYS)}, or an array or group named after each image, such as {name_some(wanted, 1)}; "
        f"found {keys}. An id map in a pickle is never read: store the ids in the h5 file."
    )


def _candidates(file: Any) -> Iterator[tuple[type[Stacked | PerImage], str, str, list[str]]]:
    """Each place that may hold features: its kind, its key, where its ids are, and those ids."""
    if keyed := keyed_arrays(file):
        yield from ((Stacked, key, ids_key, read_image_ids(file, ids_key)) for key, ids_key in keyed.items())
        return
    # Images may be one level down: under "features", beside a group of boxes, or under the name of a split.
    below = [key for key in file if key in FEATURE_KEYS or split_in(key)] if len(file) <= _MOST_GROUPS_SEARCHED else []
    for key in ["/", *(key for key in below if hasattr(file.get(key), "keys"))]:
        yield PerImage, key, key, arrays_by_image(file[key])[0]


def _of_split(stores: list[FeatureStore], split: str | None) -> FeatureStore:
    """Where each split numbers its images from 0, the ids of one cover those of another."""
    probe = stores[0].row_of.index[:1].tolist()
    for name in (split, "test" if split == "val" else split):
        fitting = [store for store in stores if name and (split_in(store.key) or split_in(store.path.name)) == name]
        if fitting:
            stores = fitting
            break
    if any(not np.array_equal(store.read(probe), stores[0].read(probe)) for store in stores[1:]):
        places = name_some(f"{store.key!r} in {store.path}" for store in stores)
        raise InputError(f"Several arrays have different features under these image ids: {places}. Give one of them.")
    return stores[0]
