"""The record of how `vk.extract` made features.

In memory it has the paths of a backbone's files. Feature files and checkpoints are shared, so they hold last names and
locations instead, as format 1 did not.
"""

from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from vqakit.errors import InputError
from vqakit.io.locations import Location, describe_location, find_location

Record = dict[str, Any]


def paths_in(record: Record) -> list[str]:
    given = {"caffe": record.get("files") or [], "hub": [record.get("name") or ""]}.get(record["kind"], [])
    return given if any(PureWindowsPath(path).root for path in given) else []


def without_paths(record: Record) -> Record:
    # A Windows path splits at either kind of slash.
    names = [PureWindowsPath(path).name for path in paths_in(record)]
    return _naming(record, names) if names else record


def to_store(record: Record, folder: Path) -> Record:
    """The record for a file in `folder`."""
    locations = [describe_location(Path(path), folder) for path in paths_in(record) if Path(path).exists()]
    return without_paths(record) | ({"locations": msgspec.to_builtins(locations)} if locations else {})


def from_stored(record: Record, folder: Path) -> Record:
    """With the paths of the backbone's files, if they can be found from `folder` or on this machine."""
    plain = {key: value for key, value in record.items() if key != "locations"}
    with suppress(InputError, msgspec.ValidationError):
        if locations := msgspec.convert(record.get("locations", []), list[Location]):
            return _naming(plain, [str(find_location(location, folder)) for location in locations])
    return plain


def _naming(record: Record, files: list[str]) -> Record:
    return record | ({"files": files} if record["kind"] == "caffe" else {"name": files[0], "folder": True})
