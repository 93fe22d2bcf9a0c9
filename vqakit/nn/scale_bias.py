"""Caffe's Scale and Bias layers, which line a tensor up with a run of axes of another, and FiLM, built from them."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

from vqakit.errors import InputError, require_positive


def axis_index(axis: int, shape: Sequence[int]) -> int:
    """Count `axis` from the front, refusing one that an input of this shape lacks."""
    if not -len(shape) <= axis < len(shape):
        wanted = f"from {-len(shape)} to {len(shape) - 1}" if shape else "an input with at least one axis"
        raise InputError(f"axis {axis} is out of range for an input shaped {tuple(shape)}; wanted {wanted}")
    return axis % len(shape)


def covered_shape(shape: Sequence[int], axis: int, num_axes: int) -> tuple[int, ...]:
    """Give the sizes of `num_axes` axes from `axis` on; -1 runs through the last axis."""
    start = axis_index(axis, shape)
    if num_axes < -1 or start + num_axes > len(shape):
        raise InputError(
            f"num_axes={num_axes} from axis {axis} does not fit an input shaped {tuple(shape)}; "
            f"wanted -1 or from 0 to {len(shape) - start}"
        )
    return tuple(shape[start:] if num_axes == -1 else shape[start : start + num_axes])


def require_fit(name: str, values: Sequence[int], shape: Sequence[int], axis: int) -> int:
    """Check that the shape `values` lies in `shape` at `axis`, and give the number of axes left after it."""
    start = axis % len(shape) if -len(shape) <= axis < len(shape) else None
    if start is None:
        reason = "the input has no such axis"
    elif start + len(values) > len(shape):
        reason = "it runs past the last axis"
    elif tuple(values) != tuple(shape[start : start + len(values)]):
        reason = f"wanted {tuple(shape[start : start + len(values)])}"
        reason += " (an axis of size 1 does not broadcast)" if 1 in tuple(values) else ""
    else:
        return len(shape) - start - len(values)
    raise InputError(
        f"a {name} shaped {tuple(values)} does not fit an input shaped {tuple(shape)} at axis {axis}: {reason}"
    )


def line_up(name: str, values: Tensor, x: Tensor, axis: int) -> Tensor:
    """View `values` so that they broadcast over the axes of `x` that they do not cover."""
    return values.reshape(tuple(values.shape) + (1,) * require_fit(name, values.shape, x.shape, axis))


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _checked_shape(shape: Any, num_axes: int) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(_is_integer(size) and size > 0 for size in sizes):
        raise InputError(f"shape must be a positive integer or a sequence of them, got {shape!r}")
    if num_axes not in (1, -1, len(sizes)):
        raise InputError(f"shape {sizes} has {len(sizes)} axes but num_axes is {num_axes}; leave num_axes out")
    return tuple(int(size) for size in sizes)


class _AxisLayer(LazyModuleMixin, nn.Module):
    """What Scale and Bias share: values that are learned or come as a second input, and a shape that may come late.

    Until the shape is known the parameters are placeholders, filled in place, so that an optimizer made before the
    first call still trains them.
    """

    def __init__(
        self, shape: int | Sequence[int] | None, axis: int, num_axes: int, operand: str, fillers: dict[str, float]
    ) -> None:
        super().__init__()
        if not _is_integer(axis):
            raise InputError(f"axis must be an integer, got {axis!r}")
        if not _is_integer(num_axes) or num_axes < -1:
            raise InputError(f"num_axes must be an integer of -1 or more, got {num_axes!r}")
        self.axis, self.num_axes = int(axis), int(num_axes)
        self._operand, self._fillers = operand, fillers
        # The first parameter is the one that a second input stands in for.
        self._replaceable = next(iter(fillers))
        self._decided = self._loaded_nothing = False
        with torch.inference_mode(False):
            for name in fillers:
                setattr(self, name, nn.UninitializedParameter())
        if shape is not None:
            self._decide(_checked_shape(shape, num_axes), learned=True)

    def _decide(self, shape: Sequence[int], *, learned: bool, like: Tensor | None = None) -> None:
        if not learned:
            setattr(self, self._replaceable, None)
        # A tensor made in inference mode could never be trained.
        with torch.inference_mode(False), torch.no_grad():
            for name, parameter in self._parameters.items():
                if isinstance(parameter, nn.UninitializedParameter):
                    source = parameter if like is None else like
                    # Never narrower than the module's own type: autocast hands over 16-bit inputs.
                    dtype = torch.promote_types(parameter.dtype, source.dtype)
                    parameter.materialize(tuple(int(size) for size in shape), source.device, dtype)
                    parameter.fill_(self._fillers[name])
        self._decided = True

    def _with_second_input(self, shape: Sequence[int] = ()) -> Self:
        """Settle on the two-input form now, for owners that know it. `shape` is that of a Scale's own bias."""
        self._decide(shape, learned=False)
        return self

    def initialize_parameters(self, x: Tensor, *args: Tensor | None, **kwargs: Tensor | None) -> None:
        """Take the form and the shape from the first call."""
        if self._decided:
            return
        second = args[0] if args else kwargs.get(self._operand)
        makes_parameters = second is None or len(self._fillers) > 1
        shape = covered_shape(x.shape, self.axis, self.num_axes) if second is None else tuple(second.shape)
        if shape or makes_parameters:
            require_fit(self._operand, shape, x.shape, self.axis)
        if self._loaded_nothing and makes_parameters:
            warnings.warn(
                f"the state loaded into this {self._get_name()} held no values, so it starts anew", stacklevel=2
            )
        self._decide(shape, learned=second is None, like=x)

    def _values(self, x: Tensor, second: Tensor | None) -> Tensor:
        """Give the learned values or the second input, ready to broadcast over `x`."""
        if not self._decided:
            self.initialize_parameters(x, second)
        learned = getattr(self, self._replaceable)
        if learned is None and second is None:
            raise InputError(f"this {self._get_name()} takes its {self._operand} as a second input, but got only x")
        if learned is not None and second is not None:
            raise InputError(
                f"this {self._get_name()} has a learned {self._operand}, so it takes no second input; "
                "make another without `shape` for the two-input form"
            )
        if second is not None and second.dim() == 0:
            return second  # Caffe does not look at the axis here.
        return line_up(self._operand, learned if second is None else second, x, self.axis)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self._decided:
            nn.Module._save_to_state_dict(self, destination, prefix, keep_vars)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if not self._decided:
            stored = [name for name in self._fillers if prefix + name in state_dict]
            if not stored:
                # The state of a two-input layer is empty too, so only the first call can tell if something is amiss.
                self._loaded_nothing = True
                return
            self._decide(state_dict[prefix + stored[0]].shape, learned=self._replaceable in stored)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _replicate_for_data_parallel(self) -> Any:
        # The mixin refuses even once the parameters exist.
        return (nn.Module if self._decided else LazyModuleMixin)._replicate_for_data_parallel(self)

    def extra_repr(self) -> str:
        made = [f"{name}={tuple(p.shape)}" for name, p in self.named_parameters(recurse=False) if not is_lazy(p)]
        undecided = [] if self._decided else [f"num_axes={self.num_axes}"]
        return ", ".join([*made, f"axis={self.axis}", *undecided])


class Scale(_AxisLayer):
    """Multiply by values that cover a run of axes from `axis` on, then add a learned bias if `bias` is set.

    With `shape` the scale is the parameter `weight`. Without it the first call decides: a second input supplies the
    scale, and otherwise `weight` is made to cover `num_axes` axes of `x` (0: a scalar; -1: through the last axis).
    Sizes must be equal: an axis of size 1 does not broadcast. Parameters start at `filler` and `bias_filler`.

    `axis` is 1 by default: the batch axis is 0, and negative axes count from the end. A `shape` of `()` is a scalar.
    Once the first call has decided the form, the other raises `InputError`. Before that call the layer can load a
    `state_dict` and an optimizer can take its parameters, but as with torch's lazy modules they cannot be counted.

    >>> Scale(2, filler=3.0)(torch.ones(1, 2)).tolist()
    [[3.0, 3.0]]
    """

    weight: nn.Parameter | None
    bias: nn.Parameter | None

    def __init__(
        self,
        shape: int | Sequence[int] | None = None,
        *,
        axis: int = 1,
        num_axes: int = 1,
        bias: bool = False,
        filler: float = 1.0,
        bias_filler: float = 0.0,
    ) -> None:
        if bias_filler and not bias:
            raise InputError(f"bias_filler={bias_filler} needs bias=True")
        super().__init__(shape, axis, num_axes, "scale", {"weight": filler} | ({"bias": bias_filler} if bias else {}))
        if not bias:
            self.register_parameter("bias", None)

    def forward(self, x: Tensor, scale: Tensor | None = None) -> Tensor:
        scaled = x * self._values(x, scale)
        if self.bias is None:
            return scaled
        return scaled + line_up("bias", self.bias, x, self.axis)


class Bias(_AxisLayer):
    """Add values that cover a run of axes from `axis` on: the parameter `bias`, or a second input.

    The forms and shapes are those of `Scale`.
    """

    bias: nn.Parameter | None

    def __init__(
        self, shape: int | Sequence[int] | None = None, *, axis: int = 1, num_axes: int = 1, filler: float = 0.0
    ) -> None:
        super().__init__(shape, axis, num_axes, "bias", {"bias": filler})

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return x + self._values(x, bias)


class FiLM(nn.Module):
    """Scale and shift each channel of `x`, shaped (N, channels, ...), by a linear function of `condition`.

    `condition` is shaped (N, condition_size). A new layer is close to the identity. `coefficients(condition)`
    gives the scale and the bias that it applies.
    """

    def __init__(self, condition_size: int, channels: int) -> None:
        super().__init__()
        require_positive("condition_size", condition_size)
        require_positive("channels", channels)
        self.condition_size, self.channels = condition_size, channels
        self.project = nn.Linear(condition_size, 2 * channels)
        # Small but not zero, so that whatever makes the condition gets a gradient from the first step.
        nn.init.normal_(self.project.weight, std=0.01 / condition_size**0.5)
        nn.init.zeros_(self.project.bias)
        self.scale = Scale(axis=0)._with_second_input()
        self.shift = Bias(axis=0)._with_second_input()

    def coefficients(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Give the scale and the bias that `forward` applies, each shaped (N, channels)."""
        if condition.dim() != 2 or condition.shape[1] != self.condition_size:
            raise InputError(f"condition must be shaped (N, {self.condition_size}), got {tuple(condition.shape)}")
        change, bias = self.project(condition).chunk(2, dim=1)
        return 1 + change, bias

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, bias = self.coefficients(condition)
        return self.shift(self.scale(x, scale), bias)
