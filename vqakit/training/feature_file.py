"""Writing one split's features, so that a crash loses little and never leaves a half-filled file under its name."""

import json
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from filelock import FileLock, Timeout

from vqakit.data.dataset import Dataset
from vqakit.data.media.features import read_image_ids
from vqakit.errors import InputError
from vqakit.io.atomic import make_folder, refuse_existing
from vqakit.io.h5_files import open_h5

_DONE = "rows_done"


class FeatureFile:
    """Rows go into a draft beside `path`. Its space is laid out at once, so later writes touch no h5 structure.

    Attributes:
        image_ids: in the order of the rows.
        done: how many rows are written, perhaps by an earlier call.
    """

    def __init__(self, path: Path, data: Dataset, backbone: dict[str, Any], overwrite: bool) -> None:
        self._path, self._backbone = path, json.dumps(backbone, sort_keys=True)
        self._side, self.image_ids = image_order(data)
        self._names = list(map(str, self.image_ids))
        self._held = ExitStack()
        self._file: Any = None
        self.done = 0
        self._kept: list[str] = []
        if overwrite or (path.exists() and not self._fits_existing(data.split)):
            refuse_existing(path, overwrite)
        self._draft = path.with_name(f".{path.name}.{self._side}.draft")
        if self.done:
            return
        make_folder(path.parent)
        try:
            self._held.enter_context(FileLock(path.with_name(f".{path.name}.lock"), blocking=False))
        except Timeout:
            raise InputError(f"Another job is writing {path}. Wait for it, or choose another name.") from None
        # A draft of other work, or one that a crash damaged, is started again.
        with suppress(InputError), open_h5(self._draft) as draft:
            self.done = int(draft[_DONE][0]) if self._holds_this(draft, self._side) else 0
        if self.done:
            self._file = self._held.enter_context(h5py.File(self._draft, "r+"))

    def append(self, features: np.ndarray) -> None:
        if self._file is None:
            self._file = self._held.enter_context(h5py.File(self._draft, "w"))
            array = self._file.create_dataset(f"images_{self._side}", (len(self._names), *features.shape[1:]), "f4")
            array.attrs["backbone"] = self._backbone
            self._file[f"image_ids_{self._side}"] = np.array([name.encode() for name in self._names])
            self._file[_DONE] = np.zeros(1, dtype=np.int64)
        self._file[f"images_{self._side}"][self.done : self.done + len(features)] = features
        self._file.flush()
        self.done += len(features)
        self._file[_DONE][0] = self.done
        self._file.flush()

    def finish(self) -> None:
        if self._file is None:
            return
        if self._kept:
            with h5py.File(self._path, "r") as earlier:
                for key in self._kept:
                    self._file.pop(key, None)
                    earlier.copy(key, self._file)
        del self._file[_DONE]
        self._file.close()
        self._draft.replace(self._path)

    def close(self) -> None:
        self._held.close()

    def _holds_this(self, file: Any, side: str) -> bool:
        same_backbone = f"images_{side}" in file and file[f"images_{side}"].attrs.get("backbone") == self._backbone
        return same_backbone and read_image_ids(file, f"image_ids_{side}") == self._names

    def _fits_existing(self, split: str | None) -> bool:
        """Whether the file is from the same backbone, and has this split already or has room for it."""
        with suppress(InputError), open_h5(self._path) as file:
            sides = [key.removeprefix("images_") for key in file if key.startswith("images_")]
            if not sides or any(file[f"images_{side}"].attrs.get("backbone") != self._backbone for side in sides):
                return False
            if any(self._holds_this(file, side) for side in sides if (side == "train") == (self._side == "train")):
                self.done = len(self._names)
                return True
            if self._side in sides and self._side != "train":
                # Val and test both want the name that the old loaders read. The first has it.
                self._side = re.sub(r"\W", "_", f"other_{split}")
            self._kept = list(file)
            return self._side not in sides
        return False


def image_order(data: Dataset) -> tuple[str, list[Any]]:
    """The side ("train" or "test") and the order of images by which the old loaders would find the rows."""
    if data.image_list is not None:
        return data.image_list[0], data.image_list[1].tolist()
    return "train" if data.split == "train" else "test", data.rows["image_id"].unique().tolist()
