"""The request: all that a chat model is given for one question."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import msgspec

from vqakit.data.media.images import ImageStore, decode_image, upright_rgb
from vqakit.errors import InputError, require_choice
from vqakit.io.files import content_digest

if TYPE_CHECKING:
    from PIL.Image import Image

Message: TypeAlias = dict[str, Any]

SYSTEM, USER, ASSISTANT, TOOL = ROLES = ("system", "user", "assistant", "tool")
OPEN_ENDED_TOKENS = 512
# A transcript keeps a copy of each picture that the data set does not have, no larger than this.
_COPY_SIDE = 512


class Picture:
    """An image in a request. One of the data set is read when it is first wanted, and questions share it.

    Attributes:
        image_id: None for a picture that was made for the request.
    """

    def __init__(self, store: ImageStore | None, image_id: Any, image: "Image | None" = None) -> None:
        self.image_id = image_id
        self._store = store
        self._image = image

    @classmethod
    def of(cls, image: "Image") -> Self:
        return cls(None, None, upright_rgb(image))

    @property
    def image(self) -> "Image":
        """Upright and in RGB. It is shared, so leave it unchanged."""
        if self._image is None:
            self._image = self._found_store().read(self.image_id)
        return self._image

    @property
    def decoded(self) -> "Image | None":
        return self._image

    def file(self) -> bytes | None:
        """The file that `image` is decoded from; None if there is none."""
        return None if self.image_id is None else self._found_store().read_bytes(self.image_id)

    def pixels(self) -> int:
        """How many it has, without decoding it. 0 if it cannot be read, which reading it will report."""
        if self._image is not None:
            return self._image.width * self._image.height
        width, height = (0, 0) if self._store is None else self._store.sizes([self.image_id])[0]
        return int(width) * int(height)

    def _found_store(self) -> ImageStore:
        if self._store is None:
            raise InputError("This data set has no images. Pass images= to vk.load (--images) with their folder.")
        return self._store


Part: TypeAlias = str | Picture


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
    def pictures(self) -> list[Picture]:
        return [part for part in self.parts if isinstance(part, Picture)]

    def without_pictures(self) -> "Turn":
        return Turn(self.role, tuple(part for part in self.parts if isinstance(part, str)), self.fields)

    def as_message(self, show: Callable[[Picture], Message]) -> Message:
        """In transformers' chat format. `show` gives the fields of a picture's part."""
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", **show(part)}
            for part in self.parts
        ]
        return {"role": self.role, "content": content, **self.fields}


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
            # Copies, since other questions share each picture and a model may change it in place.
            self._messages = [turn.as_message(lambda picture: {"image": picture.image.copy()}) for turn in self.turns]
        return self._messages

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The messages with their pictures still undecoded. Changes that were made to `messages` show."""
        self.was_read = True
        return self._turns if self._messages is None else turns_of(self._messages)

    @property
    def pictures(self) -> list[Picture]:
        return [picture for turn in self._turns for picture in turn.pictures]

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

        def show(picture: Picture) -> Message:
            if picture.image_id is None:
                return {"digest": content_digest(picture.image.tobytes()), "size": picture.image.size}
            return {"number": numbers.setdefault(picture.image_id, len(numbers))}

        return msgspec.json.encode([[turn.as_message(show) for turn in self._turns], self.tools]).decode()

    def transcript(self) -> str:
        """The messages as they were made, in JSON that `read_transcript` reads."""
        return msgspec.json.encode([turn.as_message(_stored_picture) for turn in self._turns]).decode()


def system_turns(system: str | None) -> list[Turn]:
    return [] if system is None else [Turn(SYSTEM, (system,))]


def turns_of(messages: Any, find_picture: Callable[[Any], Picture] | None = None) -> tuple[Turn, ...]:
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


def _part_of(part: Any, find_picture: Callable[[Any], Picture]) -> Part:
    if isinstance(part, str):
        return part
    kind = part.get("type") if isinstance(part, Mapping) else None
    if kind == "text" and isinstance(part.get("text"), str):
        return part["text"]
    if kind == "image" and part.keys() <= {"type", "image"}:
        return find_picture(part.get("image"))
    raise InputError(
        f"A part must be {{'type': 'text', 'text': ...}} or {{'type': 'image', 'image': ...}}, got {part!r:.80}"
    )


def _stored_picture(picture: Picture) -> Message:
    if picture.image_id is not None:
        return {"image_id": picture.image_id}
    small = picture.image.copy()
    small.thumbnail((_COPY_SIDE, _COPY_SIDE))
    small.save(file := io.BytesIO(), "JPEG", quality=90)
    return {"copy": base64.b64encode(file.getvalue()).decode()}


def read_transcript(stored: str, read_image: Callable[[Any], "Image"] | None) -> list[Message]:
    """Without `read_image`, a part keeps the `image_id` of its picture, and has None as its `image`."""
    messages = msgspec.json.decode(stored, type=list[Message])
    for part in (part for message in messages for part in message["content"]):
        if "copy" in part:
            part["image"] = decode_image(base64.b64decode(part.pop("copy")), "A picture of the transcript")
        elif "image_id" in part:
            part["image"] = None if read_image is None else read_image(part.pop("image_id"))
    return messages
