"""The processes that torchrun starts, and the little that they need to tell each other."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

from vqakit.errors import InputError

Value = TypeVar("Value")

# Ranks meet only at the start and the end, and a slow one may be hours behind. A dead one is noticed at once.
_PATIENCE = timedelta(days=1)


class OtherRankFailedError(RuntimeError):
    """What a rank gets in place of the values that it was waiting for, after another has called `fail`."""


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> Self:
        """Join the job's other processes, if there are any."""
        launched = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ
        if not launched and "torch.distributed" not in sys.modules:
            return cls()
        import torch.distributed as dist

        if not (dist.is_available() and dist.is_initialized()):
            if not launched:
                return cls()
            # Only Python objects pass between ranks, and NCCL would refuse two ranks on one GPU.
            dist.init_process_group("gloo", timeout=_PATIENCE)
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        return cls(dist.get_rank(), dist.get_world_size())

    def gather(self, value: Value) -> list[Value]:
        """Wait for every rank, and give the value of each."""
        values = self._exchange(value)
        if failures := [each for each in values if isinstance(each, OtherRankFailedError)]:
            raise failures[0]
        return values

    def fail(self, message: str) -> None:
        """End the others' next `gather`, whichever it is, so that all can go on to other work together."""
        self._exchange(OtherRankFailedError(message))

    def _exchange(self, value: Any) -> list[Any]:
        if self.size == 1:
            return [value]
        import torch.distributed as dist

        values: list[Any] = [None] * self.size
        with _on_own_gpu():
            dist.all_gather_object(values, value)
        return values

    def from_first(self, work: Callable[[], Value]) -> Value:
        """Do some work on rank 0 alone. Every rank gets its result, or its refusal."""
        outcome: Any = None
        try:
            outcome = work() if self.rank == 0 else None
        except InputError as error:
            outcome = error
        if isinstance(outcome := self.gather(outcome)[0], InputError):
            raise outcome
        return outcome


def _on_own_gpu() -> AbstractContextManager[object]:
    """NCCL exchanges through the current device, which is the first on every rank unless the user has set it."""
    import torch

    if torch.distributed.get_backend() != "nccl" or torch.cuda.current_device() != 0:
        return nullcontext()
    return torch.cuda.device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
