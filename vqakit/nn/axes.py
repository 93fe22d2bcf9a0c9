"""Caffe's rule for lining a tensor up with a run of consecutive axes of another."""

from collections.abc import Sequence

from torch import Tensor

from vqakit.errors import InputError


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
