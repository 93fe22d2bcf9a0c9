"""The ways in which an h5 file holds the features of many images."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from vqakit.data.media.backbone_records import from_stored, without_paths
from vqakit.errors import InputError, name_some
from vqakit.io.files import content_digest, refuse_oversized
from vqakit.io.h5_files import holds_integers, read_array, read_integers, sources_of

FORMAT_VERSION, VERSION_KEY = 2, "vqakit_format_version"

FEATURE_KEYS = ("features", "image_features", "feats", "images")
ID_KEYS = ("ids", "image_ids", "image_id", "img_ids")
_COUNT_KEYS = ("num_boxes", "n_boxes", "nb_boxes", "num_regions", "num_objects")
_BACKBONE_KINDS = ("patches", "hub", "caffe", "module")


class FeatureArray(ABC):
    """Features as numbered rows, one for each image.

    Attributes:
        shape: of one row, with its padding.
        counts: each row's number of regions, where those of the wanted rows differ.
        sources: the other files that the rows lie in.
        outline: what must stay the same for the rows to mean what they did.
    """

    shape: tuple[int, ...]
    outline: tuple[Any, ...]
    counts: np.ndarray | None = None
    backbone: dict[str, Any] | None = None

    def __init__(self, file: Any, key: str, wanted: np.ndarray) -> None:
        self.path, self.key, self.wanted = Path(file.filename).absolute(), key, wanted
        self.sources: list[Path] = []

    @abstractmethod
    def read(self, file: Any, rows: Sequence[int]) -> np.ndarray: ...

    def read_directly(self, rows: Sequence[int]) -> np.ndarray | None:
        """Without h5py, whose one lock would make workers queue; None where the layout does not allow it."""
        return None

    def again(self, file: Any) -> Self:
        """The same array, as the file is now."""
        return type(self)(file, self.key, self.wanted)

    def _require_features(self, name: str, dtype: np.dtype, shape: tuple[int, ...], *, fine: bool) -> None:
        if dtype.kind not in "fiu" or not fine:
            raise InputError(f"{self.path}: {name!r} is {dtype} shaped {shape}, which is not features")

    def _set_shape(self, counts: np.ndarray, rest: tuple[int, ...]) -> None:
        self.shape = (int(counts[self.wanted].max()), *rest)
        self.counts = counts if counts[self.wanted].min() < self.shape[0] else None
        if not math.prod(self.shape):
            raise InputError(f"{self.path}: {self.key!r} has no region for any image")
        refuse_oversized(f"{self.path}: one row of {self.key!r}", math.prod(self.shape) * 4)

    def _note_sources(self, array: Any) -> list[range]:
        """Gives the ranges of the array's first axis that have a source."""
        sources = sources_of(array)
        self.sources += [Path(array.file.filename), *(path for source in sources for path in source.files)]
        return [source.rows for source in sources]


class Stacked(FeatureArray):
    """One array. Regions may be padded in it or stand end to end, if another array has their numbers."""

    _offset: int | None = None

    def __init__(self, file: Any, key: str, wanted: np.ndarray) -> None:
        import h5py

        super().__init__(file, key, wanted)
        array, ids_key = file[key], keyed_arrays(file).get(key)
        self._require_features(key, array.dtype, array.shape, fine=array.ndim >= 2 and array.size)
        ids = read_image_ids(file, ids_key) if ids_key else []
        images = len(ids) if ids_key else len(array)
        self._starts, lengths = _regions_in(file, array, images)
        if self._starts is None and len(array) != images:
            raise InputError(f"{self.path}: {key!r} has {len(array):,} rows but {ids_key!r} has {images:,}")
        self.backbone = backbone_record(array)
        self.outline = (
            array.shape,
            content_digest(str((ids, lengths)).encode()),
            self.backbone and without_paths(self.backbone),
        )
        if self.backbone and np.any(witness := file.get(key.replace("images_", "witness_", 1))):
            self.backbone["witness"] = witness[()].tolist()
        if wanted.max(initial=0) >= images:
            return  # the file has changed, which its outline shows
        if lengths is None:
            self._set_shape(np.full(images, array.shape[1]), array.shape[2:])
        else:
            self._set_shape(np.array(lengths), array.shape[2 if self._starts is None else 1 :])
        # An array that is neither chunked nor compressed lies in the file as it would in memory.
        as_in_memory = array.id.get_type() == h5py.h5t.py_create(array.dtype) and array.id.fileno == file.id.fileno
        if as_in_memory and lengths is None and array.id.get_storage_size():
            self._offset, self._dtype = array.id.get_offset(), array.dtype
        filled = np.zeros(len(array), dtype=bool)
        for rows in self._note_sources(array):
            filled[rows.start : rows.stop] = True
        lacking = wanted[~filled[wanted]] if self._starts is None else wanted[: (~filled).any() * len(wanted)]
        if len(lacking):
            names = name_some(ids[row] if ids else row for row in lacking)
            raise InputError(f"{self.path}: the virtual data set {key!r} has no source for {names}")

    def read_directly(self, rows: Sequence[int]) -> np.ndarray | None:
        if self._offset is None or not hasattr(os, "preadv"):  # Windows lacks it
            return None
        stack = np.empty((len(rows), *self.shape), dtype=self._dtype)
        with suppress(OSError), self.path.open("rb", buffering=0) as file:
            for row, target in zip(rows, stack, strict=True):
                if (
                    os.preadv(file.fileno(), [target.view(np.uint8)], self._offset + row * target.nbytes)
                    != target.nbytes
                ):
                    return None
            return stack
        return None

    def read(self, file: Any, rows: Sequence[int]) -> np.ndarray:
        array = file[self.key]
        stack = (np.empty if self.counts is None else np.zeros)((len(rows), *self.shape), dtype=array.dtype)
        # Row by row, since h5py refuses unsorted row lists. Its low-level calls take half the time of slicing.
        source, target, rest = array.id.get_space(), array.id.get_space(), self.shape[1:]
        for place, row in enumerate(rows):
            if count := self.shape[0] if self.counts is None else self.counts[row]:
                start, size = ((row, 0), (1, count)) if self._starts is None else ((self._starts[row],), (count,))
                source.select_hyperslab((*start, *[0] * len(rest)), (*size, *rest))
                target.set_extent_simple((*size, *rest))
                target.select_all()
                array.id.read(target, source, stack[place, :count])
        return stack


def _regions_in(file: Any, array: Any, images: int) -> tuple[np.ndarray | None, list[int] | None]:
    """Where each image's regions start, if they stand end to end; and how many there are, if the file says."""
    end_to_end = array.ndim == 2 and (len(array) != images or "pos_boxes" in file)
    if end_to_end and "pos_boxes" in file:
        key, bounds = read_integers(file, "pos_boxes", ndim=2)
        starts, counts = bounds[:, 0], bounds[:, -1] - bounds[:, 0]
        fits = bounds.min(initial=0) >= 0 and bounds.max(initial=0) <= len(array)
    elif (end_to_end or array.ndim == 3) and any(key in file for key in _COUNT_KEYS):
        key, counts = read_integers(file, *_COUNT_KEYS)
        starts = counts.cumsum() - counts
        fits = counts.sum() == len(array) if end_to_end else counts.max(initial=0) <= array.shape[1]
    else:
        return None, None
    if not fits or len(counts) != images or (counts < 0).any():
        raise InputError(f"{file.filename}: {key!r} does not fit {images:,} images and features shaped {array.shape}")
    return starts if end_to_end else None, counts.tolist()


class PerImage(FeatureArray):
    """An array for each image, under the group `key`: named by the image, or in a group that is."""

    def __init__(self, file: Any, key: str, wanted: np.ndarray) -> None:
        import h5py

        super().__init__(file, key, wanted)
        names, self._arrays = arrays_by_image(file[key])
        self.outline = (content_digest(str(names).encode()),)
        if wanted.max(initial=0) >= len(names):
            return  # the file has changed, which its outline shows
        group, counts, rest = file[key], np.zeros(len(names), dtype=np.int64), None
        for row in wanted.tolist():
            # Low-level calls, since there may be 100,000 arrays to look at.
            try:
                array = h5py.h5d.open(group.id, self._arrays[row].encode())
            except (KeyError, ValueError):
                raise InputError(f"{self.path} has no array {self._arrays[row]!r}") from None
            shape: Any = array.shape or ()
            self._require_features(self._arrays[row], array.dtype, shape, fine=bool(shape))
            if rest is None:
                first, rest = shape, shape[1:]
            if shape != first and (len(shape) != 2 or shape[1:] != rest):
                raise InputError(
                    f"{self.path}: {self._arrays[row]!r} is shaped {shape}, and another image's array {first}. "
                    "Only the number of regions may differ, in arrays shaped (regions, channels)."
                )
            if array.get_offset() is None or array.fileno != group.id.fileno:  # it may lie in other files
                self._note_sources(h5py.Dataset(array))
            counts[row] = shape[0]
        self._set_shape(counts, rest or ())
        self.outline += (self.shape, content_digest(counts))

    def read(self, file: Any, rows: Sequence[int]) -> np.ndarray:
        group, stack = file[self.key], np.zeros((len(rows), *self.shape), dtype=np.float32)
        for place, row in enumerate(rows):
            values = group[self._arrays[row]][()]
            stack[place, : len(values)] = values
        return stack


def arrays_by_image(group: Any) -> tuple[list[str], list[str]]:
    """The images that a group's entries are named after, and the path to each one's features."""
    entries = list(group)
    if suffixed := [entry for entry in entries if entry.endswith("_features")]:
        return [entry.removesuffix("_features") for entry in suffixed], suffixed
    inner = next((found for entry in entries[:5] if hasattr(found := group.get(entry), "keys")), None)
    if inner is None:
        return entries, entries
    key = next((key for key in FEATURE_KEYS if key in inner), FEATURE_KEYS[0])
    return entries, [f"{entry}/{key}" for entry in entries]


def keyed_arrays(file: Any) -> dict[str, str]:
    """The key of each feature array that comes with image ids, and the key of those ids."""
    pairs = [(key, f"image_ids_{key[7:]}") for key in file if key.startswith("images_")]
    pairs += [(key, ids) for key in FEATURE_KEYS for ids in reversed(ID_KEYS)]
    return {key: ids for key, ids in pairs if all(getattr(file.get(name), "shape", None) for name in (key, ids))}


def read_image_ids(file: Any, key: str) -> list[str]:
    stored = read_array(file, key)[1].ravel()
    values = (stored.astype(np.int64) if stored.dtype.kind == "f" and holds_integers(stored) else stored).tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def backbone_record(array: Any) -> dict[str, Any] | None:
    """The record that `vk.extract` leaves. Other programs use the attribute's name for whatever they like."""
    if (version := array.file.attrs.get(VERSION_KEY, 1)) > FORMAT_VERSION:
        raise InputError(
            f"{array.file.filename} has format version {version}, which is newer than the version {FORMAT_VERSION} "
            "that this vqakit reads. Upgrade vqakit to open it."
        )
    with suppress(ValueError, TypeError, OSError, RecursionError):
        record = json.loads(array.attrs.get("backbone"))
        if isinstance(record, dict) and record.get("kind") in _BACKBONE_KINDS and "size" in record:
            return from_stored(record, Path(array.file.filename).parent)
    return None
