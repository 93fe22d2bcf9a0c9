"""An imported net, as steps over numbered values, and how its layers are checked and connected.

That is done before any memory is spent on weights.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from torch import Tensor, nn

from vqakit.errors import InputError, counted, name_some
from vqakit.nn.caffe.builders import LAYER_TYPES, Slot
from vqakit.nn.caffe.layers import Shape
from vqakit.nn.caffe.prototxt import MAX_WEIGHT_VALUES, LayerDefinition, parse_prototxt, require_blob_size
from vqakit.nn.caffe.schema import enum_name


class Step(NamedTuple):
    """One layer's work. Every step writes a new value, also where Caffe works in place."""

    key: str
    label: str
    reads: tuple[int, ...]
    writes: int


class CaffeNet(nn.Module):
    """A Caffe net in its TEST phase. Calling it gives `{blob name: tensor}`.

    `input_shapes` maps each input to its declared shape, in the order of the call's arguments. `output_names` are the
    blobs that no layer reads, and `layers` holds the modules under their Caffe names, with `_` for a dot and a number
    after a name that is taken. `blob_names` are what `outputs` may name; one that is rewritten in place has its last
    value. Any batch or image size that the layers accept will do.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        self.input_shapes: dict[str, Shape] = {}
        self.output_names: list[str] = []
        self._inputs: list[int] = []
        self._steps: list[Step] = []
        self._blobs: dict[str, int] = {}
        self._folded_away: set[str] = set()

    @property
    def blob_names(self) -> list[str]:
        """What `outputs` may name. A blob that layers rewrite in place has its last value, as in Caffe."""
        return list(self._blobs)

    def forward(self, *inputs: Tensor, outputs: str | Iterable[str] | None = None) -> dict[str, Tensor]:
        """Run only the layers that `outputs` need. Inputs may have any sizes that those layers accept."""
        names = self.output_names if outputs is None else [outputs] if isinstance(outputs, str) else list(outputs)
        wanted = {name: self._value_of(name) for name in names}
        self._check_inputs(inputs)
        plan = self._plan(wanted.values())
        self._check_shapes(plan, inputs)
        values = dict(zip(self._inputs, inputs, strict=True))
        for step, spent in plan:
            values[step.writes] = self.layers[step.key](*(values[value] for value in step.reads))
            for value in spent:
                del values[value]
        return {name: values[value] for name, value in wanted.items()}

    def _value_of(self, name: str) -> int:
        if name in self._blobs:
            return self._blobs[name]
        if name in self._folded_away:
            raise InputError(f"blob {name!r} was folded away; fold the original net with keep=[{name!r}]")
        similar = get_close_matches(str(name), self._blobs, 5) or self.blob_names[::-1]
        raise InputError(f"the net has no blob {name!r}; its blob_names include {name_some(map(repr, similar))}")

    def _check_inputs(self, inputs: Sequence[object]) -> None:
        if len(inputs) != len(self._inputs):
            wanted = f"{counted(len(self._inputs), 'input')} ({name_some(self.input_shapes)})"
            raise InputError(f"the net takes {wanted}, got {len(inputs)}")
        for name, x in zip(self.input_shapes, inputs, strict=True):
            if not (isinstance(x, Tensor) and x.is_floating_point()):
                found = x.dtype if isinstance(x, Tensor) else type(x).__name__
                raise InputError(f"input {name!r} must be a floating-point tensor, got {found}")

    def _plan(self, wanted: Iterable[int]) -> list[tuple[Step, set[int]]]:
        """List the steps needed, each with the values that it is the last to read."""
        needed, plan = set(wanted), []
        for step in reversed(self._steps):
            if step.writes in needed:
                plan.append((step, set(step.reads) - needed))
                needed.update(step.reads)
        return plan[::-1]

    def _check_shapes(self, plan: list[tuple[Step, set[int]]], inputs: Sequence[Tensor]) -> None:
        shapes = {value: tuple(x.shape) for value, x in zip(self._inputs, inputs, strict=True)}
        for step, _ in plan:
            layer: Any = self.layers[step.key]
            try:
                shapes[step.writes] = layer.output_shape(*(shapes[value] for value in step.reads))
            except InputError as error:
                given = name_some(tuple(x.shape) for x in inputs)
                raise InputError(
                    f"{step.label}: {error}. The net was given {given} and declares {self.input_shapes}"
                ) from None


class Wired(NamedTuple):
    """A layer, its module if it computes anything, and the weights that this still lacks."""

    layer: LayerDefinition
    module: nn.Module | None
    slots: list[Slot]


def wire(prototxt: str) -> tuple[CaffeNet, list[Wired]]:
    inputs, layers = parse_prototxt(prototxt, LAYER_TYPES)
    wiring, wired = _Wiring(), []
    for name, shape in inputs:
        wiring.add_input(name, shape)
    for layer in layers:
        try:
            wired.append(wiring.add_layer(layer))
        except InputError as error:
            raise InputError(f"{layer}: {error}") from None
    if not layers:
        raise InputError("it defines no layers for the TEST phase; wanted a deploy prototxt")
    weights = sum(math.prod(slot.shape) for layer in wired for slot in layer.slots)
    if weights > MAX_WEIGHT_VALUES:
        raise InputError(f"its layers declare {weights:,} weights; wanted at most {MAX_WEIGHT_VALUES:,}")
    wiring.net.output_names = list(wiring.unread)
    return wiring.net, wired


class _Wiring:
    def __init__(self) -> None:
        self.net = CaffeNet()
        self.unread: dict[str, None] = {}
        self._shapes: list[Shape] = []
        self._split: set[str] = set()

    def add_input(self, name: str, shape: Shape) -> None:
        value = self._new_value(name, shape)
        self._name(name, value, in_place=False)
        self.net.input_shapes[name] = shape
        self.net._inputs.append(value)

    def add_layer(self, layer: LayerDefinition) -> Wired:
        _check_form(layer)
        kind, bottoms, tops = LAYER_TYPES[layer.type], layer.message.bottom, layer.message.top
        if layer.type == "Input":
            shapes = [tuple(shape.dim) for shape in layer.message.input_param.shape]
            if len(shapes) not in (1, len(tops)):
                raise InputError(f"it has {counted(len(shapes), 'shape')}; wanted one, or one for each top")
            for index, top in enumerate(tops):
                self.add_input(top, shapes[index % len(shapes)])
            return Wired(layer, None, [])

        reads = tuple(self._read(bottom) for bottom in bottoms)
        module: Any = None
        slots: list[Slot] = []
        value = reads[0]
        if kind.build and kind.options:
            shapes = [self._shapes[value] for value in reads]
            module, slots = kind.build(getattr(layer.message, kind.options), *shapes)
            value = self._new_value(tops[0], module.output_shape(*shapes))
            self.net._steps.append(Step(self._add_module(layer.name, module), str(layer), reads, value))
            if tops[0] in self._split:
                message = f"{layer} works in place on a blob of a Split; Caffe would change its other blobs too"
                warnings.warn(f"{message}, but here they keep their values", stacklevel=4)
        if layer.type == "Split":
            self._split.update(bottoms, tops)
        for index, top in enumerate(tops):
            self._name(top, value, in_place=index == 0 and top == bottoms[0])
        return Wired(layer, module, slots)

    def _read(self, bottom: str) -> int:
        if bottom not in self.net._blobs:
            raise InputError(f"its bottom {bottom!r} is not an input, nor the top of an earlier layer")
        self.unread.pop(bottom, None)
        return self.net._blobs[bottom]

    def _new_value(self, name: str, shape: Shape) -> int:
        require_blob_size(name, shape)
        self._shapes.append(shape)
        return len(self._shapes) - 1

    def _name(self, blob: str, value: int, *, in_place: bool) -> None:
        if blob in self.net._blobs and not in_place:
            raise InputError(f"blob {blob!r} is made twice; only a layer's first bottom may also be its top")
        self.net._blobs[blob] = value
        self.unread[blob] = None

    def _add_module(self, name: str, module: nn.Module) -> str:
        # Caffe allows dots, repeats and names such as "train", all of which torch refuses.
        key = name.replace(".", "_")
        while not key or hasattr(self.net.layers, key):
            key += f"_{len(self.net.layers)}"
        self.net.layers[key] = module
        return key


def _check_form(layer: LayerDefinition) -> None:
    if layer.type not in LAYER_TYPES:
        raise InputError(f"this type is not supported; wanted a deploy net made of {name_some(LAYER_TYPES, 20)}")
    if layer.unread:
        raise InputError(layer.unread)
    kind, message = LAYER_TYPES[layer.type], layer.message
    for field, _ in message.ListFields():
        if field.name.endswith("_param") and field.name != kind.options:
            raise InputError(f"{field.name} does not apply to this type")
        if field.name == "phase" and enum_name(message, "phase") != "TEST":
            raise InputError("phase TRAIN is not supported; wanted TEST")
    least, most = kind.least_bottoms, kind.most_bottoms
    if not least <= len(message.bottom) <= most:
        wanted = least if least == most else f"{least} or {'more' if most == math.inf else most}"
        raise InputError(f"it has {counted(len(message.bottom), 'bottom')}; wanted {wanted}")
    several = layer.type in ("Input", "Split")
    if not message.top or (len(message.top) > 1 and not several):
        raise InputError(f"it has {counted(len(message.top), 'top')}; wanted {'1 or more' if several else '1'}")
