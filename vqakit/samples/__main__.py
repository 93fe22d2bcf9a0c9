"""Draw the synthetic sample, and train its models."""

import argparse
from pathlib import Path

from vqakit.errors import InputError
from vqakit.samples.write import write_sample

parser = argparse.ArgumentParser(prog="python -m vqakit.samples", description=__doc__)
parser.add_argument("folder", type=Path, help="a new or empty folder")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
try:
    write_sample(arguments.folder, seed=arguments.seed)
except InputError as error:
    parser.error(str(error))
