"""Many slow requests at once: a new one starts as soon as any ends."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_DONE = object()
_GRACE_SECONDS, _GLANCE_SECONDS = 1.5, 0.05


def sliding_window(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    width: int,
    keep: Callable[[Result], None],
    stopping: threading.Event | None = None,
    stop: threading.Event | None = None,
) -> Generator[Result, None, None]:
    """Pass each result to `keep` as it comes, and then yield it.

    After an error, an interrupt or a stop nothing more is started, and `stopping` is set so that `work` can stop
    waiting. What is under way has been paid for, so it is waited for and kept. A second interrupt gives it up, and so
    does a moment's wait once the user has set `stop`. `keep` is never called after the end.
    """
    source, stopping, stop = iter(items), stopping or threading.Event(), stop or threading.Event()
    taking, closed = threading.Lock(), threading.Event()
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def serve() -> None:
        try:
            while not (stopping.is_set() or stop.is_set()):
                with taking:
                    item: Any = next(source, _DONE)
                if item is _DONE:
                    break
                # Kept here and not by the consumer, which an interrupt may reach between taking and keeping.
                result = work(item)
                with taking:
                    if not closed.is_set():
                        keep(result)
                ended.put(result)
        except BaseException as error:  # raised again below, in the caller's thread
            errors.append(error)
            stopping.set()
        finally:
            ended.put(_DONE)

    threads = [threading.Thread(target=serve, name="vqakit request", daemon=True) for _ in range(width)]
    working = len(threads)
    try:
        for thread in threads:
            thread.start()
        while working and not stop.is_set():
            with suppress(queue.Empty):
                if (result := ended.get(timeout=_GLANCE_SECONDS)) is _DONE:
                    working -= 1
                else:
                    yield result
    finally:
        stopping.set()
        try:
            _wait_for(threads, stop)
        finally:
            with taking:
                closed.set()
    if errors:
        raise errors[0]


def until_stopped(work: Callable[[threading.Event], Result], stop: threading.Event) -> Result | None:
    """One piece of work that the user's `stop` gives up on. It is handed the event that tells it so."""
    stopping = threading.Event()
    results = list(sliding_window(work, [stopping], 1, lambda _: None, stopping, stop))
    return results[0] if results else None


def _wait_for(threads: list[threading.Thread], stop: threading.Event) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    for thread in threads:
        while thread.is_alive() and time.monotonic() < deadline:
            thread.join(_GLANCE_SECONDS)
            if not stop.is_set():
                deadline = time.monotonic() + _GRACE_SECONDS
