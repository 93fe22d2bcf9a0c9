"""The other files that an h5 array draws on. Where one is missing, HDF5 gives zeros and no error."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vqakit.errors import InputError
from vqakit.io.h5_files import open_h5

_MAX_DEPTH = 8


@dataclass(frozen=True)
class Source:
    """Some rows of an array, and the files that hold them."""

    rows: range
    files: tuple[Path, ...]


def sources_of(array: Any, depth: int = 0) -> list[Source]:
    """Raises InputError if a source of a virtual data set is missing, or is smaller than the part taken from it."""
    path = Path(array.file.filename)
    if not array.is_virtual:
        return [Source(range(len(array)), tuple(Path(name).absolute() for name, _, _ in array.external or ()))]
    where = f"{path}: the virtual data set {array.name.lstrip('/')!r}"
    if depth > _MAX_DEPTH:
        raise InputError(f"{where} nests deeper than the limit of {_MAX_DEPTH} files")
    sources = []
    for target, file_name, key, taken in array.virtual_sources():
        file = _find(file_name, path)
        if file is None:
            raise InputError(f"{where} takes its rows from {file_name}, which is missing. Put it beside {path.name}.")
        with open_h5(file) as opened:
            inner = opened.get(key)
            if not getattr(inner, "shape", None):
                raise InputError(f"{where} takes its rows from {key!r} in {file}, which has no such array")
            if not _holds(inner, taken, target):
                raise InputError(f"{where} takes more from {key!r} in {file} than its shape {inner.shape} holds")
            nested = [path for source in sources_of(inner, depth + 1) for path in source.files]
        first, last = target.get_select_bounds()
        sources.append(Source(range(first[0], last[0] + 1), (file, *nested)))
    return sources


def _holds(array: Any, taken: Any, target: Any) -> bool:
    import h5py

    if taken.get_select_type() == h5py.h5s.SEL_ALL:
        return bool(array.size >= target.get_select_npoints())
    last = taken.get_select_bounds()[1]
    return len(last) == array.ndim and all(end < size for end, size in zip(last, array.shape, strict=True))


def _find(name: str, parent: Path) -> Path | None:
    """Looks where HDF5 does, in its order."""
    if name == ".":
        return parent
    given = Path(name.replace("%%", "%"))
    short = given.name if given.is_absolute() else given
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(parent.parent)).split(os.pathsep)
    folders = [*map(Path, filter(None, prefixes)), parent.parent, Path.cwd(), parent.resolve().parent]
    places = [given] * given.is_absolute() + [folder / short for folder in folders]
    return next((place for place in places if place.is_file()), None)
