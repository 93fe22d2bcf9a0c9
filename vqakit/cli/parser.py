"""The commands' arguments. Nothing heavy is imported here, so that `--help` is instant."""

from argparse import ArgumentParser
from typing import Any

from vqakit.version import __version__

LOAD_FLAGS = {
    "split": "such as train, val or test",
    "images": "a folder or zip of images",
    "features": "an h5 file of image features; may be repeated",
    "annotations": "official annotations, joined to the questions by id",
    "pairs": "the complementary pairs file",
}
_PROTOCOL = "official, official-2016, evalai, lmms-eval, vlmevalkit, exact, anls or relaxed"
_DEVICE = "such as cpu, cuda:1 or mps; by default the best that there is"
_DATA = "a data set's folder or main file, or 'sample'"


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="vqakit", description="Score, validate and explain Visual Question Answering models.")
    parser.add_argument("--version", action="version", version=f"vqakit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *, data: bool = False) -> Any:
        sub = commands.add_parser(
            name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".", allow_abbrev=False
        )
        if data:
            sub.add_argument("data", metavar="DATA", help=_DATA)
            _add_load_flags(sub, "how to open DATA")
        if name != "lab":
            sub.add_argument("--json", action="store_true", help="print one JSON object, with scores from 0 to 1")
        return sub.add_argument, sub

    def overwrite(add: Any) -> None:
        add("--overwrite", action="store_true", help="replace an earlier result of the same name")

    def scored(add: Any) -> None:
        add("--protocol", help=_PROTOCOL)
        add("--by", action="append", metavar="COLUMN", help="also print a row for each value; may be repeated")

    def stored_runs(add: Any, purpose: str) -> None:
        add("runs", nargs="+", metavar="RUN", help=purpose)
        add("--questions", choices=["same", "common"], default="same", help="'common' uses those that all runs have")

    add, _ = command("demo", "validate the sample model on the sample; print, plot and store the run")
    add("--out", default="vqakit-demo", metavar="DIR", help="default: %(default)s")

    add, _ = command("lab", "copy the tutorials that are absent, and open JupyterLab on the tour")
    add("folder", nargs="?", default="vqakit-tutorials", metavar="DIR", help="default: %(default)s")
    add("--no-browser", action="store_true", help="only print the address")
    add("--port", type=int)

    command("info", "describe a data set, or each of its splits", data=True)

    add, _ = command("score", "score predictions that already exist", data=True)
    add("predictions", nargs="+", metavar="PREDICTIONS", help="a file, or the shards of one model's answers")
    scored(add)
    add("--missing", choices=["error", "wrong", "skip"], default="error", help="for questions without a prediction")
    add("--extra", choices=["error", "ignore"], default="error", help="for predictions of unknown questions")
    add("--column", help="the column that holds the predictions")
    add("--out", metavar="DIR", help="store the run")
    add("--export", metavar="FILE", help="write official results (.json) or a table (.csv, .xlsx, .parquet)")
    overwrite(add)

    add, _ = command("validate", "run a model over a data set, and score it", data=True)
    add("--model", required=True, metavar="SPEC", help="sample, a checkpoint, package.module:name, or a hub name")
    add("--batch-size", type=int, metavar="N")
    add("--batches", type=int, metavar="N", help="stop when the run has this many")
    add("--inputs", nargs="+", metavar="FIELD", help="call the model with these Batch fields")
    add("--keep", nargs="+", default=[], metavar="NAME", help="store logits, descriptor or attention")
    scored(add)
    add("--device", help=_DEVICE)
    add("--shuffle-images", action="store_true", help="pair questions with the wrong images, to see if the model looks")
    add("--dtype", help="such as bfloat16")
    add("--prompt", help="for chat models, with {question} where the question goes")
    add("--out", metavar="DIR", help="store batches as they finish; the same command goes on after a crash")
    add("--export", metavar="FILE", help="write official results (.json) or a table (.csv, .xlsx, .parquet)")

    add, _ = command("compare", "compare stored runs question by question")
    stored_runs(add, "two runs, before and after; more give one table")
    scored(add)

    add, sub = command("report", "write one HTML file about a run, or about the change between two")
    stored_runs(add, "a stored run, or two")
    add("--out", required=True, metavar="FILE")
    add("--protocol", help=_PROTOCOL)
    add("--prior", metavar="RUN", help="the run of a blind model on the same questions")
    add("--shuffled", metavar="RUN", help="the same model's run with --shuffle-images")
    add("--data", metavar="DATA", help="the data set, if its images have moved")
    overwrite(add)
    _add_load_flags(sub, "how to open --data")

    add, sub = command("train", "train a built-in model, and keep its best epoch", data=True)
    add("--model", default="film", help="film (the default), blind, san or lstm-cnn")
    add("--out", default="model.safetensors", metavar="FILE", help="default: %(default)s")
    for name in ("--epochs", "--seed", "--batch-size", "--width", "--max-answers"):
        add(name, type=int, metavar="N")
    add("--learning-rate", type=float)
    add("--device", help=_DEVICE)
    add("--plot", metavar="FILE", help="draw the training and validation cost as a PNG")
    overwrite(add)
    _add_val_flags(sub)

    add, _ = command("extract", "write the image features of a data set, for all its splits or for one", data=True)
    add("--backbone", required=True, help="a hub name, PROTOTXT,CAFFEMODEL, package.module:name, or patches")
    add("--out", required=True, metavar="FILE", help="an h5 file; the same command goes on after a crash")
    add("--layer", help="a Caffe blob, a submodule, or a hub model's last, pooled or hidden.N")
    add("--size", type=int, metavar="PIXELS")
    add("--mean", type=float, nargs=3, metavar=("B", "G", "R"), help="for Caffe nets; by default ImageNet's")
    add("--batch-size", type=int, metavar="N")
    add("--device", help=_DEVICE)
    overwrite(add)

    add, sub = command("convert", "write a data set's train and val splits as h5/json files", data=True)
    add("--out", required=True, metavar="DIR")
    add("--max-answers", type=int, metavar="N")
    add("--seq-length", type=int, metavar="N")
    overwrite(add)
    _add_val_flags(sub)
    return parser


def _add_load_flags(parser: ArgumentParser, title: str, prefix: str = "") -> Any:
    group = parser.add_argument_group(title)
    for name, purpose in LOAD_FLAGS.items():
        action = "append" if name == "features" else "store"
        metavar = "NAME" if name == "split" else "PATH"
        group.add_argument(f"--{prefix}{name}", action=action, metavar=metavar, help=None if prefix else purpose)
    return group


def _add_val_flags(parser: ArgumentParser) -> None:
    group = _add_load_flags(parser, "the validation data, where it is not the val or test split of DATA", "val-")
    group.add_argument("--val", metavar="DATA")
