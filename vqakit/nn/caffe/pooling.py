"""Caffe's Pooling layer, whose edges differ from torch's."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqakit.errors import InputError
from vqakit.nn.caffe.layers import Pair, Shape, require_images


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
