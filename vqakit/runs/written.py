"""The Setup of a batch of requests, kept beside its file, since a provider's results say nothing of what was asked."""

from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from vqakit.errors import InputError, name_some
from vqakit.io.atomic import replacing
from vqakit.io.files import AnyPath, DataFile
from vqakit.runs.setup import Setup
from vqakit.runs.store.header import Header

_SUFFIX = ".setup.json"


class Written(msgspec.Struct):
    setup: Setup
    caveats: dict[str, str]
    model_call: str | None


def record_beside(requests: Path, header: Header) -> None:
    with replacing(_record_of(requests)) as temporary:
        temporary.write_bytes(msgspec.json.encode(Written(header.setup, header.caveats, header.model_call)))


def as_written(
    header: Header, results: Any, requests: AnyPath | None, served_model: str | None, *, name: str | None
) -> Header:
    """The header of scored results, with the Setup of the requests that they answer, where that is known."""
    if requests is None:
        given = results if isinstance(results, list | tuple) else [results]
        places = [Path(each).expanduser() for each in given if isinstance(each, str | PathLike)]
        folders = {place if place.is_dir() else place.parent for place in places}
        paths = sorted(path for folder in folders for path in folder.glob(f".*{_SUFFIX}"))
    else:
        paths = [_record_of(Path(requests).expanduser())]
        if not paths[0].is_file():
            raise InputError(
                f"{requests} was not written by vk.write_requests, or lacks its hidden file {paths[0].name}"
            )
    records = {path: DataFile(path).read_json(Written) for path in paths}
    fitting = {path: each for path, each in records.items() if _fits(each.setup, header.setup, served_model, requests)}
    if not fitting:
        if requests is not None:
            raise InputError(f"{requests} was written for other data, or under another condition")
        return header
    written = next(iter(fitting.values()))
    if any(other.setup != written.setup for other in fitting.values()):
        files = [str(path.with_name(path.name[1:].removesuffix(_SUFFIX))) for path in fitting]
        raise InputError(
            f"These results may answer any of {name_some(files)}. Say which, as in requests={files[0]!r}.",
            suggestions=[{"requests": file} for file in files],
        )
    own = {field: getattr(header.setup, field) for field in ("data", "seed", "step")}
    setup = written.setup.replace(
        name=name or written.setup.name,
        served_model=served_model,
        **{field: value for field, value in own.items() if value is not None},
    )
    return header.replace(setup=setup, caveats=header.caveats | written.caveats, model_call=written.model_call)


def _fits(written: Setup, scored: Setup, served_model: str | None, requests: AnyPath | None) -> bool:
    """A provider adds a date to the name that it was asked for."""
    same_model = requests is not None or served_model is None or served_model.startswith(written.model_name)
    return same_model and (written.data, written.condition) == (scored.data, scored.condition)


def _record_of(requests: Path) -> Path:
    return requests.with_name(f".{requests.name}{_SUFFIX}")
