"""Finding the torch modules that a model runs, so that they can be put in eval mode and known by their weights."""

import inspect
import io
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

# A step into a library's object costs more, so that the search does not wander through all that it links to.
_DEEPEST = 10
_LIBRARY_STEP = 3
_MOST_ITEMS = 1000
_MOST_VISITS = 50_000
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_HOLD_NO_MODEL = ("pandas", "logging", "IPython", "ipykernel", "vqakit.runs", "vqakit.data")


def modules_of(model: Any) -> list["nn.Module"]:
    """The model itself, or the modules that it reaches through closures, helpers, lists and objects."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    found = []
    seen: dict[int, Any] = {}
    waiting = [(model, 0)]
    while waiting and len(seen) < _MOST_VISITS:
        value, depth = waiting.pop()
        if depth > _DEEPEST or id(value) in seen or isinstance(value, str | bytes | int | float | torch.Tensor):
            continue
        seen[id(value)] = value
        if isinstance(value, torch.nn.Module):
            found.append(value)
            users = [part for part in value.modules() if _is_users(type(part).__module__)]
            held = [item for part in users for item in (type(part), *(v for k, v in vars(part).items() if k[0] != "_"))]
        else:
            held = _held_by(value, top=not depth)
        plain = isinstance(value, Mapping | list | tuple | partial) or inspect.isroutine(value) or not depth
        step = 1 if plain or _is_users(getattr(type(value), "__module__", None)) else _LIBRARY_STEP
        waiting += [(item, depth + step) for item in reversed(held)]
    inner = {id(part) for module in found for part in module.modules() if part is not module}
    return [module for module in found if id(module) not in inner]


def _held_by(value: Any, *, top: bool) -> list[Any]:
    if isinstance(value, Mapping | list | tuple):
        return list(islice(value.values() if isinstance(value, Mapping) else value, _MOST_ITEMS))
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        held = [*(value.__defaults__ or ()), value.__kwdefaults__, vars(value)]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                held.append(cell.cell_contents)
        return [*held, *_globals_used_by(value)] if top or _is_users(value.__module__) else held
    if isinstance(value, type):
        return [member for base in value.__mro__ if _is_users(base.__module__) for member in vars(base).values()]
    if isinstance(value, ModuleType):
        own = vars(value).items() if _is_users(value.__name__) else ()
        return [item for name, item in own if not name.startswith("__") and not isinstance(item, ModuleType)]
    if str(type(value).__module__).startswith(_HOLD_NO_MODEL):
        return []
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return [type(value), *slots, *(getattr(value, "__dict__", None) or {}).values()]


def _globals_used_by(function: FunctionType) -> list[Any]:
    """cloudpickle finds them, as it must to send a function elsewhere. Nothing is pickled."""
    import cloudpickle

    # A copy cannot be imported by its name, and so is described by its contents.
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    _, slots = cloudpickle.Pickler(io.BytesIO()).reducer_override(twin)[2]
    return list(slots["__globals__"].values())


def _is_users(module: str | None) -> bool:
    top = (module or "__main__").partition(".")[0]
    if top == "vqakit" or top in sys.stdlib_module_names:
        return False
    file = Path(getattr(sys.modules.get(top), "__file__", None) or "")
    return top == "__main__" or _LIBRARY_FOLDERS.isdisjoint(file.parts)
