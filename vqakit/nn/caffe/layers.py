"""Caffe's layers as torch modules.

Each has `output_shape`, which refuses what Caffe would and torch might broadcast. Weights are attached after the whole
net has been checked.
"""

import functools
import math
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqakit.errors import InputError, name_some
from vqakit.nn.scale_bias import Bias, Scale, axis_index, require_fit

Shape = tuple[int, ...]
Pair = tuple[int, int]


def channels_of(shape: Shape, wanted: int | None = None) -> int:
    if len(shape) < 2 or wanted not in (None, shape[1]):
        raise InputError(f"its input is shaped {shape}; wanted (N, {wanted or 'channels'}, ...)")
    return shape[1]


def require_images(shape: Shape) -> None:
    if len(shape) != 4:
        raise InputError(f"its input is shaped {shape}; wanted (N, channels, height, width)")


class Convolution(nn.Conv2d):
    padding: Pair

    def reset_parameters(self) -> None:
        """Leave the random generator alone: the weights come from the file."""

    def output_shape(self, x: Shape) -> Shape:
        require_images(x)
        channels_of(x, self.in_channels)
        windows = zip(x[2:], self.kernel_size, self.stride, self.padding, self.dilation, strict=True)
        sizes = [(size + 2 * pad - gap * (kernel - 1) - 1) // step + 1 for size, kernel, step, pad, gap in windows]
        if min(sizes) < 1:
            raise InputError(f"its input is shaped {x}, which is too small for a kernel of {self.kernel_size}")
        return (x[0], self.out_channels, *sizes)


class InnerProduct(nn.Module):
    """A linear map of all axes from `axis` on. `weight` is shaped (outputs, inputs), or the reverse if `transpose`."""

    weight: nn.Parameter
    bias: nn.Parameter | None

    def __init__(self, inputs: int, outputs: int, axis: int, transpose: bool) -> None:
        super().__init__()
        self.inputs, self.outputs, self.axis, self.transpose = inputs, outputs, axis, transpose
        self.register_parameter("weight", None)
        self.register_parameter("bias", None)

    def output_shape(self, x: Shape) -> Shape:
        axis = axis_index(self.axis, x)
        if math.prod(x[axis:]) != self.inputs:
            raise InputError(f"its input is shaped {x}; wanted {self.inputs:,} values from axis {self.axis} on")
        return (*x[:axis], self.outputs)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x.flatten(self.axis), self.weight.T if self.transpose else self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.inputs}, {self.outputs}, axis={self.axis}"


class BatchNorm(nn.Module):
    """Normalise by stored statistics, in training mode too. The scale and bias belong to the Scale that follows."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, eps: float) -> None:
        super().__init__()
        self.channels, self.eps = channels, eps

    def set_statistics(self, mean_sum: Tensor, variance_sum: Tensor, factor: Tensor) -> None:
        """Caffe stores running sums, and in a third blob what to divide them by."""
        share = 1 / factor if factor.item() else 0
        self.register_buffer("running_mean", mean_sum * share)
        self.register_buffer("running_var", variance_sum * share)

    def output_shape(self, x: Shape) -> Shape:
        channels_of(x, self.channels)
        return x

    def forward(self, x: Tensor) -> Tensor:
        # Some versions of torch refuse an eps of 0, which Caffe allows.
        return functional.batch_norm(x, self.running_mean, self.running_var, eps=self.eps or 1e-38)

    def extra_repr(self) -> str:
        return f"{self.channels}, eps={self.eps:g}"


class ScaleLayer(Scale):
    def output_shape(self, x: Shape, scale: Shape | None = None) -> Shape:
        if scale:
            require_fit("scale", scale, x, self.axis)
        for name, values in (("scale", self.weight), ("bias", self.bias)):
            if values is not None:
                require_fit(name, values.shape, x, self.axis)
        return x


class BiasLayer(Bias):
    def output_shape(self, x: Shape, bias: Shape = ()) -> Shape:
        if bias or self.bias is not None:
            require_fit("bias", bias if self.bias is None else self.bias.shape, x, self.axis)
        return x


class ReLU(nn.LeakyReLU):
    def output_shape(self, x: Shape) -> Shape:
        return x

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if self.negative_slope else functional.relu(x, self.inplace)


class PReLU(nn.Module):
    """`channels` is None where one slope serves them all."""

    weight: nn.Parameter

    def __init__(self, channels: int | None) -> None:
        super().__init__()
        self.channels = channels

    def output_shape(self, x: Shape) -> Shape:
        channels_of(x, self.channels)
        return x

    def forward(self, x: Tensor) -> Tensor:
        return functional.prelu(x, self.weight.reshape(-1))


class Eltwise(nn.Module):
    def __init__(self, operation: str, coefficients: Sequence[float]) -> None:
        super().__init__()
        self.operation, self.coefficients = operation, tuple(coefficients)

    def output_shape(self, *shapes: Shape) -> Shape:
        if any(shape != shapes[0] for shape in shapes):
            raise InputError(f"its inputs are shaped {name_some(shapes)}; wanted equal shapes")
        return shapes[0]

    def forward(self, *inputs: Tensor) -> Tensor:
        if self.coefficients:
            inputs = tuple(x * coefficient for x, coefficient in zip(inputs, self.coefficients, strict=True))
        return functools.reduce(getattr(torch, {"SUM": "add", "PROD": "mul", "MAX": "maximum"}[self.operation]), inputs)

    def extra_repr(self) -> str:
        return self.operation


class Concat(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def output_shape(self, *shapes: Shape) -> Shape:
        first, axis = shapes[0], axis_index(self.axis, shapes[0])
        before, after = first[:axis], first[axis + 1 :]
        if any(len(shape) != len(first) or (shape[:axis], shape[axis + 1 :]) != (before, after) for shape in shapes):
            raise InputError(f"its inputs are shaped {name_some(shapes)}; they may differ only on axis {axis}")
        return (*before, sum(shape[axis] for shape in shapes), *after)

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.cat(inputs, self.axis)


class Softmax(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def output_shape(self, x: Shape) -> Shape:
        axis_index(self.axis, x)
        return x

    def forward(self, x: Tensor) -> Tensor:
        return x.softmax(self.axis)


class Pooling(nn.Module):
    """MAX or AVE pooling that rounds the output size up unless told otherwise. A `kernel` of None is the whole image.

    Padding is done here, since torch refuses more than half a kernel of it and drops windows that Caffe keeps.
    """

    def __init__(self, method: str, kernel: Pair | None, stride: Pair, pad: Pair, round_up: bool) -> None:
        super().__init__()
        self.method, self.kernel, self.stride, self.pad, self.round_up = method, kernel, stride, pad, round_up

    def output_shape(self, x: Shape) -> Shape:
        require_images(x)
        sizes = []
        for size, kernel, stride, pad in zip(x[2:], self.kernel or x[2:], self.stride, self.pad, strict=True):
            steps = (size + 2 * pad - kernel + (stride - 1 if self.round_up else 0)) // stride
            if any(self.pad) and steps * stride >= size + pad:
                steps -= 1
            if steps < 0:
                raise InputError(f"its input is shaped {x}, which is too small for a kernel of {self.kernel}")
            sizes.append(steps + 1)
        return (*x[:2], *sizes)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel is None:
            return x.amax((2, 3), keepdim=True) if self.method == "MAX" else x.mean((2, 3), keepdim=True)
        counts = self.output_shape(tuple(x.shape))[2:]
        padding: list[int] = []
        spans = []
        for size, count, kernel, stride, pad in zip(
            x.shape[2:], counts, self.kernel, self.stride, self.pad, strict=True
        ):
            last_start = (count - 1) * stride - pad
            if last_start >= size:
                warnings.warn(
                    f"pooling {tuple(x.shape)} with kernel {self.kernel} and stride {self.stride} puts the last window "
                    "outside the input; its values are meaningless, as in Caffe",
                    stacklevel=1,
                )
            padding = [pad, max(last_start + kernel - size, 0), *padding]
            # An average counts the declared padding, but not what rounding up adds beyond it.
            spans.append([min(kernel, size + pad - start) for start in range(-pad, last_start + 1, stride)])

        if self.method == "MAX":
            padded = functional.pad(x, padding, value=torch.finfo(x.dtype).min) if any(padding) else x
            return functional.max_pool2d(padded, self.kernel, self.stride)
        means = functional.avg_pool2d(functional.pad(x, padding), self.kernel, self.stride)
        height, width = (x.new_tensor(span) / kernel for span, kernel in zip(spans, self.kernel, strict=True))
        return means / (height[:, None] * width)

    def extra_repr(self) -> str:
        return f"{self.method}, kernel={self.kernel or 'global'}, stride={self.stride}, pad={self.pad}"
