"""What a run records besides its tables. A stored run keeps it in run.json."""

import platform
import uuid
from pathlib import Path
from typing import Any, Self

import msgspec

from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.runs.store.data_record import DataRecord
from vqakit.runs.store.versions import FORMAT_VERSION, read_versioned
from vqakit.version import __version__

HEADER_NAME = "run.json"


def new_token() -> str:
    return uuid.uuid4().hex[:12]


class Header(msgspec.Struct, kw_only=True):
    """See "A run" in docs/stored-formats.md for the fields."""

    format_version: int = FORMAT_VERSION
    id: str = msgspec.field(default_factory=new_token)
    generation: str = ""
    status: str = "running"
    rows: int = 0
    name: str | None = None
    model: dict[str, Any]
    code: dict[str, str] = {}
    arguments: dict[str, str] = {}
    vouched_batches: list[int] = []
    served_model: str | None = None
    prompt: str | None = None
    seed: int | None = None
    step: int | None = None
    chat: bool = False
    probabilities: bool | None = None
    protocol: str
    default_protocol: str | None = None
    grading: dict[str, str] = {}
    data: DataRecord
    notes: list[str] = []
    selected: bool = False
    precision: float | None = None
    reviewed: dict[str, int] | None = None
    keep: list[str] = []
    versions: dict[str, str] = msgspec.field(
        default_factory=lambda: {"vqakit": __version__, "python": platform.python_version()}
    )
    answers: list[str] | None = None

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def closed(self, rows: int, failed: int) -> Self:
        return self.replace(rows=rows, status="complete" if rows - failed == self.data.questions else "incomplete")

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
        header = read_versioned(folder / HEADER_NAME, cls)
        if header.format_version > 1 and not header.generation.isalnum():
            raise InputError(f"{folder / HEADER_NAME} is damaged: its generation is {header.generation!r:.40}")
        return header
