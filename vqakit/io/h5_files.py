"""Reading h5 files within the limits on size, finding the files that they link to, and writing to a full disk.

HDF5 delays its writes. When one fails, h5py reports it from a finaliser, where nothing can catch it, and the process
later crashes. So HDF5 is never shown a failure: it is kept, and raised once the file is closed.
"""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vqakit.errors import InputError, name_some
from vqakit.io.atomic import WriteError
from vqakit.io.files import refuse_oversized

H5_SUFFIXES = (".h5", ".hdf5", ".hdf")
_MAX_DEPTH = 8


@contextmanager
def open_h5(path: Path) -> Iterator[Any]:
    import h5py

    if path.is_dir():
        raise InputError(f"{path} is a folder; give the h5 file")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (InputError, WriteError):
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path} {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, BlockingIOError) or "unable to lock" in str(error):
        return "is locked by a program that has it open for writing. Close it there, or wait for that job to end."
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"cannot be opened: {os.strerror(error.errno or errno.ENOENT)}"
    if "truncated file" in str(error):
        return f"is not a readable h5 file; it is cut short: {error}"
    return f"is not a readable h5 file; it may be damaged or cut short: {error}"


def arrays_in(file: Any) -> dict[str, Any]:
    """The arrays at the top of an open file."""
    return {key: item for key, item in file.items() if getattr(item, "shape", None)}


def read_array(file: Any, *keys: str) -> tuple[str, np.ndarray]:
    """Read whichever of these keys the file has."""
    arrays = arrays_in(file)
    key = next((key for key in keys if key in arrays), None)
    if key is None:
        raise InputError(f"{file.filename} has no key {' or '.join(map(repr, keys))}; it has {name_some(arrays, 20)}")
    refuse_oversized(f"{file.filename}: {key!r}", arrays[key].size * max(arrays[key].dtype.itemsize, 8))
    return key, arrays[key][()]


def holds_integers(values: np.ndarray) -> bool:
    """Lua Torch and MATLAB store whole numbers as floats."""
    if values.dtype.kind == "f":
        return bool(((values == np.floor(values)) & (np.abs(values) < np.float64(2**53))).all())
    return values.dtype.kind in "iu"


def read_integers(file: Any, *keys: str, ndim: int = 1) -> tuple[str, np.ndarray]:
    """Read as int64, so that subtracting 1 from an unsigned zero cannot wrap around."""
    key, values = read_array(file, *keys)
    if ndim == 1 and values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != ndim or not holds_integers(values):
        raise InputError(
            f"{file.filename}: {key!r} is {values.dtype} shaped {values.shape}; wanted integers in {ndim} dimension(s)"
        )
    return key, values.astype(np.int64)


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
    places = ([given] if given.is_absolute() else []) + [folder / short for folder in folders]
    return next((place for place in places if place.is_file()), None)


class _FailingLater(io.FileIO):
    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while len(rest) and self.failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def writing_h5(path: Path, mode: str = "w") -> Iterator[Any]:
    """Open a draft as `h5py.File` does with "w" or "r+". After an OSError the draft is worthless."""
    import h5py

    with _FailingLater(path, "w+" if mode == "w" else "r+") as stream:
        try:
            with h5py.File(stream, mode) as file:
                yield file
        finally:
            if stream.failure is not None:
                raise stream.failure


def reserve_array(file: Any, key: str, shape: tuple[int, ...], dtype: str) -> Any:
    """Make an array whose bytes lie in one piece at `array.id.get_offset()`, to be filled by ordinary writes."""
    import h5py

    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(key, shape, dtype, dcpl=settings, fill_time="never")
