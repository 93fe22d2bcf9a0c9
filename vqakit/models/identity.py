"""What can be learnt about any model: its torch modules, its vocabularies, and a record that identifies it."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError, name_some
from vqakit.provenance import trace

if TYPE_CHECKING:
    from torch import nn


def modules_of(model: Any) -> list["nn.Module"]:
    """The model itself, or the modules that it reaches through closures, helpers, lists and objects."""
    return outermost(trace(model, values=False).modules)


def outermost(modules: list["nn.Module"]) -> list["nn.Module"]:
    inner = {id(part) for module in modules for part in module.modules() if part is not module}
    return [module for module in modules if id(module) not in inner]


def describe_model(model: Any) -> dict[str, Any]:
    """The name, a digest of the weights, and whatever the model lists in a `details` dict."""
    details = getattr(model, "details", None)
    record = {"name": name_of(model), "weights": weights_digest(modules_of(model))}
    record |= details if isinstance(details, dict) else {}
    return {
        key: value if isinstance(value, int) else _without_folders(str(value))
        for key, value in record.items()
        if value is not None
    }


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
    digest = hashlib.sha256()
    for name, tensor in states:
        if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
            dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
            digest.update(f"{name}{tuple(dense.shape)}".encode())
            digest.update(dense.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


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
