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
    "benchmark": "which published benchmark it is, where that is not recognised",
    "columns": "which column has which role, such as question=query; may be repeated",
}
_PROTOCOL = "a rule such as evalai, exact or choice, or your own as package.module:function; by default the data's"
_DEVICE = "such as cpu, cuda:1 or mps; by default the best that there is"
_EXPORT = "write the benchmark's submission (.json) or a table (.csv, .xlsx, .parquet)"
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

    def named_and_read(add: Any) -> None:
        add("--name", help="the model's name in tables and plots")
        add("--extract", metavar="MODULE:FUNCTION", help="your own function from one reply to its answer")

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
    add("--column", help="the column that holds the predictions")
    add("--prediction-columns", action="append", metavar="ROLE=COLUMN", help="as --columns, for PREDICTIONS")
    add("--out", metavar="DIR", help="store the run")
    add("--export", metavar="FILE", help=_EXPORT)
    overwrite(add)

    add, sub = command("validate", "run a model over a data set, and score it", data=True)
    _add_model_flags(sub, "for chat models, with {question} where the question goes")
    named_and_read(add)
    add("--precision", type=float, help="take random images until the 95%% interval is this narrow, such as 0.02")
    add("--sample", type=int, metavar="N", help="use about this many questions, on random images")
    add("--batch-size", type=int, metavar="N")
    add("--batches", type=int, metavar="N", help="stop when the run has this many")
    add("--inputs", nargs="+", metavar="FIELD", help="call the model with these Batch fields")
    add("--keep", nargs="+", default=[], metavar="NAME", help="store logits, descriptor or attention")
    scored(add)
    add("--shuffle-images", action="store_true", help="pair questions with the wrong images, to see if the model looks")
    add("--out", metavar="DIR", help="store batches as they finish; the same command goes on after a crash")
    add("--export", metavar="FILE", help=_EXPORT)
    add("--resume", action="store_true", help="keep the stored answers although the model or data seems changed")
    overwrite(add)

    def regrading(name: str, purpose: str) -> Any:
        add, sub = command(name, purpose)
        add("run", metavar="RUN", help="a stored run")
        add("--reviewed", action="store_true", help="apply people's verdicts, corrections and exclusions")
        add("--out", metavar="DIR", help="store the result, which may be in RUN itself with --overwrite")
        add("--export", metavar="FILE", help=_EXPORT)
        overwrite(add)
        return add, sub

    add, _ = regrading("rescore", "print a stored run, or grade its replies again")
    scored(add)
    named_and_read(add)
    add("--select", nargs="+", metavar="ID", help="keep only these questions")

    add, sub = regrading("judge", "have a language model grade a stored run; its verdicts stay with the run")
    add("--by", action="append", metavar="COLUMN", help="also print a row for each value; may be repeated")
    _add_model_flags(sub, "your own, with {question}, {references} and {reply}")

    add, _ = command("compare", "compare stored runs question by question")
    stored_runs(
        add, "two runs, before and after, each of which may be a folder or pattern of seeds; more give one table"
    )
    scored(add)

    add, _ = command("results", "make a table of models by data sets from stored runs")
    add("runs", nargs="+", metavar="RUN", help="stored runs, or a folder above them. Runs with one name are seeds")
    add("--questions", choices=["same", "common", "own"], default="same", help="where the runs' questions differ")
    add("--protocol", help=_PROTOCOL)
    add("--by", action="append", metavar="COLUMN", help="also give a column for each value; may be repeated")
    add("--metric", help="by default each benchmark's headline")
    add("--out", action="append", metavar="FILE", help="write .tex, .md, .csv, or a report as .html; may be repeated")
    overwrite(add)

    add, _ = command("examples", "draw a figure of questions with each run's answer")
    add("runs", nargs="+", metavar="RUN", help="stored runs on one data set")
    add("--out", required=True, metavar="FILE", help="such as examples.pdf")
    add("--select", nargs="+", metavar="ID", help="draw from these questions")
    add("-n", type=int, help="how many; default: 6")
    add("--seed", type=int)
    overwrite(add)

    add, sub = command("report", "write one HTML file about a run, the change between two, or several")
    stored_runs(add, "a stored run; two on one data set; or several, or a folder above them")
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


def _add_model_flags(parser: ArgumentParser, prompt: str) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--model",
        required=True,
        metavar="SPEC",
        help="sample, a checkpoint, package.module:name, a hub name or openai:NAME",
    )
    add("--prompt", help=prompt)
    add("--device", help=_DEVICE)
    add("--dtype", help="such as bfloat16")
    add = parser.add_argument_group("a local chat model").add_argument
    add("--max-new-tokens", type=int, metavar="N", help="by default fitted to the task")
    add("--thinking", action="store_true", default=None, help="let it reason before it answers")
    add("--one-tile", action="store_true", default=None, help="do not split images: faster, and worse on small print")
    add = parser.add_argument_group("a served model, openai:NAME").add_argument
    add("--base-url", metavar="URL", help="such as http://localhost:8000/v1")
    add("--api-key", metavar="KEY", help="by default OPENAI_API_KEY, for the host that it is meant for")
    add("--concurrency", type=int, metavar="N", help="requests at a time; default: 16")
    add("--timeout", type=float, metavar="SECONDS")
    add("--max-retries", type=int, metavar="N")
    add("--request-option", action="append", metavar="NAME=VALUE", help="such as max_tokens=512; may be repeated")


def _add_load_flags(parser: ArgumentParser, title: str, prefix: str = "") -> Any:
    group = parser.add_argument_group(title)
    for name, purpose in LOAD_FLAGS.items():
        action = "append" if name in ("features", "columns") else "store"
        metavar = {"split": "NAME", "benchmark": "NAME", "columns": "ROLE=COLUMN"}.get(name, "PATH")
        group.add_argument(f"--{prefix}{name}", action=action, metavar=metavar, help=None if prefix else purpose)
    return group


def _add_val_flags(parser: ArgumentParser) -> None:
    group = _add_load_flags(parser, "the validation data, where it is not the val or test split of DATA", "val-")
    group.add_argument("--val", metavar="DATA")
