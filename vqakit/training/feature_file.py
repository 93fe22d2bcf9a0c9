"""The file that `vk.extract` writes: what it holds for each split, and adding a finished draft to it."""

import json
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.media.backbone_records import to_store
from vqakit.data.media.feature_arrays import FORMAT_VERSION, VERSION_KEY, backbone_record, read_image_ids
from vqakit.data.rows import all_image_ids
from vqakit.io.atomic import replacing
from vqakit.io.h5_files import open_h5
from vqakit.io.h5_writing import reserve_array, writing_h5
from vqakit.models.backbones import WITNESS_SIZE

DIGEST = "S16"
_COPY_VALUES = 2**24


@dataclass(frozen=True)
class StoredSplit:
    """One split of a feature file or a draft.

    Attributes:
        side: what its keys end in, such as "train".
        names: the image ids as text, in the order of the rows.
        code: a digest of a function's or module's code; empty for other backbones, and in format 1.
        sources: for each row, its image's stamp and digest; empty where the row is not written, and None in format 1.
        witness: some of the features that a function or module gives a fixed picture; otherwise zeros.
    """

    path: Path
    side: str
    names: list[str]
    backbone: dict[str, Any] | None
    code: str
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
                made = array.attrs.get("code", ""), array.attrs.get("device", "")
                splits.append(cls(path, side, names, record, *made, *checks))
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
    array.attrs.update(backbone=_record_text(split), code=split.code, device=split.device)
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
