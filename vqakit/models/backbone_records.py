"""A backbone's record, which feature files and checkpoints store. People share those, so it names no folder."""

from pathlib import Path, PureWindowsPath
from typing import Any

from vqakit.errors import InputError
from vqakit.io.places import recall_paths, remember_paths
from vqakit.models.imported import IMPORT_SPEC

Record = dict[str, Any]


def shareable(record: Record) -> Record:
    """The record with last names in place of paths, which are remembered on this machine alone."""
    if not (paths := _paths_in(record)):
        return record
    if all(Path(path).exists() for path in paths):
        remember_paths(_key(record), list(map(Path, paths)))
    names = [PureWindowsPath(path).name for path in paths]  # which splits at either kind of slash
    return record | ({"files": names} if record["kind"] == "caffe" else {"name": names[0], "folder": True})


def spec_in(record: Record) -> Any:
    """What to give `load_backbone` for this record. Code is never imported on a stored file's word."""
    kind, name = record["kind"], record.get("name")
    if kind == "patches":
        return kind
    if kind == "module" or (kind == "caffe" and not record.get("files")) or IMPORT_SPEC.fullmatch(name or ""):
        raise InputError(f"The features came from the module {name or 'of a Caffe net'}; pass it as backbone=")
    if kind == "hub" and not record.get("folder") and not _paths_in(record):
        return name
    record = shareable(record)
    names = record["files"] if kind == "caffe" else [record["name"]]
    for paths in (recall_paths(_key(record)), [Path.cwd() / name for name in names]):
        if paths and all(path.exists() for path in paths):
            return paths if kind == "caffe" else paths[0]
    raise InputError(
        f"The features came from {' and '.join(names)}, which has moved or is on another machine. "
        f"Pass {'(prototxt, caffemodel)' if kind == 'caffe' else 'its folder'} as backbone=."
    )


def _paths_in(record: Record) -> list[str]:
    given = {"caffe": record.get("files") or [], "hub": [record.get("name") or ""]}.get(record["kind"], [])
    return given if any(PureWindowsPath(path).root for path in given) else []


def _key(record: Record) -> str:
    names = record.get("files") or [record["name"]]
    return f"backbone {record.get('weights')} {[PureWindowsPath(name).name for name in names]}"
