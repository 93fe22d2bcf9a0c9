"""The `vqakit` command."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

from vqakit.cli.parser import make_parser
from vqakit.errors import InputError

_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    from vqakit.cli import commands

    try:
        # Whatever a user's model prints must not spoil the result on standard output.
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.showwarning = lambda message, *_, **__: print(f"vqakit: warning: {message}", file=sys.stderr)
            result = getattr(commands, options.command)(options)
    except InputError as error:
        print(f"vqakit: error: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("vqakit: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except (OSError, RuntimeError) as error:
        # A full disk or full memory is no bug, so its traceback would only hide the message.
        if not isinstance(error, OSError) and type(error).__name__ != "OutOfMemoryError":
            raise
        print(f"vqakit: error: {error}", file=sys.stderr)
        return _FAILED
    if result is None:
        return 0
    print(result.as_json() if options.json else result.text)
    return _INTERRUPTED if result.interrupted else 0
