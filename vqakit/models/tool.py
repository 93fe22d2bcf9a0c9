"""A Python function as a tool: what a model is told of it, and calling it with what a model wrote."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from vqakit.data.parts import Part, Picture
from vqakit.data.request import Request
from vqakit.errors import InputError
from vqakit.io.files import content_digest

# Parameters of these names are filled by vqakit, and the model is not told of them.
_SUPPLIED = ("images", "request")
_LONGEST_RESULT = 100_000


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", "")
        if not callable(function) or not self.name.isidentifier():
            raise InputError(f"A tool must be a function with a name, and no lambda; got {function!r:.80}")
        self.function = function
        parameters = inspect.signature(function).parameters
        self._supplied = [name for name in _SUPPLIED if name in parameters]
        try:
            hints = typing.get_type_hints(function, include_extras=True)
            fields = [
                (name, hints.get(name, Any))
                if each.default is each.empty
                else (name, hints.get(name, Any), each.default)
                for name, each in parameters.items()
                if name not in _SUPPLIED and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            ]
            self._arguments = msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True)
            described = msgspec.json.schema(self._arguments)["$defs"]
        except (TypeError, NameError) as error:
            raise InputError(f"The parameters of the tool {self.name} must have types that JSON has: {error}") from None
        own = {name: value for name, value in described.pop(self.name).items() if name != "title"}
        described_as = {"name": self.name, "description": inspect.getdoc(function) or ""}
        self.schema = {
            "type": "function",
            "function": described_as | {"parameters": own | ({"$defs": described} if described else {})},
        }

    @property
    def identity(self) -> str:
        """Its schema, its source, and its `details` for whatever else decides its results."""
        source = ""
        with suppress(OSError, TypeError):
            source = inspect.getsource(self.function)
        code = getattr(self.function, "__code__", None)
        constants = [each for each in (code.co_consts if code else ()) if isinstance(each, str | int | float)]
        described = [self.schema, source, constants, getattr(self.function, "details", None)]
        return content_digest(repr(described).encode())[:12]

    def call(self, arguments: Any, request: Request) -> tuple[Part, ...]:
        """Its result as the parts of a message. Whatever goes wrong is a result too, from which a model may learn."""
        try:
            given = msgspec.structs.asdict(msgspec.convert(arguments, self._arguments, strict=False))
            if "images" in self._supplied:
                stills = (part for turn in request.made_turns for part in turn.with_stills().media)
                given["images"] = [
                    each.image.copy() for each in stills if isinstance(each, Picture) and not each.is_example
                ]
            if "request" in self._supplied:
                given["request"] = request
            return _as_parts(self.function(**given))
        except MemoryError:
            raise
        except Exception as error:
            # An OSError's own text has the path of a file on this machine.
            message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            return (f"Error: {type(error).__name__}: {message}"[:_LONGEST_RESULT],)


def _as_parts(result: Any) -> tuple[Part, ...]:
    items = (
        result if isinstance(result, list | tuple) and any(hasattr(each, "getbands") for each in result) else [result]
    )
    parts = tuple(Picture.of(each) if hasattr(each, "getbands") else _as_text(each) for each in items)
    return parts if any(isinstance(part, str) for part in parts) else ("The result is this image.", *parts)


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()
    return text[:_LONGEST_RESULT]
