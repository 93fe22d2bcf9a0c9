"""`vk.film_coefficients`: what a FiLM model does to the image's channels."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.batching import Batcher, batch_caller
from vqakit.engine.loop import device_for, evaluating, infer_batches
from vqakit.errors import InputError
from vqakit.models.batch import Batch
from vqakit.models.builtin import FiLMModel
from vqakit.models.identity import name_of
from vqakit.models.reach import modules_of
from vqakit.nn import FiLM
from vqakit.progress import progress_bar
from vqakit.runs.groups import group_codes
from vqakit.scoring.references import References

_BATCH_SIZE = 128


def film_coefficients(
    model: Any, data: Dataset, *, by: Any = "question_type", inputs: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """The mean `scale` and `bias` for each `group`, `block` and `channel`. `vk.plots.film` draws them.

    Where the data set has no question types, questions are grouped by their first two words.

    Args:
        model: any model that uses `vk.nn.FiLM`. Blocks are numbered in the order in which it calls those layers.
        inputs: as for `vk.validate`.
    """
    device, modules = device_for(model, None), modules_of(model)
    films = list(dict.fromkeys(part for module in modules for part in module.modules() if isinstance(part, FiLM)))
    if not films:
        raise InputError(f"film_coefficients needs a model with vk.nn.FiLM layers, and {name_of(model)} has none")
    require_dataset(data, "film_coefficients(model, data)")
    if isinstance(by, str) and by == "question_type" and data.rows[by].isna().all():
        by = data.rows["question"].str.lower().str.extract(r"^\s*(\S+\s*\S*)", expand=False)
    groups, names = group_codes(data.rows, by)
    batcher = Batcher(model, data, References.from_lists(data.rows["answers"]), device)
    chunks = np.split(batcher.order, range(_BATCH_SIZE, len(data), _BATCH_SIZE))
    call = model.coefficients if isinstance(model, FiLMModel) else batch_caller(model, inputs)
    seen: list[np.ndarray] = []
    sums: list[np.ndarray] = []

    def note(_: nn.Module, __: Any, projected: torch.Tensor) -> None:
        seen.append(projected.cpu().double().numpy())

    def step(number: int, batch: Batch) -> None:
        seen.clear()
        call(batch)
        sums.extend([] if number else [np.zeros((len(names), values.shape[1])) for values in seen])
        if not seen or [values.shape for values in seen] != [(len(batch), total.shape[1]) for total in sums]:
            raise InputError("the model must call the same FiLM layers in every batch, with a row for each question")
        for total, values in zip(sums, seen, strict=True):
            np.add.at(total, groups[chunks[number]], values)

    with ExitStack() as stack:
        stack.enter_context(evaluating(modules, device))
        for film in films:
            stack.enter_context(film.project.register_forward_hook(note))
        bar = stack.enter_context(progress_bar("Reading coefficients", len(chunks), "batches", True))
        for _ in infer_batches(step, enumerate(map(batcher.batch, chunks))):
            bar.update()
    return _table(sums, names.to_flat_index(), np.bincount(groups))


def _table(sums: list[np.ndarray], names: pd.Index, sizes: np.ndarray) -> pd.DataFrame:
    changes, biases = zip(*(np.split(total / sizes[:, None], 2, axis=1) for total in sums), strict=True)
    widths = [bias.shape[1] for bias in biases]
    columns = {
        "group": names.repeat(sum(widths)),
        "block": np.tile(np.repeat(range(len(widths)), widths), len(names)),
        "channel": np.tile(np.concatenate(list(map(np.arange, widths))), len(names)),
        "questions": sizes.repeat(sum(widths)),
        "scale": 1 + np.hstack(changes).ravel(),
        "bias": np.hstack(biases).ravel(),
    }
    return pd.DataFrame(columns)
