"""Where files lie on this machine. What people share holds only a name and a digest, and looks the rest up here."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.stamps import content_digest


def remember_paths(key: str, paths: Sequence[Path]) -> None:
    """Without a home folder to write to, nothing is remembered, and the user is later asked for the files."""
    with suppress(OSError, InputError), replacing(_record(key)) as temporary:
        temporary.write_text(json.dumps([str(path.absolute()) for path in paths]), encoding="utf-8")


def recall_paths(key: str) -> list[Path]:
    """The paths last remembered under this key, if all of them still exist."""
    with suppress(OSError, ValueError, TypeError):
        paths = list(map(Path, json.loads(_record(key).read_bytes())))
        if all(path.exists() for path in paths):
            return paths
    return []


def _record(key: str) -> Path:
    return user_state_path("vqakit") / "places" / f"{content_digest(key.encode())}.json"
