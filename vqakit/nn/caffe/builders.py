"""For each layer type, turn its options and input shapes into a module and a list of the weights it needs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from vqakit.errors import InputError, counted, name_some, require_choice, require_positive
from vqakit.nn.caffe import layers
from vqakit.nn.caffe.layers import Pair, Pooling, Shape
from vqakit.nn.caffe.prototxt import MAX_WINDOW, require_blob_size
from vqakit.nn.caffe.schema import enum_name
from vqakit.nn.scale_bias import axis_index, covered_shape

_FILLERS = ["constant", "uniform", "gaussian", "positive_unitball", "xavier", "msra", "bilinear"]


class Slot(NamedTuple):
    """A blob of weights that a layer needs, and how Caffe fills it where there is no caffemodel."""

    name: str
    shape: Shape
    filler: str = "constant"
    value: float = 0.0


Built = tuple[nn.Module, list[Slot]]


def _slot(name: str, shape: Shape, options: Any, field: str, default: float = 0.0) -> Slot:
    require_blob_size(name, shape)
    filler = getattr(options, field)
    require_choice(f"the type of {field}", filler.type, _FILLERS)
    # An empty `filler {}` gives 0, whatever the layer's default.
    return Slot(name, shape, filler.type, filler.value if options.HasField(field) else default)


def _weight_and_bias(options: Any, shape: Shape) -> list[Slot]:
    slots = [_slot("weight", shape, options, "weight_filler")]
    if options.bias_term:
        slots.append(_slot("bias", (options.num_output,), options, "bias_filler"))
    return slots


def _pair(options: Any, field: str, default: int | None) -> Pair:
    """Read a height and a width from `stride`, say, or from `stride_h` and `stride_w`."""
    given = {descriptor.name: value for descriptor, value in options.ListFields()}
    apart = [field.removesuffix("_size") + suffix for suffix in ("_h", "_w")]
    if any(name in given for name in apart):
        if field in given:
            raise InputError(f"it has {field} as well as {' or '.join(apart)}; wanted one form")
        values = [given.get(name, 0) for name in apart]
    elif field in given or default is not None:
        value: Any = given.get(field, default)
        values = [value] if isinstance(value, int) else list(value)
    else:
        raise InputError(f"it has no {field}, nor {' and '.join(apart)}")
    least = 0 if field == "pad" else 1
    if len(values) > 2 or not all(least <= value <= MAX_WINDOW for value in values):
        raise InputError(f"{field} is {name_some(values)}; wanted one or two sizes from {least} to {MAX_WINDOW}")
    return values[0], values[-1]


def _convolution(options: Any, x: Shape) -> Built:
    layers.require_images(x)
    if axis_index(options.axis, x) != 1:
        raise InputError(f"axis {options.axis} is not supported; wanted the channels on axis 1")
    outputs, groups, kernel = options.num_output, options.group, _pair(options, "kernel_size", None)
    require_positive("num_output", outputs)
    if not groups or x[1] % groups or outputs % groups:
        raise InputError(f"group is {groups}; wanted a divisor of its {x[1]} input and {outputs} output channels")
    slots = _weight_and_bias(options, (outputs, x[1] // groups, *kernel))
    stride, pad, dilation = _pair(options, "stride", 1), _pair(options, "pad", 0), _pair(options, "dilation", 1)
    module = layers.Convolution(x[1], outputs, kernel, stride, pad, dilation, groups, options.bias_term, device="meta")
    return module, slots


def _inner_product(options: Any, x: Shape) -> Built:
    inputs, outputs = math.prod(x[axis_index(options.axis, x) :]), options.num_output
    require_positive("num_output", outputs)
    slots = _weight_and_bias(options, (inputs, outputs) if options.transpose else (outputs, inputs))
    return layers.InnerProduct(inputs, outputs, options.axis, options.transpose), slots


def _batch_norm(options: Any, x: Shape) -> Built:
    if not options.use_global_stats:
        raise InputError("use_global_stats: false (training mode) is not supported; wanted the stored statistics")
    if not 0 <= options.eps < math.inf:
        raise InputError(f"eps is {options.eps:g}; wanted a finite number of 0 or more")
    channels = layers.channels_of(x)
    slots = [Slot("mean", (channels,)), Slot("variance", (channels,)), Slot("factor", (1,))]
    return layers.BatchNorm(channels, options.eps), slots


def _scale(options: Any, x: Shape, scale: Shape | None = None) -> Built:
    shape = covered_shape(x, options.axis, options.num_axes) if scale is None else scale
    slots = [_slot("weight", shape, options, "filler", 1.0)] if scale is None else []
    if options.bias_term:
        slots.append(_slot("bias", shape, options, "bias_filler"))
    with torch.device("meta"):
        module = layers.ScaleLayer(shape if scale is None else None, axis=options.axis, bias=options.bias_term)
        return module if scale is None else module._with_second_input(shape), slots


def _bias(options: Any, x: Shape, bias: Shape | None = None) -> Built:
    if bias is not None:
        return layers.BiasLayer(axis=options.axis)._with_second_input(), []
    shape = covered_shape(x, options.axis, options.num_axes)
    with torch.device("meta"):
        return layers.BiasLayer(shape, axis=options.axis), [_slot("bias", shape, options, "filler")]


def _prelu(options: Any, x: Shape) -> Built:
    channels = None if options.channel_shared else layers.channels_of(x)
    return layers.PReLU(channels), [_slot("weight", (channels,) if channels else (), options, "filler", 0.25)]


def _pooling(options: Any, x: Shape) -> Built:
    method, stride, pad = enum_name(options, "pool"), _pair(options, "stride", 1), _pair(options, "pad", 0)
    require_choice("pool", method, ["MAX", "AVE"])
    kernel = None if options.global_pooling else _pair(options, "kernel_size", None)
    if kernel is None:
        if (stride, pad) != ((1, 1), (0, 0)) or options.kernel_size or options.kernel_h or options.kernel_w:
            raise InputError("global_pooling takes no kernel, stride or pad")
    elif pad[0] >= kernel[0] or pad[1] >= kernel[1]:
        raise InputError(f"pad is {pad}; wanted less than the kernel, {kernel}")
    return Pooling(method, kernel, stride, pad, enum_name(options, "round_mode") == "CEIL"), []


def _eltwise(options: Any, *shapes: Shape) -> Built:
    operation = enum_name(options, "operation")
    if options.coeff and (operation != "SUM" or len(options.coeff) != len(shapes)):
        raise InputError(
            f"it has {len(options.coeff)} coeff for the {operation} of {counted(len(shapes), 'bottom')}; "
            "wanted one for each bottom, and only with SUM"
        )
    return layers.Eltwise(operation, options.coeff), []


def _concat(options: Any, *shapes: Shape) -> Built:
    if options.HasField("axis") and options.HasField("concat_dim"):
        raise InputError("it has both axis and concat_dim; wanted one")
    return layers.Concat(options.concat_dim if options.HasField("concat_dim") else options.axis), []


class LayerType(NamedTuple):
    """The field that holds a type's options, and how many bottoms it takes. No builder: it computes nothing."""

    options: str | None
    build: Callable[..., Built] | None
    least_bottoms: int = 1
    most_bottoms: float = 1


LAYER_TYPES = {
    "BatchNorm": LayerType("batch_norm_param", _batch_norm),
    "Bias": LayerType("bias_param", _bias, 1, 2),
    "Concat": LayerType("concat_param", _concat, 1, math.inf),
    "Convolution": LayerType("convolution_param", _convolution),
    "Dropout": LayerType("dropout_param", None),
    "Eltwise": LayerType("eltwise_param", _eltwise, 2, math.inf),
    "InnerProduct": LayerType("inner_product_param", _inner_product),
    "Input": LayerType("input_param", None, 0, 0),
    "PReLU": LayerType("prelu_param", _prelu),
    "Pooling": LayerType("pooling_param", _pooling),
    "ReLU": LayerType("relu_param", lambda options, _: (layers.ReLU(options.negative_slope), [])),
    "Scale": LayerType("scale_param", _scale, 1, 2),
    "Softmax": LayerType("softmax_param", lambda options, _: (layers.Softmax(options.axis), [])),
    "Split": LayerType(None, None),
}
