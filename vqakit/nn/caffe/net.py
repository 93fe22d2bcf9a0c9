"""An imported net: a list of steps over numbered values, and the blob names that lead to them."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from torch import Tensor, nn

from vqakit.errors import InputError, counted, name_some
from vqakit.nn.caffe.layers import Shape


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
