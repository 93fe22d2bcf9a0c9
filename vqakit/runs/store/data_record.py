"""What a run records of its data set: what it was, and how to find it again."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import msgspec

from vqakit.data.dataset import Dataset
from vqakit.io.locations import Location, describe_location, find_location
from vqakit.published.catalogue import benchmark_named

_PATH_OPTIONS = ("source", "images", "features", "annotations", "pairs")


class DataRecord(msgspec.Struct, kw_only=True):
    """`load_options` holds paths in memory, and locations on disk."""

    questions: int
    layout: str
    name: str = ""
    split: str | None = None
    benchmark: str | None = None
    revision: str | None = None
    digest: str | None = None
    images: str | None = None
    condition: str | None = None
    strength: tuple[str, float] | None = None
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
            name=source_name(data.load_options),
            split=data.split,
            benchmark=data.benchmark,
            condition=data.condition,
            columns=list(map(str, data.rows.columns)),
            notes=list(data.notes),
            load_options=data.load_options,
            transformed=data.feature_store is not None and data.feature_store.transform is not None,
        )

    @property
    def title(self) -> str:
        """For people: the benchmark's name, or else the data's own. The sample is only in the layout of VQA."""
        benchmark = None if self.name == "sample" else benchmark_named(self.benchmark)
        return benchmark.title if benchmark else self.name or "data"

    def for_sharing(self, folder: Path) -> Self:
        def hide(value: Any) -> Any:
            is_path = isinstance(value, str) and Path(value).is_absolute()
            return describe_location(Path(value), folder) if is_path else value

        return msgspec.structs.replace(self, load_options=_with_paths(self.load_options, hide))

    def found_from(self, folder: Path) -> dict[str, Any]:
        """The load options, with a path for each location."""

        def find(value: Any) -> Any:
            return str(find_location(msgspec.convert(value, Location), folder)) if isinstance(value, dict) else value

        return _with_paths(msgspec.to_builtins(self.load_options), find)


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
