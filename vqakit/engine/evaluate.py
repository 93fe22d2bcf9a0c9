"""`vk.evaluate`: the validation loop for any torch module over any batches."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import length_hint
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from vqakit.data.dataset import Dataset
from vqakit.display import facts_text
from vqakit.engine.loop import (
    call_model,
    device_for,
    evaluating,
    infer_batches,
    map_tensors,
    warn_interrupted,
    warn_ran_out,
)
from vqakit.engine.measures import measure_for
from vqakit.errors import InputError, counted, require_choice, require_positive
from vqakit.models.batch import Prediction
from vqakit.models.builtin import BuiltinModel
from vqakit.models.devices import AnyDevice, to_device
from vqakit.models.identity import name_of
from vqakit.models.reach import modules_of
from vqakit.progress import progress_bar

_map_tensors = partial(map_tensors, arrays=True)

# A Batch's names for what an item of a Dataset calls otherwise.
_ITEM_NAMES = {"lengths": "length", "questions": "question", "question_ids": "question_id"}


@dataclass(eq=False, repr=False)
class Evaluation:
    """The result of `vk.evaluate`.

    Attributes:
        totals: "cost" and each metric, over all rows.
        batches: `batch`, `size`, `cost` and a column for each metric.
        outputs: with `keep_outputs`, what the module returned for each batch, on the CPU.
        complete: false after an interrupt.
    """

    totals: dict[str, Any]
    batches: pd.DataFrame
    outputs: list[Any] | None
    complete: bool

    def __repr__(self) -> str:
        title = (
            f"Evaluation of {counted(int(self.batches['size'].sum()), 'row')} in {counted(len(self.batches), 'batch')}"
        )
        facts = {name: str(np.round(value, 4)) for name, value in self.totals.items()}
        return facts_text(title + ("" if self.complete else ", interrupted"), facts)


def evaluate(
    module: Callable[..., Any],
    iterable: Iterable[Any],
    *,
    cost: Callable[[Any, Any], Any],
    metrics: Mapping[str, Any] | None = None,
    inputs: str | Sequence[str] | None = None,
    batches: int | None = None,
    keep_outputs: bool = False,
    device: AnyDevice = None,
    progress: bool = True,
) -> Evaluation:
    """Measure a module over batches of `(inputs, targets)`. A total is the value for all rows at once.

    A total equals the loss on all rows at once, also with `ignore_index`, class weights or `reduction="sum"`. A target
    of -1 has no cost. A NaN warns with its batch, and makes the total NaN. Outputs shaped (N, 1) are paired row by row
    with targets shaped (N,).

    Args:
        iterable: inputs and targets are each a tensor, tuple or dict. Tuple inputs are passed as `*args`, and dicts
            as `**kwargs`. A batch may also be a dict with a "label", as from `DataLoader(data)`.
        cost: maps `(outputs, targets)` to a batch mean, or to a value for each row.
        metrics: by name: functions like `cost`, or streaming metrics, which are reset first.
        inputs: for batches that are dicts: the entries to call the module with, if its arguments have other names.
        batches: stop after this many. An iterator can go on from there in the next call.
    """
    if batches is not None:
        require_positive("batches", batches)
    if isinstance(iterable, Dataset):
        raise InputError("vk.evaluate takes batches. For a vqakit Dataset, use vk.validate, or pass DataLoader(data).")
    if not isinstance(metrics or {}, Mapping) or {"batch", "size", "cost"} & set(metrics or {}):
        raise InputError("metrics must be a dict of name to metric, without the names 'batch', 'size' and 'cost'")
    chosen = device_for(module, device)
    measures = {name: measure_for(name, measure) for name, measure in {"cost": cost, **(metrics or {})}.items()}
    rows: list[dict[str, Any]] = []
    outputs: list[Any] = []
    send = partial(to_device, device=chosen)
    require_same_vocabularies(module, iterable)

    def step(number: int, pair: Any) -> None:
        if isinstance(pair, Mapping):
            pair = split_items(module, _map_tensors(send, pair), inputs)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            found = f"{len(pair)} items" if isinstance(pair, tuple | list) else type(pair).__name__
            raise InputError(f"wanted a pair (inputs, targets), got {found}. Put several inputs in a tuple or dict.")
        given, targets = _map_tensors(send, pair)
        if not (size := _count_rows(given, targets)):
            return
        args = () if isinstance(given, Mapping) else given if isinstance(given, tuple | list) else (given,)
        output = call_model(module, args, given if isinstance(given, Mapping) else {}, "Check the batch's inputs.")
        output = output.logits if isinstance(output, Prediction) else output
        values = {name: measure.add(output, targets, size, number) for name, measure in measures.items()}
        rows.append({"batch": number, "size": size, **values})
        if keep_outputs:
            outputs.append(_map_tensors(lambda tensor: tensor.to("cpu", copy=True), output))

    pulled, complete = 0, True
    bar = progress_bar("Evaluating", batches or length_hint(iterable) or None, "batches", progress)
    try:
        with bar, evaluating(modules_of(module), chosen):
            for _ in infer_batches(step, enumerate(islice(iterable, batches))):
                pulled += 1
                bar.update()
    except KeyboardInterrupt:
        if not rows:
            raise
        complete = False
        warn_interrupted(len(rows))
    if not rows:
        raise InputError("There is no data to evaluate: the iterable gave no rows. Is it an iterator that is used up?")
    if complete:
        warn_ran_out(pulled, batches)
    table = pd.DataFrame(rows)
    totals = {name: measure.total(table[name], table["size"]) for name, measure in measures.items()}
    return Evaluation(totals, table, outputs if keep_outputs else None, complete)


def _count_rows(inputs: Any, targets: Any) -> int:
    shapes: tuple[list[tuple[int, ...]], list[tuple[int, ...]]] = ([], [])
    _map_tensors(lambda tensor: shapes[0].append(tuple(tensor.shape)), inputs)
    _map_tensors(lambda tensor: shapes[1].append(tuple(tensor.shape)), targets)
    sizes = {shape[0] for shape in shapes[0] + shapes[1] if shape}
    if len(sizes) != 1:
        raise InputError(
            "inputs and targets must be tensors with the same number of rows; "
            f"the inputs are shaped {shapes[0]} and the targets {shapes[1]}"
        )
    return sizes.pop()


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
