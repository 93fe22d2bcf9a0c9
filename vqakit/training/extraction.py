"""Filling one split of a feature file. Stored rows are kept only if this backbone and these images made them."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.data.media.backbone_records import without_paths
from vqakit.engine.loop import infer_batches
from vqakit.errors import InputError, counted, name_some
from vqakit.io.stamps import content_digest, file_stamp
from vqakit.models.backbones import ROUNDING, ROUNDING_ON_CPU, Backbone, Images, rows_agree
from vqakit.progress import progress_bar
from vqakit.training.feature_draft import FeatureDraft, draft_path, drafts_of
from vqakit.training.feature_file import DIGEST, StoredSplit, add_split, image_order, other_side

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]

_PROBES = 3


class Extraction:
    def __init__(self, backbone: Backbone, data: Dataset, device: str, batch_size: int, progress: bool) -> None:
        assert data.image_store is not None
        self._backbone, self._data, self._store = backbone, data, data.image_store
        self._device, self._batch_size, self._progress = device, batch_size, progress
        self._side, self._image_ids = image_order(data)
        self._names = list(map(str, self._image_ids))

    def write_to(self, path: Path, overwrite: bool) -> None:
        side, replaces = self._side, file_stamp(path) if overwrite else ""
        if overwrite:
            for stale in drafts_of(path):
                stale.unlink()
        draft = self._draft_to_go_on_with(path, side)
        adds = path.exists() and not overwrite and not (draft and draft.replaces == file_stamp(path))
        if adds:
            if (free := self._free_side(path)) is None:
                return
            if free != side:
                side, draft = free, self._draft_to_go_on_with(path, free)
        if draft is None:
            made = self._backbone.record, self._backbone.code, self._device
            draft = FeatureDraft(StoredSplit(draft_path(path, side), side, self._names, *made), replaces)
            draft.split.path.unlink(missing_ok=True)
        self._fill(draft)
        if adds:
            add_split(path, draft.split)
            draft.split.path.unlink()
        else:
            draft.move_to(path)

    def _draft_to_go_on_with(self, path: Path, side: str) -> FeatureDraft | None:
        draft = FeatureDraft.left_at(draft_path(path, side))
        if draft is None or draft.split.names != self._names or self._other_backbone(draft.split):
            return None
        kept = np.setdiff1d(range(len(self._names)), self._rows_to_make(draft.split))
        return draft if len(kept) and self._gives_again(draft.split, _spread(kept)) else None

    def _free_side(self, path: Path) -> str | None:
        """Where in the existing file this split can go, or None if it is there already."""
        stored = []
        with suppress(InputError):
            stored = StoredSplit.all_in(path)
        if not stored or any(split.backbone is None for split in stored):
            raise _refusal(path, "is not a feature file that this vqakit can add to")
        if difference := next(filter(None, map(self._other_backbone, stored)), None):
            raise _refusal(path, f"was made by another backbone: {difference}")
        for split in stored:
            if split.names == self._names and (split.side == "train") == (self._side == "train"):
                self._require_same(split)
                return None
        taken = {split.side for split in stored}
        side = other_side(self._data) if self._side in taken and self._side != "train" else self._side
        if side in taken:
            raise _refusal(path, "holds other images for this split")
        # The images of the other splits are not at hand, so a fixed picture stands in for them.
        for split in stored:
            known = split.witness
            if known is not None and known.any() and not self._backbone.gives(known, self._rounding(split.device)):
                raise _refusal(path, "was made by another backbone: this one gives other features")
        return side

    def _require_same(self, split: StoredSplit) -> None:
        if split.sources is not None and len(changed := self._rows_to_make(split)):
            names = name_some(self._names[place] for place in changed)
            raise _refusal(split.path, f"{counted(len(changed), 'image')} changed since it was made ({names})")
        # Format 1 says nothing about its images, so only running all of them can tell.
        places = np.arange(len(self._names))
        if not self._gives_again(split, places if split.sources is None else _spread(places)):
            raise _refusal(split.path, "was made by another backbone or from other images: these give other features")

    def _other_backbone(self, split: StoredSplit) -> str | None:
        old, new = without_paths(split.backbone) if split.backbone else {}, without_paths(self._backbone.record)
        for key in sorted(old.keys() | new.keys()):
            if old.get(key) != new.get(key):
                return "its weights differ" if key == "weights" else f"its {key} was {old.get(key)}, not {new.get(key)}"
        return "its code differs" if split.code and split.code != self._backbone.code else None

    def _rows_to_make(self, split: StoredSplit) -> np.ndarray:
        """The rows that are not written, or whose image has changed."""
        if split.sources is None:
            return np.arange(len(self._names))
        stamps, digests = split.sources.T
        written = np.flatnonzero(digests != b"")
        doubtful = written[stamps[written] != self._stamps(written)]
        changed = doubtful[digests[doubtful] != np.array(self._store.digests(self._ids(doubtful)), DIGEST)]
        return np.union1d(np.flatnonzero(digests == b""), changed)

    def _gives_again(self, split: StoredSplit, places: np.ndarray) -> bool:
        rounding = self._rounding(split.device)
        with closing(self._features(places, "Checking", len(places))) as batches:
            return all(rows_agree(features, split.rows(part), rounding) for part, features, _ in batches)

    def _rounding(self, device: str) -> float:
        return ROUNDING_ON_CPU if self._device == device == "cpu" else ROUNDING

    def _fill(self, draft: FeatureDraft) -> None:
        title = f"Extracting {self._data.split or ''}".strip()
        with closing(self._features(self._rows_to_make(draft.split), title, len(self._names))) as batches:
            for places, features, sources in batches:
                draft.write(places.tolist(), features, sources)
        # The record says all about other kinds of backbone.
        if self._backbone.record["kind"] == "module":
            draft.write_witness(self._backbone.witness())

    def _features(self, places: np.ndarray, title: str, total: int) -> Generator[Rows, None, None]:
        """Yield each batch's places, features and sources. A thread reads the next batch meanwhile."""
        parts = [places[start : start + self._batch_size] for start in range(0, len(places), self._batch_size)]

        def read(part: np.ndarray) -> tuple[np.ndarray, Images]:
            # The stamp comes first, so that an image which changes during the read does not pass as unchanged later.
            stamps, ids = self._stamps(part), self._ids(part)
            sources = np.stack([stamps, np.array(self._store.digests(ids), DIGEST)], axis=1)
            return sources, list(map(self._data.image, ids))

        def step(number: int, part: np.ndarray) -> Rows:
            reading.extend(pool.submit(read, upcoming) for upcoming in parts[number + 1 : number + 2])
            sources, images = reading.pop(0).result()
            features = self._backbone.run(images).numpy()
            if len(features) != len(images) or not np.isfinite(features).all():
                raise InputError(f"the backbone gave NaN, infinity or {len(features)} rows for {len(images)} images")
            return part, features, sources

        bar = progress_bar(title, total, "images", self._progress, total - len(places))
        with bar, ThreadPoolExecutor(1, "vqakit reader") as pool:
            reading = [pool.submit(read, part) for part in parts[:1]]
            for rows in infer_batches(step, enumerate(parts)):
                yield rows
                bar.update(len(rows[0]))

    def _ids(self, places: np.ndarray) -> list[Any]:
        return [self._image_ids[place] for place in places]

    def _stamps(self, places: np.ndarray) -> np.ndarray:
        return np.array([content_digest(stamp.encode()) for stamp in self._store.stamps(self._ids(places))], DIGEST)


def _spread(places: np.ndarray) -> np.ndarray:
    return np.unique(places[np.linspace(0, len(places) - 1, _PROBES, dtype=int)])


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(f"{path} exists, and {reason}. Choose another name, or pass overwrite=True (--overwrite).")
