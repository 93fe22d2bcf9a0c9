"""The header of a validation: who answered, and on what."""

import sys

import numpy as np

from vqakit.engine.asker import Asker
from vqakit.models.identity import describe_model
from vqakit.models.served.model import ServedModel
from vqakit.provenance import Provenance, trace
from vqakit.runs.store.data_record import DataRecord
from vqakit.runs.store.header import Header


def describe(asker: Asker, record: DataRecord, name: str | None) -> Header:
    """The model as it is now, which may not be as it was when the cell was run."""
    model, found = asker.model, provenance_of(asker)
    header = Header(
        name=name,
        model=describe_model(model) | ({"inputs": " ".join(np.atleast_1d(asker.inputs))} if asker.inputs else {}),
        code=found.code,
        arguments=found.arguments,
        protocol="",
        data=record,
        keep=asker.keep,
        answers=asker.batcher.answers,
    )
    if torch := sys.modules.get("torch"):
        header.versions["torch"] = str(torch.__version__)
    return header


def provenance_of(asker: Asker) -> Provenance:
    """A served model is known by its `details` alone."""
    return Provenance() if isinstance(asker.model, ServedModel) else trace(asker.model)


def steady_arguments(header: Header, asker: Asker) -> dict[str, str]:
    """A value that running the model has changed, such as a counter or a cache, is its state and not its setting."""
    now = provenance_of(asker).arguments
    return {label: digest for label, digest in header.arguments.items() if now.get(label) == digest}
