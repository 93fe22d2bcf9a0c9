"""Short digests by which two jobs can tell that they have the same data set."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError
from vqakit.scoring.references import References

QUESTION_IDS = "question ids"


def fingerprint(data: Dataset, references: References) -> dict[str, str]:
    """Three images stand for all here, and show a changed `transform`. Each reply has the stamps of its own."""
    rows = data.rows
    probes = rows["image_id"].iloc[[0, len(rows) // 2, -1]].tolist()
    digests = {
        QUESTION_IDS: _digest_texts(rows["question_id"].astype("str").tolist()),
        "questions": _digest_texts(rows["question"].tolist()),
        "image ids": _digest_texts(rows["image_id"].astype("str").tolist()),
        "references": _digest(
            _digest_texts(references.texts).encode(),
            references.codes.astype("<i8").tobytes(),
            references.counts.astype("<i8").tobytes(),
        ),
    }
    if data.feature_store is not None:
        digests["features"] = _digest(data.feature_store.read(probes).tobytes())
    if data.image_store is not None:
        with suppress(InputError):
            digests["images"] = _digest(*map(data.image_store.read_bytes, probes))
    return digests


def _digest_texts(texts: Iterable[str]) -> str:
    return _digest("\0".join(texts).encode())


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]
