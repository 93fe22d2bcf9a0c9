"""The cost and metrics of `vk.evaluate`, each as a value for a batch and a total over all rows."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from vqakit.errors import InputError

_SIGNATURES = {loss: inspect.signature(loss) for loss in (functional.cross_entropy, functional.nll_loss)}
_TORCH_IGNORES, _NO_LABEL = -100, -1


class Mean:
    """A function that gives a batch's mean, or a value for each row, or a torch loss with any reduction."""

    def __init__(self, name: str, function: Callable[[Any, Any], Any]) -> None:
        self._name, self._function = name, function
        self._reshape_targets: bool | None = None
        self._losses, self._is_sum = PooledLosses(), True

    def add(self, outputs: Any, targets: Any, size: int, number: int) -> float:
        tensors = isinstance(outputs, Tensor) and isinstance(targets, Tensor)
        if tensors and size > 1 and {outputs.shape, targets.shape} == {(size,), (size, 1)}:
            if self._reshape_targets is None:
                self._reshape_targets = self._broadcasts(outputs, targets)
            targets = targets.reshape(outputs.shape) if self._reshape_targets else targets
        with LossCalls() as calls:
            given = self._function(outputs, targets)
        values = _on_cpu(given)
        if values.shape not in ((), (1,), (size,), (size, 1), getattr(outputs, "shape", None)):
            raise InputError(
                f"{self._name!r} is shaped {tuple(values.shape)}; wanted one value, or one for each of {size} rows"
            )
        self._is_sum &= any(given is result for result in calls.sums)
        self._losses.add(calls, given, lambda: float(self._values(outputs, targets).mean()))
        all_ignored = any(not divisor for _, divisor in calls.means)
        if math.isnan(mean := float(values.mean())) and not all_ignored:
            warnings.warn(f"In batch {number}: {self._name!r} is NaN, so its total is NaN", stacklevel=2)
        return mean

    def total(self, values: pd.Series, sizes: pd.Series) -> float:
        if self._is_sum:
            return float(values.to_numpy().sum())
        with torch.inference_mode():
            pooled = self._losses.total(sizes.to_numpy())
        return float(np.average(values.to_numpy(), weights=sizes.to_numpy())) if pooled is None else pooled

    def _values(self, outputs: Any, targets: Any) -> Tensor:
        return _on_cpu(self._function(outputs, targets))

    def _broadcasts(self, outputs: Tensor, targets: Tensor) -> bool | None:
        """Whether the function pairs every row with every other, as torch does with (N, 1) against (N,).

        A function that squeezes for itself must be left alone, so the two shapes are checked against single rows,
        which cannot be mispaired. None means that this batch does not tell.
        """
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                reshaped = float(self._values(outputs, targets.reshape(outputs.shape)).mean())
                given = self._values(outputs, targets)
                pairs = zip(outputs.split(1), targets.split(1), strict=True)
                truth = float(np.mean([float(self._values(*pair).mean()) for pair in pairs]))
            except (RuntimeError, ValueError, IndexError):
                return False
        if given.shape == (len(outputs),) * 2:
            return True
        mean = float(given.mean())
        return None if mean == reshaped or math.isnan(truth) else abs(reshaped - truth) < abs(mean - truth)


class Streamed:
    """An object with `update`, `compute` and `reset`, whose total is not a mean of batches."""

    def __init__(self, metric: Any) -> None:
        metric.reset()
        self._metric, self._single = metric, copy.deepcopy(metric)

    def add(self, outputs: Any, targets: Any, size: int, number: int) -> Any:
        self._metric.update(outputs, targets)
        self._single.reset()
        self._single.update(outputs, targets)
        # One small batch often lacks a class, which says nothing about the total.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _plain(self._single.compute())

    def total(self, values: pd.Series, sizes: pd.Series) -> Any:
        return _plain(self._metric.compute())


def measure_for(name: str, measure: Any) -> Mean | Streamed:
    if isinstance(measure, type):
        raise InputError(f"{name!r} is the class {measure.__name__}; pass an instance, {measure.__name__}()")
    if all(hasattr(measure, method) for method in ("update", "compute", "reset")):
        return Streamed(measure)
    if not callable(measure):
        raise InputError(f"{name!r} must be a function of (outputs, targets) or a streaming metric; got {measure!r}")
    return Mean(name, measure)


def _on_cpu(values: Any) -> Tensor:
    return values.cpu().double() if isinstance(values, Tensor) else torch.tensor(np.asarray(values, dtype=float))


def _plain(value: Any) -> Any:
    array = np.asarray(value.cpu() if isinstance(value, Tensor) else value, dtype=float)
    return array if array.ndim else float(array)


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
