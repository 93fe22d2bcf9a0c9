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
from vqakit.models.identity import modules_of

Item = TypeVar("Item")
Ready = TypeVar("Ready")
Result = TypeVar("Result")

_MOST_WORKERS = 8
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")


def default_workers() -> int:
    """This process's share of the cores."""
    return min(max((os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1), _MOST_WORKERS)


def run_stages(
    items: Iterable[Any],
    prepare: Callable[[Any], Ready],
    forward: Callable[[Any, Ready], Result],
    workers: int | None = None,
    name: Callable[[Any], str] = str,
) -> Generator[tuple[Any, Result], None, None]:
    """Yield each piece of work with `forward(piece, prepare(piece))`, in order.

    Args:
        items: sequences that can be sliced. One that runs out of memory is halved, and so are all that follow.
        name: what to call one element of an item in an error.
    """
    most = sys.maxsize

    def cut(item: Any) -> Iterator[Any]:
        while len(item):
            piece, item = item[:most], item[most:]
            yield piece

    naming = partial(_naming_culprit, prepare, name)
    pieces = (piece for item in items for piece in cut(item))
    with closing(prepared_ahead(naming, pieces, default_workers() if workers is None else workers)) as ahead:
        for waiting in ([pair] for pair in ahead):
            while waiting:
                piece, ready = waiting.pop()
                if len(piece) <= most:
                    try:
                        result = forward(piece, ready())
                    except Exception as error:
                        if not is_out_of_memory(error):
                            raise
                        if len(piece) == 1:
                            raise _memory_error(f"Out of memory, with only {name(piece[0])} in the batch.") from error
                    else:
                        yield piece, result
                        continue
                    # Only here, past the handler, has the traceback let go of the tensors.
                    most = (len(piece) + 1) // 2
                    del ready
                    _free_memory()
                waiting += [(part, partial(naming, part)) for part in cut(piece)][::-1]


def prepared_ahead(
    prepare: Callable[[Item], Ready], items: Iterable[Item], workers: int
) -> Generator[tuple[Item, Callable[[], Ready]], None, None]:
    """Yield each item with a function that waits for its result. Without workers, that function does the work."""
    if not workers:
        yield from ((item, partial(prepare, item)) for item in items)
        return
    pool, waiting = ThreadPoolExecutor(workers, "vqakit worker"), deque[tuple[Item, Callable[[], Ready]]]()
    try:
        for item in items:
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
