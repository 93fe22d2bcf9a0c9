"""The frames of a clip and the pages of a document, as a page steps through them."""

import math
from typing import Any

from vqakit.data.media.documents import evidence_pages, page_number
from vqakit.errors import InputError
from vqakit.views.questions import QuestionViews
from vqakit.views.transcripts import small_picture

_FRAME_SIDE = 640
# With more frames than this each is smaller, so that one message holds them all.
_FULL_SIZE_FRAMES = 32


def has_clip(views: QuestionViews) -> bool:
    data = views.data
    return data is not None and data.video_store is not None and not data.imageless


def describe_clip(views: QuestionViews, position: int, run: int) -> dict[str, Any]:
    """The frames that the model saw, in the order that it saw them, with their times."""
    data = views.data_of(run)
    if data is None or data.video_store is None:
        raise InputError("The run's videos are unavailable. Pass data= to vk.open_run.")
    clip = data.video_store.read(views.image_ids(position, run)[0])
    side = round(_FRAME_SIDE * min(math.sqrt(_FULL_SIZE_FRAMES / len(clip.frames)), 1))
    return {"frames": [small_picture(frame, side)["url"] for frame in clip.frames], "times": clip.times}


def page_facts(views: QuestionViews, position: int, run: int) -> list[dict[str, Any]]:
    """For each of a question's images, its `label` and whether it is `evidence`, if it is a page."""
    numbers = list(map(page_number, views.image_ids(position, run)))
    if not any(numbers):
        return [{} for _ in numbers]
    rows = views.rows
    evidence = evidence_pages(rows["evidence_pages"].iat[position]) if "evidence_pages" in rows else []
    return [{"label": f"page {number}", "page": number, "evidence": number in evidence} for number in numbers]
