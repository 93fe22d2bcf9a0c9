"""Reading what the user points at with the reader that suits it, before any column has a role."""

import re
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.data.hub_download import download
from vqakit.data.layouts import h5json
from vqakit.data.layouts.choosing import choose_files
from vqakit.data.layouts.layout import FixedLayout, TableLayout
from vqakit.data.layouts.parquet import hub_object_table, is_hub_object
from vqakit.data.layouts.picking import WhichFilesError, patterns_for, require_no_pattern
from vqakit.data.tables.names import DATA_SHAPE
from vqakit.data.tables.nesting import flatten
from vqakit.data.tables.opening import Opening
from vqakit.data.tables.reading import memory_table
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, name_some
from vqakit.io.files import DataFile, matching_paths
from vqakit.published.catalogue import known_benchmark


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


def open_source(source: Any, opening: Opening) -> Opened:
    source = vars(source) if isinstance(source, Namespace) else source
    if (opened := _open_object(source, opening)) is None:
        return _open_files(source, opening)
    require_no_pattern(opening.files)
    return opened


def _open_object(source: Any, opening: Opening) -> Opened | None:
    if is_hub_object(source):
        table, name = hub_object_table(source, opening)
        return Opened(table, stated_name=name)
    if isinstance(source, Mapping) and any(key in source for key in h5json.PATH_OPTIONS):
        data = h5json.read_options(source, opening)
        given = [key for key in h5json.PATH_OPTIONS if source.get(key)]
        paths = {key: Path(str(source[key])).expanduser().absolute() for key in given}
        recorded = {key: str(path) for key, path in paths.items()} | {"feature_type": data.feature_type}
        return Opened(data, paths["json_file"].as_posix(), "", paths["json_file"].parent, recorded)
    if (held := memory_table(source, opening.columns, DATA_SHAPE)) is not None:
        return Opened(flatten(replace(held, folder=Path.cwd()), opening))
    return None


def _open_files(source: Any, opening: Opening) -> Opened:
    fetched = download(source, opening.split) if opening.downloaded else None
    recorded: str | list[str]
    if fetched:
        paths, recorded, opening = fetched.paths, fetched.address, replace(opening, split=None)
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
    layout, files = choose_files(paths, name_some(recorded, 2) if isinstance(recorded, list) else recorded, opening)
    first = files[0]
    assert isinstance(layout, TableLayout | FixedLayout)
    try:
        content = layout.table(files, opening) if isinstance(layout, TableLayout) else layout.read(files, opening)
    except WhichFilesError as error:
        raise WhichFilesError(str(error), patterns_for(paths, (found.file for found in files))) from None
    if fetched:
        content = replace(content, split=fetched.split)
    path = Path(str(first.file)).as_posix()
    return Opened(content, path, first.stated_name, first.file.path.parent, recorded, [item.file for item in files])
