"""A run's data set: recording what it is, and finding it again for its images."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.load import load_again
from vqakit.data.media.features import FeatureStore
from vqakit.data.media.images import ImageStore
from vqakit.data.media.sources import DrawnImages
from vqakit.data.rows import all_image_ids
from vqakit.data.variation import BuiltinCondition
from vqakit.errors import InputError, name_some, require_choice
from vqakit.io.cells import locate
from vqakit.io.files import content_digest
from vqakit.published.benchmark import Benchmark
from vqakit.published.catalogue import benchmark_named, known_benchmark
from vqakit.runs.setup import Setup, checked_number
from vqakit.runs.store.digests import data_digest, ids_digest
from vqakit.runs.store.header import DataRecord, Header, short_digest, source_name
from vqakit.scoring.questions import Questions

# The Setup's digest of the media reads the start of each third of them, up to these limits.
_IMAGES_OF_A_THIRD = 256
_IMAGE_BYTES_OF_A_THIRD = 8 * 2**20
_FEATURE_BYTES_OF_A_THIRD = 2**20


def header_for(
    data: Dataset,
    questions: Questions,
    model: Mapping[str, Any],
    *,
    name: str | None = None,
    seed: int | None = None,
    step: int | None = None,
) -> Header:
    """The header of a new run on this data. `model` has its name, and all else that is known of it."""
    definition = data.definition
    plain = data.plain or data
    builtin = [each if isinstance(each, BuiltinCondition) else None for each in data.conditions]
    only = builtin[0] if len(builtin) == 1 else None
    setup = Setup(
        data=data_digest(questions if data.plain is None else Questions(plain.rows)),
        split=data.split,
        benchmark=data.benchmark,
        revision=data.revision,
        condition=data.condition,
        strength=(only.kind, only.strength) if only and only.strength is not None else None,
        seed=checked_number("seed", seed),
        step=checked_number("step", step),
    )
    record = DataRecord(
        questions=len(data),
        taken_from=data.taken_from,
        steps=list(data.steps),
        ids=ids_digest(questions.rows),
        layout=data.layout,
        name=source_name(data.load_options),
        own_benchmark=definition is not None and known_benchmark(definition.name) is None,
        unit=definition.unit if definition else None,
        medium=_medium(plain),
        conditions=[(each.kind, list(each.arguments)) if each else None for each in builtin],
        columns=list(map(str, questions.rows.columns)),
        schema=data.schema,
        notes=list(data.notes),
        load_options=data.load_options,
        transformed=plain.feature_store is not None and plain.feature_store.transform is not None,
    )
    lower_is_better = tuple(definition.lower_is_better) if definition else ()
    return Header(setup=setup.with_model(model, name), data=record, lower_is_better=lower_is_better)


def _medium(data: Dataset) -> str:
    """Predictions may be scored without the files, of which the schema still knows."""
    if data.video_store is not None or data.schema.columns.get("video") is not None:
        return "video"
    return "document" if data.sampling or data.schema.columns.get("document") is not None else "image"


def media_digests(data: Dataset) -> dict[str, str]:
    """The Setup's `images` and `features`. They stand on content and on which questions share it, and not on names."""
    plain = data.plain or data
    images, features = plain.image_store, plain.feature_store
    if images is None and features is None:
        return {}
    ids = plain.rows["image_id"].drop_duplicates() if plain.sampling else all_image_ids(plain.rows)
    thirds = [ids.iloc[places[:_IMAGES_OF_A_THIRD]].tolist() for places in np.array_split(np.arange(len(ids)), 3)]
    sharing = pd.factorize(plain.rows["image_id"])[0].astype("<i8")
    digests = {}
    if images is not None:
        digests["images"] = short_digest(sharing, *(each for ids in thirds for each in _first_images(images, ids)))
    if features is not None:
        digests["features"] = short_digest(sharing, *(_first_features(features, ids) for ids in thirds))
    return digests


def _first_images(store: ImageStore, image_ids: Sequence[Any]) -> Iterator[bytes]:
    size = 0
    for image_id in image_ids:
        content = b""
        with suppress(InputError):  # asking its question will say what is wrong
            content = store.sketch(image_id) if isinstance(store, DrawnImages) else store.read_bytes(image_id)
        yield content_digest(content).encode()
        size += len(content)
        if size > _IMAGE_BYTES_OF_A_THIRD:
            return


def _first_features(store: FeatureStore, image_ids: Sequence[Any]) -> bytes:
    count = max(_FEATURE_BYTES_OF_A_THIRD // (4 * math.prod(store.stored_shape)), 1)
    return " ".join(store.digests(image_ids[:count])).encode()


class DataSource:
    """Shared by the views of a run, so that the data set is loaded once.

    Attributes:
        known: the data set, if it was given or has been loaded.
        definition: the run's Benchmark. A stored run has the user's own only if it was opened with `data=`.
    """

    def __init__(self, known: Dataset | None, header: Header, folder: Path | None = None) -> None:
        self.known = known
        self._record = header.data
        self._condition = header.setup.condition
        self._folder = folder
        benchmark = header.setup.benchmark
        self._tried = known is not None
        self.definition: Benchmark | None = None if header.data.own_benchmark else benchmark_named(benchmark)
        if known is not None and known.definition is not None and known.benchmark == benchmark:
            self.definition = known.definition

    def load_options(self) -> dict:
        if self.known is not None:
            return self.known.load_options
        return self._record.found_from(self._folder) if self._folder else {}

    def load(self, rows: pd.DataFrame) -> Dataset | None:
        if self._tried or not self._record.load_options:
            return self.known
        self._tried = True
        try:
            data = load_again(self.load_options())
            # A transform is code, which a run cannot store, and without it the features would mislead a model.
            self.take(replace(data, feature_store=None) if self._record.transformed else data, rows)
        except (InputError, TypeError, ValueError) as error:
            warnings.warn(f"The run's images are unavailable; pass data= to open_run. {error}", stacklevel=4)
        return self.known

    def take(self, data: Dataset, rows: pd.DataFrame) -> None:
        """Use this data set, under the run's conditions. `rows` are the run's questions."""
        from vqakit import conditions

        record = self._record
        if data.condition is None and record.conditions:
            if record.taken_from:
                data = data.select(data.rows["question_id"].isin(rows["question_id"]).to_numpy())
            for step in record.conditions:
                if step is None:
                    raise InputError(f"{self._condition} is your own condition, so give data.vary(...) with it.")
                require_choice("The stored condition", step[0], conditions.__all__)
                if step[0] == "few_shot":  # its examples are not at hand, and it changes no question and no image
                    continue
                data = data.vary(getattr(conditions, step[0])(*step[1]))
            data = replace(data, condition_name=self._condition)
        elif data.condition not in (None, self._condition):
            raise InputError(f"The data is under {data.condition}, and the run under {self._condition or 'none'}")
        places = locate(rows["question_id"], data.rows["question_id"])
        if (places < 0).any():
            raise InputError(f"The data set lacks the run's question ids {name_some(rows['question_id'][places < 0])}")
        if (changed := data.rows["question"].array.take(places) != rows["question"].array).any():
            ids = name_some(rows["question_id"][changed])
            raise InputError(f"The data set asks other questions under the ids {ids}")
        self.known = data
