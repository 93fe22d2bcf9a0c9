"""What any model may tell the engine about how it wants to be run."""

from contextlib import AbstractContextManager, nullcontext


class Traits:
    """The defaults are those of a plain function or module.

    Attributes:
        orders_by_size: whether it is faster on batches whose images and prompts are of like size.
        stays: whether it must never be moved to another device.
        largest_default_batch: a limit on its own `batch_size`, which a user's module may have from its training.
    """

    orders_by_size = False
    stays = False
    largest_default_batch: int | None = 128

    def in_job(self) -> AbstractContextManager[object]:
        """Open for the length of one job."""
        return nullcontext()


def traits_of(model: object) -> Traits:
    return model if isinstance(model, Traits) else Traits()
