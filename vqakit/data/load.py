"""`vk.load`: choose the reader for what the user points at, then add images, features and annotations."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.hub_download import HUB_PREFIX, download
from vqakit.data.layouts import h5json, official
from vqakit.data.layouts.choosing import choose_files
from vqakit.data.layouts.layout import TableLayout
from vqakit.data.layouts.parquet import hub_object_table, is_hub_object
from vqakit.data.media.features import Transform, features_by_id
from vqakit.data.media.image_files import find_image_files
from vqakit.data.rows import all_image_ids, with_roles
from vqakit.data.tables.build import FlatTable, rows_of_split, split_dataset
from vqakit.data.tables.names import DATA_SHAPE, QUESTION
from vqakit.data.tables.roles import Request, Roles, checked_roles, shape_for
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_text, find_column
from vqakit.io.files import AnyPath, DataFile, existing_path, matching_paths
from vqakit.io.gc_pause import gc_paused
from vqakit.io.records import object_columns, record_columns
from vqakit.io.splits import standard_split
from vqakit.io.table_files import files_at, frame_columns
from vqakit.published.benchmark import Benchmark, Evidence
from vqakit.published.catalogue import (
    benchmark_named,
    default_protocols,
    from_hub,
    known_benchmark,
    mentioned_in_name,
    recognise,
)
from vqakit.published.prompts import require_fields, source_column, with_wording
from vqakit.shipped import shipped_folder

AnyBenchmark: TypeAlias = str | Benchmark | Literal[False] | None

_SNAPSHOT = re.compile(r"/datasets--[^/]+/snapshots/([0-9a-f]{40})/")


@dataclass(frozen=True, eq=False)
class Opened:
    """A source that has been read, either as a table whose columns have no roles yet, or as its questions.

    Attributes:
        path: of its first file, with forward slashes.
        stated_name: what it says that it is.
        folder: where the images of a layout that is no table may lie.
        recorded: the source as `load_again` takes it; None if it is in memory.
        files: those that were chosen.
    """

    content: FlatTable | Dataset
    path: str = ""
    stated_name: str = ""
    folder: Path | None = None
    recorded: Any = None
    files: list[DataFile] = field(default_factory=list)


def load(
    source: Any,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    features: AnyPath | Sequence[AnyPath] | None = None,
    annotations: AnyPath | None = None,
    pairs: AnyPath | None = None,
    transform: Transform | None = None,
    benchmark: AnyBenchmark = None,
    columns: Mapping[str, Any] | None = None,
) -> Dataset:
    """Open a VQA data set. The layout is recognised from the contents.

    Args:
        source: a folder or its main file; shards, as a list or a pattern with `*`; `hf://datasets/NAME`; a DataFrame,
            a list of records, a dict of columns or a `datasets.Dataset`; or the option dict of the usual h5/json
            loader (`h5_ques_file`, `json_file`, `h5_img_file_train`, `h5_img_file_test`, `feature_type`).
        split: needed where the source has several. `val`, `valid` and `validation` are one name.
        images: a folder or zip of images. One beside the data is found without it.
        features: one or more h5 files of image features.
        annotations: official annotations (a file or its folder), joined to the rows by question id.
        pairs: the complementary pairs file. One beside the annotations is found without it.
        transform: maps one image's features, given as a NumPy array.
        benchmark: your own `vk.Benchmark`; or the name of a published one that is not recognised; or False for none.
        columns: for a table, the column of each role whose name does not show it, as in `{"question": "Q"}`. The roles
            include question, question_id, answers, image, options, context and group. Positions count from 0.
    """
    if split is not None and not isinstance(split, str):
        raise InputError(f"split must be a name such as 'val', got {split!r}")
    feature_paths = features if isinstance(features, list | tuple) else [] if features is None else [features]
    request = Request(
        split=None if split is None else standard_split(split),
        images=None if images is None else existing_path(images, "images"),
        features=tuple(existing_path(path, "features") for path in feature_paths),
        annotations=None if annotations is None else existing_path(annotations, "annotations"),
        columns=checked_roles(columns),
        downloaded=isinstance(source, str) and source.startswith(HUB_PREFIX),
        keep_lists=isinstance(benchmark, Benchmark),
    )
    pairs = None if pairs is None else existing_path(pairs, "pairs")
    chosen = benchmark_named(benchmark or None)
    with gc_paused():
        opened = open_source(source, request)
        data = as_dataset(opened, request, benchmark, pairs)
    if chosen is not None:
        require_fields(chosen, data.rows)
    if transform is not None:
        if data.feature_store is None or not callable(transform):
            raise InputError("transform must be a function, and the data set must have features for it to map")
        data.feature_store.transform = transform
    return data


def load_sample(split: str = "val") -> Dataset:
    """The synthetic sample: scenes of coloured shapes, ten simulated answers each. Only val has pictures."""
    folder = shipped_folder("data_samples")
    data = load(folder, split=split, annotations=folder / "official")
    return replace(data, notes=(), load_options={"sample": data.split})


def load_again(options: Mapping[str, Any]) -> Dataset:
    """Load a data set from the `load_options` of an earlier one."""
    return load_sample(options["sample"]) if "sample" in options else load(**options)


def open_source(source: Any, request: Request) -> Opened:
    source = vars(source) if isinstance(source, Namespace) else source
    if is_hub_object(source):
        table, name = hub_object_table(source, request)
        return Opened(table, stated_name=name)
    if isinstance(source, Mapping) and (request.columns or find_column(source, QUESTION)) and "json_file" not in source:
        return open_in_memory(
            object_columns(dict(source), "The dict", shape_for(request.columns, DATA_SHAPE)), "The dict", request
        )
    if isinstance(source, Mapping):
        data = h5json.read_options(source, request)
        given = [key for key in h5json.PATH_OPTIONS if source.get(key)]
        paths = {key: Path(str(source[key])).expanduser().absolute() for key in given}
        recorded = {key: str(path) for key, path in paths.items()} | {"feature_type": data.feature_type}
        return Opened(data, paths["json_file"].as_posix(), "", paths["json_file"].parent, recorded)
    if isinstance(source, pd.DataFrame):
        return open_in_memory(frame_columns(source), "The DataFrame", request)
    if isinstance(source, list | tuple) and source and all(isinstance(item, dict) for item in source):
        return open_in_memory(record_columns(list(source), "The list"), "The list", request)
    return _open_files(source, request)


def open_in_memory(columns: dict[str, Any], where: str, request: Request) -> Opened:
    return Opened(FlatTable.of(columns, where, request, folder=Path.cwd()))


def _open_files(source: Any, request: Request) -> Opened:
    fetched = download(source, request.split) if request.downloaded else None
    recorded: str | list[str]
    if fetched:
        paths, recorded, request = fetched.paths, fetched.address, replace(request, split=None)
    elif isinstance(source, str | PathLike) or (isinstance(source, list | tuple) and source):
        if (
            isinstance(source, str)
            and re.fullmatch(r"[\w-]+", source)
            and known_benchmark(source)
            and not Path(source).exists()
        ):
            raise InputError(
                f"There is no file or folder {source!r}. For the benchmark, call vk.load_benchmark({source!r})."
            )
        items = source if isinstance(source, list | tuple) else [source]
        paths = list(dict.fromkeys(path for item in items for path in matching_paths(item, "The data set")))
        recorded = list(map(str, paths)) if len(paths) > 1 else str(paths[0])
    else:
        raise InputError(f"The data set must be a path, a list of paths or a table, got {type(source).__name__}")
    layout, files = choose_files(paths, name_some(recorded, 2) if isinstance(recorded, list) else recorded, request)
    first = files[0]
    content = layout.table(files, request) if isinstance(layout, TableLayout) else layout.read(files, request)
    if fetched:
        content = replace(content, split=fetched.split)
    path = Path(str(first.file)).as_posix()
    return Opened(content, path, first.stated_name, first.file.path.parent, recorded, [item.file for item in files])


def as_dataset(opened: Opened, request: Request, benchmark: AnyBenchmark, pairs: Path | None = None) -> Dataset:
    """Give the columns their roles, and add annotations, images, features and the benchmark."""
    origin = from_hub(opened.path, opened.stated_name)
    if isinstance(table := opened.content, FlatTable):
        usual = origin.hub.columns if origin and origin.hub and not request.columns else {}
        usual = {role: name for role, name in usual.items() if name in table.columns}
        data = split_dataset(table, replace(request, columns=usual) if usual else request)
    else:
        data = _with_named_columns(table, request)
        data.image_store = find_image_files(request.images, opened.folder, data.rows["image_id"], split=data.split)
    if request.annotations is not None:
        data = official.join_annotations(data, request.annotations)
    if pairs is not None:
        data = official.join_pairs(data, next(files_at(pairs), DataFile(pairs)))
    data.stated_name = data.stated_name or opened.stated_name
    data.revision = snapshot[1] if (snapshot := _SNAPSHOT.search(opened.path)) else None
    evidence = Evidence(data.rows, data.layout, opened.path, data.source_columns)
    if benchmark is None:
        found = recognise(evidence, origin or known_benchmark(data.stated_name))
        if found is None and (named := mentioned_in_name(evidence)):
            data.notes += (f"not taken for {named.title} by its name alone; if it is, pass benchmark={named.name!r}",)
    else:
        found = benchmark_named(benchmark or None)
    _set_benchmark(data, evidence, found)
    # Its authors' files name each picture, beside the address that it came from. Only a model that looks needs it.
    if found and any(files.layout == data.layout for files in found.files):
        data.unseen = None
    if found and isinstance(table, FlatTable) and (column := source_column(found)) and column in table.columns:
        texts, kept = as_text(table.columns[column], f"{table.where}: {column}"), rows_of_split(table, request)[1]
        data.rows = with_wording(data.rows, found, (texts if kept is None else texts[kept]).fillna("").tolist())
    if data.feature_store is None and request.features:
        data.feature_store = features_by_id(request.features, all_image_ids(data.rows), data.split)
        data.unseen = None
    if opened.recorded is not None:
        paths = {"images": request.images, "annotations": request.annotations, "pairs": pairs}
        features = list(map(str, request.features))
        data.load_options = {"source": opened.recorded, "split": request.split, "features": features}
        data.load_options |= {name: str(path) for name, path in paths.items() if path is not None}
        data.load_options |= {"columns": request.columns} if request.columns else {}
        data.load_options |= {} if benchmark is None else _recorded(found)
    return data


def as_benchmark(data: Dataset, benchmark: AnyBenchmark) -> Dataset:
    """The same questions, as those of another benchmark."""
    if (found := benchmark_named(benchmark or None)) is data.definition or benchmark is None:
        return data
    data = replace(data, load_options=data.load_options and data.load_options | _recorded(found))
    _set_benchmark(data, Evidence(data.rows, data.layout), found)
    return data


def _recorded(benchmark: Benchmark | None) -> dict[str, Any]:
    """A user's own is code, which is not stored. Their data must still not come back as a published one."""
    return {"benchmark": benchmark.name if benchmark and known_benchmark(benchmark.name) else False}


def _set_benchmark(data: Dataset, evidence: Evidence, benchmark: Benchmark | None) -> None:
    data.benchmark, data.definition = benchmark.name if benchmark else None, benchmark
    if benchmark:
        data.rows = benchmark.prepare(data.rows)
        if benchmark.unit and benchmark.unit not in data.rows and not known_benchmark(benchmark.name):
            raise InputError(
                f"The unit of {benchmark.name!r} is the column {benchmark.unit!r}, and the data has "
                f"{name_some(data.rows, 30)}"
            )
    data.default_protocols = default_protocols(replace(evidence, rows=data.rows), benchmark)


def _with_named_columns(data: Dataset, request: Request) -> Dataset:
    """In a layout that is no table, one of the rows' own columns may still be named as the group or the context."""
    if not request.columns:
        return data
    if others := request.columns.keys() - {"group", "context"}:
        raise InputError(f"The {data.layout} layout has its own {name_some(others)}; columns= is for tables")
    roles = Roles(dict(data.rows.items()), request.columns, f"The {data.layout} data")
    return replace(data, rows=with_roles(data.rows, roles.cells("context", ()), roles.cells("group", ()), roles.where))
