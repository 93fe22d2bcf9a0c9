"""Workers prepare, ahead of the one thread that drives the device. Neither stage knows of the other, or of folders.

The workers are threads. Decoding, resizing, tokenising and hashing all release the interpreter's lock, and a thread
takes a lambda or an open file as it is, copies nothing, and cannot outlive its process.
"""

import gc
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from vqakit.errors import InputError
from vqakit.models.reach import modules_of

Item = TypeVar("Item")
Ready = TypeVar("Ready")
Result = TypeVar("Result")

READ_AHEAD_BYTES = 2e9
# Pillow holds a pixel of RGB in four bytes.
BYTES_A_PIXEL = 4
_MOST_WORKERS = 8
# So many pieces fit into the limit on bytes, so that workers can prepare some while the device has another.
_PIECES_AT_ONCE = 4
_PIECES_BEFORE_GROWING = 8
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")


def default_workers() -> int:
    """This process's share of the cores."""
    return min(max((os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1), _MOST_WORKERS)


def in_batches(
    items: Iterable[Item], size: int, is_full: Callable[[list[Item]], bool] = lambda batch: False
) -> Iterator[list[Item]]:
    batch = []
    for item in items:
        batch.append(item)
        if len(batch) == size or is_full(batch):
            yield batch
            batch = []
    if batch:
        yield batch


class _Room:
    """How many elements a piece may have. That halves when memory runs out, and doubles again after a good while."""

    def __init__(self) -> None:
        self.size = sys.maxsize
        self._patience = _PIECES_BEFORE_GROWING
        self._fitted = 0
        self._has_grown = False

    def cut(self, item: Any) -> Iterator[Any]:
        while len(item):
            piece = item[: self.size]
            item = item[len(piece) :]
            yield piece

    def ran_out(self, size: int) -> None:
        # Where growing was a mistake, the next try comes later.
        self._patience *= 2 if self._has_grown else 1
        self.size = (size + 1) // 2
        self._fitted = 0
        self._has_grown = False

    def fitted(self, size: int) -> None:
        self._fitted += 1
        if self._has_grown and size >= self.size:
            self._patience = _PIECES_BEFORE_GROWING
        if self._fitted >= self._patience:
            self.size = min(2 * self.size, sys.maxsize)
            self._fitted = 0
            self._has_grown = True


def run_stages(
    items: Iterable[Any],
    prepare: Callable[[Any], Ready],
    forward: Callable[[Any, Ready], Result],
    workers: int | None = None,
    name: Callable[[Any], str] = str,
    *,
    weigh: Callable[[Any], float] = lambda piece: 0,
    read_ahead: float = READ_AHEAD_BYTES,
) -> Generator[tuple[Any, Result], None, None]:
    """Yield each piece of work with `forward(piece, prepare(piece))`, in order.

    Args:
        items: sequences that can be sliced. One that runs out of memory is halved, and so are the next few.
        name: what to call one element of an item in an error.
        weigh: the bytes that a piece takes once it is prepared. All that are held stay under `read_ahead` together.
    """
    room = _Room()
    naming = partial(_naming_culprit, prepare, name)
    pieces = (piece for item in items for piece in room.cut(item))
    weighed = (each for piece in pieces for each in _light_enough(piece, weigh, read_ahead / _PIECES_AT_ONCE))
    ahead = prepared_ahead(
        lambda each: naming(each[0]),
        weighed,
        default_workers() if workers is None else workers,
        weigh=lambda each: each[1],
        read_ahead=read_ahead,
    )
    with closing(ahead):
        for waiting in ([(each[0], ready)] for each, ready in ahead):
            while waiting:
                piece, ready = waiting.pop()
                if len(piece) <= room.size:
                    try:
                        result = forward(piece, ready())
                    except Exception as error:
                        if not is_out_of_memory(error):
                            raise
                        if len(piece) == 1:
                            raise _memory_error(f"Out of memory, with only {name(piece[0])} in the batch.") from error
                    else:
                        del ready
                        room.fitted(len(piece))
                        yield piece, result
                        continue
                    # Only here, past the handler, has the traceback let go of the tensors.
                    room.ran_out(len(piece))
                    del ready
                    _free_memory()
                waiting += [(part, partial(naming, part)) for part in room.cut(piece)][::-1]


def _light_enough(piece: Any, weigh: Callable[[Any], float], most: float) -> Iterator[tuple[Any, float]]:
    """The piece with its weight, or its halves if it is too heavy."""
    weight = weigh(piece)
    if weight <= most or len(piece) == 1:
        yield piece, weight
        return
    half = (len(piece) + 1) // 2
    yield from _light_enough(piece[:half], weigh, most)
    yield from _light_enough(piece[half:], weigh, most)


def prepared_ahead(
    prepare: Callable[[Item], Ready],
    items: Iterable[Item],
    workers: int,
    *,
    weigh: Callable[[Item], float] = lambda item: 0,
    read_ahead: float = READ_AHEAD_BYTES,
) -> Generator[tuple[Item, Callable[[], Ready]], None, None]:
    """Yield each item with a function that waits for its result. Without workers, that function does the work."""
    if not workers:
        yield from ((item, partial(prepare, item)) for item in items)
        return
    pool = ThreadPoolExecutor(workers, "vqakit worker")
    waiting: deque[tuple[Item, Callable[[], Ready]]] = deque()
    try:
        for item in items:
            # The piece that was last yielded may still be held.
            while waiting and sum(weigh(each) for each, _ in waiting) + 2 * weigh(item) > read_ahead:
                yield waiting.popleft()
            waiting.append((item, pool.submit(prepare, item).result))
            if len(waiting) > workers:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()
    finally:
        pool.shutdown(cancel_futures=True)


def is_out_of_memory(error: BaseException) -> bool:
    said = isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in _OUT_OF_MEMORY)
    return said or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def _naming_culprit(prepare: Callable[[Any], Ready], name: Callable[[Any], str], piece: Any) -> Ready:
    try:
        return prepare(piece)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        places = range(len(piece))
        alone = [0] if len(piece) == 1 else (at for at in places if _fails(prepare, piece[at : at + 1], type(error)))
        at = next(iter(alone), None)
        which = f"the batch that starts with {name(piece[0])}" if at is None else name(piece[at])
        if isinstance(error, InputError):
            raise InputError(f"In preparing {which}: {error}") from error
        error.add_note(f"This happened in preparing {which}.")
        raise


def _fails(prepare: Callable[[Any], Any], piece: Any, kind: type[Exception]) -> bool:
    try:
        prepare(piece)
    except Exception as error:
        return isinstance(error, kind)
    return False


def _memory_error(message: str) -> Exception:
    return getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)(message)


def let_go(models: list[Any]) -> None:
    """Empty the list and free its models. Searching for cycles is slow, and only done if weights are left."""
    weights = [weakref.ref(weight) for module in modules_of(models) for weight in module.parameters()]
    models.clear()
    _free_memory(collect=not weights or any(weight() is not None for weight in weights))


def _free_memory(*, collect: bool = True) -> None:
    if collect:
        gc.collect()
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
