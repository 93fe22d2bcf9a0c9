"""Telling whether a file has changed: a stamp is cheap and may change for nothing, and a digest settles it."""

import hashlib
import os
from typing import Any

MISSING = "missing"


def file_stamp(path: str | os.PathLike[str]) -> str:
    """The size and times. The time of the last status change is there because copies and renames keep the other."""
    try:
        status = os.stat(path)  # noqa: PTH116  (a Path for each of 100,000 images costs more than the call)
    except OSError:
        return MISSING
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def content_digest(content: Any) -> str:
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()[:16]
