"""Writing h5 files on a disk that may be full.

HDF5 delays its writes. When one fails, h5py reports it from a finaliser, where nothing can catch it, and the process
later crashes. So HDF5 is never shown a failure: it is kept, and raised once the file is closed.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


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
