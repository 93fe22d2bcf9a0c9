"""Asking a model again from the detail pane. Kept apart, so that browsing alone never imports torch."""

from collections.abc import Sequence
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.data.media.images import as_data_url, decode_image
from vqakit.display import failure_text
from vqakit.engine.ask import ask
from vqakit.views.questions import shortened
from vqakit.widgets.panes import LARGE_SIDE, describe_attention, numbers


def describe_answer(
    model: Any, question: str, image: Any, data: Dataset | None, inputs: str | Sequence[str]
) -> dict[str, Any]:
    """`image` is an id in `data`, or the bytes of an upload."""
    shown: dict[str, Any] = {"question": question}
    try:
        if isinstance(image, bytes):
            shown["picture"] = {"url": as_data_url(decode_image(image, "The upload", LARGE_SIDE))}
        answer = ask(model, question, image, data=data, inputs=inputs)
    except Exception as error:  # a user's model may raise anything, and a callback's traceback is seen by nobody
        return shown | {"problem": failure_text(error)}
    return shown | {
        "text": shortened(answer.text),
        "top": list(zip(map(shortened, answer.top), numbers(list(answer.top.values())), strict=True)),
        "attention": None if answer.attention is None else describe_attention(answer.attention),
    }
