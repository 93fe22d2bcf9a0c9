"""The commands that open, score and convert data sets."""

from __future__ import annotations

import pkgutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import vqakit as vk
from vqakit.cli.flags import (
    EXPORT,
    LOAD_FLAGS,
    add_load_flags,
    assignments,
    command,
    given,
    named_and_read,
    overwrite,
    scored,
)
from vqakit.cli.output import Result, check_export, with_files
from vqakit.errors import InputError


def add_commands(commands: Any) -> None:
    command(commands, info, "say how a file of questions or of predictions is read", data=True)

    command(commands, benchmarks, "list the published benchmarks, whose names can stand for DATA")

    add, _ = command(commands, score, "score predictions that already exist", data=True)
    add(
        "predictions",
        nargs="*",
        metavar="PREDICTIONS",
        help="a file, or the shards of one model's answers. Without it, DATA holds both predictions and references",
    )
    named_and_read(add)
    scored(add)
    add("--missing", choices=["error", "wrong", "skip"], default="error", help="for questions without a prediction")
    add("--extra", choices=["error", "ignore"], default="error", help="for predictions of unknown questions")
    add("--repeated", choices=["error", "first", "last"], default="error", help="for different answers under one id")
    add("--column", help="the column that holds the predictions")
    add("--coordinates", metavar="SCALE", help="of the replies' boxes or points: pixels, 0-1, 0-100 or 0-1000")
    add("--requests", metavar="FILE", help="the batch that PREDICTIONS answers, if it is not beside them")
    add("--prediction-columns", action="append", metavar="ROLE=COLUMN", help="as --columns, for PREDICTIONS")
    add("--prediction-files", metavar="PATTERN", help="as --files, for PREDICTIONS")
    add("--out", metavar="DIR", help="store the run")
    add("--export", metavar="FILE", help=EXPORT)
    overwrite(add)

    add, sub = command(commands, convert, "write a data set's train and val splits as h5/json files", data=True)
    add("--out", required=True, metavar="DIR")
    add("--max-answers", type=int, metavar="N")
    add("--seq-length", type=int, metavar="N")
    overwrite(add)
    add_val_flags(sub)


def add_val_flags(parser: ArgumentParser) -> None:
    group = add_load_flags(parser, "the validation data, where it is not the val or test split of DATA", "val-")
    group.add_argument("--val", metavar="DATA")


def info(options: Namespace) -> Result:
    """One file is looked at as `vk.preview` does. `--json` counts all the questions of a data set, however large."""
    from msgspec import to_builtins

    from vqakit.io.splits import SplitError
    from vqakit.runs.glance import glance

    seen = glance(options.data, **load_flags(options)) if Path(options.data).is_file() else None
    if seen and seen.refusal:
        if not isinstance(seen.refusal, SplitError) or options.split:
            raise seen.refusal
        seen = None
    about_the_file = {"call": seen.call, "score": seen.score, "schema": to_builtins(seen.schema)} if seen else {}
    if seen and (seen.data is None or not (seen.whole or options.json)):
        return Result(repr(seen), about_the_file)
    splits = [seen.data] if seen and seen.data and seen.whole else open_all_splits(options)
    facts = [
        {"split": data.split, "layout": data.layout, "questions": len(data), "images": data.rows["image_id"].nunique()}
        | {"vocab_size": data.vocab_size, "columns": list(data.rows.columns), "summary": data.facts()}
        | {"schema": to_builtins(data.schema)}
        for data in splits
    ]
    text = "\n\n".join(map(repr, [*splits, *([seen] if seen else (data.schema for data in splits[:1]))]))
    return Result(text, about_the_file | (facts[0] if len(facts) == 1 else {}) | {"splits": facts})


def benchmarks(options: Namespace) -> Result:
    table = vk.benchmarks()
    listed = table.drop(columns=["title", "max_tokens"]).fillna("").reset_index()
    widths = [max(len(name), listed[name].str.len().max()) for name in listed]
    lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in [listed.columns, *listed.to_numpy()])
    records = table.astype(object).where(table.notna(), None).reset_index().to_dict("records")
    return Result("\n".join(lines), {"benchmarks": records})


def score(options: Namespace) -> Result:
    check_export(options.export, options.overwrite)
    how = given(options, "protocol extract name seed step column coordinates requests out overwrite")
    how |= given(options, "missing extra repeated")
    if options.predictions:
        columns = assignments(options.prediction_columns, "--prediction-columns")
        data = open_evaluation_split(options)
        options.columns_flag = "--prediction-columns"  # a refusal from here on is about the predictions
        run = vk.score(options.predictions, data, columns=columns, files=options.prediction_files, **how)
    else:
        columns = assignments([*(options.columns or ()), *(options.prediction_columns or ())], "--columns")
        if unused := given(
            options, "images features annotations pairs videos frames fps subtitles documents dpi pages"
        ):
            raise InputError(f"--{next(iter(unused))} says how to open a data set; give DATA and then PREDICTIONS")
        benchmark = _benchmark(options.benchmark)
        how |= given(options, "split box_format") | {"files": options.files or options.prediction_files}
        run = vk.score(options.data, benchmark=benchmark, columns=columns, **how)
    return with_files(run, options)


def convert(options: Namespace) -> Result:
    folder = vk.write_h5json(
        *open_train_and_val(options), options.out, **given(options, "max_answers seq_length overwrite")
    )
    return Result("", {}).add_file("folder", folder)


def open_evaluation_split(options: Namespace) -> vk.Dataset:
    from vqakit.data.by_name import open_for_evaluation

    return open_for_evaluation(options.data, load_flags(options))


def open_all_splits(options: Namespace) -> list[vk.Dataset]:
    from vqakit.data.by_name import open_named
    from vqakit.io.splits import ALL, SplitError

    flags = load_flags(options)
    if options.data == "sample" and "split" not in flags:
        return [open_named("sample", flags)]
    try:
        return [open_named(options.data, flags)]
    except SplitError as error:
        if "split" in flags or not error.splits:
            raise
        splits = [open_named(options.data, flags | {"split": name}) for name in error.splits if name != ALL]
    # On h5/json files val is usually another name for test.
    return [
        data
        for place, data in enumerate(splits)
        if not any(data.rows.equals(later.rows) for later in splits[place + 1 :])
    ]


def open_train_and_val(options: Namespace) -> tuple[vk.Dataset, vk.Dataset]:
    from vqakit.data.by_name import open_preferring

    flags = load_flags(options)
    train = open_preferring(options.data, flags, ("train",))
    flags.pop("split", None)
    val = open_preferring(options.val or options.data, flags | load_flags(options, "val_"), ("val", "test"))
    if options.val is None and val.split == train.split and options.val_split is None:
        raise InputError(f"{options.data} has only one split. Give the validation data with --val.")
    return train, val


def load_flags(options: Namespace, prefix: str = "") -> dict[str, Any]:
    flags = {name: value for name in LOAD_FLAGS if (value := getattr(options, prefix + name)) is not None}
    if "columns" in flags:
        flags["columns"] = assignments(flags["columns"], "--columns")
    if "benchmark" in flags:
        flags["benchmark"] = _benchmark(flags["benchmark"])
    return flags


def _benchmark(flag: str | None) -> Any:
    """A published benchmark's name, `none`, or your own as `package.module:name`."""
    if flag is None or ":" not in flag:
        return False if flag == "none" else flag
    # A console script, unlike `python -m`, does not look in the working folder.
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(flag.replace(".py:", ":"))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {flag}: {error}") from error
    if not isinstance(found, vk.Benchmark):
        raise InputError(f"{flag} is a {type(found).__name__}; wanted a vk.Benchmark")
    return found
