"""Many slow requests at once: a new one starts as soon as any ends."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_DONE = object()


def sliding_window(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    width: int,
    keep: Callable[[Result], None],
    stopping: threading.Event | None = None,
) -> Generator[Result, None, None]:
    """Pass each result to `keep` as it comes, and then yield it.

    After an error, an interrupt or a stop nothing more is started. What is under way has been paid for, so it is
    waited for and kept; a second interrupt gives that up. `stopping` is set meanwhile, so that `work` can stop waiting.
    """
    source, taking, stopping = iter(items), threading.Lock(), stopping or threading.Event()
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def serve() -> None:
        try:
            while not stopping.is_set():
                with taking:
                    item: Any = next(source, _DONE)
                if item is _DONE:
                    break
                # Kept here and not by the consumer, which an interrupt may reach between taking and keeping.
                result = work(item)
                with taking:
                    keep(result)
                ended.put(result)
        except BaseException as error:  # raised again below, in the caller's thread
            errors.append(error)
            stopping.set()
        finally:
            ended.put(_DONE)

    threads = [threading.Thread(target=serve, name="vqakit request", daemon=True) for _ in range(width)]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            yield from iter(ended.get, _DONE)
    finally:
        stopping.set()
        for thread in threads:
            if thread.is_alive():
                thread.join()
    if errors:
        raise errors[0]
