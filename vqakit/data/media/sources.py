"""Videos and PDF files, from which images are drawn: finding them, and knowing their content."""

import hashlib
import os
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from vqakit.data.media.images import ImageStore
from vqakit.errors import InputError, name_some
from vqakit.io.files import MISSING, AnyPath, existing_path, file_stamp

_SKETCH_BYTES = 2**16


class DrawnImages(ImageStore):
    """Images that are made from a larger file when they are wanted."""

    @abstractmethod
    def sketch(self, image_id: Any) -> bytes:
        """Some bytes of its file, which tell most files apart at little cost."""


def sketch_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _SKETCH_BYTES, 0) // 2)
            return str(size).encode() + file.read(_SKETCH_BYTES)
    except OSError:
        return b""


def file_digest(path: Path) -> str:
    return _digest_at(path, file_stamp(path))


@lru_cache(maxsize=4096)
def _digest_at(path: Path, stamp: str) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()[:16]
    except OSError:
        return MISSING


class Finder:
    """Finds what a table names: by its path, or anywhere below the folder by its name, with or without a suffix."""

    def __init__(self, folder: AnyPath | None, option: str, suffixes: Sequence[str]) -> None:
        self.folder = None if folder is None else existing_path(folder, option).absolute()
        self._suffixes = tuple(suffixes)
        self._below: dict[str, list[Path]] | None = None

    def find(self, name: str) -> Path | None:
        given = Path(name.replace("\\", "/"))
        direct = given if self.folder is None else self.folder / given
        if name and (self.folder is not None or given.is_absolute()) and self._fits(direct):
            return direct
        if self.folder is None:
            return None
        found = self._index().get(given.name) or self._index().get(given.stem if self._has_suffix(given) else "", [])
        # A file goes before a folder of its frames, and the name's own folders decide between namesakes.
        found = [path for path in found if path.is_file()] or found
        found = [path for path in found if path.parent.name == given.parent.name] or found
        if len(found) > 1:
            places = name_some(path.relative_to(self.folder) for path in found)
            raise InputError(f"{name!r} may be any of {places}. Give its path, or a folder that holds only one.")
        return found[0] if found else None

    def _fits(self, path: Path) -> bool:
        return path.is_dir() or (self._has_suffix(path) and path.is_file())

    def _has_suffix(self, path: Path) -> bool:
        return path.suffix.lower() in self._suffixes

    def _index(self) -> dict[str, list[Path]]:
        if self._below is None:
            assert self.folder is not None
            self._below = defaultdict(list)
            for parent, folders, files in os.walk(self.folder):
                for name in folders:
                    self._below[name].append(Path(parent, name))
                for path in (Path(parent, name) for name in files if name.lower().endswith(self._suffixes)):
                    self._below[path.name].append(path)
                    self._below[path.stem].append(path)
        return self._below


def public_names(names: Iterable[str]) -> dict[str, str]:
    """Each name as a run may hold it: an absolute path loses the folders that all such paths share."""
    paths = {name: PurePosixPath(name.replace("\\", "/")) for name in names}
    absolute = {
        name: path
        for name, path in paths.items()
        if path.is_absolute() or (path.parts[:1] and path.parts[0].endswith(":"))
    }
    shared = len(os.path.commonprefix([path.parent.parts for path in absolute.values()]))  # noqa: RUF071
    return {name: "/".join(path.parts[shared:]) if name in absolute else name for name, path in paths.items()}
