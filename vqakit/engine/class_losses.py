"""Cross-entropy over all rows at once, from batches.

Torch divides a batch's loss by the summed class weights of the targets that are not ignored, and not by its number
of rows. A mean of such values by rows depends on the batch size. So the calls that a cost function makes are
watched, and each is totalled with its own divisor.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_SIGNATURES = {loss: inspect.signature(loss) for loss in (functional.cross_entropy, functional.nll_loss)}
_TORCH_IGNORES, _NO_LABEL = -100, -1


class LossCalls(TorchFunctionMode):
    """While active, notes each mean over classes. With `given`, those calls return its values in turn instead.

    Attributes:
        means: the result and the divisor of each.
        sums: the results of all losses that were called with `reduction="sum"`.
    """

    def __init__(self, given: Sequence[float] | None = None) -> None:
        super().__init__()
        self.means: list[tuple[Tensor, float]] = []
        self.sums: list[Tensor] = []
        self._given = given

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _SIGNATURES:
            bound = _SIGNATURES[func].bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = (), bound.arguments
            if kwargs["ignore_index"] == _TORCH_IGNORES and not kwargs["target"].is_floating_point():
                # The loader's label for "not in the vocabulary" has no cost, as in `vk.validate`.
                kwargs["target"] = kwargs["target"].masked_fill(kwargs["target"].long() == _NO_LABEL, _TORCH_IGNORES)
        result = func(*args, **kwargs)
        if kwargs.get("reduction") == "sum":
            self.sums.append(result)
        elif func in _SIGNATURES and kwargs["reduction"] == "mean" and not result.ndim:
            if self._given is not None:
                result = result.new_tensor(self._given[len(self.means) % len(self._given)])
            self.means.append((result, _divisor(kwargs)))
        return result


def _divisor(arguments: dict[str, Any]) -> float:
    scores, target, weight = arguments["input"], arguments["target"], arguments["weight"]
    if target.is_floating_point():
        return scores.numel() / scores.shape[min(scores.ndim - 1, 1)]
    counted = target[target != arguments["ignore_index"]].long()
    return float(len(counted) if weight is None else weight[counted].cpu().double().sum())


class PooledLosses:
    """The total of a cost that is some function of class losses, plus terms that are means over rows.

    With the losses held at a fixed value, only the other terms vary between batches, and those are averaged by rows.
    """

    def __init__(self) -> None:
        self._calls: list[list[tuple[float, float]]] = []
        self._others: list[float] = []
        self._slopes: list[float] = []
        self._last: Callable[[], float] | None = None

    def add(self, calls: LossCalls, value: Any, again: Callable[[], float]) -> None:
        """`value` is what the cost function gave while `calls` was active, and `again` calls it again."""
        self._calls.append([(float(result), divisor) for result, divisor in calls.means])
        if len(calls.means) == 1 and value is calls.means[0][0]:
            self._others.append(0)
        elif calls.means:
            self._others.append(_held_at([1], again))
            self._slopes.append(_held_at([2], again) - self._others[-1])
            self._last = again

    def total(self, sizes: np.ndarray) -> float | None:
        """None where a mean by rows is right, or where the function has already made up for the divisor."""
        counts = set(map(len, self._calls))
        if len(counts) > 1 or counts == {0} or not np.allclose(self._slopes, self._slopes[:1], rtol=1e-3):
            return None
        values, divisors = np.array(self._calls).transpose(2, 0, 1)
        sums = np.where(divisors > 0, values, 0) * divisors
        pooled = [part / whole if whole else math.nan for part, whole in zip(sums.sum(0), divisors.sum(0), strict=True)]
        if self._last is None:
            return float(pooled[0])
        return _held_at(pooled, self._last) - self._others[-1] + float(np.average(self._others, weights=sizes))


def _held_at(values: Sequence[float], again: Callable[[], float]) -> float:
    with LossCalls(values):
        return again()
