"""The `vqakit` command."""

import atexit
import gc
import io
import re
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout

from vqakit.cli import data, experiments, lab, models, results, running
from vqakit.cli.flags import as_flags
from vqakit.errors import InputError
from vqakit.io.gc_pause import gc_paused
from vqakit.version import __version__

_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="vqakit", description="Score, validate and explain Visual Question Answering models.")
    parser.add_argument("--version", action="version", version=f"vqakit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for group in (lab, data, running, experiments, results, models):
        group.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    atexit.register(gc.freeze)  # or Python would end by searching a large run for garbage
    with gc_paused():
        import vqakit.runs.run  # noqa: F401  (collecting garbage during these imports would only cost time)

    # A console may lack the letters of a name or an answer. Standard error escapes them already.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Whatever a user's model prints must not spoil the result on standard output.
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.showwarning = lambda message, *_, **__: print(f"vqakit: warning: {message}", file=sys.stderr)
            result = options.action(options)
        if result is None:
            return 0
        print(result.as_json() if options.json else result.text)
        return _INTERRUPTED if result.interrupted else result.status
    except InputError as error:
        print(f"vqakit: error: {error}", *_ways_on(error, options), sep="\n", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("vqakit: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except (OSError, RuntimeError, MemoryError) as error:
        # A full disk or full memory is no bug, so its traceback would only hide the message.
        if isinstance(error, OSError) or str(error).startswith("Out of memory"):
            message = str(error)
        elif isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", str(error)):
            message = f"Out of memory. {error}".strip()
        else:
            raise
        print(f"vqakit: error: {message}", file=sys.stderr)
        return _FAILED


def _ways_on(error: InputError, options: Namespace) -> list[str]:
    """The error's suggestions for which this command has flags."""
    usable = [each for each in error.suggestions if all(hasattr(options, name) for name in each)]
    lines = [f"  {as_flags(each, getattr(options, 'columns_flag', '--columns'))}" for each in usable]
    return ["On the command line, add" + (" one of:" if len(lines) > 1 else ":"), *lines] if lines else []
