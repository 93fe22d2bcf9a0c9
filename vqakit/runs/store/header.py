"""What a run records besides its tables. A stored run keeps it in run.json; see docs/stored-formats.md."""

import hashlib
import platform
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import msgspec

from vqakit.data.schema import Schema
from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.locations import Location, describe_location, find_location
from vqakit.published.catalogue import benchmark_named
from vqakit.runs.setup import Setup
from vqakit.version import __version__

FORMAT_VERSION = 4
HEADER_NAME = "run.json"
PATH_OPTIONS = ("source", "images", "features", "annotations", "pairs", "videos", "documents", "subtitles")


class DataRecord(msgspec.Struct, kw_only=True):
    """How the data set was read, and how to find it again.

    Attributes:
        questions, taken_from: its size, and that of the data set that it was selected or sampled from.
        ids: a digest of the question ids in their order, which gives the stored positions their meaning.
        own_benchmark: whether the Setup's `benchmark` names the user's own, which a stored run does not have.
        unit: the column whose rows count as one question.
        medium: what `image_id` stands for, and so what intervals are clustered by: "image", "video" or "document".
        conditions: the function and arguments of each built-in condition; None for one of the user's own.
        steps: the calls that made it from the loaded data, with "vary" for each condition.
        load_options: with paths in memory, and locations on disk.
    """

    questions: int
    taken_from: int | None = None
    ids: str | None = None
    layout: str
    name: str = ""
    own_benchmark: bool = False
    unit: str | None = None
    medium: str = "image"
    conditions: list[tuple[str, list[Any]] | None] = []
    steps: list[str] = []
    columns: list[str] = []
    schema: Schema = msgspec.field(default_factory=Schema)
    notes: list[str] = []
    load_options: dict[str, Any] = {}
    transformed: bool = False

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
        highest: its best possible value; None for a user's metric, whose range is not known.
        resampled: its float64 value on each bootstrap sample. Two runs with the same `samples` give a paired test.
    """

    value: float | None
    low: float | None
    high: float | None
    highest: float | None
    samples: str = ""
    resampled: bytes = b""


class SweepPlace(msgspec.Struct, frozen=True, kw_only=True):
    """What a sweep called the run's data set, and the places of its model, data set and condition in the lists."""

    data_name: str
    model: int
    data: int
    condition: int


class Shard(msgspec.Struct, frozen=True):
    """Which share of the clusters a run has, and the size of the batches that one process would have cut."""

    index: int
    count: int
    batch_size: int


class Header(msgspec.Struct, kw_only=True):
    """The Setup, and all else that is known of a run as a whole.

    Attributes:
        model_call: Python that loads the model again, if `vk.load_model` made it.
        has_details: whether the model had `details`, which may be no more than its name.
        unchecked_batches: stored batches that `resume=True` kept, which the model need not answer alike any more.
        chat: whether the replies are as a chat model wrote them for vqakit.
        totals: every metric, the headline first, if the user's code made any.
        schema: how the file of predictions was read, if there was one.
        caveats: those that only the run's maker could know, by their codes.
        sample: a bit for each question of the data set, set for those of an estimate whose folder has more answers.
        review_apart: whether the tables are as they were before the review, which is applied again on opening.
        only_review: whether it has no model, and only holds the review of a data set.
    """

    format_version: int = FORMAT_VERSION
    id: str = msgspec.field(default_factory=lambda: new_token())
    generation: str = ""
    status: str = "running"
    rows: int = 0
    setup: Setup
    model_call: str | None = None
    has_details: bool = False
    sweep: SweepPlace | None = None
    shard: Shard | None = None
    unchecked_batches: list[int] = []
    chat: bool = False
    probabilities: bool | None = None
    protocol: str = ""
    default_protocol: str | None = None
    grading: dict[str, str] = {}
    totals: dict[str, Total] = {}
    lower_is_better: tuple[str, ...] = ()
    data: DataRecord
    schema: Schema | None = None
    notes: list[str] = []
    caveats: dict[str, str] = {}
    selected: bool = False
    precision: float | None = None
    sample: bytes | None = None
    reviewed: dict[str, int] | None = None
    review_apart: bool = False
    only_review: bool = False
    keep: list[str] = []
    versions: dict[str, str] = msgspec.field(
        default_factory=lambda: {"vqakit": __version__, "python": platform.python_version()}
    )
    answers: list[str] | None = None

    @property
    def data_title(self) -> str:
        """For people: the benchmark's name, or else the data's own. The sample is only in the layout of VQA."""
        if self.data.own_benchmark:
            return str(self.setup.benchmark)
        benchmark = None if self.data.name == "sample" else benchmark_named(self.setup.benchmark)
        return benchmark.title if benchmark else self.data.name or "data"

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def with_setup(self, **changes: Any) -> Self:
        return self.replace(setup=self.setup.replace(**changes))

    def closed(self, rows: int, failed: int) -> Self:
        return self.replace(rows=rows, status="complete" if rows - failed == self.data.questions else "incomplete")

    def encoded(self) -> bytes:
        return msgspec.json.encode(self)

    def write(self, folder: Path) -> None:
        with replacing(folder / HEADER_NAME) as temporary:
            temporary.write_bytes(msgspec.json.format(self.encoded()) + b"\n")


class _Kind(msgspec.Struct):
    only_review: bool = False


def holds_only_a_review(folder: Path) -> bool:
    """A damaged header is left for opening to report."""
    try:
        return msgspec.json.decode((folder / HEADER_NAME).read_bytes(), type=_Kind).only_review
    except (msgspec.DecodeError, OSError):
        return False


def new_token() -> str:
    return uuid.uuid4().hex[:12]


def short_digest(*contents: Any) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()[:16]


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

    return {name: visit(value) if name in PATH_OPTIONS else value for name, value in options.items()}
