"""The parts of a message: text, pictures and videos. Those of a data set are read when they are first wanted."""

from typing import TYPE_CHECKING, Any, Self, TypeAlias

from vqakit.data.media.clips import Clip
from vqakit.data.media.images import ImageStore, upright_rgb
from vqakit.data.media.videos import Strips, VideoStore
from vqakit.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image


class Picture:
    """An image in a request. Questions that are asked together share it.

    Attributes:
        image_id: None for a picture that was made for the request.
        is_example: whether it is from the data set of `few_shot`'s examples.
        encoded: as a server gets it, once one has.
    """

    def __init__(self, store: ImageStore | None, image_id: Any, image: "Image | None" = None) -> None:
        self.image_id = image_id
        self.is_example = False
        self.encoded: str | None = None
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

    def digest(self) -> str:
        return self._found_store().digests([self.image_id])[0]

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


class Video:
    """A clip in a request. Its attributes are those of a Picture."""

    def __init__(self, store: VideoStore | None, image_id: Any, clip: Clip | None = None) -> None:
        self.image_id = image_id
        self.is_example = False
        self._store = store
        self._clip = clip
        self._stills: list[str | Picture] | None = None

    @property
    def clip(self) -> Clip:
        if self._clip is None:
            assert self._store is not None
            self._clip = self._store.read(self.image_id)
        return self._clip

    def digest(self) -> str:
        assert self._store is not None
        return f"{Strips(self._store).digests([self.image_id])[0]} {self._store.sampling}"

    def pixels(self) -> int:
        return sum(frame.width * frame.height for frame in self.clip.frames)

    def as_stills(self) -> list[str | Picture]:
        """For a model without video: each frame after its time."""
        if self._stills is None:
            timed = zip(self.clip.times, self.clip.frames, strict=True)
            self._stills = [part for time, frame in timed for part in (f"{time:.2f} s:", Picture(None, None, frame))]
        return self._stills


Media: TypeAlias = Picture | Video
Part: TypeAlias = str | Picture | Video
