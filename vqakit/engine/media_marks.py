"""Which images and features each reply was given on, so that a later job can tell if they are still the same."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from vqakit.engine.batching import Batcher
from vqakit.errors import counted, name_some


def stamps(batcher: Batcher, positions: np.ndarray) -> dict[str, np.ndarray]:
    """Cheap, from sizes and times. They may change although the content has not."""
    return {f"{kind}_stamp": _marks(store.stamps, ids(positions)) for kind, store, ids in _media(batcher)}


def digests(batcher: Batcher, positions: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{kind}_digest": _marks(store.digests, ids(positions)) for kind, store, ids in _media(batcher)}


def changed_media(batcher: Batcher, replies: pd.DataFrame, positions: np.ndarray) -> list[str]:
    """Content is read only where a stamp differs. Without a stored digest, that must count as a change."""
    found = []
    for kind, store, ids in _media(batcher):
        if (stored := replies.get(f"{kind}_stamp")) is None:
            continue
        doubtful = np.flatnonzero(stored.notna() & (stored != _marks(store.stamps, ids(positions))))
        if (known := replies.get(f"{kind}_digest")) is not None and len(doubtful):
            doubtful = doubtful[known.to_numpy()[doubtful] != _marks(store.digests, ids(positions[doubtful]))]
        if len(doubtful):
            names = list(dict.fromkeys(name for each in ids(positions[doubtful]) for name in each))
            found.append(f"the data set's {kind}, for {counted(len(names), 'image id')} ({name_some(names, 3)})")
    return found


def _media(batcher: Batcher) -> Iterator[tuple[str, Any, Callable[[np.ndarray], list[list[Any]]]]]:
    if (images := batcher.data.image_store) is not None:
        yield "images", images, batcher.image_id_lists
    if (features := batcher.data.feature_store) is not None:
        yield "features", features, lambda positions: [ids[:1] for ids in batcher.image_id_lists(positions)]


def _marks(mark: Callable[[list[Any]], list[str]], id_lists: list[list[Any]]) -> np.ndarray:
    distinct = list(dict.fromkeys(image_id for ids in id_lists for image_id in ids))
    marks = dict(zip(distinct, mark(distinct), strict=True))
    return np.array([" ".join(map(marks.__getitem__, ids)) for ids in id_lists], dtype=object)
