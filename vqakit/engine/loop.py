"""Calling a model without changing it: its device, its modes and the random state. Every job shares this."""

from __future__ import annotations

import inspect
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from vqakit.errors import InputError, InterruptedWarning, counted
from vqakit.models.identity import name_of
from vqakit.models.reach import modules_of
from vqakit.models.stages import is_out_of_memory
from vqakit.models.traits import traits_of

if TYPE_CHECKING:
    import torch
    from torch import nn

    from vqakit.models.devices import AnyDevice

Item = TypeVar("Item")
Result = TypeVar("Result")

# For each module part that jobs are using: how many they are, and the mode and the device to put back after the last.
_in_use: dict[tuple[str, int], list[Any]] = {}
_in_use_lock = threading.Lock()


def require_model(model: Any) -> None:
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}; pass an instance, {model.__name__}(...)")
    if not callable(model):
        hints = {str: "Load it with vk.load_model", Mapping: "Load these weights into your module, and pass that"}
        hint = next((hints[kind] for kind in hints if isinstance(model, kind)), "Check the order of the arguments")
        raise InputError(f"The model must be a torch module or a function, got {type(model).__name__}. {hint}.")


def device_for(model: Any, device: AnyDevice) -> torch.device:
    """Without a choice, a bare module on the CPU goes to the best device, and any other model stays where it is."""
    import torch

    from vqakit.models.devices import choose_device

    require_model(model)
    home = next(filter(None, map(_home, modules_of(model))), torch.device("cpu"))
    if device is not None:
        if traits_of(model).stays and choose_device(device) != home:
            raise InputError(
                f"This model is on {home}, and vqakit never moves it. Move it yourself, or leave out device=."
            )
        return choose_device(device)
    movable = isinstance(model, torch.nn.Module) and home.type == "cpu" and not hasattr(model, "device")
    return choose_device(None) if movable else home


def device_if_needed(model: Any, device: AnyDevice) -> torch.device | None:
    """None for a model without torch modules, so that torch need not be imported."""
    require_model(model)
    return device_for(model, device) if device is not None or modules_of(model) else None


@contextmanager
def evaluating(modules: Sequence[nn.Module], device: torch.device | None) -> Iterator[None]:
    """Put modules on the device in eval mode. When the last job on them ends, places and modes are put back."""
    homes = [(module, home) for module in modules if (home := _home(module))]
    # Modules that the user has spread over several devices stay as they are.
    together = device is not None and len({home for _, home in homes}) == 1
    with ExitStack() as held:
        if device is not None and device.type == "cuda":
            # A model's own `.cuda()`, Triton kernels and autocast all use the current device.
            held.enter_context(sys.modules["torch"].cuda.device(device))
        with _in_use_lock:
            for module, home in homes:
                if together and home != device and ("place", id(module)) in _in_use:
                    raise InputError(f"Another job is using this model on {home}. Wait for it, or use that device.")
                held.callback(_release, *_hold("place", module, lambda m=module, h=home: _home(m) == h or m.to(h)))
            for part in (part for module in modules for part in module.modules()):
                held.callback(
                    _release, *_hold("mode", part, lambda p=part, was=part.training: setattr(p, "training", was))
                )
        for module, home in homes:
            if together and home != device:
                module.to(device)
        for module in modules:
            module.eval()
        yield


def _hold(aspect: str, module: nn.Module, put_back: Callable[..., Any]) -> tuple[str, int]:
    _in_use.setdefault((aspect, id(module)), [0, put_back])[0] += 1
    return aspect, id(module)


def _release(aspect: str, key: int) -> None:
    with _in_use_lock:
        holders = _in_use[aspect, key]
        holders[0] -= 1
        if not holders[0]:
            _in_use.pop((aspect, key))[1]()


@contextmanager
def random_state_kept(seed: int | None) -> Iterator[None]:
    """Seed the global generators if there is a seed, and put them back, so that training is undisturbed."""
    with ExitStack() as held:
        held.callback(random.setstate, random.getstate())
        held.callback(np.random.set_state, np.random.get_state())
        generators = []
        if (torch := sys.modules.get("torch")) is not None:
            generators = [
                torch.default_generator,
                *(torch.cuda.default_generators if torch.cuda.is_initialized() else ()),
            ]
            if torch.backends.mps.is_available():
                held.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        for generator in generators:
            held.callback(generator.set_state, generator.get_state())
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            for generator in generators:
                generator.manual_seed(seed)
        yield


@contextmanager
def without_data_parallel(model: Any, *, together: bool) -> Iterator[Any]:
    """The module inside DistributedDataParallel, whose own forward pass waits for ranks that may have no batch left.

    Args:
        together: whether all ranks share one validation. They then use the first rank's buffers, such as BatchNorm's
            statistics, as that forward pass would make them. Each gets its own back.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.parallel.DistributedDataParallel):
        yield model
        return
    own = [(buffer, buffer.clone()) for buffer in model.module.buffers()] if together else []
    try:
        for buffer, _ in own:
            torch.distributed.broadcast(buffer, 0, group=model.process_group)
        yield model.module
    finally:
        for buffer, values in own:
            buffer.copy_(values)


def map_tensors(change: Callable[[Any], Any], value: Any, *, arrays: bool = False) -> Any:
    """Change every tensor in nested dicts, lists and tuples. With `arrays`, NumPy's numbers become tensors first."""
    if (torch := sys.modules.get("torch")) is None:
        return value
    if isinstance(value, torch.Tensor) or (arrays and isinstance(value, np.ndarray) and value.dtype.kind in "fiub"):
        return change(torch.as_tensor(value))
    if isinstance(value, Mapping):
        return {key: map_tensors(change, item, arrays=arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [map_tensors(change, item, arrays=arrays) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


def inference_mode(*, training: bool = False) -> Any:
    """A tensor that a model caches in inference mode would break the backward pass of a `training` that goes on."""
    if (torch := sys.modules.get("torch")) is None:
        return nullcontext()
    return torch.no_grad() if training else torch.inference_mode()


def without_gradients(results: Iterator[Result]) -> Iterator[Result]:
    """Gradients are off while each result is made, and back on for the code that takes it."""
    while True:
        with inference_mode(training=True):
            result = next(results, None)
        if result is None:
            return
        yield result


def infer_batches(step: Callable[[int, Item], Result], batches: Iterable[tuple[int, Item]]) -> Iterator[Result]:
    """Yield `step(number, batch)` for each batch. A failure names its batch."""
    for number, batch in batches:
        # Inference mode ends before the yield, or it would stay on in the caller's code.
        with naming_failures(number), inference_mode():
            result = step(number, batch)
        yield result


@contextmanager
def naming_failures(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In batch {number}: {error}") from error
    except Exception as error:
        if is_out_of_memory(error):
            torch_error = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
            advice = f"Out of memory in batch {number}. Use a smaller batch_size (--batch-size)."
            raise torch_error(advice) from error
        error.add_note(f"This happened in batch {number}.")
        raise


def call_model(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], advice: str) -> Any:
    """Call the model, and explain it if the arguments do not fit its signature."""
    try:
        return model(*args, **kwargs)
    except TypeError as error:
        signature = inspect.signature(model.forward if hasattr(model, "register_module") else model)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as misfit:
            takes = ", ".join(signature.parameters)
            raise InputError(f"{name_of(model)} takes ({takes}): {misfit}. {advice}") from error
        raise


def warn_ran_out(found: int, wanted: int | None) -> None:
    if wanted is not None and found < wanted:
        warnings.warn(
            f"The data ran out after {counted(found, 'batch')}; batches={wanted} asked for more", stacklevel=3
        )


def warn_interrupted(done: int) -> None:
    warnings.warn(
        f"Interrupted. The result is incomplete, and holds {counted(done, 'finished batch')}.",
        InterruptedWarning,
        stacklevel=3,
    )


def _home(module: nn.Module) -> torch.device | None:
    return next((tensor.device for tensor in chain(module.parameters(), module.buffers())), None)
