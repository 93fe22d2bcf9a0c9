"""Finding a user's own model or backbone from `package.module:name`."""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any

from vqakit.errors import InputError

IMPORT_SPEC = re.compile(r"([^\W\d][\w.]*):([^\W\d][\w.]*)")


def import_callable(spec: str) -> Any:
    """A class, or a function without parameters, is called to make the model. Anything else is the model."""
    module_name, _, name = spec.partition(":")
    module_name = module_name.removesuffix(".py")
    # A console script, unlike `python -m`, does not look in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found: Any = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {spec}: there is no module {error.name!r} here or installed") from error
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f"Cannot import {spec}: {module_name} has no {name!r}")
        found = getattr(found, part)
    if inspect.isclass(found) or inspect.isfunction(found):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            if inspect.isclass(found):
                raise InputError(f"{spec} needs arguments ({error}); name a function that builds it") from None
        else:
            found = found()
    if not callable(found) or inspect.isclass(found):
        raise InputError(f"{spec} gives {type(found).__name__}; wanted a module, a function, or a function making one")
    return found
