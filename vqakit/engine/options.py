"""The options of `vk.validate`, as the parts of the engine pass them on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from vqakit.engine.interpret import KEEPABLE
from vqakit.errors import InputError, require_choice, require_positive
from vqakit.io.files import AnyPath
from vqakit.models.batch import FIELDS, Batch
from vqakit.models.stages import READ_AHEAD_BYTES
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.setup import checked_number
from vqakit.runs.store.header import SweepPlace
from vqakit.scoring.protocol import Extract

if TYPE_CHECKING:
    from vqakit.models.devices import AnyDevice


@dataclass(frozen=True, kw_only=True)
class Asking:
    """How to call a model. `keep_if_given` are outputs to keep that the model need not give."""

    inputs: str | Sequence[str] | None = None
    prepare: Callable[[Batch], Any] | None = None
    workers: int | None = None
    read_ahead: float = READ_AHEAD_BYTES
    keep: str | Sequence[str] = ()
    keep_if_given: Sequence[str] = ()
    device: AnyDevice = None
    backbone: Any = None
    seed: int | None = None
    step: int | None = None

    def __post_init__(self) -> None:
        input_names(self.inputs)
        for name in self.kept_names:
            require_choice("Each of keep", name, KEEPABLE)
        if self.workers not in (None, 0):
            require_positive("workers", self.workers)
        if not isinstance(self.read_ahead, Real) or not self.read_ahead > 0:
            raise InputError(f"read_ahead is a number of bytes, such as 2e9; got {self.read_ahead!r:.80}")
        if self.prepare is not None and (self.inputs or not callable(self.prepare)):
            raise InputError("prepare must be a function of a Batch, and does not go with inputs=")
        for name in ("seed", "step"):
            object.__setattr__(self, name, checked_number(name, getattr(self, name)))

    @property
    def kept_names(self) -> list[str]:
        return list(dict.fromkeys([self.keep] if isinstance(self.keep, str) else self.keep))


@dataclass(frozen=True, kw_only=True)
class Options(Asking):
    """Those that hold for the whole of a validation.

    Attributes:
        at_least: under `precision`, the fewest questions to ask.
        same_job: whether the caller made the folder's replies just now, with this very model.
        sweep: the run's place in a sweep.
    """

    protocol: AnyProtocol | None = None
    extract: Extract | None = None
    coordinates: str | None = None
    name: str | None = None
    precision: float | None = None
    out: AnyPath | None = None
    overwrite: bool = False
    resume: bool = False
    distributed: bool = False
    at_least: int = 0
    same_job: bool = False
    sweep: SweepPlace | None = None
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard is not None:
            _require_shard(self.shard)
            if self.precision is not None:
                raise InputError("precision= stops on the score of all the questions, which no one shard knows")
        if self.overwrite and self.resume:
            raise InputError("overwrite=True starts again and resume=True keeps the stored answers; pass only one")


def _require_shard(shard: Any) -> None:
    is_pair = isinstance(shard, tuple | list) and len(shard) == 2 and all(isinstance(each, Integral) for each in shard)
    if not is_pair or not 0 <= shard[0] < shard[1]:
        raise InputError(f"shard must be (i, n), with i from 0 to n - 1; got {shard!r:.40}")


def input_names(inputs: str | Sequence[str] | None) -> list[str]:
    names = [inputs] if isinstance(inputs, str) else list(inputs or ())
    for name in names:
        require_choice("Each of inputs", name, FIELDS)
    return names
