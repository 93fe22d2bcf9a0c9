"""`vk.extract`: run a backbone over a data set's images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.loop import evaluating, infer_batches
from vqakit.errors import InputError, require_positive
from vqakit.io.files import AnyPath
from vqakit.models.backbones import Backbone, Images, load_backbone
from vqakit.models.devices import AnyDevice, choose_device
from vqakit.progress import progress_bar
from vqakit.training.feature_file import FeatureFile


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
        overwrite: start a new file, in place of the one that is there.
    """
    splits: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    for split in splits:
        require_dataset(split, "vk.extract(backbone, data, out)")
        if split.image_store is None or not len(split):
            raise InputError("The data set has no images. Pass images= to vk.load (--images) with their folder.")
    require_positive("batch_size", batch_size)
    path, chosen = Path(out).expanduser(), choose_device(device)
    loaded = load_backbone(backbone, layer, size, mean, chosen)
    with evaluating(loaded.modules, chosen):
        for number, split in enumerate(splits):
            with closing(FeatureFile(path, split, loaded.record, overwrite and number == 0)) as file:
                _fill(file, loaded, split, batch_size, progress)
    return path


def _fill(file: FeatureFile, backbone: Backbone, data: Dataset, batch_size: int, progress: bool) -> None:
    starts = range(file.done, len(file.image_ids), batch_size)

    def read(start: int) -> Images:
        return list(map(data.image, file.image_ids[start : start + batch_size]))

    def step(number: int, start: int) -> np.ndarray:
        reading.append(pool.submit(read, start + batch_size))
        images = reading.pop(0).result()
        features = backbone.run(images).numpy()
        if len(features) != len(images) or not np.isfinite(features).all():
            raise InputError(f"the backbone gave NaN, infinity or {len(features)} rows for {len(images)} images")
        return features

    bar = progress_bar(f"Extracting {data.split or ''}".strip(), len(file.image_ids), "images", progress, file.done)
    with bar, ThreadPoolExecutor(1, "vqakit reader") as pool:
        reading = [pool.submit(read, file.done)]
        for features in infer_batches(step, enumerate(starts)):
            file.append(features)
            bar.update(len(features))
    file.finish()
