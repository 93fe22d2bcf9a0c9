"""Inputs and targets from the dicts that `DataLoader(data)` gives."""

import inspect
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from vqakit.errors import InputError, require_choice
from vqakit.models.builtin import BuiltinModel
from vqakit.models.identity import name_of

# A Batch's names for what an item of a Dataset calls otherwise.
_ITEM_NAMES = {"lengths": "length", "questions": "question", "question_ids": "question_id"}


def split_items(module: Any, items: Mapping[str, Any], names: str | Sequence[str] | None) -> tuple[Any, Any]:
    """The inputs are the entries in `names`, or those that the module's arguments are named after, or else all."""
    if "label" not in items:
        raise InputError(
            f"a batch that is a dict needs its targets under 'label'; this one has {', '.join(map(str, items))}. "
            "A Dataset has labels if it comes from h5/json files; for any other, use vk.validate."
        )
    given = {name: value for name, value in items.items() if name != "label"}
    known = {name: given[own] for name, own in _ITEM_NAMES.items() if own in given} | given
    if names is not None:
        names = [names] if isinstance(names, str) else names
        for name in names:
            require_choice("Each of inputs", name, known)
        return tuple(known[name] for name in names), items["label"]
    if isinstance(module, BuiltinModel):
        return (_as_batch(module, given),), items["label"]
    arguments = inspect.signature(module.forward if isinstance(module, nn.Module) else module).parameters
    required = [name for name, it in arguments.items() if it.default is it.empty and it.kind < it.VAR_POSITIONAL]
    if all(name in known for name in required) and (named := known.keys() & arguments.keys()):
        return {name: known[name] for name in named}, items["label"]
    if len(required) > 1 or type(module).__module__.startswith("torch.nn."):
        raise InputError(
            f"{name_of(module)} takes ({', '.join(arguments)}), and a batch has {', '.join(given)}. "
            "Name those that it takes, in order, such as inputs=('features', 'tokens')."
        )
    return (given,), items["label"]


def require_same_vocabularies(module: Any, loader: Any) -> None:
    """Tokens and labels are numbers, which mean other words to a model that was trained on other files."""
    encoding = getattr(getattr(loader, "dataset", None), "encoding", None)
    if isinstance(module, BuiltinModel) and encoding is not None:
        own = module.configuration
        if (own.words, own.answers) != (encoding.words, encoding.answers):
            raise InputError(f"{module.name} has other vocabularies than this data set. vk.validate translates them.")


def _as_batch(model: BuiltinModel, items: Mapping[str, Any]) -> Any:
    if lacking := ({"tokens", "features"} if model.looks else {"tokens"}) - items.keys():
        raise InputError(f"{model.name} needs {' and '.join(sorted(lacking))}, which these batches lack")
    index = torch.arange(len(items["tokens"]), device=items["tokens"].device)
    features = items.get("features")
    mask = items.get(
        "region_mask", None if features is None else features.new_ones(features.shape[:2], dtype=torch.bool)
    )
    return SimpleNamespace(
        tokens=items["tokens"], distinct_features=features, distinct_region_mask=mask, image_index=index
    )
