"""A stand-in for the page."""

import json
from unittest.mock import patch


def act(widget, action, **arguments):
    """Deliver a message as the page would, and give the reply."""
    with patch.object(widget, "send") as send:
        (receive,) = widget._msg_callbacks.callbacks
        receive(widget, {"action": action, "request": ["page", 1], **arguments}, [])
    reply, buffers = send.call_args.args
    json.dumps([reply, widget.setup, widget.page, widget.detail, widget.above], allow_nan=False)
    return reply | {"buffers": buffers}


def lead(widget):
    """The header's one figure, in words."""
    figure = widget.page["lead"]
    return " ".join([figure["name"], figure["value"], figure["about"], *figure.get("flags", ())])
