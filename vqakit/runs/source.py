"""A run's data set: recording what it is, and finding it again for its images."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.dataset import Dataset
from vqakit.data.load import load_again
from vqakit.data.variation import BuiltinCondition
from vqakit.errors import InputError, name_some, require_choice
from vqakit.io.cells import locate
from vqakit.published.benchmark import Benchmark
from vqakit.published.catalogue import benchmark_named, known_benchmark
from vqakit.runs.store.header import IMAGE_IDS, QUESTION_IDS, DataRecord, data_digest, short_digest, source_name
from vqakit.scoring.questions import Questions


def record_of(data: Dataset, questions: Questions, *, asked: bool) -> DataRecord:
    """`asked` says that a model is shown the images. Nothing is known of those behind a file of predictions."""
    fingerprint, definition, plain = _text_digests(questions), data.definition, data.plain or data
    builtin = [each if isinstance(each, BuiltinCondition) else None for each in data.conditions]
    only = builtin[0] if len(builtin) == 1 else None
    return DataRecord(
        questions=len(data),
        taken_from=data.taken_from,
        layout=data.layout,
        name=source_name(data.load_options),
        split=data.split,
        benchmark=data.benchmark,
        own_benchmark=definition is not None and known_benchmark(definition.name) is None,
        revision=data.revision,
        unit=definition.unit if definition else None,
        digest=data_digest(fingerprint if data.plain is None else _text_digests(Questions(plain.rows))),
        images=_images_digest(plain) if asked else None,
        condition=data.condition,
        strength=(only.kind, only.strength) if only and only.strength is not None else None,
        conditions=[(each.kind, list(each.arguments)) if each else None for each in builtin],
        columns=list(map(str, questions.rows.columns)),
        notes=list(data.notes),
        load_options=data.load_options,
        transformed=plain.feature_store is not None and plain.feature_store.transform is not None,
        fingerprint=fingerprint,
    )


def resumable(record: DataRecord, data: Dataset) -> DataRecord:
    """Three images stand for all here, and show a changed `transform`. Each reply has the stamps of its own."""
    digests = {IMAGE_IDS: short_digest(_joined(data.rows["image_id"]))}
    if data.feature_store is not None:
        digests["features"] = short_digest(data.feature_store.read(_probes(data)).tobytes())
    if data.image_store is not None:
        with suppress(InputError):
            digests["images"] = short_digest(*map(data.image_store.read_bytes, _probes(data)))
    return record.replace(fingerprint=record.fingerprint | digests)


def _text_digests(questions: Questions) -> dict[str, str]:
    references = questions.references
    texts = short_digest(_joined(references.distinct)).encode()
    return {
        QUESTION_IDS: short_digest(_joined(questions.rows["question_id"])),
        "questions": short_digest(_joined(questions.rows["question"])),
        "references": short_digest(texts, references.codes.astype("<i8"), references.counts.astype("<i8")),
    }


def _images_digest(data: Dataset) -> str | None:
    """Of the images if there are any, so that a model on pixels and one on features of them have the same."""
    if (store := data.image_store or data.feature_store) is None:
        return None
    return short_digest(_joined(data.rows["image_id"]), " ".join(store.digests(_probes(data))).encode())


def _probes(data: Dataset) -> list[Any]:
    return data.rows["image_id"].iloc[[0, len(data) // 2, -1]].tolist() if len(data) else []


def _joined(values: Any) -> Any:
    """The bytes of the values as text, with a zero between each two."""
    texts = pa.chunked_array([values]) if isinstance(values, pa.Array) else pa.table({"": values})[0]
    texts = texts.cast(pa.large_string()).combine_chunks().fill_null("")
    whole = pa.LargeListArray.from_arrays(np.array([0, len(texts)]), texts)
    return pc.binary_join(whole, pa.scalar("\0", pa.large_string()))[0].as_buffer()


class DataSource:
    """Shared by the views of a run, so that the data set is loaded once.

    Attributes:
        known: the data set, if it was given or has been loaded.
        definition: the run's Benchmark. A stored run has the user's own only if it was opened with `data=`.
    """

    def __init__(self, known: Dataset | None, record: DataRecord, folder: Path | None = None) -> None:
        self.known, self._record, self._folder = known, record, folder
        self._tried = known is not None
        self.definition: Benchmark | None = None if record.own_benchmark else benchmark_named(record.benchmark)
        if known is not None and known.definition is not None and known.benchmark == record.benchmark:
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
                    raise InputError(f"{record.condition} is your own condition, so give data.vary(...) with it.")
                require_choice("The stored condition", step[0], conditions.__all__)
                data = data.vary(getattr(conditions, step[0])(*step[1]))
        elif data.condition not in (None, record.condition):
            raise InputError(f"The data is under {data.condition}, and the run under {record.condition or 'none'}")
        places = locate(rows["question_id"], data.rows["question_id"])
        if (places < 0).any():
            raise InputError(f"The data set lacks the run's question ids {name_some(rows['question_id'][places < 0])}")
        if (changed := data.rows["question"].array.take(places) != rows["question"].array).any():
            ids = name_some(rows["question_id"][changed])
            raise InputError(f"The data set asks other questions under the ids {ids}")
        self.known = data
