"""Fetching one split of a data set from the Hugging Face hub, into the hub's own cache."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from vqakit.data.layouts.parquet import images_config
from vqakit.errors import InputError, name_some
from vqakit.io.atomic import replacing
from vqakit.io.cells import plain_name
from vqakit.io.splits import ALL, SHARD_NUMBER, choose_split, split_of_file, standard_split
from vqakit.published.catalogue import from_hub, repository_names

HUB_PREFIX = "hf://datasets/"
_OTHER_TABLES = (".json", ".jsonl", ".csv", ".tsv")


class FetchError(InputError):
    """The files could not be had, so nothing is known of what they hold."""


class Listing(msgspec.Struct):
    """One revision of a repository. `subsets` is its card's `configs`, which say which files make each split."""

    repository: str
    revision: str
    files: list[str]
    subsets: list[dict[str, Any]] = []
    sizes: dict[str, int] = {}


@dataclass(frozen=True)
class Download:
    """`address` names the revision, so that it gives the same files again."""

    paths: list[Path]
    split: str | None
    address: str


def hub_client() -> Any:
    try:
        import huggingface_hub as hub
        import huggingface_hub.constants
        import huggingface_hub.errors
        import huggingface_hub.utils
    except ImportError:
        raise FetchError(
            'Data on the hub needs the hub extra. In the vqakit folder, run: pip install ".[hub]"'
        ) from None
    return hub


def listing_at(address: str) -> Listing:
    """For an address that `download` has pinned, and whose listing it has kept."""
    repository, _, revision = "/".join(address.removeprefix(HUB_PREFIX).split("/")[:2]).partition("@")
    hub = hub_client()
    return _cached_listing(hub, repository, revision) or _listing(hub, repository, revision, address)[0]


def download(address: str, split: str | None) -> Download:
    """Take `hf://datasets/OWNER/NAME`, which `@revision` and then a subset, a folder or a file may follow."""
    hub = hub_client()
    parts = address.removeprefix(HUB_PREFIX).strip("/").split("/")
    repository, _, revision = "/".join(parts[:2]).partition("@")
    listing, online = _listing(hub, repository, revision or None, address)
    benchmark = from_hub(f"/datasets--{repository.replace('/', '--')}/", "")
    split, wanted = _files_of(listing, parts[2:], split, address, published=benchmark is not None)
    pictures = images_config(wanted[0].parent.name)
    beside = [path for path in map(PurePosixPath, listing.files) if path.parent.name == pictures]
    beside = [path for path in beside if path.suffix == ".parquet" and split_of_file(path) == split]
    if benchmark and benchmark.hub and benchmark.hub.images in listing.files:
        beside.append(PurePosixPath(benchmark.hub.images))
    how: dict[str, Any] = {"repo_type": "dataset", "revision": listing.revision, "local_files_only": not online}
    try:
        paths = [Path(hub.hf_hub_download(listing.repository, str(path), **how)) for path in (*beside, *wanted)]
    except Exception as error:  # the client's transport errors share no base class with its own
        raise cannot_fetch(address, error) from error
    pinned = "/".join([f"{HUB_PREFIX}{listing.repository}@{listing.revision}", *parts[2:]])
    return Download(paths[len(beside) :], split, pinned)


def _listing(hub: Any, repository: str, revision: str | None, address: str) -> tuple[Listing, bool]:
    """From the hub, or without it from the cache; and whether the hub answered. A cached name comes first."""
    names = sorted(repository_names(repository), key=lambda name: not _cache_of(hub, name).is_dir())
    errors = []
    for name in names:
        try:
            info = hub.dataset_info(name, revision=revision, timeout=30, files_metadata=True)
        except Exception as error:
            errors.append(error)
            continue
        files = sorted(sibling.rfilename for sibling in info.siblings or [])
        subsets = (info.card_data.get("configs") if info.card_data else None) or []
        listing = Listing(name, info.sha, files, [subset for subset in subsets if isinstance(subset, dict)])
        listing.sizes = {sibling.rfilename: sibling.size for sibling in info.siblings or [] if sibling.size}
        for key in (revision or "main", info.sha):
            with suppress(OSError, InputError), replacing(_kept_listing(hub, name, key)) as temporary:
                temporary.write_bytes(msgspec.json.encode(listing))
        return listing, True
    for name in names:
        if cached := _cached_listing(hub, name, revision or "main"):
            return cached, False
    raise cannot_fetch(address, errors[0]) from errors[0]


def _cache_of(hub: Any, repository: str) -> Path:
    return Path(hub.constants.HF_HUB_CACHE, "datasets--" + repository.replace("/", "--"))


def _kept_listing(hub: Any, repository: str, revision: str) -> Path:
    """The cache does not know what it lacks, so without this half a download could pass for a split."""
    folder = Path(hub.constants.HF_ASSETS_CACHE, "vqakit", repository.replace("/", "--"))
    return folder / (re.sub(r"[^\w.-]", "-", revision) + ".json")


def _cached_listing(hub: Any, repository: str, revision: str) -> Listing | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_kept_listing(hub, repository, revision).read_bytes(), type=Listing)
    # Another program has downloaded it.
    with suppress(OSError):
        revision = (_cache_of(hub, repository) / "refs" / revision).read_text().strip()
    if not revision.isalnum() or not (snapshot := _cache_of(hub, repository) / "snapshots" / revision).is_dir():
        return None
    files = sorted(path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file())
    return Listing(repository, revision, files)


def cannot_fetch(address: str, error: Exception) -> FetchError:
    hub = hub_client()
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, hub.errors.GatedRepoError) or status == 403:
        why = "it is gated. Accept its terms on its page on the hub, and log in with `hf auth login`"
    elif isinstance(error, hub.errors.RevisionNotFoundError):
        why = "it has no such revision"
    elif status in (401, 404):
        why = "it is not on the hub. It may have been moved, removed or made private; vk.load opens a copy of its files"
    else:
        why = f"it is not wholly in the cache, and the hub cannot be reached ({name_some([error])})"
    return FetchError(f"Cannot fetch {address}: {why}.")


def _files_of(
    listing: Listing, parts: list[str], split: str | None, address: str, *, published: bool
) -> tuple[str | None, list[PurePosixPath]]:
    paths = list(map(PurePosixPath, listing.files))
    tables = [path for path in paths if path.suffix == ".parquet"]
    tables = tables or [path for path in paths if path.suffix in _OTHER_TABLES and path.stem != "dataset_infos"]
    declared = _declared_splits(listing.subsets, "/".join(parts), tables)
    splits = declared or [(path, split_of_file(path) or ALL) for path in tables if _is_below(path, parts)]
    if not splits:
        found = f"no subset or folder {'/'.join(parts)!r}" if tables else "no Parquet files or other tables"
        raise InputError(f"{address} has {found}. Loader scripts are never run.")
    names = {name for _, name in splits}
    # Without a card, a benchmark's only file, or one that is named after a split of its own, is that split.
    if published and split and split not in names and ALL in names:
        fitting = [path for path, _ in splits if plain_name(split) in plain_name(path.stem) or len(splits) == 1]
        splits = [(path, split) for path in fitting] or splits
    split = choose_split(address, split, [name for _, name in splits])
    wanted = list(dict.fromkeys(path for path, name in splits if name == split))
    if not declared and not parts:
        wanted = [path for path in wanted if path.parent.name == "data"] or wanted
    if len(folders := sorted({path.parent for path in wanted})) > 1 and not declared and "*" not in address:
        raise InputError(
            f"{address} has several subsets. Add one to the address: {name_some(folders, 20)}; or * for all"
        )
    for path in wanted if parts[-1:] != [wanted[0].name] else ():
        total = SHARD_NUMBER.search(path.name)
        if total and int(total[1]) > sum(other.parent == path.parent for other in wanted):
            raise FetchError(f"Cannot fetch {address}: only some of the shards like {path.name} are there.")
    return None if split == ALL else split, wanted


def _declared_splits(
    subsets: list[dict[str, Any]], wanted: str, tables: list[PurePosixPath]
) -> list[tuple[PurePosixPath, str]]:
    """The files of a subset that the card declares, each with its split."""
    name = wanted or ("default" if len(subsets) > 1 else "*")
    chosen = [subset for subset in subsets if fnmatchcase(str(subset.get("config_name")), name)]
    # Files that are given without a split are `train`.
    given = [entry for subset in chosen for entry in _listed(subset.get("data_files")) if entry]
    entries = [entry if isinstance(entry, dict) else {"split": "train", "path": entry} for entry in given]
    return [
        (path, standard_split(str(entry.get("split"))))
        for entry in entries
        for pattern in _listed(entry.get("path"))
        for path in tables
        if fnmatchcase(str(path), str(pattern))
    ]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_below(path: PurePosixPath, parts: list[str]) -> bool:
    return len(path.parts) >= len(parts) and all(map(fnmatchcase, path.parts, parts))
