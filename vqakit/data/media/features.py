"""Image features in an h5 file, read a few rows at a time."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.image_names import match_images
from vqakit.data.splits import split_in
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import refuse_oversized
from vqakit.io.h5_files import arrays_in, holds_integers, open_h5, read_array

Transform = Callable[[np.ndarray], Any]

_FEATURE_KEYS = ("features", "image_features", "feats", "images")
_ID_KEYS = ("ids", "image_ids", "image_id", "img_ids")


class FeatureStore:
    """The rows of one h5 array, by image id. It pickles, and each process opens the file for itself.

    Attributes:
        backbone: how `vk.extract` made the features, if it did.
    """

    def __init__(self, array: Any, row_of: pd.Series) -> None:
        self.path, self.key = Path(array.file.filename), array.name.lstrip("/")
        if array.dtype.kind not in "fiu" or array.ndim < 2 or not array.size:
            raise InputError(f"{self.path}: {self.key!r} is {array.dtype} shaped {array.shape}, which is not features")
        refuse_oversized(f"{self.path}: one row of {self.key!r}", array.nbytes / len(array))
        self.stored_shape: tuple[int, ...] = array.shape[1:]
        self._stored_rows = len(array)
        self.row_of = row_of
        self.backbone: dict[str, Any] | None = json.loads(array.attrs.get("backbone", "null"))
        self.transform: Transform | None = None
        self._open: dict[int, tuple[ExitStack, Any]] = {}

    def __str__(self) -> str:
        return f"{' x '.join(map(str, self.stored_shape))} for each image, in {self.path.name}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}

    def read(self, image_ids: Sequence[Any]) -> np.ndarray:
        """The features of these images, stacked, as float32 unless `transform` gives another type."""
        try:
            rows = [self.row_of.at[image_id] for image_id in image_ids]
        except KeyError as error:
            raise InputError(f"{self.path}: {self.key!r} has no features for the image {error}") from None
        array = self._array()
        stack = np.empty((len(rows), *self.stored_shape), dtype=array.dtype)
        try:
            # Row by row, since h5py refuses unsorted row lists. Its low-level calls take half the time of slicing.
            source, target = array.id.get_space(), array.id.get_space()
            target.set_extent_simple(one_row := (1, *self.stored_shape))
            target.select_all()
            for place, row in enumerate(rows):
                source.select_hyperslab((row, *[0] * len(self.stored_shape)), one_row)
                array.id.read(target, source, stack[place])
        except (OSError, RuntimeError) as error:
            raise InputError(f"{self.path}: cannot read {self.key!r}; the file may be damaged: {error}") from error
        stack = stack.astype(np.float32, copy=False)
        if self.transform is None or not rows:
            return stack
        return np.stack([np.asarray(self.transform(row)) for row in stack])

    def _array(self) -> Any:
        if os.getpid() not in self._open:
            closer = ExitStack()
            array = closer.enter_context(open_h5(self.path)).get(self.key)
            if getattr(array, "shape", None) != (self._stored_rows, *self.stored_shape):
                closer.close()
                raise InputError(f"{self.path}: {self.key!r} has changed since the data set was loaded; load it again")
            self._open[os.getpid()] = closer, array
        return self._open[os.getpid()][1]


def keyed_arrays(file: Any) -> dict[str, str]:
    """The key of each feature array that comes with image ids, and the key of those ids."""
    arrays = arrays_in(file)
    pairs = {key: f"image_ids_{key[7:]}" for key in arrays if key.startswith("images_")}
    pairs |= {key: ids for key in _FEATURE_KEYS for ids in reversed(_ID_KEYS) if key in arrays and ids in arrays}
    return {key: ids for key, ids in pairs.items() if ids in arrays}


def read_image_ids(file: Any, key: str) -> list[str]:
    stored = read_array(file, key)[1].ravel()
    values = (stored.astype(np.int64) if stored.dtype.kind == "f" and holds_integers(stored) else stored).tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def features_by_id(paths: Sequence[Path], image_ids: pd.Series | pd.Index, split: str | None = None) -> FeatureStore:
    """The array, among those in these files, whose ids cover all the images."""
    wanted = pd.Index(image_ids).unique()
    problem, stores = None, []
    for path in paths:
        with open_h5(path) as file:
            for key, ids_key in keyed_arrays(file).items():
                stored = read_image_ids(file, ids_key)
                if len(stored) != len(file[key]):
                    raise InputError(f"{path}: {key!r} has {len(file[key]):,} rows but {ids_key!r} has {len(stored):,}")
                rows = match_images(wanted, stored)
                if (rows >= 0).all():
                    stores.append(FeatureStore(file[key], pd.Series(rows, index=wanted)))
                    continue
                lacking = wanted[rows < 0]
                if problem is None or len(lacking) < problem[0]:
                    named = f"{counted(len(lacking), 'image')} of {len(wanted):,}: {name_some(lacking)}"
                    problem = len(lacking), f"{path}: {ids_key!r} lacks (or repeats) {named}"
            keys = name_some(arrays_in(file), 12)
    if stores:
        return _of_split(stores, split)
    raise InputError(
        problem[1]
        if problem
        else f"{path} has no features with image ids. Wanted one of {', '.join(_FEATURE_KEYS)} beside one of "
        f"{', '.join(_ID_KEYS)}; found {keys}. An id map in a pickle is never read: store the ids in the h5 file."
    )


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
