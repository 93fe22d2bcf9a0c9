"""The request: all that a chat model is given for one question."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np

from vqakit.data.media.clips import Clip
from vqakit.data.media.images import upright_rgb
from vqakit.data.parts import Media, Part, Picture, Video
from vqakit.errors import InputError, require_choice
from vqakit.io.files import content_digest

Message: TypeAlias = dict[str, Any]

SYSTEM, USER, ASSISTANT, TOOL = ROLES = ("system", "user", "assistant", "tool")
OPEN_ENDED_TOKENS = 512


@dataclass(frozen=True)
class Turn:
    """One message. `fields` are those besides its role and content, such as its `tool_calls`."""

    role: str
    parts: tuple[Part, ...]
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def media(self) -> list[Media]:
        return [part for part in self.parts if not isinstance(part, str)]

    def without_media(self) -> "Turn":
        return Turn(self.role, tuple(part for part in self.parts if isinstance(part, str)), self.fields)

    def with_stills(self) -> "Turn":
        """For a model without video."""
        pieces = (part.as_stills() if isinstance(part, Video) else [part] for part in self.parts)
        return Turn(self.role, tuple(part for piece in pieces for part in piece), self.fields)

    def as_message(self, show: Callable[[Media], Message]) -> Message:
        """In transformers' chat format. `show` gives the fields of a picture's or a video's part."""

        def as_part(part: Part) -> Message:
            if isinstance(part, str):
                return {"type": "text", "text": part}
            return {"type": "video" if isinstance(part, Video) else "image", **show(part)}

        return {"role": self.role, "content": list(map(as_part, self.parts)), **self.fields}


class Request:
    """What a chat model is given for one question. `data.request(question_id)` makes one.

    Attributes:
        question_id: None for a request that is about no question, such as a judge's.
        max_tokens: how long the reply may need to be, reasoning aside.
        seed: for a model that samples. It follows from the run's seed and the question; None without `seed=`.
        tools: the schemas of the functions that the model may call.
        place: where its maker keeps the reply. A copy made with `replace` has the same.
        prompt: the text of the question's turn, with the tags that placed its images.
        label: the reference whose cost is wanted. Only a model that gives costs is told it.
        options: those among which to choose, for a model whose prompt leaves them out.
        quotes: whether the text is quoted from elsewhere, so that no special token in it may count as one.
        was_read: whether a model has looked at the messages.
    """

    def __init__(
        self,
        turns: Iterable[Turn],
        *,
        question_id: Any = None,
        max_tokens: int = OPEN_ENDED_TOKENS,
        seed: int | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
        place: int = 0,
        prompt: str | None = None,
        quotes: bool = False,
    ) -> None:
        self._turns = tuple(turns)
        self._messages: list[Message] | None = None
        self.question_id = question_id
        self.max_tokens = max_tokens
        self.seed = seed
        self.tools = tuple(tools)
        self.place = place
        self.prompt = self._turns[-1].text if prompt is None else prompt
        self.quotes = quotes
        self.label: str | None = None
        self.options: list[str] | None = None
        self.was_read = False

    @classmethod
    def of_text(cls, text: str, *, system: str | None = None, place: int = 0) -> Self:
        return cls([*system_turns(system), Turn(USER, (text,))], place=place, quotes=True)

    def __repr__(self) -> str:
        return f"<Request for {self.subject}: {self.prompt!r:.80}>"

    @property
    def subject(self) -> str:
        """What errors call it."""
        return f"prompt {self.place + 1}" if self.question_id is None else f"question {self.question_id}"

    @property
    def messages(self) -> list[Message]:
        """Dicts in transformers' chat format. `content` is always a list of parts, and pictures are PIL images."""
        if self._messages is None:
            self._messages = [turn.as_message(_copied) for turn in self.turns]
        return self._messages

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The messages with their pictures still undecoded. Changes that were made to `messages` show."""
        self.was_read = True
        return self._turns if self._messages is None else turns_of(self._messages)

    @property
    def made_turns(self) -> tuple[Turn, ...]:
        """The messages as they were made, whatever a model has done with them."""
        return self._turns

    @property
    def media(self) -> list[Media]:
        return [each for turn in self._turns for each in turn.media]

    def replace(self, *, messages: Iterable[Message] | None = None, **changes: Any) -> Self:
        """A copy with other `messages`, `max_tokens`, `seed` or `tools`, for a model that wraps another."""
        for name in changes:
            require_choice("What a request can replace", name, ("messages", "max_tokens", "seed", "tools"))
        changed = self.with_turns(self.turns if messages is None else turns_of(messages))
        vars(changed).update(changes)
        return changed

    def with_turns(self, turns: Iterable[Turn]) -> Self:
        changed = copy(self)
        changed._turns = tuple(turns)
        changed._messages = None
        return changed

    def outline(self) -> str:
        """The messages as they were made, in JSON. The data set's images go by their number in the request."""
        numbers: dict[Any, int] = {}

        def show(media: Media) -> Message:
            if media.image_id is None:
                images = media.clip.frames if isinstance(media, Video) else [media.image]
                return {"digests": [(content_digest(image.tobytes()), image.size) for image in images]}
            if media.is_example:
                return {"digest": media.digest()}
            return {"number": numbers.setdefault(media.image_id, len(numbers))}

        parts = [[turn.as_message(show) for turn in self._turns], self.tools, *filter(None, [self.options])]
        return msgspec.json.encode(parts).decode()


def _copied(media: Media) -> Message:
    """Other questions share each picture, and a model may change it in place."""
    if isinstance(media, Video):
        return {"video": [frame.copy() for frame in media.clip.frames], "times": list(media.clip.times)}
    return {"image": media.image.copy()}


def system_turns(system: str | None) -> list[Turn]:
    return [] if system is None else [Turn(SYSTEM, (system,))]


def turns_of(messages: Any, find_picture: Callable[[Any], Media] | None = None) -> tuple[Turn, ...]:
    """Check a user's messages. `find_picture` gives the picture for what an image part holds, which may be nothing."""
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError(f"The messages must be a list of dicts with 'role' and 'content', got {messages!r:.80}")
    turns = []
    for message in messages:
        if not isinstance(message, Mapping) or not message.keys() >= {"role", "content"}:
            raise InputError(f"Each message must be a dict with 'role' and 'content', got {message!r:.80}")
        require_choice("A message's role", message["role"], ROLES)
        content = message["content"] if isinstance(message["content"], list | tuple) else [message["content"]]
        parts = tuple(_part_of(part, find_picture or made_picture) for part in content)
        others = {name: value for name, value in message.items() if name not in ("role", "content")}
        turns.append(Turn(message["role"], parts, others))
    return tuple(turns)


def made_picture(image: Any) -> Picture:
    if not hasattr(image, "getbands"):
        raise InputError(f"The 'image' of a part must be a PIL image, got {image!r:.80}")
    return Picture.of(image)


def _part_of(part: Any, find_picture: Callable[[Any], Media]) -> Part:
    if isinstance(part, str):
        return part
    kind = part.get("type") if isinstance(part, Mapping) else None
    if kind == "text" and isinstance(part.get("text"), str):
        return part["text"]
    if kind == "image" and part.keys() <= {"type", "image"}:
        return find_picture(part.get("image"))
    if kind == "video" and part.keys() <= {"type", "video", "times"}:
        return find_picture(None) if part.get("video") is None else _made_video(part["video"], part.get("times"))
    raise InputError(
        f"A part must be {{'type': 'text', 'text': ...}}, {{'type': 'image', 'image': ...}} or "
        f"{{'type': 'video', 'video': [...], 'times': [...]}}; got {part!r:.80}"
    )


def _made_video(frames: Any, times: Any) -> Video:
    is_frames = isinstance(frames, list | tuple) and frames and all(hasattr(frame, "getbands") for frame in frames)
    if not is_frames or not hasattr(times, "__len__") or len(times) != len(frames):
        raise InputError("A video's part needs a list of PIL images as 'video', and a time for each as 'times'")
    return Video(
        None, None, Clip.taken(list(map(upright_rgb, frames)), np.array(times, dtype=float), np.arange(len(frames)))
    )
