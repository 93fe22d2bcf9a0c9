"""Run the benchmarks: `python -m benchmarks [NAME ...]`. Exits with 1 if a target is missed."""

import argparse
import compileall
import importlib
import sys
import tempfile
from pathlib import Path

NAMES = [
    "loading", "parquet_images", "scoring", "choices", "shapes", "analysis", "results", "checkpoints", "overlap",
    "sweep", "stages", "served", "browser", "attention", "caffe_resnet", "blip", "smolvlm", "hub_lengths", "callback",
    "large_runs", "long_replies", "many_rows", "video", "command", "ranks", "gpu",
]  # fmt: skip

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
# As pip does on installing. Where Python is told to write no bytecode, each timed process would compile the package.
compileall.compile_dir(Path(__file__).parents[1] / "vqakit", quiet=1)
missed = False
for name in parser.parse_args().names or NAMES:
    print(f"# {name}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for figure in importlib.import_module(f"benchmarks.{name}").measure(Path(scratch)):
            print(figure, flush=True)
            missed |= not figure.met
sys.exit(missed)
