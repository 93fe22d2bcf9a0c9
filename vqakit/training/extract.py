"""`vk.extract`: run a backbone over a data set's images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.loop import evaluating
from vqakit.errors import InputError, require_positive
from vqakit.io.atomic import make_folder, naming_write_failures, refuse_existing
from vqakit.io.files import AnyPath
from vqakit.models.backbones import load_backbone
from vqakit.models.devices import AnyDevice, choose_device
from vqakit.training.extraction import Extraction


def extract(
    backbone: Any,
    data: Dataset | Sequence[Dataset],
    out: AnyPath,
    *,
    layer: str | None = None,
    size: int | None = None,
    device: AnyDevice = None,
    mean: Sequence[float] | None = None,
    batch_size: int = 8,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write the features of every image to the h5 file `out`, for `vk.load(..., features=out)`.

    A stopped call goes on where it was. One file can hold several splits, from one call or from several.

    Args:
        backbone: a hub vision model's name; `(prototxt, caffemodel)` or an imported Caffe net; any torch module,
            which gets RGB with ImageNet's normalisation; or "patches", for raw pixels.
        data: a data set with images, or a list of splits.
        layer: a Caffe blob, a module's submodule, or a hub model's "last", "pooled" or "hidden.N".
        size: the side in pixels to which images are squashed.
        mean: for Caffe: the blue, green and red values to subtract; by default ImageNet's.
        overwrite: start a new file, in place of the one that is there and of any stopped work on it.
    """
    splits: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    for split in splits:
        require_dataset(split, "vk.extract(backbone, data, out)")
        if split.image_store is None or not len(split):
            raise InputError("The data set has no images. Pass images= to vk.load (--images) with their folder.")
    require_positive("batch_size", batch_size)
    path, chosen = Path(out).expanduser(), choose_device(device)
    loaded = load_backbone(backbone, layer, size, mean, chosen)
    refuse_existing(path, overwrite=True)
    outcome = "The rows made so far are kept: make room, and run this again without overwrite."
    with naming_write_failures(path, outcome), _locked(path), evaluating(loaded.modules, chosen):
        for number, split in enumerate(splits):
            Extraction(loaded, split, chosen.type, batch_size, progress).write_to(path, overwrite and number == 0)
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
