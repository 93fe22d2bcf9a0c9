"""The loop that `validate`, `evaluate` and `extract` share. It knows nothing of widgets or threads."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import nn

from vqakit.errors import InputError, counted
from vqakit.models.devices import AnyDevice, choose_device
from vqakit.models.identity import modules_of, name_of

Item = TypeVar("Item")
Result = TypeVar("Result")

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")


def device_for(model: Any, device: AnyDevice) -> torch.device:
    """Without a choice, a bare module on the CPU goes to the best device, and any other model stays where it is."""
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}; pass an instance, {model.__name__}(...)")
    if not callable(model):
        hints = {str: "Load it with vk.load_model", Mapping: "Load these weights into your module, and pass that"}
        hint = next((hints[kind] for kind in hints if isinstance(model, kind)), "Check the order of the arguments")
        raise InputError(f"The model must be a torch module or a function, got {type(model).__name__}. {hint}.")
    if device is not None:
        return choose_device(device)
    home = next(filter(None, map(_home, modules_of(model))), torch.device("cpu"))
    movable = isinstance(model, nn.Module) and home.type == "cpu" and not hasattr(model, "device")
    return choose_device(None) if movable else home


@contextmanager
def evaluating(modules: Sequence[nn.Module], device: torch.device) -> Iterator[None]:
    """Put modules on the device in eval mode, and afterwards put back each one's place and each part's mode."""
    modes = [(part, part.training) for module in modules for part in module.modules()]
    homes = [(module, home) for module in modules if (home := _home(module))]
    # Modules that the user has spread over several devices stay as they are.
    moved = homes if len({home for _, home in homes}) == 1 and homes[0][1] != device else []
    try:
        for module, _ in moved:
            module.to(device)
        for module in modules:
            module.eval()
        yield
    finally:
        for part, training in modes:
            part.training = training
        for module, home in moved:
            module.to(home)


def infer_batches(step: Callable[[int, Item], Result], batches: Iterable[tuple[int, Item]]) -> Iterator[Result]:
    """Yield `step(number, batch)` for each batch. A failure names its batch."""
    for number, batch in batches:
        # Inference mode ends before the yield, or it would stay on in the caller's code.
        with naming_failures(number), torch.inference_mode():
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
        if full or isinstance(error, MemoryError | torch.OutOfMemoryError):
            advice = f"Out of memory in batch {number}. Use a smaller batch_size (--batch-size)."
            raise torch.OutOfMemoryError(advice) from error
        error.add_note(f"This happened in batch {number}.")
        raise


def call_model(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], advice: str) -> Any:
    """Call the model, and explain it if the arguments do not fit its signature."""
    try:
        return model(*args, **kwargs)
    except TypeError as error:
        signature = inspect.signature(model.forward if isinstance(model, nn.Module) else model)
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
    warnings.warn(f"Interrupted. The result is incomplete, and holds {counted(done, 'finished batch')}.", stacklevel=3)


def _home(module: nn.Module) -> torch.device | None:
    return next((tensor.device for tensor in chain(module.parameters(), module.buffers())), None)
