"""What can be learnt about any model: its vocabularies, and a record that identifies it."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError, name_some
from vqakit.models.reach import modules_of

if TYPE_CHECKING:
    from torch import Tensor, nn

# Above this size the faster of two hashes is used. A digest's prefix says how it was made.
_LARGEST_UNDER_SHA = 64 * 2**20
_FAST, _SUMMED = "xxh-", "sum-"
_POSIX_FOLDERS = r"(?:file://|~|[A-Za-z]:)?(?:/[\w.@+-]+)+/"
_WINDOWS_FOLDERS = r"[A-Za-z]:(?:\\{1,2}[\w.@+-]+)+\\{1,2}"
_FOLDERS = re.compile(rf"(?<![\w/\\.:<)}}])(?:{_POSIX_FOLDERS}|{_WINDOWS_FOLDERS})(?=\w)")


def declares_itself(model: Any) -> bool:
    """Whether the model has a `details` dict, which is its owner's word for all that decides its replies."""
    details = getattr(model, "details", None)
    return isinstance(details, Mapping) and len(details) > 0


def details_of(function: Any) -> Any:
    return _as_stored(function.details) if declares_itself(function) else None


def describe_model(model: Any) -> dict[str, Any]:
    """The name, whatever the model lists in its `details`, and a digest of the weights unless that has one."""
    details = dict(model.details) if declares_itself(model) else {}
    weights = None if "weights" in details else weights_digest(modules_of(model))
    record = {"name": name_of(model), "weights": weights} | details
    if weights is None and details and _is_path(str(given := getattr(model, "name", ""))):
        record["folder"] = given
    record["name"] = _without_folders(str(record["name"]))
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
    # Two trainings both have a checkpoint-500, so a digest stands for the folders that a run may not hold.
    text = str(value)
    public = _without_folders(text) if _is_path(text) else _FOLDERS.sub("", text)
    return text if public == text else f"{public}#{hashlib.sha256(os.fsencode(text)).hexdigest()[:8]}"


def name_of(model: Any) -> str:
    if isinstance(name := getattr(model, "name", None), str):
        return _without_folders(name)
    if isinstance(model, partial):
        return name_of(model.func)
    named = model if hasattr(model, "__qualname__") else type(model)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("__main__.")


def _is_path(text: str) -> bool:
    path = PureWindowsPath(text)
    return bool(path.root and path.name) and "\n" not in text and "{" not in text


def _without_folders(text: str) -> str:
    return PureWindowsPath(text).name if _is_path(text) else text


def weights_digest(modules: Iterable["nn.Module"], like: str | None = None) -> str | None:
    """`like` is a stored digest, which may have been made in another way than a new one would be."""
    if not (states := [item for module in modules for item in module.state_dict().items()]):
        return None
    import torch
    import xxhash

    # A lazy layer gets its weights on the first call, so until then there is nothing to know the model by.
    if any(torch.nn.parameter.is_lazy(tensor) for _, tensor in states):
        return None
    tensors = [(name, each) for name, each in states if isinstance(each, torch.Tensor) and not each.is_meta]
    if like is None:
        size = sum(each.numel() * each.element_size() for _, each in tensors)
        prefix = _FAST if size > _LARGEST_UNDER_SHA else ""
    else:
        prefix = like[: like.find("-") + 1]
    digest: Any = xxhash.xxh3_64() if prefix == _FAST else hashlib.sha256()
    for name, tensor in tensors:
        for content in _contents(name, tensor, summed=prefix == _SUMMED):
            digest.update(content)
    return prefix + digest.hexdigest()[:16]


def proves_weights(digest: str | None) -> bool:
    """Some stored digests are of sums, which other weights can have too."""
    return not str(digest).startswith(_SUMMED)


def _contents(name: str, tensor: "Tensor", *, summed: bool) -> Iterator[bytes | memoryview]:
    import torch

    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    content = dense.flatten().contiguous().view(torch.uint8)
    if summed and not len(content) % 4096 and not content.storage_offset() % 4:
        content = content.view(torch.int32).view(-1, 1024).sum(dim=1, dtype=torch.int32)
    yield f"{name}{tuple(dense.shape)}".encode()
    yield content.cpu().numpy().data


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
