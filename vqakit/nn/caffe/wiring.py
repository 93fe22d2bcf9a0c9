"""Check a net's layers and connect them, before any memory is spent on weights."""

import math
import warnings
from typing import Any, NamedTuple

from torch import nn

from vqakit.errors import InputError, counted, name_some
from vqakit.nn.caffe import limits
from vqakit.nn.caffe.builders import LAYER_TYPES, Slot
from vqakit.nn.caffe.layers import Shape
from vqakit.nn.caffe.net import CaffeNet, Step
from vqakit.nn.caffe.prototxt import LayerDefinition, parse_prototxt
from vqakit.nn.caffe.schema import enum_name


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
    if weights > limits.MAX_WEIGHT_VALUES:
        raise InputError(f"its layers declare {weights:,} weights; wanted at most {limits.MAX_WEIGHT_VALUES:,}")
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
        limits.require_blob_size(name, shape)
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
        raise InputError(f"it has {counted(len(message.top), 'top')}; wanted 1{' or more' * several}")
