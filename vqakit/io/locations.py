"""Pointing at a file from something that people share, without naming anyone's folders.

A location has two ways back. One is a key to a record that stays on this machine. The other is the way from the shared
file, with each name replaced by a digest, and it still works after both have moved together.
"""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from vqakit.errors import InputError
from vqakit.io.atomic import replacing


class Location(msgspec.Struct, frozen=True):
    """`name` is the file's own, for messages. From the folder beside it go `up` folders and then `down`."""

    name: str
    key: str
    up: int = 0
    down: tuple[str, ...] | None = None


def describe_location(path: Path, beside: Path) -> Location:
    path, beside = path.parent.resolve() / path.name, beside.resolve()
    key = uuid.uuid4().hex
    # A read-only home folder costs only one of the two ways back.
    with suppress(OSError, InputError), replacing(_records() / key) as temporary:
        temporary.write_bytes(os.fsencode(path))
    shared = next((up for up, folder in enumerate((beside, *beside.parents)) if path.is_relative_to(folder)), None)
    if shared is None:
        return Location(path.name, key)
    names = path.relative_to((beside, *beside.parents)[shared]).parts
    return Location(path.name, key, shared, tuple(_digest(name, key) for name in names))


def find_location(location: Location, beside: Path) -> Path:
    """The nearby file wins, since a copy of a project should use its own."""
    with suppress(OSError, IndexError, StopIteration):
        if location.down is not None:
            path = (beside.resolve(), *beside.resolve().parents)[location.up]
            for digest in location.down:
                path = next(child for child in path.iterdir() if _digest(child.name, location.key) == digest)
            return path
    with suppress(OSError):
        if location.key.isalnum() and (path := Path(os.fsdecode((_records() / location.key).read_bytes()))).exists():
            return path
    raise InputError(f"{location.name} is no longer where it was, or is on another machine")


def _records() -> Path:
    return user_state_path("vqakit") / "locations"


def _digest(name: str, key: str) -> str:
    return hashlib.sha256(key.encode() + os.fsencode(name)).hexdigest()[:12]
