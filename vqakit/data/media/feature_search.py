"""Finding the features of a data set's images in the files that the user gave."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.feature_arrays import (
    FEATURE_KEYS,
    ID_KEYS,
    PerImage,
    Stacked,
    arrays_by_image,
    keyed_arrays,
    read_image_ids,
)
from vqakit.data.media.features import FeatureStore
from vqakit.data.media.image_names import match_images
from vqakit.data.splits import split_in
from vqakit.errors import InputError, counted, name_some
from vqakit.io.h5_files import open_h5

_MOST_GROUPS_SEARCHED = 20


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
