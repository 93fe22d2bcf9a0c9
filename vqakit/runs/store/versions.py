"""The version of the stored format, and the refusal of a newer one."""

from pathlib import Path
from typing import Any

import msgspec

from vqakit.errors import InputError
from vqakit.io.files import DataFile
from vqakit.version import __version__

FORMAT_VERSION = 2


class Versioned(msgspec.Struct):
    format_version: int


def read_versioned(path: Path, schema: Any) -> Any:
    """Read a stored JSON file. The version is checked first, since a newer file may fit no known schema."""
    file = DataFile(path)
    refuse_newer(path, file.read_json(Versioned).format_version)
    return file.read_json(schema)


def refuse_newer(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than the version {FORMAT_VERSION} that this vqakit "
            f"({__version__}) reads. Upgrade vqakit to open it."
        )
