"""The commands for experiments: `sweep`, from flags or from a TOML file, `occlusion` and `overlap`."""

from __future__ import annotations

import pkgutil
import re
import sys
import tomllib
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import vqakit as vk
from vqakit.cli.data import add_val_flags, load_flags, open_evaluation_split, open_train_and_val
from vqakit.cli.flags import DEVICE, PROTOCOL, add_load_flags, command, given, overwrite
from vqakit.cli.models import add_model_flags, load_flagged_model, servers
from vqakit.cli.output import Result, is_first_rank, noting_interrupts, protect_stored_answers
from vqakit.cli.tables import add_table_flags, table_options
from vqakit.errors import InputError, counted, require_choice
from vqakit.io.atomic import refuse_existing, replacing

CONDITION = "such as 'blur(2)', no_image, 'greyscale + jpeg(10)', or your own as package.module:name"
_OPTIONS = "out baseline by precision batch_size batches workers read_ahead protocol coordinates device shard"
_OF_THE_TABLE = ("metric", "average", "quoted", "show", "prices")
_IN_FILE = ("models", "data", "conditions", "seeds", "sample", "keep", "inputs", *_OF_THE_TABLE, *_OPTIONS.split())
_SOME_FAILED = 1


def add_commands(commands: Any) -> None:
    add, sub = command(commands, sweep, "run models by data sets by conditions by seeds, and print the table")
    add("file", nargs="?", metavar="FILE", help="a TOML file with models, data, conditions and the options below")
    add("--model", action="append", metavar="[NAME=]SPEC", help="may be repeated")
    add("--data", action="append", metavar="[NAME=]DATA", help="a benchmark's name, a path or sample; may be repeated")
    add("--condition", action="append", metavar="[NAME=]CONDITION", help=f"{CONDITION}; may be repeated")
    add("--seed", action="append", type=int, metavar="N", help="may be repeated")
    add("--out", metavar="DIR", help="default: runs. Run the same command again to resume")
    add("--baseline", metavar="NAME", help="measure changes against this model, and not against the plain data")
    add("--by", action="append", metavar="COLUMN", help="also give a column for each value; may be repeated")
    add_table_flags(add)
    add("--protocol", help=PROTOCOL)
    add("--precision", type=float, help="take random images until the 95%% intervals are this narrow, such as 0.02")
    add("--sample", type=int, metavar="N", help="use about this many questions of each data set")
    for name in ("--batch-size", "--batches", "--workers"):
        add(name, type=int, metavar="N")
    add_job_flags(add)
    add("--device", help=DEVICE)
    add("--base-url", action="append", metavar="URL", help="for the served models among --model; may be repeated")
    add("--report", metavar="FILE", help="also write the HTML report")
    add("--resume", action="store_true", help="keep the stored answers although a model or the data seems changed")
    add("--overwrite", action="store_true", help="discard the stored answers of every cell, and replace the report")
    add_load_flags(sub, "how to open each --data")

    add, sub = command(commands, occlusion, "hide each part of one image, to see where a model looks", data=True)
    add("question_id", metavar="QUESTION_ID")
    add_model_flags(sub, "for chat models, with {question} where the question goes")
    add("--grid", type=int, metavar="N", help="parts along each side; default: 6")
    add("--inputs", nargs="+", metavar="FIELD", help="call the model with these Batch fields")
    add("--out", metavar="FILE", help="draw the map as a PNG")
    overwrite(add)

    add, sub = command(commands, overlap, "count the test questions whose image is in train", data=True)
    add_val_flags(sub)


def sweep(options: Namespace) -> Result | None:
    from vqakit.sweeping import opened

    how = _read(Path(options.file).expanduser()) if options.file else {}
    how |= given(options, _OPTIONS) | table_options(options) | ({"seeds": options.seed} if options.seed else {})
    if options.model:
        served = servers(options)
        how["models"] = _named(
            options.model, lambda spec: {"model": spec} | (served if spec.startswith("openai:") else {})
        )
    if options.data:
        flags = load_flags(options)
        how["data"] = _named(options.data, lambda source: {"source": source} | flags)
    if "models" not in how or "data" not in how:
        raise InputError("sweep needs --model and --data, or a TOML file with models and data")
    protect_stored_answers(options.report, options.overwrite)
    data, size = opened(how.pop("data")), options.sample or how.pop("sample", None)
    how.pop("sample", None)
    if size:
        data = {name: each.sample(size) for name, each in data.items()}
    how["conditions"] = _conditions(options.condition or how.get("conditions", []))
    with noting_interrupts() as interrupts:
        table = vk.sweep(how.pop("models"), data, resume=options.resume, overwrite=options.overwrite, **how)
    if not is_first_rank():
        return None
    rows = table.rows
    result = Result(repr(table), {"results": rows.to_dict("records"), "caption": table.caption()}, bool(interrupts))
    result.status = _SOME_FAILED if "error" in rows and rows["error"].notna().any() else 0
    if options.report and not interrupts:
        result.add_file("report", vk.write_report(table, options.report, overwrite=options.overwrite))
    return result


def occlusion(options: Namespace) -> Result:
    if options.out:
        refuse_existing(Path(options.out), options.overwrite)
    data, model = open_evaluation_split(options), load_flagged_model(options, **given(options, "prompt"))
    found = vk.occlusion(model, data, options.question_id, **given(options, "grid inputs"))
    values = {"answer": found.answer, "probability": found.probability, "values": found.values.tolist()}
    result = Result(f"{found!r}\n{found.values.round(2)}", values)
    if options.out and (picture := found._repr_png_()):
        with replacing(Path(options.out)) as temporary:
            temporary.write_bytes(picture)
        result.add_file("map", options.out)
    return result


def overlap(options: Namespace) -> Result:
    table = vk.analysis.overlap(*open_train_and_val(options))
    found = {name: table["question_id"][table[name]].tolist() for name in ("same_image", "same_question")}
    text = (
        f"Of {counted(len(table), 'question')}, {len(found['same_image']):,} have an image that is in train, and "
        f"{len(found['same_question']):,} are asked about it there too."
    )
    return Result(text, {"questions": len(table)} | found)


def add_job_flags(add: Any) -> None:
    """Those of `validate` and `sweep` alike."""
    add("--coordinates", metavar="SCALE", help="of the model's boxes or points: pixels, 0-1, 0-100 or 0-1000")
    add("--read-ahead", type=float, metavar="BYTES", help="of decoded images to hold at a time; default: 2e9")
    add("--shard", type=_shard, metavar="I/N", help="ask the Ith of N shares, counted from 0; see vqakit merge")


def _shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ArgumentTypeError(f"write it as 0/8, and not as {text!r}")
    return int(found[1]), int(found[2])


def _conditions(texts: str | list[str] | dict[str, str]) -> list[Any] | dict[str, Any]:
    """A dict if any has a name of its own."""
    if isinstance(texts, dict):
        return {name: conditions_in(text) for name, text in texts.items()}
    return _named([texts] if isinstance(texts, str) else list(map(str, texts)), conditions_in, default_name=str)


def conditions_in(text: Any) -> list[Any]:
    from vqakit.conditions import written_as

    if not re.fullmatch(r"[\w.]+:\w+", str(text)):
        return written_as(str(text))
    sys.path.append(str(Path.cwd()))
    try:
        return [pkgutil.resolve_name(text)]
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import the condition {text}: {error}") from error


def _named(texts: list[str], described: Any, default_name: Callable[[str], str] = lambda text: Path(text).name) -> Any:
    """A dict if any has a name of its own, and else a list, whose items are named after what they are."""
    names = [re.match(r"([\w .+-]+)=", text) for text in texts]
    if not any(names):
        return list(map(described, texts))
    keys = [name[1] if name else default_name(text) for name, text in zip(names, texts, strict=True)]
    if len(set(keys)) < len(keys):
        raise InputError(f"Two of {', '.join(texts)} have one name")
    return {
        key: described(text[name.end() :] if name else text) for key, name, text in zip(keys, names, texts, strict=True)
    }


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as TOML: {error}") from error
    for name in settings:
        require_choice(f"Each key of {path.name}", name, _IN_FILE)
    return settings
