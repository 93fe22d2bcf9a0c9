"""Image features in an h5 file, read a few rows at a time."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.image_names import match_images
from vqakit.data.splits import split_in
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import refuse_oversized
from vqakit.io.h5_files import arrays_in, holds_integers, open_h5, read_array
from vqakit.io.h5_sources import sources_of
from vqakit.io.stamps import MISSING, content_digest, file_stamp

Transform = Callable[[np.ndarray], Any]

FORMAT_VERSION, VERSION_KEY = 2, "vqakit_format_version"

_FEATURE_KEYS = ("features", "image_features", "feats", "images")
_ID_KEYS = ("ids", "image_ids", "image_id", "img_ids")
_DIGEST_VALUES = 2**22


class FeatureStore:
    """The rows of one h5 array, by image id.

    The file is open only during a read. So the store pickles and forks, and the file can be replaced, on Windows too.

    Attributes:
        backbone: how `vk.extract` made the features, if it did.
    """

    def __init__(self, array: Any, row_of: pd.Series) -> None:
        self.path, self.key = Path(array.file.filename).absolute(), array.name.lstrip("/")
        if array.dtype.kind not in "fiu" or array.ndim < 2 or not array.size:
            raise InputError(f"{self.path}: {self.key!r} is {array.dtype} shaped {array.shape}, which is not features")
        refuse_oversized(f"{self.path}: one row of {self.key!r}", array.nbytes / len(array))
        self.stored_shape: tuple[int, ...] = array.shape[1:]
        self.row_of = row_of
        self.backbone = backbone_record(array)
        self.transform: Transform | None = None
        self._outline = self._outline_of(array)
        self._note_files(array)

    def __str__(self) -> str:
        return f"{' x '.join(map(str, self.stored_shape))} for each image, in {self.path.name}"

    def read(self, image_ids: Sequence[Any]) -> np.ndarray:
        """The features of these images, stacked, as float32 unless `transform` gives another type."""
        stack = self._read_stored(image_ids).astype(np.float32, copy=False)
        if self.transform is None or not len(stack):
            return stack
        return np.stack([np.asarray(self.transform(row)) for row in stack])

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        """For each image, a cheap text that changes whenever its stored row does, and sometimes when it does not."""
        stamp = content_digest(" ".join([self.key, *map(file_stamp, self._files)]).encode())
        return [f"{stamp}:{row}" for row in self.row_of.reindex(list(image_ids), fill_value=-1).tolist()]

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        """For each image, a digest of its stored row, which `transform` does not enter."""
        image_ids = list(image_ids)
        known = [image_id for image_id in image_ids if image_id in self.row_of.index]
        step = max(_DIGEST_VALUES // math.prod(self.stored_shape), 1)
        rows = (row for start in range(0, len(known), step) for row in self._read_stored(known[start : start + step]))
        digests = dict(zip(known, map(content_digest, rows), strict=True))
        return [digests.get(image_id, MISSING) for image_id in image_ids]

    def _read_stored(self, image_ids: Sequence[Any]) -> np.ndarray:
        try:
            rows = [self.row_of.at[image_id] for image_id in image_ids]
        except KeyError as error:
            raise InputError(f"{self.path}: {self.key!r} has no features for the image {error}") from None
        with open_h5(self.path) as file:
            array = file.get(self.key)
            if any(file_stamp(path) != stamp for path, stamp in self._files.items()):
                if getattr(array, "shape", None) is None or self._outline_of(array) != self._outline:
                    raise InputError(
                        f"{self.path}: {self.key!r} has changed since the data set was loaded; load it again"
                    )
                self._note_files(array)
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
        return stack

    def _outline_of(self, array: Any) -> tuple[Any, ...]:
        """What must stay the same for the rows to mean what they did when the data set was loaded."""
        ids_key = keyed_arrays(array.file).get(self.key)
        ids = ids_key and content_digest(str(read_image_ids(array.file, ids_key)).encode())
        return array.shape, ids, backbone_record(array)

    def _note_files(self, array: Any) -> None:
        sources = sources_of(array)
        if array.is_virtual:
            filled = np.zeros(len(array), dtype=bool)
            for source in sources:
                filled[source.rows.start : source.rows.stop] = True
            if len(lacking := self.row_of.index[~filled[self.row_of.to_numpy()]]):
                raise InputError(
                    f"{self.path}: the virtual data set {self.key!r} has no source for {name_some(lacking)}"
                )
        files = [self.path, *(path for source in sources for path in source.files)]
        self._files = {path: file_stamp(path) for path in files}


def backbone_record(array: Any) -> dict[str, Any] | None:
    """The record that `vk.extract` leaves. Other programs use the attribute's name for whatever they like."""
    if (version := array.file.attrs.get(VERSION_KEY, 1)) > FORMAT_VERSION:
        raise InputError(
            f"{array.file.filename} has format version {version}, which is newer than the version {FORMAT_VERSION} "
            "that this vqakit reads. Upgrade vqakit to open it."
        )
    with suppress(ValueError, TypeError, OSError, RecursionError):
        record = json.loads(array.attrs.get("backbone"))
        if (
            isinstance(record, dict)
            and record.get("kind") in ("patches", "hub", "caffe", "module")
            and "size" in record
        ):
            return record
    return None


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
