"""Asking a model again from the detail pane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vqakit.data.media.images import as_data_url, decode_image
from vqakit.display import failure_text
from vqakit.errors import InputError
from vqakit.views.detail import LARGE_SIDE, describe_attention, numbers
from vqakit.views.questions import QuestionViews, shortened

_LONGEST_ANSWER = 20_000
_GRID = 6
_LEAST_EFFECT = 0.005


def describe_answer(
    model: Any, inputs: str | Sequence[str], views: QuestionViews, position: int, question: str, upload: bytes | None
) -> dict[str, Any]:
    """An upload takes the place of the question's own images. Its options and context stay."""
    from vqakit.engine.ask import ask

    shown: dict[str, Any] = {}
    try:
        if upload is not None:
            shown["picture"] = {"url": as_data_url(decode_image(upload, "The upload", LARGE_SIDE))}
        if views.data is None and upload is None:
            raise InputError("The run's images are unavailable. Pass data= to vk.open_run, or upload an image.")
        like = None if views.data is None else views.rows["question_id"].iat[position]
        answer = ask(model, question, upload, data=views.data, like=like, inputs=inputs)
    except Exception as error:  # a user's model may raise anything, and a callback's traceback is seen by nobody
        return shown | {"problem": failure_text(error)}
    return shown | {
        "text": shortened(answer.text, _LONGEST_ANSWER),
        "top": list(zip(map(shortened, answer.top), numbers(list(answer.top.values())), strict=True)),
        "attention": None if answer.attention is None else describe_attention(answer.attention),
    }


def occlusion_requests(model: Any) -> int:
    """What one map costs on a served model; 0 for any other."""
    return _GRID * _GRID + 1 if hasattr(model, "traffic") else 0


def describe_occlusion(model: Any, inputs: str | Sequence[str], views: QuestionViews, position: int) -> dict[str, Any]:
    from vqakit.engine.occlusion import occlusion

    if views.data is None:
        raise InputError("The run's images are unavailable. Pass data= to vk.open_run.")
    try:
        found = occlusion(model, views.data, views.rows["question_id"].iat[position], grid=_GRID, inputs=inputs)
    except Exception as error:
        raise InputError(failure_text(error)) from error
    values = np.clip(np.nan_to_num(found.values), 0, None)
    if values.max() < _LEAST_EFFECT:
        return {"map": None, "words": "Hiding any one part leaves the answer as it is."}
    return {"map": (values / values.max()).round(3).tolist(), "words": "Hiding the bright parts harms the answer most."}
