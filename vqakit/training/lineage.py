"""Which training a stored step belongs to.

A training is a chain of stretches: the first begins when it starts, and another each time that it resumes. Its
checkpoints carry the chain, and each step's folder notes the stretch that made it.
"""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from vqakit.errors import InputError
from vqakit.io.atomic import make_folder, replacing

_ORIGIN_NAME = ".training.json"
# Checkpoints and steps that were made without a lineage are taken for one stretch of one training.
_UNRECORDED = ""


@dataclass(frozen=True)
class Origin:
    """The training and the stretch that made a step."""

    training: str = _UNRECORDED
    stretch: str = _UNRECORDED

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / _ORIGIN_NAME
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged: {error}. Remove that step's folder.") from error

    def write(self, folder: Path) -> None:
        make_folder(folder)
        with replacing(folder / _ORIGIN_NAME) as temporary:
            temporary.write_bytes(msgspec.json.encode(self))


@dataclass(frozen=True)
class Lineage:
    """The name of each stretch, and the step at which it began. A checkpoint stores these two lists."""

    stretches: list[str]
    starts: list[int]

    def resumed_at(self, step: int) -> "Lineage":
        return Lineage([*self.stretches, secrets.token_hex(8)], [*self.starts, step])

    @classmethod
    def beginning_at(cls, step: int, saved: "Lineage | None") -> "Lineage":
        """That of a training which starts from nothing, or resumes from a checkpoint that had `saved`."""
        if step == 0:
            return cls([], []).resumed_at(0)
        return (saved or cls([_UNRECORDED], [0])).resumed_at(step)

    @property
    def origin(self) -> Origin:
        """That of the steps which are made now."""
        return Origin(self.stretches[0], self.stretches[-1])

    def passed_through(self, step: int, origin: Origin) -> bool:
        """Whether the present weights descend from those of an earlier stretch's step. After a rollback some do not."""
        ends = dict(zip(self.stretches, self.starts[1:], strict=False))
        return step <= ends.get(origin.stretch, -1)
