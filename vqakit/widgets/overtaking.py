"""Stop, while a cell is running.

A widget's messages wait in the same queue as the cells, so they cannot reach a job that a cell is waiting for. The
kernel reads its control channel on another thread, and the page sends Stop there as well.
"""

from collections.abc import Callable
from typing import Any

from IPython import get_ipython

MESSAGE_TYPE = "vqakit_stop_request"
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
