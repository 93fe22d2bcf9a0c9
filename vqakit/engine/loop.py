"""The loop that `validate`, `evaluate` and `extract` share. It knows nothing of widgets or threads."""

from __future__ import annotations

import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from vqakit.errors import InputError, InterruptedWarning, counted
from vqakit.models.identity import modules_of, name_of

if TYPE_CHECKING:
    import torch
    from torch import nn

    from vqakit.models.devices import AnyDevice

Item = TypeVar("Item")
Result = TypeVar("Result")

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")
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
    if device is not None:
        return choose_device(device)
    home = next(filter(None, map(_home, modules_of(model))), torch.device("cpu"))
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


def inference_mode() -> Any:
    """If torch has not been imported, no model is using it."""
    torch = sys.modules.get("torch")
    return nullcontext() if torch is None else torch.inference_mode()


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
        full = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)
        torch_error = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
        if full or isinstance(error, MemoryError | torch_error):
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
