"""One split's features while they are being made. A crash loses little, and never leaves a half-filled file in view."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.h5_files import open_h5
from vqakit.io.h5_writing import writing_h5
from vqakit.training.feature_file import DIGEST, StoredSplit, lay_out

_REPLACES = "vqakit_replaces"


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
