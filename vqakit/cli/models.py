"""The flags that name a model, and the commands that train one or extract its features."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import vqakit as vk
from vqakit.cli.data import add_val_flags, open_all_splits, open_train_and_val
from vqakit.cli.flags import (
    DEVICE,
    assignments,
    command,
    given,
    overwrite,
)
from vqakit.cli.output import Result, save_plot
from vqakit.io.atomic import refuse_existing

_TRANSFORMERS_OPTIONS = {"model": "device_map=auto", "processor": "max_pixels=1003520", "generation": "temperature=0.7"}


def add_commands(commands: Any) -> None:
    add, sub = command(commands, train, "train a built-in model, and keep its best epoch", data=True)
    add("--model", default="film", help="film (the default), blind, san or lstm-cnn")
    add("--out", default="model.safetensors", metavar="FILE", help="default: %(default)s")
    for name in ("--epochs", "--seed", "--batch-size", "--width", "--max-answers"):
        add(name, type=int, metavar="N")
    add("--learning-rate", type=float)
    add("--device", help=DEVICE)
    add("--plot", metavar="FILE", help="draw the training and validation cost as a PNG")
    overwrite(add)
    add_val_flags(sub)

    add, _ = command(
        commands, extract, "write the image features of a data set, for all its splits or for one", data=True
    )
    add("--backbone", required=True, help="a hub name, PROTOTXT,CAFFEMODEL, package.module:name, or patches")
    add("--out", required=True, metavar="FILE", help="an h5 file; run the same command again to resume")
    add("--layer", help="a Caffe blob, a submodule, or a hub model's last, pooled or hidden.N")
    add("--size", type=int, metavar="PIXELS")
    add("--mean", type=float, nargs=3, metavar=("B", "G", "R"), help="for Caffe nets; by default ImageNet's")
    add("--batch-size", type=int, metavar="N")
    add("--workers", type=int, metavar="N", help="threads that read and resize images")
    add("--device", help=DEVICE)
    add("--dtype", help="in which a hub or Caffe backbone computes, such as bfloat16")
    overwrite(add)


def add_model_flags(parser: ArgumentParser, prompt: str | None) -> None:
    """`prompt` is the help of that flag. Without it there is no such flag."""
    add = parser.add_argument_group("the model").add_argument
    add(
        "--model",
        required=True,
        metavar="SPEC",
        help="sample, a checkpoint, package.module:name, a hub name or folder, an adapter, or openai:NAME",
    )
    if prompt:
        add("--prompt", help=prompt)
    add("--system", metavar="TEXT", help="a chat model's system message")
    add("--device", help=DEVICE)
    add("--dtype", help="such as bfloat16")
    add = parser.add_argument_group("a local chat model").add_argument
    add("--max-new-tokens", type=int, metavar="N", help="by default fitted to the task")
    add("--thinking", action="store_true", default=None, help="let it reason before it answers")
    add("--one-tile", action="store_true", default=None, help="do not split images: faster, and worse on small print")
    add("--choose", choices=["likelihood"], help="pick the option whose text is likeliest, and write nothing")
    add("--revision", help="a branch, tag or commit on the hub")
    for name, example in _TRANSFORMERS_OPTIONS.items():
        add(f"--{name}-option", action="append", metavar="NAME=VALUE", help=f"such as {example}; may be repeated")
    add = parser.add_argument_group("a served model, openai:NAME").add_argument
    add("--base-url", action="append", metavar="URL", help="such as http://localhost:8000/v1; repeat it for replicas")
    add("--api-key", metavar="KEY", help="by default OPENAI_API_KEY, for the host that it is meant for")
    add("--concurrency", type=int, metavar="N", help="requests at a time; default: 16")
    add("--timeout", type=float, metavar="SECONDS")
    add("--max-retries", type=int, metavar="N")
    add("--no-image-check", dest="check_images", action="store_false", default=None, help="trust that it sees images")
    add("--request-option", action="append", metavar="NAME=VALUE", help="such as max_tokens=512; may be repeated")


def servers(options: Namespace) -> dict[str, str | list[str]]:
    urls = options.base_url
    return {"base_url": urls[0] if len(urls) == 1 else urls} if urls else {}


def load_flagged_model(options: Namespace, **more: Any) -> Any:
    how = given(options, "system device dtype max_new_tokens thinking one_tile choose revision")
    how |= given(options, "api_key concurrency timeout max_retries check_images") | servers(options)
    for name in _TRANSFORMERS_OPTIONS:
        how[f"{name}_options"] = assignments(getattr(options, f"{name}_option"), f"--{name}-option") or None
    return vk.load_model(options.model, **how, **more, **assignments(options.request_option, "--request-option"))


def train(options: Namespace) -> Result:
    if options.plot:
        refuse_existing(Path(options.plot), options.overwrite)
    settings = given(options, "epochs seed batch_size width max_answers learning_rate device out overwrite")
    fit = vk.train(options.model, *open_train_and_val(options), **settings)
    result = Result(repr(fit), Result.of_run(fit.run, None).values | {"best_epoch": fit.best_epoch})
    result.add_table("history", fit.history.set_index("epoch")).add_file("checkpoint", fit.checkpoint)
    return result.add_file("plot", save_plot(vk.plots.training, fit, Path(options.plot))) if options.plot else result


def extract(options: Namespace) -> Result:
    splits = open_all_splits(options)
    pictured = [data for data in splits if data.image_store is not None] or splits
    path = vk.extract(
        options.backbone,
        pictured,
        options.out,
        **given(options, "layer size mean batch_size workers device dtype overwrite"),
    )
    images = {data.split or "all": data.rows["image_id"].nunique() if data in pictured else 0 for data in splits}
    lines = [
        f"{split}: {f'{count:,} images' if count else 'left out, no images found'}" for split, count in images.items()
    ]
    return Result("\n".join(lines), {"images": images}).add_file("features", path)
