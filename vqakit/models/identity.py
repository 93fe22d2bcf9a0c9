"""What can be learnt about any model: its torch modules, its vocabularies, and a record that identifies it."""

import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import PureWindowsPath
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError, name_some

if TYPE_CHECKING:
    from torch import nn

# A step into a library's object costs more, so that the search does not wander through all that it links to.
_DEEPEST, _LIBRARY_STEP, _MOST_ITEMS, _MOST_VISITS = 10, 3, 1000, 50_000
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_HOLD_NO_MODEL = ("pandas", "logging", "IPython", "ipykernel", "vqakit.runs", "vqakit.data")
_LARGEST_HASHED, SUMMED = 64 * 2**20, "sum-"


def modules_of(model: Any) -> list["nn.Module"]:
    """The model itself, or the modules that it reaches through closures, helpers, lists and objects."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    found, seen, waiting = [], dict[int, Any](), [(model, 0)]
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
        names = _names_in(value.__code__) if top or _is_users(value.__module__) else []
        named = [value.__globals__.get(name) for name in names]
        imported = [each for each in named if isinstance(each, ModuleType) and _is_users(each.__name__)]
        return [*held, *named, *(vars(each).get(name) for each in imported for name in names)]
    if isinstance(value, type):
        return [member for base in value.__mro__ if _is_users(base.__module__) for member in vars(base).values()]
    if isinstance(value, ModuleType) or str(type(value).__module__).startswith(_HOLD_NO_MODEL):
        return []
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return [type(value), *slots, *(getattr(value, "__dict__", None) or {}).values()]


def _names_in(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for part in code.co_consts if isinstance(part, CodeType) for name in _names_in(part)),
    ]


def _is_users(module: str | None) -> bool:
    top = (module or "__main__").partition(".")[0]
    if top == "vqakit" or top in sys.stdlib_module_names:
        return False
    return top == "__main__" or not str(getattr(sys.modules.get(top), "__file__", "")).startswith(_LIBRARIES)


def declares_itself(model: Any) -> bool:
    """Whether the model has a `details` dict, which is its owner's word for all that decides its replies."""
    details = getattr(model, "details", None)
    return isinstance(details, Mapping) and len(details) > 0


def describe_model(model: Any) -> dict[str, Any]:
    """The name, whatever the model lists in its `details`, and a digest of the weights unless that has one."""
    details = dict(model.details) if declares_itself(model) else {}
    weights = None if "weights" in details else weights_digest(modules_of(model))
    record = {"name": name_of(model), "weights": weights} | details
    return {str(key): _as_stored(value) for key, value in record.items() if value is not None}


def _as_stored(value: Any) -> Any:
    """As it is after a trip through JSON, so that it equals what a folder holds."""
    if isinstance(value, Mapping):
        return {str(key): _as_stored(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_as_stored, value), key=str)
    if isinstance(value := value.tolist() if hasattr(value, "tolist") else value, list | tuple):
        return list(map(_as_stored, value))
    with suppress(ValueError):  # NaN and infinity become text
        if value is None or isinstance(value, int | float):
            return json.loads(json.dumps(value, allow_nan=False))
    return _without_folders(str(value))


def name_of(model: Any) -> str:
    if isinstance(name := getattr(model, "name", None), str):
        return _without_folders(name)
    if isinstance(model, partial):
        return name_of(model.func)
    named = model if hasattr(model, "__qualname__") else type(model)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("__main__.")


def _without_folders(text: str) -> str:
    path = PureWindowsPath(text)
    return path.name if path.root and path.name and "\n" not in text and "{" not in text else text


def weights_digest(modules: Iterable["nn.Module"]) -> str | None:
    if not (states := [item for module in modules for item in module.state_dict().items()]):
        return None
    import torch

    # A lazy layer gets its weights on the first call, so until then there is nothing to know the model by.
    if any(torch.nn.parameter.is_lazy(tensor) for _, tensor in states):
        return None
    tensors = [(name, each) for name, each in states if isinstance(each, torch.Tensor) and not each.is_meta]
    digest, large = hashlib.sha256(), sum(each.numel() * each.element_size() for _, each in tensors) > _LARGEST_HASHED
    for name, tensor in tensors:
        dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        content = dense.flatten().contiguous().view(torch.uint8)
        if large and not len(content) % 4096 and not content.storage_offset() % 4:
            # Sums of integers are the same on every device, and spare a copy of the weights to the CPU.
            content = content.view(torch.int32).view(-1, 1024).sum(dim=1, dtype=torch.int32)
        digest.update(f"{name}{tuple(dense.shape)}".encode())
        digest.update(content.cpu().numpy().data)
    return SUMMED + digest.hexdigest()[:16] if large else digest.hexdigest()[:16]


def words_of(model: Any) -> list[str] | None:
    """The model's own words, if it names them. The first has id 1."""
    return _listed(model, "ix_to_word", firsts=(1,))


def answers_of(model: Any) -> list[str] | None:
    """The answers that the model's logits cover, if it names them."""
    return _listed(model, "answers", firsts=(0, 1)) or _listed(model, "ix_to_ans", firsts=(0, 1))


def _listed(model: Any, name: str, firsts: tuple[int, ...]) -> list[str] | None:
    entries = getattr(model, name, None)
    if isinstance(entries, Mapping):
        by_key = {str(key): str(value) for key, value in entries.items()}
        for first in firsts:
            keys = list(map(str, range(first, first + len(by_key))))
            if set(keys) == set(by_key):
                return [by_key[key] for key in keys]
        raise InputError(f"The keys of model.{name} must count from 1, without gaps; got {name_some(entries)}")
    return list(map(str, entries)) if isinstance(entries, Iterable) and not callable(entries) else None
