"""Backbones: anything that turns images into features, channels last."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from vqakit.data.media.backbone_records import paths_in, without_paths
from vqakit.errors import InputError, require_positive
from vqakit.io.files import content_digest, existing_path
from vqakit.models.devices import choose_dtype, pinned_for
from vqakit.models.identity import name_of, weights_digest
from vqakit.models.loading import IMPORT_SPEC, import_callable
from vqakit.models.reach import modules_of
from vqakit.nn import fold_batch_norm, load_caffe
from vqakit.nn.caffe.net import CaffeNet

Images = Sequence[Image.Image]

CAFFE_MEAN_BGR = (103.939, 116.779, 123.68)
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PATCH = 4
WITNESS_SIZE = 256
# As a share of a row's length. Graphics cards round convolutions to ten bits unless told otherwise.
ROUNDING_ON_CPU, ROUNDING, _ROUNDING_IN_HALF = 1e-4, 1e-2, 5e-2


@dataclass(eq=False)
class Backbone:
    """Images become features in two stages, so that workers can do the first ahead of the device.

    Attributes:
        pixels: maps images to a tensor on the CPU.
        features: maps that tensor, on the device, to a row for each image.
        record: says how the features are made.
        modules, own_network: the user's modules, or else the network that vqakit loaded.
    """

    pixels: Callable[[Images], Tensor]
    features: Callable[[Tensor], Tensor]
    record: dict[str, Any]
    device: torch.device
    modules: Sequence[nn.Module] = ()
    own_network: nn.Module | None = None

    @property
    def rounding(self) -> float:
        """By how much features may differ for their precision alone."""
        return _ROUNDING_IN_HALF if "dtype" in self.record else 0

    def prepare(self, images: Images) -> Tensor:
        return pinned_for(self.device, self.pixels(images))

    def forward(self, pixels: Tensor) -> Tensor:
        """float32 features on the CPU."""
        dtype = choose_dtype(self.record.get("dtype"))
        with nullcontext() if dtype is None else torch.autocast(self.device.type, dtype):
            features = self.features(pixels.to(self.device, non_blocking=self.device.type == "cuda"))
        return features.float().contiguous().cpu()

    def run(self, images: Images) -> Tensor:
        return self.forward(self.prepare(images))

    def has_weights(self, digest: str | None) -> bool:
        """Whether a stored digest is of this backbone's weights, in whichever way it was made."""
        own = self.record.get("weights")
        modules = self.modules if self.own_network is None else [self.own_network]
        return own == digest or (None not in (own, digest) and weights_digest(modules, like=digest) == digest)

    def witness(self) -> np.ndarray:
        """Some of the features of a fixed picture. They tell apart functions that have the same weights, or none."""
        blocks = (np.arange(8 * 8 * 3) ** 2 * 37 % 251).astype(np.uint8).reshape(8, 8, 3)
        with torch.inference_mode():
            features = self.run([Image.fromarray(blocks)]).numpy().ravel()
        return np.nan_to_num(features[np.linspace(0, len(features) - 1, WITNESS_SIZE, dtype=int)])

    def gives(self, witness: Any, rounding: float = ROUNDING) -> bool:
        return rows_agree(self.witness()[None], np.asarray(witness)[None], max(rounding, self.rounding))


def rows_agree(new: np.ndarray, old: np.ndarray, rounding: float) -> bool:
    if new.shape != old.shape:
        return False
    new, old = (rows.reshape(len(new), -1).astype(np.float64) for rows in (new, old))
    return bool((np.linalg.norm(new - old, axis=1) <= rounding * np.linalg.norm(old, axis=1)).all())


def load_backbone(
    spec: Any, layer: str | None, size: int | None, mean: Any, device: torch.device, dtype: torch.dtype | None = None
) -> Backbone:
    """See `vk.extract` for the arguments."""
    if dtype == torch.float64:
        raise InputError("Features are stored in float32, so dtype may be float32, bfloat16 or float16")
    backbone = _load(spec, layer, size, mean, device)
    if dtype in (None, torch.float32):
        return backbone
    return replace(backbone, record=backbone.record | {"dtype": str(dtype).removeprefix("torch.")})


def _load(spec: Any, layer: str | None, size: int | None, mean: Any, device: torch.device) -> Backbone:
    if size is not None:
        require_positive("size", size)
    spec = str(spec) if isinstance(spec, PathLike) else spec
    if isinstance(spec, str) and ".prototxt" in spec:
        spec = spec.split(",")
    if isinstance(spec, list | tuple | CaffeNet):
        return _caffe(spec, layer, size, CAFFE_MEAN_BGR if mean is None else mean, device)
    if mean is not None:
        raise InputError("mean is only for Caffe nets")
    if callable(spec) or (isinstance(spec, str) and IMPORT_SPEC.fullmatch(spec)):
        return _module(spec if callable(spec) else import_callable(spec), layer, size or 224, device)
    if not isinstance(spec, str):
        raise InputError(
            "backbone must be a hub name, (prototxt, caffemodel), a torch module or 'patches'; "
            f"got {type(spec).__name__}. Check the order of the arguments."
        )
    if spec == "patches":
        if layer is not None or (size or 0) % _PATCH:
            raise InputError(f"'patches' has no layers, and its size must be a multiple of {_PATCH}")
        side = size or 32
        return Backbone(
            lambda images: _pixels(images, (side, side)), _patches, {"kind": "patches", "size": side}, device
        )
    from vqakit.models.hub.backbone import load_hub_backbone

    network = load_hub_backbone(spec, layer=layer, size=size, device=device)
    record = {"kind": "hub", "name": network.place, "layer": network.layer, "size": network.size}
    record["weights"] = weights_digest([network])
    return Backbone(network.pixels, network.features, record, device, own_network=network)


def load_recorded(record: dict[str, Any], device: torch.device, spec: Any = None) -> Backbone:
    """Make a backbone again from its record, or from `spec` where the record is not enough."""
    spec = _spec_in(record) if spec is None else spec
    layer, size, mean, dtype = map(record.get, ("layer", "size", "mean", "dtype"))
    backbone = load_backbone(spec, layer, size, mean, device, choose_dtype(dtype))
    if not backbone.has_weights(record.get("weights")):
        raise InputError("The backbone's weights are not those that made the features which the model was trained on")
    return backbone


def _spec_in(record: dict[str, Any]) -> Any:
    """Code is never imported on a stored file's word, and a folder's name is never taken for a hub name."""
    kind, name = record["kind"], record.get("name")
    if kind == "patches":
        return kind
    if kind == "module" or (kind == "caffe" and not record.get("files")) or IMPORT_SPEC.fullmatch(name or ""):
        raise InputError(f"The features came from the module {name or 'of a Caffe net'}; pass it as backbone=")
    if (paths := paths_in(record)) and all(Path(path).exists() for path in paths):
        return paths if kind == "caffe" else paths[0]
    record = without_paths(record)
    if kind == "hub" and not record.get("folder"):
        return name
    raise InputError(
        f"The features came from {' and '.join(record.get('files') or [record['name']])}, which has moved or is on "
        f"another machine. Pass {'(prototxt, caffemodel)' if kind == 'caffe' else 'its folder'} as backbone=."
    )


def _pixels(images: Images, size: tuple[int, int]) -> Tensor:
    """RGB bytes, shaped (images, 3, height, width). Squashed, since a question may be about the edge."""
    arrays = [np.asarray(image.resize(size, Image.Resampling.BILINEAR)) for image in images]
    return torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2)


def _channels_last(features: Any, name: str) -> Tensor:
    if not isinstance(features, Tensor) or features.ndim < 2:
        found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise InputError(f"{name} must give a tensor with a row of features for each image, got {found}")
    if features.ndim == 4:
        features = features.flatten(1) if features.shape[2:] == (1, 1) else features.permute(0, 2, 3, 1)
    return features


def _patches(pixels: Tensor) -> Tensor:
    return _channels_last(nn.functional.pixel_unshuffle(pixels / 255, _PATCH), "patches")


def _caffe(spec: Any, layer: str | None, size: int | None, mean: Any, device: torch.device) -> Backbone:
    files = None
    if not isinstance(spec, CaffeNet):
        if len(spec) != 2:
            raise InputError("A Caffe backbone needs two files: (prototxt, caffemodel), or 'PROTOTXT,CAFFEMODEL'")
        files = [str(existing_path(path, "backbone")) for path in spec]
    net = spec if files is None else load_caffe(*files)
    shapes = list(net.input_shapes.values())
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] != 3:
        raise InputError(f"A Caffe backbone must take one colour image; this net's inputs are {net.input_shapes}")
    if layer is None:
        raise InputError(
            f"Name the blob to extract with layer= (--layer). The last are: {', '.join(net.blob_names[-8:])}"
        )
    if np.shape(mean) != (3,):
        raise InputError(f"mean must be three numbers, for blue, green and red; got {mean!r}")
    record = {"kind": "caffe", "files": files, "layer": layer, "size": size, "mean": list(map(float, mean))}
    folded = fold_batch_norm(net, keep=[layer]).to(device)
    shift = torch.tensor(record["mean"], device=device).view(3, 1, 1)
    sides = size or shapes[0][3], size or shapes[0][2]

    def features(pixels: Tensor) -> Tensor:
        return _channels_last(folded(pixels.flip(1) - shift, outputs=[layer])[layer], f"Blob {layer!r}")

    weighed = record | {"weights": weights_digest([net])}
    return Backbone(lambda images: _pixels(images, sides), features, weighed, device, own_network=net)


def _module(module: Any, layer: str | None, size: int, device: torch.device) -> Backbone:
    parts = dict(module.named_modules()) if isinstance(module, nn.Module) else {}
    if layer is not None and layer not in parts:
        raise InputError(f"The backbone has no submodule {layer!r}; it has: {', '.join(list(parts)[1:40]) or 'none'}")
    mean, spread = (torch.tensor(values, device=device).view(3, 1, 1) for values in (_IMAGENET_MEAN, _IMAGENET_SPREAD))
    modules = modules_of(module)
    weights = (weight for each in modules for weight in each.parameters() if weight.is_floating_point())
    own_dtype = next((weight.dtype for weight in weights), torch.float32)

    def features(pixels: Tensor) -> Tensor:
        pixels = ((pixels / 255 - mean) / spread).to(own_dtype)
        if layer is None:
            return _channels_last(module(pixels), "The backbone")
        seen: list[Tensor] = []
        # Copied at once, since a later layer may work in place.
        with parts[layer].register_forward_hook(lambda _, __, out: seen.append(_channels_last(out, layer).clone())):
            module(pixels)
        if not seen:
            raise InputError(f"The backbone never calls its submodule {layer!r}")
        return seen[-1]

    record = {"kind": "module", "name": name_of(module), "layer": layer, "size": size}
    record["weights"] = weights_digest(modules)
    if isinstance(details := getattr(module, "details", None), dict):
        record["details"] = content_digest(repr(sorted(details.items())).encode())
    return Backbone(lambda images: _pixels(images, (size, size)), features, record, device, modules)
