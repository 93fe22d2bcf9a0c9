"""Images, decoded on demand."""

import base64
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from vqakit.errors import InputError
from vqakit.io.files import MAX_IMAGE_PIXELS, MISSING, content_digest

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_SUBFILE_TYPE, _REDUCED = 254, 1
_MOST_PAGES = 1000
_QUARTER_TURNS = (5, 6, 7, 8)
# Pillow's decoders report it as an OSError, in words or as their code -9.
_OUT_OF_MEMORY = re.compile(r"out of memory|decoder error -9")

Size = tuple[int, int]
NO_SIZE: Size = (0, 0)
Fact = TypeVar("Fact")


class ImageStore(ABC):
    """Gives the image of an id. A store pickles, and may be used from threads and forked processes."""

    @abstractmethod
    def read_bytes(self, image_id: Any) -> bytes: ...

    @abstractmethod
    def __str__(self) -> str:
        """Where the images are, for a summary."""

    def read(self, image_id: Any, longest_side: int | None = None) -> "Image":
        return decode_image(self.read_bytes(image_id), f"Image {image_id}", longest_side)

    def thumbnail(self, image_id: Any, longest_side: int) -> str:
        return as_data_url(self.read(image_id, longest_side))

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        """For each image, a cheap text that changes whenever the image does, and sometimes when it does not."""
        return for_each(self._stamp, image_ids, MISSING)

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        """For each image, a digest of its content. An image that cannot be found is "missing" here and in `stamps`."""
        return for_each(self._digest, image_ids, MISSING)

    def sizes(self, image_ids: Iterable[Any]) -> list[Size]:
        """For each image, its upright width and height, from its header. They are 0 where it is missing or damaged."""
        return for_each(self._size, image_ids, NO_SIZE)

    def expect(self, image_ids: Iterable[Any]) -> None:  # noqa: B027  (most stores have nothing to do)
        """These images will soon be read, in any order."""

    def _stamp(self, image_id: Any) -> str:
        return self._digest(image_id)

    def _digest(self, image_id: Any) -> str:
        return content_digest(self.read_bytes(image_id))

    def _size(self, image_id: Any) -> Size:
        return header_size(self.read_bytes(image_id))


def for_each(describe: Callable[[Any], Fact], image_ids: Iterable[Any], missing: Fact) -> list[Fact]:
    facts = []
    for image_id in image_ids:
        try:
            facts.append(describe(image_id))
        except InputError:
            facts.append(missing)
    return facts


def encoded_image(cell: Any) -> bytes | None:
    """The image file in a cell of bytes, of base64, or of a record with `bytes`. Bad base64 is a ValueError."""
    if isinstance(cell, str):
        return base64.b64decode(cell.rpartition("base64,")[2])
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else None


def header_size(source: bytes | str) -> Size:
    """The upright size of an image, given as its bytes or its path, without decoding it."""
    from PIL import ExifTags, Image

    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS) as image:
            # A PNG is decoded to look for EXIF that its header lacks. Pillow has turned a TIFF's size already.
            turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            return (image.height, image.width) if turned else image.size
    except MemoryError:
        raise
    except Exception:  # reading the image will say what is wrong with it
        return NO_SIZE


def decode_image(content: bytes, name: str, longest_side: int | None = None) -> "Image":
    """Decode to upright RGB, shrunk to `longest_side` if that is given."""
    from PIL import Image

    too_large = f"{name} has more than the limit of {MAX_IMAGE_PIXELS:,} pixels"
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise InputError(too_large)
        if (pages := len(tiff_pages(content))) > 1:
            raise InputError(
                f"{name} is a TIFF file with {pages} pages. Name it with its suffix in the data, or split it."
            )
        if longest_side:
            image.draft("RGB", (longest_side, longest_side))
        image = upright_rgb(image)
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{name} is damaged, or is not one of {', '.join(_FORMATS)}") from None
    except Exception as error:  # Pillow's decoders and its EXIF parser raise whatever a damaged file leads them to
        if _OUT_OF_MEMORY.search(str(error)):
            raise MemoryError(f"There is not enough memory to decode {name}") from error
        raise InputError(f"{name} is damaged: {error}") from error
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    return image


def tiff_pages(content: bytes) -> list[int]:
    """Which frames of a TIFF file are pages, and not smaller copies of one. Any other file has none."""
    if not content.startswith((b"II*", b"II+", b"MM\0")):
        return []
    from PIL import Image, ImageSequence

    try:
        with Image.open(io.BytesIO(content), formats=["TIFF"]) as image:
            frames = islice(ImageSequence.Iterator(image), _MOST_PAGES + 1)
            kinds = [(frame.getexif().get(_SUBFILE_TYPE, 0), frame.width * frame.height) for frame in frames]
    except MemoryError:
        raise
    except Exception as error:  # Pillow raises whatever a damaged file leads it to
        raise InputError(f"A TIFF file is damaged: {error}") from error
    if len(kinds) > _MOST_PAGES or max(pixels for _, pixels in kinds) > MAX_IMAGE_PIXELS:
        raise InputError(f"A TIFF file has more than the limit of {_MOST_PAGES:,} pages or {MAX_IMAGE_PIXELS:,} pixels")
    return [place for place, (kind, _) in enumerate(kinds) if not place or not kind & _REDUCED]


def upright_rgb(image: "Image") -> "Image":
    """What a viewer shows, as a new image: turned as its EXIF says, scaled to 8 bits, and laid on white."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bit_grey(image)
    if image.has_transparency_data:
        straight = image.convert("LA") if image.mode == "La" else image
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), straight.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bit_grey(image: "Image") -> "Image":
    """Pillow clips 16-bit, 32-bit and float grey, which medical and satellite images use, instead of scaling it."""
    import numpy as np
    from PIL import Image

    pixels = np.asarray(image, dtype=np.float64)
    finite = pixels[np.isfinite(pixels)]
    low, high = finite.min(initial=0), finite.max() if finite.size else 0
    if low == 0:
        # Values that fit a usual range keep their brightness, unless that would leave floats all but black.
        usual = 1 if image.mode == "F" and high <= 1 else 255
        high = max(high, usual) if image.mode != "F" or high >= usual / 16 else high
    scaled = (np.nan_to_num(pixels, nan=low).clip(low, high) - low) * (255 / (high - low or 1))
    return Image.fromarray(scaled.round().astype(np.uint8))


def as_data_url(image: "Image") -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
