"""What the commands' flags share. Nothing heavy is imported with a command's file, so that `--help` is instant."""

import json
import shlex
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from vqakit.errors import InputError

LOAD_FLAGS = {
    "split": "such as train, val or test",
    "images": "a folder or zip of images",
    "features": "an h5 file of image features; may be repeated",
    "annotations": "official annotations, joined to the questions by id",
    "pairs": "the complementary pairs file",
    "benchmark": "which published benchmark it is, where that is not recognised",
    "columns": "which column has which role, such as question=query; may be repeated",
    "videos": "a folder of videos, or of folders of frames",
    "frames": "how many frames a model sees of each video; 32 by default",
    "fps": "frames a second, up to --frames",
    "subtitles": "a folder with an SRT file for each video",
    "documents": "a folder of PDF files",
    "dpi": "how finely their pages are drawn; 144 by default",
    "pages": "how many of their first pages a model sees",
    "files": "which files of a folder or zip are meant, such as 'val-*.json'",
    "box_format": "xyxy, xywh or cxcywh, perhaps with a range as in 'xyxy 0-1000'",
}
_NUMBER_FLAGS = {"frames": int, "fps": float, "dpi": float, "pages": int}
_METAVARS = {"split": "NAME", "benchmark": "NAME", "columns": "ROLE=COLUMN", "box_format": "FORM", "files": "PATTERN"}
PROTOCOL = "such as evalai, exact or choice, or your own as package.module:function; by default the data's"
DEVICE = "such as cpu, cuda:1 or mps; by default the best that there is"
EXPORT = "write the benchmark's submission (.json) or a table (.csv, .xlsx, .parquet)"
_DATA = "a data set's folder or main file, or 'sample'"


class _Once(Action):
    """argparse would keep the last of a repeated flag, and say nothing."""

    def __call__(self, parser: ArgumentParser, options: Namespace, values: Any, flag: str | None = None) -> None:
        seen = vars(options).setdefault("flags_seen", set())
        if self.dest in seen and self.nargs != "+":
            parser.error(f"{flag} takes one value, and was given twice")
        setattr(options, self.dest, getattr(options, self.dest) + values if self.dest in seen else values)
        seen.add(self.dest)


def command(commands: Any, action: Callable[[Namespace], Any], purpose: str, *, data: bool = False) -> Any:
    """Add the command that is named like its function. Give its `add_argument`, and its parser."""
    sub = commands.add_parser(
        action.__name__.replace("_", "-"),
        help=purpose,
        description=purpose[0].upper() + purpose[1:] + ".",
        allow_abbrev=False,
    )
    sub.register("action", None, _Once)
    sub.register("action", "store", _Once)
    sub.set_defaults(action=action)
    if data:
        sub.add_argument("data", metavar="DATA", help=_DATA)
        add_load_flags(sub, "how to open DATA")
    if action.__name__ != "lab":
        sub.add_argument("--json", action="store_true", help="print one JSON object, with scores from 0 to 1")
    return sub.add_argument, sub


def overwrite(add: Any) -> None:
    add("--overwrite", action="store_true", help="replace an earlier result of the same name")


def scored(add: Any) -> None:
    add("--protocol", help=PROTOCOL)
    add("--by", action="append", metavar="COLUMN", help="also print a row for each value; may be repeated")


def named_and_read(add: Any) -> None:
    add("--name", help="the model's name in tables and plots")
    add("--seed", type=int, metavar="N", help="which seed of the model this run is; it also seeds a model that samples")
    add("--step", type=int, metavar="N", help="which training step of the model this run is")
    add("--extract", metavar="MODULE:FUNCTION", help="your own function from one reply to its answer")


def add_load_flags(parser: ArgumentParser, title: str, prefix: str = "") -> Any:
    group = parser.add_argument_group(title)
    for name, purpose in LOAD_FLAGS.items():
        action = "append" if name in ("features", "columns") else "store"
        group.add_argument(
            f"--{prefix}{name.replace('_', '-')}",
            action=action,
            type=_NUMBER_FLAGS.get(name, str),
            metavar="N" if name in _NUMBER_FLAGS else _METAVARS.get(name, "PATH"),
            help=None if prefix else purpose,
        )
    return group


def given(options: Namespace, names: str) -> dict[str, Any]:
    """The flags that were given, so that the API's own defaults apply to the rest."""
    found = {name: value for name in names.split() if (value := getattr(options, name)) is not None}
    for name in found.keys() & {"protocol", "extract", "prepare"}:
        if name != "protocol" or ":" in found[name]:
            from vqakit.models.loading import import_callable

            found[name] = import_callable(found[name])
    return found


def assignments(texts: list[str] | None, flag: str) -> dict[str, Any]:
    """Flags like `name=value`, or a whole JSON object. A value is JSON where it can be, and otherwise text."""
    found: dict[str, Any] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if text.startswith("{"):
            with suppress(ValueError):
                found |= json.loads(text)
                continue
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, got {name!r}")
        try:
            found[name] = json.loads(value)
        except ValueError:
            found[name] = value
    return found


def as_flags(keywords: dict[str, Any], columns_flag: str) -> str:
    """One of an error's suggestions, as it is typed after a command."""
    words = []
    for name, value in keywords.items():
        if name == "columns":
            words += [columns_flag, json.dumps(value, ensure_ascii=False)]
        elif name == "files":
            words += [columns_flag.replace("columns", "files"), value]
        else:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)
