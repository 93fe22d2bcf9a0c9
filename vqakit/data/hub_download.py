"""Fetching one split's Parquet shards from the Hugging Face hub, into its own cache."""

from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from vqakit.data.layouts.parquet import images_config
from vqakit.errors import InputError, name_some
from vqakit.io.splits import ALL, choose_split, split_of_file

HUB_PREFIX = "hf://datasets/"


def download_shards(address: str, split: str | None) -> list[Path]:
    """Take `hf://datasets/OWNER/NAME`, with an optional `@revision` and an optional folder after it."""
    try:
        import huggingface_hub as hub
    except ImportError:
        raise InputError(f'{address} needs the hub extra. In the vqakit folder, run: pip install ".[hub]"') from None
    parts = address.removeprefix(HUB_PREFIX).strip("/").split("/")
    name, _, revision = "/".join(parts[:2]).partition("@")
    try:
        info = hub.dataset_info(name, revision=revision or None)
        paths = [PurePosixPath(sibling.rfilename) for sibling in info.siblings or []]
        shards = {
            path: split_of_file(path) or ALL
            for path in sorted(paths)
            if path.suffix == ".parquet" and _is_below(path, parts[2:])
        }
        if not shards:
            raise InputError(f"{address} has no Parquet files. Loader scripts are never run.")
        split = choose_split(address, split, shards.values())
        wanted = [shard for shard, its_split in shards.items() if its_split == split]
        if len(folders := sorted({shard.parent for shard in wanted})) > 1 and "*" not in address:
            raise InputError(
                f"{address} has several subsets. Add one to the address: {name_some(folders, 20)}; or * for all"
            )
        pictures = [path for path in paths if path.parent.name == images_config(folders[0].name)]
        for path in pictures:
            if path.suffix == ".parquet" and split_of_file(path) == split:
                hub.hf_hub_download(name, str(path), repo_type="dataset", revision=info.sha)
        return [Path(hub.hf_hub_download(name, str(shard), repo_type="dataset", revision=info.sha)) for shard in wanted]
    except InputError:
        raise
    except Exception as error:  # the client's transport errors share no base class with its own
        raise InputError(f"Cannot fetch {address}: {error}") from error


def _is_below(path: PurePosixPath, parts: list[str]) -> bool:
    return len(path.parts) >= len(parts) and all(map(fnmatchcase, path.parts, parts))
