"""Asking a model again from the detail pane: another question, another image, or one with parts hidden."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vqakit.data.media.images import as_data_url, decode_image
from vqakit.display import failure_text
from vqakit.errors import InputError, counted
from vqakit.views.detail import LARGE_SIDE, describe_attention, numbers
from vqakit.views.questions import QuestionViews, shortened

_LONGEST_ANSWER = 20_000
_GRID = 6
_LEAST_EFFECT = 0.02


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
    question_id = views.rows["question_id"].iat[position]
    try:
        found = occlusion(model, views.data, question_id, _GRID, inputs=inputs or None, progress=False)
    except Exception as error:
        raise InputError(failure_text(error)) from error
    if failed := int(np.isnan(found.values).sum()):
        raise InputError(f"{counted(failed, 'request')} failed, so the map would have holes. Try again.")
    values, answer = found.values.clip(0), f"“{shortened(found.answer, 40)}”"
    if values.max() < _LEAST_EFFECT:
        return {"map": None, "words": f"No single part of the image matters to the answer {answer}."}
    return {
        "map": (values / values.max()).round(3).tolist(),
        "words": f"Hiding the bright parts harms the answer {answer} most.",
    }
