"""Reaching a monitor while a cell is running.

A widget's messages wait in the same queue as the cells. The kernel reads its control channel on another thread, so the
page sends Stop there as well. A cell that only waits for the job takes the widgets' messages out of the queue itself.
"""

import inspect
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from IPython import get_ipython

MESSAGE_TYPE = "vqakit_stop_request"
_FOR_WIDGETS = ("comm_open", "comm_msg", "comm_close")
_PAUSE = 0.02
_STOPS: dict[str, Callable[[int], None]] = {}


def listen_for_stop(widget_id: str, stop: Callable[[int], None]) -> None:
    if can_overtake():
        _STOPS[widget_id] = stop
        get_ipython().kernel.control_handlers[MESSAGE_TYPE] = _handle


def stop_listening(widget_id: str) -> None:
    _STOPS.pop(widget_id, None)


def can_overtake() -> bool:
    return hasattr(getattr(get_ipython(), "kernel", None), "control_handlers")


def _handle(stream: Any, identities: Any, message: dict[str, Any]) -> None:
    if stop := _STOPS.get(message["content"]["widget"]):
        stop(message["content"]["lap"])


def wait_answering_widgets(wait: Callable[[float | None], bool], timeout: float | None) -> bool:
    """Call `wait` until it gives True or the time is up. A page that is reloaded meanwhile gets its widgets back.

    From 7.4, ipykernel does the same during a cell that awaits. Any other kernel just waits.
    """
    kernel: Any = getattr(get_ipython(), "kernel", None)
    channel = getattr(kernel, "shell_channel_thread", None)
    if (
        channel is None
        or threading.current_thread() is not channel.parent_thread
        or "concurrent" not in inspect.signature(kernel.dispatch_shell).parameters
    ):
        return wait(timeout)
    stream = channel.manager.get_shell_channel_to_subshell_pair(None).to_stream
    in_turn, cell = stream._recv_callback, (kernel._shell_parent_ident.get(), kernel.get_parent("shell"))

    def receive(frames: list[Any]) -> Any:
        # A single frame is the kernel's note to itself.
        parts = kernel.session.feed_identities(frames, copy=False)[1] if len(frames) > 1 else None
        if parts is None or kernel.session.unpack(parts[1].bytes)["msg_type"] not in _FOR_WIDGETS:
            return in_turn(frames)
        try:
            # Nothing in it really awaits, so one step runs it to its end.
            with suppress(StopIteration):
                copy_context().run(kernel.dispatch_shell(frames, concurrent=True).send, None)
        finally:
            kernel.set_parent(*cell, channel="shell")
        return None

    deadline = None if timeout is None else time.monotonic() + timeout
    stream.on_recv(receive, copy=False)
    try:
        while not wait(_PAUSE):
            if deadline is not None and time.monotonic() > deadline:
                return False
            stream.flush()
        return True
    finally:
        stream.on_recv(in_turn, copy=False)
