"""Opening h5 files and reading their small arrays, with errors that name the file and the key."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vqakit.errors import InputError, name_some
from vqakit.io.atomic import WriteError
from vqakit.io.files import refuse_oversized

H5_SUFFIXES = (".h5", ".hdf5", ".hdf")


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
