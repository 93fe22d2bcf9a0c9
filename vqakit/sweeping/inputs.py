"""What a sweep is given, by name and checked. Whatever would fail for every model fails here, before any runs."""

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.conditions import written_as
from vqakit.data.by_name import open_for_evaluation
from vqakit.data.dataset import Dataset
from vqakit.data.rows import all_image_ids
from vqakit.engine.options import Options
from vqakit.engine.validation import check_call
from vqakit.errors import InputError, name_some, require_choice
from vqakit.experiments.at_k import at_k, too_few_seeds
from vqakit.experiments.table_options import TableOptions, listed
from vqakit.models.identity import name_of
from vqakit.runs.grades import Grader
from vqakit.runs.measures import REFUSALS
from vqakit.runs.rows import questions_of
from vqakit.runs.store.header import source_name
from vqakit.scoring.protocol import Graded, Metric

_PLAIN_NAME = re.compile(r"\w[\w.-]{0,60}(\([\d.]+\))?", re.ASCII)


def as_list(given: Any) -> list[Any]:
    return (
        list(given)
        if isinstance(given, Iterable) and not isinstance(given, str | Dataset) and not callable(given)
        else [given]
    )


def by_name(given: Any, what: str, name_for: Any) -> dict[str, Any]:
    pairs = list(given.items()) if isinstance(given, Mapping) else [(name_for(each), each) for each in as_list(given)]
    if not pairs or not all(isinstance(name, str) and name.strip() for name, _ in pairs):
        raise InputError(f"vk.sweep needs at least one {what}, and each name must be some text")
    folders = [folder_name(name).casefold() for name, _ in pairs]
    if twice := [name for (name, _), folder in zip(pairs, folders, strict=True) if folders.count(folder) > 1]:
        raise InputError(f"More than one {what} is called {twice[0]!r}. Give a dict with a name for each.")
    for name, each in pairs:
        if what == "model" and not (
            isinstance(each, str | PathLike) or callable(each) or (isinstance(each, Mapping) and "model" in each)
        ):
            raise InputError(
                f"The model {name!r} must be a model, what vk.load_model takes, or a dict with that under 'model'; "
                f"got {type(each).__name__}. The order is (models, data)."
            )
    return dict(pairs)


def model_name(model: Any) -> str:
    spec = model.get("model") if isinstance(model, Mapping) else model
    if not isinstance(spec, str | PathLike):
        return name_of(spec)
    # A run holds no folder's name.
    return Path(spec).name.removesuffix(".safetensors") if Path(spec).exists() else str(spec).removeprefix("openai:")


def opened(data: Any) -> dict[str, Dataset]:
    """The data sets by name."""

    def one(source: Any) -> Dataset:
        if isinstance(source, Dataset):
            return source
        how = dict(source) if isinstance(source, Mapping) else {"source": source}
        if not isinstance(how.get("source"), str | PathLike):
            raise InputError(f"Each data set must be a Dataset, a benchmark's name or a path; got {source!r:.80}")
        return open_for_evaluation(str(how.pop("source")), how)

    def name_for(each: Dataset) -> str:
        own = source_name(each.load_options)
        return own if own == "sample" else each.benchmark or own or "data"

    found = (
        {name: one(each) for name, each in data.items()} if isinstance(data, Mapping) else list(map(one, as_list(data)))
    )
    return by_name(found, "data set", name_for)


def variants_of(name: str, data: Dataset, conditions: Any, options: Options) -> list[Dataset]:
    """The data set, plain and under each condition. In a dict, each condition has the name of its key."""
    named = conditions.items() if isinstance(conditions, Mapping) else [(None, each) for each in as_list(conditions)]
    try:
        variants = [data, *(_varied(data, chain, label) for label, chain in named)]
        for variant in variants:
            check_call(variant, options)
            if variant.image_store is not None and variant.conditions and len(images := all_image_ids(variant.rows)):
                variant.image(images.iloc[0])
    except InputError as error:
        raise InputError(f"On {name}: {error}") from error
    folders = [folder_name(variant.condition or "plain").casefold() for variant in variants]
    if twice := [
        str(variant.condition) for variant, folder in zip(variants, folders, strict=True) if folders.count(folder) > 1
    ]:
        raise InputError(f"The conditions {name_some(twice)} have one name. Give each its own.")
    return variants


def _varied(data: Dataset, chain: Any, name: str | None) -> Dataset:
    steps = [step for each in as_list(chain) for step in (written_as(each) if isinstance(each, str) else [each])]
    varied = reduce(Dataset.vary, steps, data)
    if name is None:
        return varied
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A condition's name must be some text, got {name!r:.80}")
    return replace(varied, condition_name=name)


def folder_name(name: str) -> str:
    """Safe on every system. Where that loses anything, a checksum keeps two names apart."""
    plain = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.")[:60]
    return plain if _PLAIN_NAME.fullmatch(name) else f"{plain}-{zlib.crc32(name.encode()):08x}".lstrip("-")


def check_table(
    table: TableOptions, variants: Mapping[str, list[Dataset]], models: Iterable[str], seeds: int, options: Options
) -> None:
    """`variants` has each data set, plain and under each condition."""
    data_sets = {name: own[0] for name, own in variants.items()}
    table.refuse_unknown(data_sets, list(models))
    for column in listed(table.by):
        require_choice("by", column, dict.fromkeys(name for each in data_sets.values() for name in each.rows))
    if table.baseline is not None:
        conditions = (variant.condition for own in variants.values() for variant in own[1:])
        require_choice("baseline", table.baseline, dict.fromkeys([*models, *conditions]))
    for name, data in data_sets.items():
        for metric in filter(None, table.metrics_for(name)):
            if tries := at_k(metric):
                if tries.k > seeds:
                    raise too_few_seeds(tries, seeds)
            else:
                require_choice(f"The metric on {name}", metric, _metrics_of(data, options))


def _metrics_of(data: Dataset, options: Options) -> dict[str, Metric | None]:
    """Those that a run on this data will have, as found on answers that are all right."""
    questions = questions_of(data)
    nowhere = np.zeros(len(data), dtype=bool)
    answers = pd.Series(questions.references.commonest[0], dtype="str")
    graded = Graded(questions, answers, np.where(questions.references.labelled, 1.0, np.nan), nowhere, nowhere)
    if options.protocol is None:
        graders = [Grader.default(data, raw=raw) for raw in (False, True)]
    else:
        graders = [Grader.choose(options.protocol)]
    metrics: dict[str, Metric | None] = dict.fromkeys(
        ["accuracy", REFUSALS, *(data.definition.metrics if data.definition else ())]
    )
    for grader in graders:
        metrics |= grader.rule.metrics(graded)
    return metrics
