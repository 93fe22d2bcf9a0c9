"""The names of splits, and which one a file holds."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from vqakit.errors import InputError

ALL = "all"
_SPLIT = r"(trainval|train(?:ing)?|val(?:id(?:ation|ate)?)?|test[-_]?dev|test(?:ing)?|dev)(?:[-_ ]?(?:set|split|data))?"
_IN_NAME = re.compile(rf"(?<![a-z]){_SPLIT}(?![a-z])")
_WHOLE_NAME = re.compile(rf"{_SPLIT}\d*")
SHARD_NUMBER = re.compile(r"-\d+-of-(\d+).*")
SHARD_MARK = re.compile(
    rf"{SHARD_NUMBER.pattern}|\d{{3,}}|(?:[-_]|^|part|shard|chunk|rank|gpu|worker)\d+(?![a-zA-Z0-9])"
)


class SplitError(InputError):
    """The split is missing or not given. `splits` lists those that are there."""

    def __init__(self, message: str, splits: Iterable[str] = ()) -> None:
        self.splits = list(splits)
        super().__init__(message, suggestions=[{"split": name} for name in self.splits])


def standard_split(name: str) -> str:
    """`Valid`, `validation` and `val2014` all give `val`. Other names are kept."""
    return named_split(name) or name.strip().lower()


def named_split(name: str) -> str | None:
    """The split that this whole name stands for, if any."""
    match = _WHOLE_NAME.fullmatch(name.strip().lower())
    return _standard(match[1]) if match else None


def split_in(name: str) -> str | None:
    """The last split mentioned in a file name or header."""
    mentions = _IN_NAME.findall(name.lower())
    return _standard(mentions[-1]) if mentions else None


def split_of_file(path: PurePath) -> str | None:
    """From the file's name, else its folder's. The hub names shards after their split, whatever that is called."""
    shard = SHARD_NUMBER.search(path.name)
    if path.suffix == ".arrow" and Path(path.parent.parent, "dataset_dict.json").exists():
        return standard_split(path.parent.name)
    own = path.name[: shard.start()].lower() if shard and path.suffix != ".arrow" else None
    return split_in(path.name) or named_split(path.parent.name) or own


def choose_split(where: object, wanted: str | None, splits: Iterable[str]) -> str:
    splits = sorted(set(splits), key=lambda name: (name == ALL, not name.startswith("train"), name != "val", name))
    if wanted is None and splits and len(set(splits) - {ALL}) <= 1:
        return splits[0]
    if wanted is not None and wanted in splits:
        return wanted
    if wanted == "val" and "dev" in splits:
        return "dev"
    problem = "has several splits" if wanted is None else f"has no split {wanted!r}"
    advice = f"Pass split= (--split) with one of: {', '.join(splits)}" if splits else "It names none; leave split out"
    raise SplitError(f"{where} {problem}. {advice}.", splits)


def _standard(mention: str) -> str:
    if mention.startswith("test") and mention.endswith("dev"):
        return "test-dev"
    return "val" if mention.startswith("val") else mention.removesuffix("ing")
