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


def named(widget, *ids, run=0):
    """What the page names with an action on the review."""
    blind = bool(widget.page["review"]["walk"])
    setup = widget.setup
    return {"run": setup["run_keys"][run], "ids": list(ids), "reviewer": setup["reviewer"], "blind": blind}


def judge(widget, question_id, verdict):
    """Give a verdict, and move on."""
    assert "problem" not in act(widget, "judge", verdict=verdict, **named(widget, question_id))
    act(widget, "advance", id=question_id)


def select(widget, *ids):
    act(widget, "select", ids=list(ids), cursor=ids[-1])


def lead(widget):
    """The header's one figure, in words."""
    figure = widget.page["lead"]
    return " ".join([figure["name"], figure["value"], figure["about"], *figure.get("caveats", ())])
