"""What a run records besides its rows. A stored run keeps it in run.json."""

import hashlib
import platform
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.files import DataFile
from vqakit.published.catalogue import protocol_named
from vqakit.scoring.grading import require_fit
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References
from vqakit.version import __version__

FORMAT_VERSION = 1
HEADER_NAME = "run.json"


class DataRecord(msgspec.Struct, kw_only=True):
    questions: int
    layout: str
    split: str | None = None
    columns: list[str] = []
    notes: list[str] = []
    load_options: dict[str, Any] = {}
    transformed: bool = False
    fingerprint: dict[str, str] = {}

    @classmethod
    def of(cls, data: Dataset) -> Self:
        return cls(
            questions=len(data),
            layout=data.layout,
            split=data.split,
            columns=list(map(str, data.rows.columns)),
            notes=list(data.notes),
            load_options=data.load_options,
            transformed=data.feature_store is not None and data.feature_store.transform is not None,
        )


class Header(msgspec.Struct, kw_only=True):
    """`rows` is the number of stored rows once writing has ended; `answers` is the vocabulary of the logits."""

    format_version: int = FORMAT_VERSION
    status: str = "running"
    rows: int = 0
    protocol: str
    model: dict[str, Any]
    data: DataRecord
    keep: list[str] = []
    versions: dict[str, str] = msgspec.field(
        default_factory=lambda: {"vqakit": __version__, "python": platform.python_version()}
    )
    answers: list[str] | None = None

    def closed(self, rows: int) -> Self:
        return msgspec.structs.replace(
            self, rows=rows, status="complete" if rows == self.data.questions else "incomplete"
        )

    def write(self, folder: Path) -> None:
        with replacing(folder / HEADER_NAME) as temporary:
            temporary.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / HEADER_NAME).is_file():
            raise InputError(
                f"{folder} is not a stored run: it has no {HEADER_NAME}. "
                "To make a run from a predictions file, use vk.score (vqakit score DATA FILE --out FOLDER)."
            )
        return read_versioned(folder / HEADER_NAME, cls)


class _Version(msgspec.Struct):
    format_version: int


def read_versioned(path: Path, schema: Any) -> Any:
    """Read a stored JSON file. The version is checked first, since a newer file may fit no known schema."""
    file = DataFile(path)
    if (version := file.read_json(_Version).format_version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than the version {FORMAT_VERSION} that this vqakit "
            f"({__version__}) reads. Upgrade vqakit to open it."
        )
    return file.read_json(schema)


def choose_protocol(protocol: str | None, data: Dataset, references: References) -> str:
    protocol = data.default_protocols[0] if protocol is None else protocol
    require_fit(protocol_named(protocol), Questions(data.rows, references))
    return protocol


def fingerprint(data: Dataset, references: References) -> dict[str, str]:
    """A digest of each aspect of the data. Images and features are sampled, since they may be many gigabytes."""
    rows = data.rows
    probes = rows["image_id"].iloc[[0, len(rows) // 2, -1]].tolist()
    digests = {
        "question ids": _digest_texts(rows["question_id"].astype("str").tolist()),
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
