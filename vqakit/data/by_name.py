"""Data sets by name: the published benchmarks, and the text that commands and sweeps take for any data set."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.hub_download import HUB_PREFIX, FetchError, download
from vqakit.data.hub_media import subtitle_folder
from vqakit.data.load import load, load_sample
from vqakit.errors import InputError
from vqakit.io.splits import SplitError, choose_split, standard_split
from vqakit.published.benchmark import Benchmark, Evidence, Hub
from vqakit.published.catalogue import BENCHMARKS, benchmark_named, known_benchmark
from vqakit.scoring.protocol import Protocol
from vqakit.shipped import shipped_folder

_MEDIA_OPTIONS = {"video": {"videos", "frames", "fps", "subtitles"}, "document": {"documents", "dpi", "pages"}}


def benchmarks() -> pd.DataFrame:
    """The published benchmarks, by name: the headline metric, the protocol, the source on the hub, and more.

    The first of the `splits` is the default. `checked` says how the protocol was checked.
    """
    records = {benchmark.name: _described(benchmark) for benchmark in BENCHMARKS}
    return pd.DataFrame.from_dict(records, orient="index").rename_axis("name").sort_index()


def load_benchmark(name: str, split: str | None = None, revision: str | None = None, **options: Any) -> Dataset:
    """Download one split of a published benchmark from the Hugging Face hub, or open it from the hub's cache.

    A job reads each row group of a Parquet file once, whatever its order, and keeps the encoded images in a temporary
    file. That takes up to half of the free space in `TMPDIR`, and is gone when the process ends. Reading needs memory
    for twice the file's largest page, which can be a whole row group: 2.6 GB for a group of 1.1 GiB. SEED-Bench has the
    id 49914 twice, and the second becomes `49914#2`.

    A video, its subtitles or a PDF file is fetched when a question about it is first asked or shown. So in `data.rows`,
    `subtitles` has the names of their files, and `image_id` stands for all the pages of a document.

    Args:
        name: one of `vk.benchmarks()`, in any letter case.
        split: by default the one that papers report.
        revision: a commit, branch or tag of its repository. Runs record the commit that was used.
        options: for videos and documents, those of `vk.load`, such as `frames`. `videos` names your own copy of them,
            and `subtitles=True` takes the benchmark's own.
    """
    benchmark = benchmark_named(name)
    if benchmark is None or not isinstance(split, str | None) or not isinstance(revision, str | None):
        raise InputError("load_benchmark takes a name from vk.benchmarks(), and a split and a revision as text")
    if (hub := benchmark.hub) is None:
        raise InputError(f"{benchmark.title} has no copy on the hub. Open its own files with vk.load(FOLDER).")
    places = _splits(hub)
    if split and (apart := known_benchmark(f"{benchmark.name}-{split}")) and apart is not benchmark:
        raise InputError(f"{apart.title} is a benchmark of its own. Call vk.load_benchmark({apart.name!r}).")
    default = next(iter(places))
    chosen = default if split is None else choose_split(benchmark.title, standard_split(split), places)
    subset, _, own_split = places[chosen].rpartition("/")
    if unknown := options.keys() - (_MEDIA_OPTIONS[hub.media.column] if hub.media else set()):
        raise InputError(f"{benchmark.title} has no option {min(unknown)}=. To open files in another way, use vk.load.")
    revision = revision or hub.revision
    address = "/".join(filter(None, [HUB_PREFIX + hub.repository + (f"@{revision}" if revision else ""), subset]))
    try:
        data = load(
            address, split=own_split, benchmark=benchmark.name, **_with_subtitles(options, hub, address, own_split)
        )
        _require_usual(data, benchmark, labelled=chosen == default and hub.labelled)
    except FetchError:
        raise
    except InputError as error:
        raise InputError(
            f"{hub.repository} does not have {benchmark.title} as vqakit knows it, so it may have changed. Pass an "
            f"earlier revision=, or open its files with vk.load. {error}"
        ) from error
    data.split = chosen
    return data


def _with_subtitles(options: dict[str, Any], hub: Hub, address: str, split: str) -> dict[str, Any]:
    if not isinstance(options.get("subtitles"), bool):
        return options
    if not options["subtitles"]:
        return options | {"subtitles": None}
    if hub.media is None or hub.media.subtitles is None:
        raise FetchError(f"{hub.repository} has no subtitles as SRT files. Pass their folder as subtitles=.")
    pinned = download(address, standard_split(split)).address
    return options | {"subtitles": subtitle_folder(pinned, hub.media, fetch=options.get("videos") is not None)}


def open_for_evaluation(source: str, options: dict[str, Any]) -> Dataset:
    return open_preferring(source, options, ("val", "test"))


def open_preferring(source: str, options: dict[str, Any], preferred: tuple[str, ...]) -> Dataset:
    """Where the source has several splits and `options` name none, the first of `preferred` that it has."""
    if source == "sample":
        return open_named(source, {"split": preferred[0]} | options)
    try:
        return open_named(source, options)
    except SplitError as error:
        if "split" in options or not (fitting := [name for name in preferred if name in error.splits]):
            raise
        return open_named(source, options | {"split": fitting[0]})


def open_named(source: str, options: dict[str, Any]) -> Dataset:
    """A path, `sample`, or a benchmark's name with an optional `@revision`. `options` are those of `load`."""
    name, _, revision = source.partition("@")
    # A file or folder of that name comes first, unless it is where an earlier command stored its run.
    named = re.fullmatch(r"[\w-]+", name) and known_benchmark(name)
    if named and (not Path(source).exists() or Path(source, "run.json").exists()):
        if unused := options.keys() - {"split"}.union(*_MEDIA_OPTIONS.values()):
            raise InputError(f"The option {min(unused)!r} says how to open files, and {name} is a benchmark's name")
        return load_benchmark(name, revision=revision or None, **options)
    if source != "sample":
        return load(source, **options)
    split = standard_split(options.get("split", "val"))
    if not options.keys() - {"split"}:
        return load_sample(split)
    folder = shipped_folder("data_samples")
    options = {"annotations": folder / "official", **options, "split": split}
    return load(folder, **options)


def _require_usual(data: Dataset, benchmark: Benchmark, *, labelled: bool) -> None:
    evidence = Evidence(data.rows, data.layout)
    if labelled and not evidence.labelled:
        raise InputError(f"It has no references in {', '.join(data.source_columns)}.")
    if labelled and data.image_store is None:
        raise InputError(f"It has no images in {', '.join(data.source_columns)}.")
    if evidence.labelled and not benchmark.signs.form(evidence):
        raise InputError("Its options or references have another form.")


def _splits(hub: Hub) -> dict[str, str]:
    return {standard_split(place.rpartition("/")[2]): place for place in hub.splits} | dict(hub.other_splits)


def _described(benchmark: Benchmark) -> dict[str, object]:
    protocol, hub = benchmark.protocol, benchmark.hub
    assert isinstance(protocol, Protocol)
    return {
        "title": benchmark.title,
        "headline": benchmark.headline or protocol.headline,
        "protocol": protocol.name,
        "source": hub and hub.repository,
        "splits": hub and ", ".join(_splits(hub)),
        "max_tokens": benchmark.max_tokens,
        "checked": benchmark.checked,
    }
