"""`vk.extract`: run a backbone over a data set's images."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.media.backbone_records import without_paths
from vqakit.engine.loop import evaluating, inference_mode
from vqakit.errors import InputError, counted, name_some, require_positive
from vqakit.io.atomic import make_folder, naming_write_failures, refuse_existing
from vqakit.io.files import AnyPath, content_digest, file_stamp
from vqakit.models.backbones import ROUNDING, ROUNDING_ON_CPU, Backbone, load_backbone, rows_agree
from vqakit.models.devices import AnyDevice, choose_device, choose_dtype, questions_that_fit
from vqakit.models.stages import run_stages
from vqakit.progress import progress_bar
from vqakit.training.feature_file import (
    DIGEST,
    FeatureDraft,
    StoredSplit,
    add_split,
    draft_path,
    drafts_of,
    image_order,
    other_side,
)

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]

_PROBES, _CPU_BATCH_SIZE, _IMAGE_BYTES = 3, 8, 2**27


def extract(
    backbone: Any,
    data: Dataset | Sequence[Dataset],
    out: AnyPath,
    *,
    layer: str | None = None,
    size: int | None = None,
    device: AnyDevice = None,
    mean: Sequence[float] | None = None,
    dtype: str | torch.dtype | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write the features of every image to the h5 file `out`, for `vk.load(..., features=out)`.

    Run the same call again to resume. Stored rows are kept only if the backbone has the same settings and weights, and
    gives the same features again. One file can hold several splits, from one call or from several.

    Args:
        backbone: a hub vision model's name; `(prototxt, caffemodel)` or an imported Caffe net; any torch module,
            which gets RGB with ImageNet's normalisation; or "patches", for raw pixels.
        data: a data set with images, or a list of splits.
        layer: a Caffe blob, a module's submodule, or a hub model's "last", "pooled" or "hidden.N".
        size: the side in pixels to which images are squashed.
        mean: for Caffe: the blue, green and red values to subtract; by default ImageNet's.
        dtype: "bfloat16" or "float16" computes in mixed precision. The weights stay, and the file holds float32.
        batch_size: by default 8 on the CPU, and on a GPU what its memory should hold. It is halved if memory runs out.
        workers: how many threads read and resize images ahead of the device.
        overwrite: start a new file, in place of the one that is there and of any stopped work on it.

    Each image's digest is compared too, and three stored images are computed again. What the call does depends on what
    is there:

    - Unfinished work of this backbone: resumes, and redoes any images that have changed.
    - Unfinished work of another backbone or data set: refuses, and keeps that work.
    - A finished file of this backbone: adds the split if it is missing, which needs room for a second copy.
    - A finished file of another backbone or other images: refuses, and names the difference.
    - Anything, with `overwrite=True`: starts again. The old file stays until the first split is finished. To resume,
      leave out `overwrite`.
    """
    splits: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    for split in splits:
        require_dataset(split, "vk.extract(backbone, data, out)")
        if split.image_store is None or not len(split):
            raise InputError("The data set has no images. Pass images= to vk.load (--images) with their folder.")
    require_positive("batch_size", 1 if batch_size is None else batch_size)
    require_positive("workers", workers or 1)
    path, chosen = Path(out).expanduser(), choose_device(device)
    loaded = load_backbone(backbone, layer, size, mean, chosen, choose_dtype(dtype))
    batch_size = batch_size or questions_that_fit(chosen, _IMAGE_BYTES) or _CPU_BATCH_SIZE
    refuse_existing(path, overwrite=True)
    outcome = "The rows made so far are kept: make room, and run this again without overwrite."
    with naming_write_failures(path, outcome), _locked(path), evaluating(loaded.modules, chosen):
        for number, split in enumerate(splits):
            _Extraction(loaded, split, batch_size, workers, progress).write_to(path, overwrite and number == 0)
    return path


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    make_folder(path.parent)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another job is writing {path}. Wait for it, or choose another name.") from None
    try:
        yield
    finally:
        lock.release()


class _Extraction:
    """Fills one split of a feature file. Stored rows are kept only if this backbone and these images made them."""

    def __init__(self, backbone: Backbone, data: Dataset, batch_size: int, workers: int | None, progress: bool) -> None:
        assert data.image_store is not None
        self._backbone, self._data, self._store = backbone, data, data.image_store
        self._batch_size, self._workers, self._progress = batch_size, workers, progress
        self._device = backbone.device.type
        self._side, self._image_ids = image_order(data)
        self._names = list(map(str, self._image_ids))

    def write_to(self, path: Path, overwrite: bool) -> None:
        side, replaces = self._side, file_stamp(path) if overwrite else ""
        if overwrite:
            for stale in drafts_of(path):
                stale.unlink()
        for left in filter(None, map(FeatureDraft.left_at, drafts_of(path))):
            if left.written and (difference := self._other_backbone(left.split)):
                raise _refusal_to_discard(path, left, f"from another backbone: {difference}")
        draft = self._draft_to_resume(path, side)
        adds = path.exists() and not overwrite and not (draft and draft.replaces == file_stamp(path))
        if adds:
            if (free := self._free_side(path)) is None:
                return
            if free != side:
                side, draft = free, self._draft_to_resume(path, free)
        if draft is None:
            made = self._backbone.record, self._device
            draft = FeatureDraft(StoredSplit(draft_path(path, side), side, self._names, *made), replaces)
            draft.split.path.unlink(missing_ok=True)
        self._fill(draft)
        if adds:
            add_split(path, draft.split)
            draft.split.path.unlink()
        else:
            draft.move_to(path)

    def _draft_to_resume(self, path: Path, side: str) -> FeatureDraft | None:
        draft = FeatureDraft.left_at(draft_path(path, side))
        if draft is None or not draft.written:
            return None
        if draft.split.names != self._names:
            raise _refusal_to_discard(path, draft, "of another data set")
        kept = np.setdiff1d(range(len(self._names)), self._rows_to_make(draft.split))
        if not len(kept):
            return None
        if not self._gives_again(draft.split, _spread(kept)):
            raise _refusal_to_discard(path, draft, "from another backbone: this one gives other features")
        return draft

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
            if key == "weights":
                if not self._backbone.has_weights(old.get(key)):
                    return "its weights differ"
            elif old.get(key) != new.get(key):
                return f"its {key} was {old.get(key)}, not {new.get(key)}"
        return None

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
        return max(ROUNDING_ON_CPU if self._device == device == "cpu" else ROUNDING, self._backbone.rounding)

    def _fill(self, draft: FeatureDraft) -> None:
        title = f"Extracting {self._data.split or ''}".strip()

        def record(places: np.ndarray, features: np.ndarray, sources: np.ndarray) -> None:
            if not np.isfinite(features).all():
                raise InputError(f"The backbone gave NaN or infinity in the batch of image {self._names[places[0]]}")
            draft.write(places.tolist(), features, sources)

        batches = self._features(self._rows_to_make(draft.split), title, len(self._names))
        with closing(batches), ThreadPoolExecutor(1, "vqakit writer") as writer:
            writing: list[Future[None]] = []
            for rows in batches:
                writing.append(writer.submit(record, *rows))
                # A GPU takes the next batch while this one goes to disk. The CPU has no time to spare for that.
                while len(writing) > int(self._device != "cpu"):
                    writing.pop(0).result()
            for last in writing:
                last.result()
        # The record says all about other kinds of backbone.
        if self._backbone.record["kind"] == "module":
            draft.write_witness(self._backbone.witness())

    def _features(self, places: np.ndarray, title: str, total: int) -> Generator[Rows, None, None]:
        """Yield each batch's places, features and sources."""
        parts = (places[start : start + self._batch_size] for start in range(0, len(places), self._batch_size))

        def prepare(part: np.ndarray) -> tuple[np.ndarray, torch.Tensor]:
            # The stamp comes first, so that an image which changes during the read does not pass as unchanged later.
            stamps, ids = self._stamps(part), self._ids(part)
            sources = np.stack([stamps, np.array(self._store.digests(ids), DIGEST)], axis=1)
            return sources, self._backbone.prepare(list(map(self._data.image, ids)))

        def forward(part: np.ndarray, prepared: tuple[np.ndarray, torch.Tensor]) -> Rows:
            with inference_mode():
                features = self._backbone.forward(prepared[1]).numpy()
            if len(features) != len(part):
                raise InputError(f"The backbone gave {len(features)} rows for {counted(len(part), 'image')}")
            return part, features, prepared[0]

        stages = run_stages(parts, prepare, forward, self._workers, lambda place: f"image {self._names[place]}")
        with progress_bar(title, total, "images", self._progress, total - len(places)) as bar, closing(stages):
            for part, rows in stages:
                yield rows
                bar.update(len(part))

    def _ids(self, places: np.ndarray) -> list[Any]:
        return [self._image_ids[place] for place in places]

    def _stamps(self, places: np.ndarray) -> np.ndarray:
        return np.array([content_digest(stamp.encode()) for stamp in self._store.stamps(self._ids(places))], DIGEST)


def _spread(places: np.ndarray) -> np.ndarray:
    return np.unique(places[np.linspace(0, len(places) - 1, _PROBES, dtype=int)])


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(f"{path} exists, and {reason}. Choose another name, or pass overwrite=True (--overwrite).")


def _refusal_to_discard(path: Path, draft: FeatureDraft, whose: str) -> InputError:
    return InputError(
        f"{path} is unfinished, with the features of {counted(draft.written, 'image')} {whose}. Finish it with the "
        "call that began it, choose another name, or discard that work with overwrite=True (--overwrite)."
    )
