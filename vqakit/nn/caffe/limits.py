"""Sizes past which a Caffe file is refused. docs/classic.md states them for users."""

import math
from pathlib import Path

from vqakit.errors import InputError

MAX_PROTOTXT_BYTES = 4 * 2**20
MAX_CAFFEMODEL_BYTES = 2**31 - 1  # The most that protobuf, and so Caffe, can write.
MAX_NESTING = 16
MAX_LAYERS = 10_000
MAX_AXES = 32
MAX_BLOB_VALUES = 2**31 - 1
MAX_WEIGHT_VALUES = 2**29
MAX_WINDOW = 4096


def read_within(path: Path, limit: int, kind: str) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"there is no such file; wanted a {kind}")
        size = path.stat().st_size
        if size > limit:
            raise InputError(f"the file has {size:,} bytes; a {kind} may have at most {limit:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read this {kind}: {error.strerror}") from error


def require_blob_size(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) > MAX_AXES:
        raise InputError(f"blob {name!r} has {len(shape):,} axes; wanted at most {MAX_AXES}")
    if min(shape, default=1) < 1 or math.prod(shape) > MAX_BLOB_VALUES:
        raise InputError(
            f"blob {name!r} is shaped {shape}; wanted positive sizes and at most {MAX_BLOB_VALUES:,} values"
        )
