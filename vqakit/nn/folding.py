"""Fold per-channel scales and shifts into the layer before them."""

import copy
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from vqakit.errors import InputError
from vqakit.nn.caffe import layers
from vqakit.nn.caffe.net import CaffeNet, Step
from vqakit.nn.scale_bias import Bias, Scale

Module = TypeVar("Module", bound=nn.Module)

# Types are matched exactly, since a subclass may compute anything. Each has the number of axes of its output.
_HOSTS = {nn.Conv1d: 3, nn.Conv2d: 4, nn.Conv3d: 5, layers.Convolution: 4, layers.InnerProduct: 2}
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, layers.BatchNorm)
_SCALES = (Scale, layers.ScaleLayer)
_BIASES = (Bias, layers.BiasLayer)


def fold_batch_norm(module: Module, *, keep: str | Iterable[str] = ()) -> Module:
    """Give a copy in which each BatchNorm, Scale and Bias that follows a convolution is part of its weights.

    In an imported Caffe net, a blob between two folded layers leaves `blob_names` unless `keep` names it; all other
    blobs keep their values. In every `nn.Sequential` of `module`, a folded layer becomes `nn.Identity`, so a
    sequence must be called whole, on batches. Only scales and biases by channel, or scalar ones, are folded, and in a
    Caffe net also into an InnerProduct. A BatchNorm in training mode is refused. Subclasses and layers with forward
    hooks are left alone.
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    if keep and not isinstance(module, CaffeNet):
        raise InputError(f"keep names blobs of an imported Caffe net, but the module is a {type(module).__name__}")
    folded = copy.deepcopy(module)
    for part in list(folded.modules()):
        if isinstance(part, CaffeNet):
            _fold_net(part, keep)
        elif type(part).forward is nn.Sequential.forward:
            _fold_sequence(part)
    return folded


def _fold_sequence(sequence: nn.Module) -> None:
    # Not named_children, which lists a layer that is used twice only once.
    children: dict[str, Any] = sequence._modules
    host = None
    for name, layer in list(children.items()):
        merged = None if host is None else _merge(children[host], layer)
        if host is not None and merged is not None:
            children[host], children[name] = merged, nn.Identity().train(layer.training)
        elif type(layer) is not nn.Identity or _has_hooks(layer):
            host = name


def _fold_net(net: CaffeNet, keep: list[str]) -> None:
    readers = Counter(value for step in net._steps for value in step.reads)
    readers.update(net._value_of(name) for name in [*keep, *net.output_names])
    # By the value written. A merged step moves to the place of its last layer, which nothing in between reads.
    steps: dict[int, Step] = {}
    gone = set()
    for step in net._steps:
        host = steps.get(step.reads[0]) if len(step.reads) == 1 and readers[step.reads[0]] == 1 else None
        merged = None if host is None else _merge(net.layers[host.key], net.layers[step.key])
        if host is not None and merged is not None:
            net.layers[host.key] = merged
            del net.layers[step.key], steps[host.writes]
            gone.add(host.writes)
            step = host._replace(writes=step.writes)
        steps[step.writes] = step
    net._steps = list(steps.values())
    net._folded_away |= {name for name, value in net._blobs.items() if value in gone}
    net._blobs = {name: value for name, value in net._blobs.items() if value not in gone}
    _rectify_in_place(net, readers)


def _rectify_in_place(net: CaffeNet, readers: Counter[int]) -> None:
    """Let a ReLU overwrite a value that nothing else reads and no name leads to, which saves an allocation."""
    # The gradients of these layers do not depend on their own output.
    makers = (layers.Convolution, layers.Eltwise)
    spare = {step.writes for step in net._steps if type(net.layers[step.key]) in makers and readers[step.writes] == 1}
    spare -= {*net._blobs.values(), *(step.writes for step in net._steps if _has_hooks(net.layers[step.key]))}
    for step in net._steps:
        layer = net.layers[step.key]
        if isinstance(layer, layers.ReLU) and layer.negative_slope >= 0:
            layer.inplace = step.reads[0] in spare


def _has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks)


@torch.no_grad()
def _merge(host: Any, layer: Any) -> nn.Module | None:
    """Give one module that does the work of `host` and then `layer`, or None if there is none."""
    if type(host) not in _HOSTS or _has_hooks(host) or getattr(host, "axis", 1) != 1:
        return None
    transposed = getattr(host, "transpose", False)
    weight = host.weight.T if transposed else host.weight
    affine = _per_channel(layer, len(weight), _HOSTS[type(host)])
    if affine is None:
        return None
    scale, shift = affine
    weight = _exact(weight) * scale.reshape(-1, *[1] * (weight.dim() - 1))
    bias = shift if host.bias is None else _exact(host.bias) * scale + shift
    # A new module, because the old one may also serve where nothing follows it.
    merged = copy.deepcopy(host)
    for name, values in (("weight", weight.T if transposed else weight), ("bias", bias)):
        setattr(merged, name, nn.Parameter(values.to(host.weight), host.weight.requires_grad))
    return merged


def _per_channel(layer: Any, channels: int, rank: int) -> tuple[Tensor, Tensor] | None:
    """Express `layer` as a scale and a shift for each channel, if that is all it does."""
    kind = type(layer)
    if kind not in _NORMS + _SCALES + _BIASES or layer._forward_hooks:
        return None
    # A Scale's own hook, which shapes it on its first call, does not alter what it computes.
    if set(layer._forward_pre_hooks) - {getattr(getattr(layer, "_initialize_hook", None), "id", None)}:
        return None
    weight, bias = getattr(layer, "weight", None), getattr(layer, "bias", None)
    scale, shift = torch.ones(channels, dtype=torch.float64), torch.zeros(channels, dtype=torch.float64)
    if kind in _NORMS:
        if layer.running_mean is None or len(layer.running_mean) != channels:
            return None
        if layer.training and kind is not layers.BatchNorm:
            raise InputError(f"{layer} is in training mode, where it uses each batch's statistics; call .eval() first")
        scale = (_exact(layer.running_var) + layer.eps).rsqrt()
        shift = -_exact(layer.running_mean) * scale
    else:
        learned = weight if kind in _SCALES else bias
        if learned is None or is_lazy(learned) or not -rank <= layer.axis < rank:
            return None
        if learned.dim() and (learned.shape != (channels,) or layer.axis % rank != 1):
            return None
    if weight is not None:
        scale, shift = scale * _exact(weight), shift * _exact(weight)
    return scale, shift if bias is None else shift + _exact(bias)


def _exact(values: Tensor) -> Tensor:
    # Not every accelerator has float64.
    return values.cpu().double()
