"""Read a prototxt into its inputs and the layers of its TEST phase, within the limits that docs/classic.md states."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from vqakit.errors import InputError, counted, name_some
from vqakit.nn.caffe import schema

MAX_PROTOTXT_BYTES = 4 * 2**20
MAX_CAFFEMODEL_BYTES = 2**31 - 1  # The most that protobuf, and so Caffe, can write.
MAX_NESTING = 16
MAX_LAYERS = 10_000
MAX_AXES = 32
MAX_BLOB_VALUES = 2**31 - 1
MAX_WEIGHT_VALUES = 2**29
MAX_WINDOW = 4096
_TOKEN = re.compile(
    r"""\#.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|(?P<word>\w+)|(?P<open>[{<\[])|(?P<close>[}>\]]\s*+[,;]?)"""
)


def read_within(path: Path, limit: int, kind: str) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"there is no such file; wanted a {kind}")
        size = path.stat().st_size
        if size > limit:
            raise InputError(f"the file has {size:,} bytes; a {kind} may have at most {limit:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read this {kind}: {error.strerror}") from error


def require_blob_size(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) > MAX_AXES:
        raise InputError(f"blob {name!r} has {len(shape):,} axes; wanted at most {MAX_AXES}")
    if min(shape, default=1) < 1 or math.prod(shape) > MAX_BLOB_VALUES:
        raise InputError(
            f"blob {name!r} is shaped {shape}; wanted positive sizes and at most {MAX_BLOB_VALUES:,} values"
        )


# An unclosed string runs to the end of its line, so that the scan stays linear on any text.
@dataclass(frozen=True)
class LayerDefinition:
    """A modern or V1 layer. `message` holds its options; `unread` says what in it the schema lacks."""

    name: str
    type: str
    line: int
    message: Any
    unread: str | None

    def __str__(self) -> str:
        return f"layer {name_some([repr(self.name)])} ({name_some([self.type or 'no type'])}, line {self.line})"

    @property
    def shared_names(self) -> list[str]:
        """The names under which this layer's weights are shared with other layers, or empty strings."""
        return [param if isinstance(param, str) else param.name for param in self.message.param]


def parse_prototxt(
    text: str, types: Collection[str]
) -> tuple[list[tuple[str, tuple[int, ...]]], list[LayerDefinition]]:
    """Give the inputs declared outside layers, and the layers. V1 types are renamed to those of `types`."""
    net, layers = schema.Net(), []
    modern_names = {name.upper(): name for name in types}
    for line, section in _sections(text):
        part, unread = _parse_section(section, line)
        layers += [LayerDefinition(layer.name, layer.type, line, layer, unread) for layer in part.layer]
        for layer in part.layers:
            kind = schema.enum_name(layer, "type")
            layers.append(
                LayerDefinition(layer.name, modern_names.get(kind.replace("_", ""), kind), line, layer, unread)
            )
        net.MergeFrom(part)
    if net.layer and net.layers:
        raise InputError("it mixes `layer` with V1 `layers`; wanted one form throughout")
    if schema.enum_name(net.state, "phase") != "TEST":
        raise InputError("its state has phase TRAIN; only the TEST phase is supported")
    return _declared_inputs(net), [layer for layer in layers if _is_included(layer, net.state)]


def _sections(text: str) -> Iterator[tuple[int, str]]:
    """Cut the text around each outermost block, so that a fault can be laid at the door of one layer."""
    cuts, depth, word, blocks, in_list = [0], 0, 0, 0, False
    for token in _TOKEN.finditer(text):
        if token["word"] and not depth:
            word = token.start()
        elif token["open"]:
            if not depth:
                cuts.append(max(word, cuts[-1]))
                in_list = token["open"] == "["
            # Layers may also stand in a list, `layer: [{...}, {...}]`.
            blocks += not depth or (depth == 1 and in_list)
            if blocks > MAX_LAYERS:
                raise InputError(f"it has more than {MAX_LAYERS:,} layers, which is the limit")
            depth += 1
            if depth > MAX_NESTING:
                raise InputError(f"its brackets are nested more than {MAX_NESTING} deep, which is the limit")
        elif token["close"] and depth:
            depth -= 1
            if not depth:
                cuts.append(token.end())
    if depth:
        line = text.count("\n", 0, cuts[-1]) + 1
        raise InputError(f"the block that opens on line {line} is never closed; is the file truncated?")
    line = 1
    for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True):
        section = text[start:end]
        if section.strip():
            yield line, section
        line += section.count("\n")


def _parse_section(section: str, line: int) -> tuple[Any, str | None]:
    try:
        return text_format.Parse(section, schema.Net()), None
    except text_format.ParseError as error:
        fault = _describe(error, line)
    # An unknown option is no fault in a layer of another phase, and not the main one in a layer of an unknown type.
    try:
        part = text_format.Parse(section, schema.Net(), allow_unknown_field=True)
    except text_format.ParseError:
        part = schema.Net()
    if not (part.layer or part.layers):
        raise InputError(f"{fault}; wanted a Caffe net in protobuf text format")
    return part, fault


def _describe(error: text_format.ParseError, first_line: int) -> str:
    place = f"line {first_line + (error.GetLine() or 1) - 1}"
    if unknown := re.search(r'has no field named "(\w{1,100})', str(error)):
        return f"the option {unknown[1]!r} on {place} is not supported"
    # The parser quotes the whole line, however long, before it gives the reason.
    return f"{place} cannot be read: {str(error).partition(' : ')[2][-200:]}"


def _declared_inputs(net: Any) -> list[tuple[str, tuple[int, ...]]]:
    shapes = [tuple(shape.dim) for shape in net.input_shape]
    if not shapes and len(net.input_dim) == 4 * len(net.input):
        shapes = [tuple(net.input_dim[start : start + 4]) for start in range(0, len(net.input_dim), 4)]
    elif net.input_dim or len(shapes) != len(net.input):
        raise InputError(
            f"it has {counted(len(net.input), 'input')} with {len(shapes)} input_shape and {len(net.input_dim)} "
            "input_dim; wanted either one input_shape or four input_dim for each"
        )
    return list(zip(net.input, shapes, strict=True))


def _is_included(layer: LayerDefinition, state: Any) -> bool:
    include, exclude = layer.message.include, layer.message.exclude
    if include and exclude:
        raise InputError(f"{layer} has both include and exclude rules; wanted one kind")
    return any(_meets(state, rule) for rule in include or exclude) == bool(include)


def _meets(state: Any, rule: Any) -> bool:
    return (
        rule.phase == state.phase
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )
