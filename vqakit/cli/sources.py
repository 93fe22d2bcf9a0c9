"""Opening the data sets that the flags name."""

import json
from argparse import Namespace
from typing import Any

from vqakit.cli.parser import LOAD_FLAGS
from vqakit.data.dataset import Dataset
from vqakit.data.load import load, load_sample
from vqakit.data.splits import ALL, SplitError, standard_split
from vqakit.errors import InputError
from vqakit.shipped import shipped_folder


def open_evaluation_split(options: Namespace) -> Dataset:
    return _open_preferring(options.data, _flags(options), ("val", "test"))


def open_all_splits(options: Namespace) -> list[Dataset]:
    flags = _flags(options)
    if options.data == "sample" and "split" not in flags:
        return [_open("sample", flags)]
    try:
        return [_open(options.data, flags)]
    except SplitError as error:
        if "split" in flags or not error.splits:
            raise
        splits = [_open(options.data, flags | {"split": name}) for name in error.splits if name != ALL]
    # On h5/json files val is usually another name for test.
    return [
        data
        for place, data in enumerate(splits)
        if not any(data.rows.equals(later.rows) for later in splits[place + 1 :])
    ]


def open_train_and_val(options: Namespace) -> tuple[Dataset, Dataset]:
    flags = _flags(options)
    train = _open_preferring(options.data, flags, ("train",))
    flags.pop("split", None)
    val = _open_preferring(options.val or options.data, flags | _flags(options, "val_"), ("val", "test"))
    if options.val is None and val.split == train.split and options.val_split is None:
        raise InputError(f"{options.data} has only one split. Give the validation data with --val.")
    return train, val


def _flags(options: Namespace, prefix: str = "") -> dict[str, Any]:
    flags = {name: value for name in LOAD_FLAGS if (value := getattr(options, prefix + name)) is not None}
    return flags | ({"columns": assignments(flags["columns"], "--columns")} if "columns" in flags else {})


def assignments(texts: list[str] | None, flag: str) -> dict[str, Any]:
    """Flags like `name=value`. A value is JSON where it can be, and otherwise text."""
    found = {}
    for name, equals, value in (text.partition("=") for text in texts or ()):
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, got {name!r}")
        try:
            found[name] = json.loads(value)
        except ValueError:
            found[name] = value
    return found


def _open_preferring(source: str, flags: dict[str, Any], preferred: tuple[str, ...]) -> Dataset:
    if source == "sample":
        return _open(source, {"split": preferred[0]} | flags)
    try:
        return _open(source, flags)
    except SplitError as error:
        if "split" in flags or not (fitting := [name for name in preferred if name in error.splits]):
            raise
        return _open(source, flags | {"split": fitting[0]})


def _open(source: str, flags: dict[str, Any]) -> Dataset:
    if source != "sample":
        return load(source, **flags)
    split = standard_split(flags.get("split", "val"))
    if not flags.keys() - {"split"}:
        return load_sample(split)
    folder = shipped_folder("data_samples")
    flags = {"annotations": folder / "official"} | flags | {"split": split}
    return load(folder, **flags)
