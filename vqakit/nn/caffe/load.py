"""`load_caffe`: wire a net, and give it its weights, from a caffemodel or from the prototxt's constant fillers."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from google.protobuf.message import DecodeError
from torch import Tensor, nn

from vqakit.errors import InputError, counted, name_some
from vqakit.nn.caffe import schema
from vqakit.nn.caffe.builders import Slot
from vqakit.nn.caffe.layers import BatchNorm
from vqakit.nn.caffe.net import CaffeNet, Wired, wire
from vqakit.nn.caffe.prototxt import MAX_CAFFEMODEL_BYTES, MAX_PROTOTXT_BYTES, read_within

_LEGACY_AXES = ("num", "channels", "height", "width")


def parse_caffemodel(data: bytes) -> dict[str, Sequence[Any]]:
    """Give the stored blobs of each layer that has any."""
    try:
        net = schema.StoredNet.FromString(data)
    except DecodeError:
        raise InputError(
            f"it is truncated or not a binary caffemodel: it has {len(data):,} bytes and starts with {data[:32]!r}"
        ) from None
    stored: dict[str, Sequence[Any]] = {}
    for layer in (layer for layers in (net.layer, net.layers) for layer in layers if layer.blobs):
        name = layer.name.decode(errors="replace")
        if name in stored:
            raise InputError(f"it holds weights for layer {name!r} twice; wanted one set")
        stored[name] = layer.blobs
    return stored


def load_weights(wired: list[Wired], stored: dict[str, Sequence[Any]]) -> None:
    """Match layers by name, as Caffe does, but leave none that needs weights without them."""
    owners = Counter(layer.name for layer, _, slots in wired if slots)
    missing = [repr(name) for name in owners if name not in stored]
    if missing:
        raise InputError(
            f"it has no weights for {counted(len(missing), 'layer')} of the prototxt: {name_some(missing)}. It holds "
            f"weights for {name_some(map(repr, stored)) or 'no layer'}; is it truncated, or of another net?"
        )
    shared: dict[str, Tensor] = {}
    zero_factors = []
    for entry in wired:
        layer, module, slots = entry
        if not slots and layer.name in owners:
            continue  # A ReLU, say, named like the convolution before it.
        if owners[layer.name] > 1:
            raise InputError(f"{layer} shares its name with another layer, so their weights cannot be told apart")
        blobs = stored.get(layer.name, ())
        if len(blobs) != len(slots):
            wanted = name_some(slot.name for slot in slots) or "none"
            raise InputError(f"{layer} has {counted(len(blobs), 'stored blob')}; wanted {len(slots)} ({wanted})")
        values = [_read_blob(blob, slot, str(layer)) for blob, slot in zip(blobs, slots, strict=True)]
        if isinstance(module, BatchNorm) and values[2].item() == 0:
            zero_factors.append(repr(layer.name))
        _attach(entry, values, shared)

    if zero_factors:
        message = f"the third blob of BatchNorm {name_some(zero_factors)} is 0"
        warnings.warn(f"{message}, so its mean and variance are taken as 0, as in Caffe", stacklevel=3)
    if unused := [repr(name) for name in stored if name not in owners]:
        message = f"the caffemodel has weights for {counted(len(unused), 'layer')} that the prototxt's TEST phase lacks"
        warnings.warn(f"{message}: {name_some(unused)}", stacklevel=3)


def fill_weights(wired: list[Wired]) -> None:
    for layer, _, slots in wired:
        for slot in slots:
            if slot.filler != "constant":
                raise InputError(f"{layer} has a {slot.filler} filler; without a caffemodel only constant ones work")
    shared: dict[str, Tensor] = {}
    for entry in wired:
        _attach(entry, [torch.full(slot.shape, slot.value, dtype=torch.float32) for slot in entry.slots], shared)
    # A constant is a sensible start for the other types, but makes these compute nothing of use.
    if idle := [repr(layer.name) for layer, *_ in wired if layer.type in ("Convolution", "InnerProduct", "BatchNorm")]:
        warnings.warn(f"no caffemodel was given, so the weights of {name_some(idle)} are constants", stacklevel=3)


def _read_blob(blob: Any, slot: Slot, label: str) -> Tensor:
    if any(blob.HasField(axis) for axis in _LEGACY_AXES):
        found, wanted = tuple(getattr(blob, axis) for axis in _LEGACY_AXES), (1,) * (4 - len(slot.shape)) + slot.shape
    else:
        found, wanted = tuple(blob.shape.dim), slot.shape
    if found != wanted:
        raise InputError(f"{label} has a stored {slot.name} shaped ({name_some(found, 32)}); wanted {wanted}")
    count = len(blob.double_data) or len(blob.data)
    if count != math.prod(wanted):
        raise InputError(f"{label} has a stored {slot.name} of {counted(count, 'value')}; wanted {math.prod(wanted):,}")
    packed = schema.BlobBytes.FromString(blob.SerializeToString())
    values = np.frombuffer(packed.double_data, "<f8") if blob.double_data else np.frombuffer(packed.data, "<f4")
    return torch.from_numpy(values.astype(np.float32)).reshape(slot.shape)


def _attach(entry: Wired, values: list[Tensor], shared: dict[str, Tensor]) -> None:
    layer, module, slots = entry
    parameters: list[Tensor] = [nn.Parameter(value) for value in values]
    for index, name in enumerate(layer.shared_names[: len(values)]):
        if name and name in shared:
            if not torch.equal(shared[name], values[index]):
                raise InputError(f"{layer} shares the param {name!r} with an earlier layer, but their values differ")
            parameters[index] = shared[name]
        shared[name] = parameters[index]
    if isinstance(module, BatchNorm):
        module.set_statistics(*values)
    else:
        for slot, parameter in zip(slots, parameters, strict=True):
            setattr(module, slot.name, parameter)


def load_caffe(prototxt: str | PathLike[str], caffemodel: str | PathLike[str] | None = None) -> CaffeNet:
    """Import the TEST phase of a deploy net as a module: `net(*inputs, outputs=None)` gives `{blob name: tensor}`.

    Both arguments are paths. Every layer that needs weights must find them in `caffemodel`. Without one, the
    prototxt's constant fillers are used and random ones are refused.

    Convolutions are 2-D with one bottom, and pooling is MAX or AVE. Legacy blob shapes, shared params, and `include`
    and `exclude` rules work. BatchNorm always uses its stored statistics, so `use_global_stats: false` is refused, and
    Dropout does nothing, also after `.train()`. Options for training or the backend, such as `lr_mult`, have no effect.

    Unlike Caffe, it refuses a layer whose weights are missing, where Caffe would keep the fillers. When a layer works
    in place on a blob of a Split, the Split's other blobs keep their values, with a warning.

    It does as Caffe does, and warns, when the caffemodel has weights for layers that the prototxt lacks, when a
    BatchNorm's third blob is 0, and when rounding up puts a pooling window outside the input.

    `net.input_shapes`, `net.blob_names`, `net.output_names` and `net.layers` describe the net.
    """
    with _blaming(prototxt):
        text = read_within(Path(prototxt), MAX_PROTOTXT_BYTES, "prototxt").decode("utf-8-sig")
        net, wired = wire(text)
        if caffemodel is None:
            fill_weights(wired)
    if caffemodel is not None:
        with _blaming(caffemodel):
            stored = parse_caffemodel(read_within(Path(caffemodel), MAX_CAFFEMODEL_BYTES, "caffemodel"))
            load_weights(wired, stored)
    return net.eval()


@contextmanager
def _blaming(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{str(path)[:500]}: {error}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start:,} is not UTF-8; wanted a prototxt, which is text") from None
