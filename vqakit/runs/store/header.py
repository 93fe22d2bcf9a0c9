"""What a run records besides its tables. A stored run keeps it in run.json; see docs/stored-formats.md."""

import hashlib
import json
import platform
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec

from vqakit.data.variation import seeded_name
from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.files import DataFile
from vqakit.io.locations import Location, describe_location, find_location
from vqakit.published.catalogue import benchmark_named
from vqakit.runs.store.request_options import stored_text
from vqakit.version import __version__

FORMAT_VERSION = 3
HEADER_NAME = "run.json"
QUESTION_IDS, IMAGE_IDS = "question ids", "image ids"
_PATH_OPTIONS = ("source", "images", "features", "annotations", "pairs")
_SHUFFLED_BEFORE_FORMAT_3 = re.compile(r"images are shuffled \(seed (\d+)\)")


class DataRecord(msgspec.Struct, kw_only=True):
    """What the data set was, and how to find it again.

    Attributes:
        questions, taken_from: its size, and that of the data set that it was selected or sampled from.
        own_benchmark: whether `benchmark` names the user's own, which a stored run does not have.
        unit: the column whose rows count as one question.
        digest, images: the Setup's `data` and `images`, which are those of the data before any condition.
        conditions: the function and arguments of each built-in condition; None for one of the user's own.
        load_options: with paths in memory, and locations on disk.
        fingerprint: digests of the data as it was asked, by which a later call can resume.
    """

    questions: int
    taken_from: int | None = None
    layout: str
    name: str = ""
    split: str | None = None
    benchmark: str | None = None
    own_benchmark: bool = False
    revision: str | None = None
    unit: str | None = None
    digest: str | None = None
    images: str | None = None
    condition: str | None = None
    strength: tuple[str, float] | None = None
    conditions: list[tuple[str, list[Any]] | None] = []
    columns: list[str] = []
    notes: list[str] = []
    load_options: dict[str, Any] = {}
    transformed: bool = False
    fingerprint: dict[str, str] = {}

    @property
    def title(self) -> str:
        """For people: the benchmark's name, or else the data's own. The sample is only in the layout of VQA."""
        if self.own_benchmark:
            return str(self.benchmark)
        benchmark = None if self.name == "sample" else benchmark_named(self.benchmark)
        return benchmark.title if benchmark else self.name or "data"

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def for_sharing(self, folder: Path) -> Self:
        def hide(value: Any) -> Any:
            is_path = isinstance(value, str) and Path(value).is_absolute()
            return describe_location(Path(value), folder) if is_path else value

        return self.replace(load_options=_with_paths(self.load_options, hide))

    def found_from(self, folder: Path) -> dict[str, Any]:
        """The load options, with a path for each location."""

        def find(value: Any) -> Any:
            return str(find_location(msgspec.convert(value, Location), folder)) if isinstance(value, dict) else value

        return _with_paths(msgspec.to_builtins(self.load_options), find)


class Total(msgspec.Struct):
    """A metric on the whole run, with its interval.

    Attributes:
        resampled: its float64 value on each bootstrap sample. Two runs with the same `samples` give a paired test.
    """

    value: float | None
    low: float | None
    high: float | None
    highest: float
    samples: str = ""
    resampled: bytes = b""


class Header(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    id: str = msgspec.field(default_factory=lambda: new_token())
    generation: str = ""
    status: str = "running"
    rows: int = 0
    name: str | None = None
    model: dict[str, Any]
    served_model: str | None = None
    prompt: str | None = None
    seed: int | None = None
    step: int | None = None
    # Stored batches that `resume=True` kept, which the model as it now is need not answer alike.
    unchecked_batches: list[int] = msgspec.field(default_factory=list, name="vouched_batches")
    chat: bool = False
    probabilities: bool | None = None
    protocol: str = ""
    default_protocol: str | None = None
    grading: dict[str, str] = {}
    # Every metric, the headline first, if the user's code made any.
    totals: dict[str, Total] = {}
    data: DataRecord
    notes: list[str] = []
    selected: bool = False
    precision: float | None = None
    reviewed: dict[str, int] | None = None
    # Whether the tables are as they were before the review, which is applied again when the run is opened.
    review_apart: bool = False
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
        if header.format_version > 2:
            return header
        return header.replace(data=_with_setup(header.data), model=_without_keys(header.model))


def new_token() -> str:
    return uuid.uuid4().hex[:12]


def short_digest(*contents: Any) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()[:16]


def data_digest(fingerprint: dict[str, str]) -> str:
    return short_digest(*(fingerprint[name].encode() for name in (QUESTION_IDS, "questions", "references")))


def _with_setup(record: DataRecord) -> DataRecord:
    """What formats 1 and 2 recorded in other ways."""
    benchmark = benchmark_named(record.benchmark)
    seeds = [int(found[1]) for note in record.notes if (found := _SHUFFLED_BEFORE_FORMAT_3.fullmatch(note))]
    return record.replace(
        unit=benchmark.unit if benchmark else None,
        digest=data_digest(record.fingerprint) if record.fingerprint else None,
        condition=" + ".join(seeded_name("shuffled_images", seed) for seed in seeds) or None,
    )


def _without_keys(model: dict[str, Any]) -> dict[str, Any]:
    """Format 2 holds all of a served model's request options in clear, and no report or copy may pass them on."""
    if "url" in model and "options" in model:
        with suppress(TypeError, ValueError, AttributeError):  # the details of a user's function, by the same names
            return model | {"options": stored_text(json.loads(model["options"]))}
    return model


class _Versioned(msgspec.Struct):
    format_version: int


def read_versioned(path: Path, schema: Any) -> Any:
    """Read a stored JSON file. The version is checked first, since a newer file may fit no known schema."""
    file = DataFile(path)
    refuse_newer(path, file.read_json(_Versioned).format_version)
    return file.read_json(schema)


def refuse_newer(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than the version {FORMAT_VERSION} that this vqakit "
            f"({__version__}) reads. Upgrade vqakit to open it."
        )


def source_name(load_options: dict[str, Any]) -> str:
    """The last name of the data's file or folder, without its suffix."""
    source = "sample" if "sample" in load_options else load_options.get("source", "")
    source = source[0] if isinstance(source, list) and source else source
    return Path(source).name.removesuffix(".gz").rsplit(".", 1)[0] if isinstance(source, str) else ""


def _with_paths(options: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(visit, value))
        if isinstance(value, dict) and "key" not in value:
            return {name: visit(item) for name, item in value.items()}
        return change(value)

    return {name: visit(value) if name in _PATH_OPTIONS else value for name, value in options.items()}
