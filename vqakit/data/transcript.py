"""Messages as a run stores them. The data set's own pictures and videos go by their ids."""

import base64
import io
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from vqakit.data.media.images import decode_image
from vqakit.data.parts import Media, Video
from vqakit.data.request import Message, Turn
from vqakit.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

    from vqakit.data.dataset import Dataset

# A transcript keeps a copy of each picture that the data set does not have, no larger than this.
_COPY_SIDE = 512


def write_transcript(turns: Iterable[Turn], earlier: str = "[]") -> str:
    """JSON, which goes on from the `earlier` messages."""
    return msgspec.json.encode([*msgspec.json.decode(earlier), *(turn.as_message(_stored) for turn in turns)]).decode()


def read_transcript(stored: str, data: "Dataset | None") -> list[Message]:
    """A part whose picture or video cannot be read has None in its place, and keeps its `image_id`."""
    messages = msgspec.json.decode(stored, type=list[Message])
    for part in (part for message in messages for part in message["content"] if part["type"] != "text"):
        kind = part["type"]
        part[kind] = None
        if "copies" in part:
            images = [decode_image(base64.b64decode(copy), "A picture of a transcript") for copy in part.pop("copies")]
            part[kind] = images if kind == "video" else images[0]
            continue
        source = (data and data.examples and data.examples.train) if part.pop("example", False) else data
        with suppress(InputError):
            if source and (shown := _read(source, kind, part["image_id"])) is not None:
                part[kind] = shown
                del part["image_id"]
    return messages


def _read(data: Any, kind: str, image_id: Any) -> "Image | list[Image] | None":
    if kind == "image":
        return data.image(image_id)
    return None if data.video_store is None else data.video_store.read(image_id).frames


def _stored(media: Media) -> Message:
    times = {"times": media.clip.times} if isinstance(media, Video) else {}
    if media.image_id is not None:
        return {"image_id": media.image_id, **times, **({"example": True} if media.is_example else {})}
    images = media.clip.frames if isinstance(media, Video) else [media.image]
    return {"copies": list(map(_small_copy, images)), **times}


def _small_copy(image: "Image") -> str:
    small = image.copy()
    small.thumbnail((_COPY_SIDE, _COPY_SIDE))
    small.save(file := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(file.getvalue()).decode()
