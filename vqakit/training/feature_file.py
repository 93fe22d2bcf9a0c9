"""The file that `vk.extract` writes, and the draft in which a split's features stand while they are being made.

A crash loses little, and never leaves a half-filled file in view.
"""

import glob
import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.media.backbone_records import to_store
from vqakit.data.media.feature_arrays import FORMAT_VERSION, VERSION_KEY, backbone_record, read_image_ids
from vqakit.data.rows import all_image_ids
from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.h5_files import open_h5, reserve_array, writing_h5
from vqakit.models.backbones import WITNESS_SIZE

DIGEST = "S16"
_COPY_VALUES = 2**24
_REPLACES = "vqakit_replaces"


@dataclass(frozen=True)
class StoredSplit:
    """One split of a feature file or a draft.

    Attributes:
        side: what its keys end in, such as "train".
        names: the image ids as text, in the order of the rows.
        sources: for each row, its image's stamp and digest; empty where the row is not written, and None in format 1.
        witness: some of the features that a function or module gives a fixed picture; otherwise zeros.
    """

    path: Path
    side: str
    names: list[str]
    backbone: dict[str, Any] | None
    device: str
    sources: np.ndarray | None = None
    witness: np.ndarray | None = None

    @classmethod
    def all_in(cls, path: Path) -> list["StoredSplit"]:
        splits = []
        with open_h5(path) as file:
            for side in [key.removeprefix("images_") for key in file if key.startswith("images_")]:
                array = file[f"images_{side}"]
                checks = [file[key][()] for key in _check_keys(side) if key in file]
                record = backbone_record(array)
                names = read_image_ids(file, f"image_ids_{side}") if record else []
                splits.append(cls(path, side, names, record, array.attrs.get("device", ""), *checks))
        return splits

    def rows(self, places: Iterable[int]) -> np.ndarray:
        with open_h5(self.path) as file:
            return np.stack([file[f"images_{self.side}"][place] for place in places])


def lay_out(file: Any, split: StoredSplit, row_shape: tuple[int, ...]) -> None:
    """Make room for a split. Later writes then touch no h5 structure."""
    file[f"image_ids_{split.side}"] = np.array([name.encode() for name in split.names])
    file[f"image_sources_{split.side}"] = np.zeros((len(split.names), 2), DIGEST)
    file[f"witness_{split.side}"] = np.zeros(WITNESS_SIZE, "<f4")
    array = reserve_array(file, f"images_{split.side}", (len(split.names), *row_shape), "<f4")
    array.attrs.update(backbone=_record_text(split), device=split.device)
    file.attrs[VERSION_KEY] = FORMAT_VERSION


def add_split(path: Path, draft: StoredSplit) -> None:
    """Replace the file by one that also holds the draft's split. A failure leaves both as they were."""
    earlier, key = StoredSplit.all_in(path), f"images_{draft.side}"
    with open_h5(draft.path) as source, replacing(path) as temporary:
        shutil.copyfile(path, temporary)
        with writing_h5(temporary, "r+") as file:
            for split in earlier:  # format 1 held the paths of a backbone's files
                file[f"images_{split.side}"].attrs["backbone"] = _record_text(draft)
            lay_out(file, draft, source[key].shape[1:])
            for check in _check_keys(draft.side):
                file[check][...] = source[check][()]
            step = max(_COPY_VALUES * len(draft.names) // source[key].size, 1)
            for start in range(0, len(draft.names), step):
                file[key][start : start + step] = source[key][start : start + step]


def _record_text(split: StoredSplit) -> str:
    return json.dumps(split.backbone and to_store(split.backbone, split.path.parent), sort_keys=True)


def _check_keys(side: str) -> tuple[str, str]:
    return f"image_sources_{side}", f"witness_{side}"


def image_order(data: Dataset) -> tuple[str, list[Any]]:
    """The side ("train" or "test") and the order of images by which the old loaders would find the rows."""
    if data.image_list is not None:
        return data.image_list[0], data.image_list[1].tolist()
    return "train" if data.split == "train" else "test", pd.Index(all_image_ids(data.rows)).unique().tolist()


def other_side(data: Dataset) -> str:
    """Val and test both want the name that the old loaders read. The first has it, and the second gets this."""
    return re.sub(r"\W", "_", f"other_{data.split}")


class FeatureDraft:
    """A hidden h5 file whose rows are written with ordinary calls, so that a full disk is an ordinary error.

    A row counts once its image's digest is stored, and that is stored only after the row has reached the disk.

    Attributes:
        replaces: the stamp of the file that the user has agreed to overwrite with this draft, or "".
    """

    def __init__(self, split: StoredSplit, replaces: str = "") -> None:
        self.split, self.replaces = split, replaces
        self._places: tuple[int, int, tuple[int, ...]] | None = None

    @classmethod
    def left_at(cls, path: Path) -> "FeatureDraft | None":
        """What a stopped call left. One that is damaged, or of format 1, whose count of rows may be false, is none."""
        with suppress(InputError, ValueError), open_h5(path) as file:
            [split] = StoredSplit.all_in(path)
            if split.sources is not None:
                return cls(split, file.attrs.get(_REPLACES, ""))
        return None

    @property
    def written(self) -> int:
        """How many rows it had when it was found."""
        return 0 if self.split.sources is None else int((self.split.sources[:, 1] != b"").sum())

    def write(self, places: Sequence[int], features: np.ndarray, sources: np.ndarray) -> None:
        """Store rows, with the stamp and the digest of each one's image."""
        if self._places is None:
            self._places = self._locate(features.shape[1:])
        rows_at, sources_at, shape = self._places
        if features.shape[1:] != shape:
            raise InputError(f"the backbone gave features shaped {features.shape[1:]} after others shaped {shape}")
        with self.split.path.open("rb+") as stream:
            _put(stream, rows_at, places, features.astype("<f4", copy=False))
            os.fsync(stream.fileno())
            _put(stream, sources_at, places, sources.astype(DIGEST))

    def write_witness(self, witness: np.ndarray) -> None:
        with open_h5(self.split.path) as file:
            start = file[f"witness_{self.split.side}"].id.get_offset()
        with self.split.path.open("rb+") as stream:
            stream.seek(start)
            stream.write(witness.astype("<f4").tobytes())

    def move_to(self, path: Path) -> None:
        with self.split.path.open("rb+") as stream:
            os.fsync(stream.fileno())
        self.split.path.replace(path)

    def _locate(self, row_shape: tuple[int, ...]) -> tuple[int, int, tuple[int, ...]]:
        if not self.split.path.exists():
            with replacing(self.split.path) as temporary, writing_h5(temporary) as file:
                lay_out(file, self.split, row_shape)
                file.attrs[_REPLACES] = self.replaces
        with open_h5(self.split.path) as file:
            rows, sources = file[f"images_{self.split.side}"], file[f"image_sources_{self.split.side}"]
            return rows.id.get_offset(), sources.id.get_offset(), rows.shape[1:]


def _put(stream: BinaryIO, start: int, places: Sequence[int], rows: np.ndarray) -> None:
    for place, row in zip(places, rows, strict=True):
        stream.seek(start + place * row.nbytes)
        stream.write(row.tobytes())
    stream.flush()


def draft_path(path: Path, side: str) -> Path:
    return path.with_name(f".{path.name}.{side}.draft")


def drafts_of(path: Path) -> list[Path]:
    named = path.parent.glob(f".{glob.escape(path.name)}.*.draft")
    return [draft for draft in named if "." not in draft.name[len(path.name) + 2 : -len(".draft")]]
