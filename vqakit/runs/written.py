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
    # Results do not say under which condition they were asked, so every batch about this data may be theirs.
    possible = {
        path: each for path, each in records.items() if _may_fit(each.setup, header.setup, served_model, requests)
    }
    if not possible and requests is None:
        return header
    files = {path: str(path.with_name(path.name[1:].removesuffix(_SUFFIX))) for path in records}
    fitting = [path for path, each in possible.items() if each.setup.condition == header.setup.condition]
    if not fitting:
        conditions = name_some({each.setup.condition or "none" for each in possible.values()})
        reason = f"under another condition ({conditions})" if possible else "for other data"
        raise InputError(
            f"{name_some(files[path] for path in possible or records)} was written {reason}. Score the results "
            "against the data set that vk.write_requests was given."
        )
    written = possible[fitting[0]]
    if any(other.setup != written.setup for other in possible.values()):
        raise InputError(
            f"These results may answer any of {name_some(map(files.get, possible))}. Say which, as in "
            f"requests={files[fitting[0]]!r}.",
            suggestions=[{"requests": files[path]} for path in fitting],
        )
    own = {field: getattr(header.setup, field) for field in ("data", "seed", "step")}
    setup = written.setup.replace(
        name=name or written.setup.name,
        served_model=served_model,
        **{field: value for field, value in own.items() if value is not None},
    )
    return header.replace(setup=setup, caveats=header.caveats | written.caveats, model_call=written.model_call)


def _may_fit(written: Setup, scored: Setup, served_model: str | None, requests: AnyPath | None) -> bool:
    """A provider adds a date to the name that it was asked for."""
    same_model = requests is not None or served_model is None or served_model.startswith(written.model_name)
    return same_model and written.data == scored.data


def _record_of(requests: Path) -> Path:
    return requests.with_name(f".{requests.name}{_SUFFIX}")
