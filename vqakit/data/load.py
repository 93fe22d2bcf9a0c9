"""`vk.load`: choose the reader for what the user points at, then add images, features and annotations."""

import re
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.hub_download import HUB_PREFIX, download_shards
from vqakit.data.layouts import h5json_files, native, official, table, vlmevalkit, vqa_rad
from vqakit.data.layouts.request import Request
from vqakit.data.layouts.survey import Found, files_at, survey
from vqakit.data.media.features import Transform, features_by_id
from vqakit.data.media.image_files import find_image_files
from vqakit.data.rows import QUESTION_COLUMNS
from vqakit.data.splits import ALL, SHARD_NUMBER, choose_split, standard_split
from vqakit.errors import InputError, name_some
from vqakit.io.files import AnyPath, DataFile, existing_path
from vqakit.io.gc_pause import gc_paused
from vqakit.io.table_files import read_table
from vqakit.published.catalogue import recognise
from vqakit.published.defaults import default_protocols
from vqakit.published.evidence import Evidence
from vqakit.shipped import shipped_folder

_READERS: dict[str | None, Callable[[Found, Request], Dataset]] = {
    "h5json": h5json_files.read_beside,
    "h5": h5json_files.read_beside,
    "questions": official.read_official,
    "annotations": official.read_official,
    "textvqa": native.read_textvqa,
    "vizwiz": native.read_vizwiz,
    "gqa": native.read_gqa,
    "clevr": native.read_clevr,
    "vqa_rad": vqa_rad.read_vqa_rad,
    "vlmevalkit": vlmevalkit.read_vlmevalkit,
}
# In a folder, files of an earlier group win: a table beside a known layout is usually someone's results.
_PRECEDENCE = (
    ("h5json", "questions", "textvqa", "vizwiz", "gqa", "clevr", "vqa_rad", "vlmevalkit"),
    ("parquet", "table"),
    ("annotations",),
)
_SPLITS_INSIDE = ("h5json", "h5", "vqa_rad", "vlmevalkit", "parquet", "table", None)
_SHARD_MARK = re.compile(rf"{SHARD_NUMBER.pattern}|\d{{3,}}|[-_]\d+\b")


def load(
    source: AnyPath | Mapping[str, Any] | Namespace | pd.DataFrame,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    features: AnyPath | Sequence[AnyPath] | None = None,
    annotations: AnyPath | None = None,
    pairs: AnyPath | None = None,
    transform: Transform | None = None,
) -> Dataset:
    """Open a VQA data set. The layout is recognised from the contents.

    Args:
        source: a folder or its main file; `hf://datasets/NAME`; a DataFrame; or the option dict of the usual h5/json
            loader (`h5_ques_file`, `json_file`, `h5_img_file_train`, `h5_img_file_test`, `feature_type`).
        split: needed where the source has several. `val`, `valid` and `validation` are one name.
        images: a folder or zip of images. One beside the data is found without it.
        features: one or more h5 files of image features.
        annotations: official annotations (a file or its folder), joined to the rows by question id.
        pairs: the complementary pairs file. One beside the annotations is found without it.
        transform: maps one image's features, given as a NumPy array.
    """
    if split is not None and not isinstance(split, str):
        raise InputError(f"split must be a name such as 'val', got {split!r}")
    feature_paths = features if isinstance(features, list | tuple) else [features] * (features is not None)
    request = Request(
        split=None if split is None else standard_split(split),
        images=None if images is None else existing_path(images, "images"),
        features=tuple(existing_path(path, "features") for path in feature_paths),
        annotations=None if annotations is None else existing_path(annotations, "annotations"),
        downloaded=isinstance(source, str) and source.startswith(HUB_PREFIX),
    )
    pairs = None if pairs is None else existing_path(pairs, "pairs")
    with gc_paused():
        data, folder, recorded = _read(vars(source) if isinstance(source, Namespace) else source, request)
        if request.annotations is not None:
            data = official.join_annotations(data, request.annotations)
    if pairs is not None:
        data = official.join_pairs(data, next(files_at(pairs), DataFile(pairs)))
    evidence = Evidence(data.rows, data.layout, (data.stated_name,))
    if found := recognise(evidence):
        data.benchmark, data.rows = found.name, found.prepare(data.rows)
    data.default_protocols = default_protocols(replace(evidence, rows=data.rows), found)
    image_ids = data.rows["image_id"]
    if data.image_store is None and data.layout != "table":
        data.image_store = find_image_files(request.images, folder, image_ids, split=data.split)
    if data.feature_store is None and request.features:
        data.feature_store = features_by_id(request.features, image_ids, data.split)
    if transform is not None:
        if data.feature_store is None or not callable(transform):
            raise InputError("transform must be a function, and the data set must have features for it to map")
        data.feature_store.transform = transform
    if recorded is not None:
        paths = {"images": request.images, "annotations": request.annotations, "pairs": pairs}
        data.load_options = {"source": recorded, "split": request.split, "features": list(map(str, request.features))}
        data.load_options |= {name: str(path) for name, path in paths.items() if path is not None}
    return data


def load_sample(split: str = "val") -> Dataset:
    """The synthetic sample: scenes of coloured shapes, ten simulated answers each. Only val has pictures."""
    folder = shipped_folder("data_samples")
    data = load(folder, split=split, annotations=folder / "official")
    return replace(data, notes=(), load_options={"sample": data.split})


def load_again(options: Mapping[str, Any]) -> Dataset:
    """Load a data set from the `load_options` of an earlier one."""
    return load_sample(options["sample"]) if "sample" in options else load(**options)


def _read(source: Any, request: Request) -> tuple[Dataset, Path | None, Any]:
    """The data set, the folder in which its images may lie, and the source as it can be recorded."""
    if isinstance(source, pd.DataFrame):
        return table.read_columns(table.frame_columns(source), "The DataFrame", request, Path.cwd(), None), None, None
    if isinstance(source, Mapping):
        data = h5json_files.read_options(source, request)
        given = [key for key in h5json_files.PATH_OPTIONS if source.get(key)]
        paths = {key: Path(str(source[key])).expanduser().absolute() for key in given}
        recorded = {key: str(path) for key, path in paths.items()} | {"feature_type": data.feature_type}
        return data, paths["json_file"].parent, recorded
    if request.downloaded:
        where: Any = source
        found = [Found.of(DataFile(path)) for path in download_shards(source, request.split)]
    else:
        where = existing_path(source, "The data set")
        found = survey(where) if where.is_dir() else [Found.of(file) for file in files_at(where)]
    single_file = len(found) == 1 and found[0].file.path == where
    chosen = _choose(found if single_file else _candidates(found, where), where, request.split)
    first = chosen[0]
    if first.kind == "parquet":
        from vqakit.data.layouts.parquet import read_shards

        data = read_shards(chosen, request)
    elif first.kind in _READERS:
        data = _READERS[first.kind](first, request)
    else:
        columns = read_table(
            first.file, table.is_data_header, "a question column and an image or answer column", QUESTION_COLUMNS
        )
        data = table.read_columns(columns, first.file, request, first.file.path.parent, first.split)
    return data, first.file.path.parent, str(where)


def _candidates(found: list[Found], where: object) -> list[Found]:
    for kinds in _PRECEDENCE:
        if fitting := [item for item in found if item.kind in kinds]:
            return fitting
    if lone := [item for item in found if item.kind == "h5" and "prepro" in item.file.name]:
        return lone
    raise InputError(
        f"Found no VQA data in {where}. Wanted h5/json files, official questions and annotations, TextVQA, VizWiz, "
        "VQA-RAD, GQA or CLEVR JSON, Parquet shards, or a table with a question column."
    )


def _choose(candidates: list[Found], where: object, split: str | None) -> list[Found]:
    """One file, or the shards of one split."""
    named = {item.split for item in candidates if item.split}
    inside = [item for item in candidates if item.kind in _SPLITS_INSIDE and (not item.split or len(candidates) == 1)]
    if not (inside and split not in named) and (named or split not in (None, ALL)):
        split = choose_split(where, split, named)
        candidates = [item for item in candidates if item.split == split]
    series = {(item.file.path.parent, _SHARD_MARK.sub("", item.file.name)) for item in candidates}
    if len(candidates) > 1 and not (len(series) == 1 and all(item.kind == "parquet" for item in candidates)):
        raise InputError(f"Several data files fit in {where}; give one: {name_some((c.file for c in candidates), 10)}")
    _refuse_missing_shards(candidates, where)
    return sorted(candidates, key=lambda item: (len(item.file.name), item.file.name))


def _refuse_missing_shards(shards: list[Found], where: object) -> None:
    total = SHARD_NUMBER.search(shards[0].file.name)
    if total and len(shards) != int(total[1]) and not str(where).endswith(shards[0].file.name):
        raise InputError(f"{where} has {len(shards)} of the {int(total[1])} shards like {shards[0].file.name}")
