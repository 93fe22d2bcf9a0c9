"""Images, decoded on demand."""

import io
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError
from vqakit.io.limits import MAX_IMAGE_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")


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


def decode_image(content: bytes, name: str, longest_side: int | None = None) -> "Image":
    """Decode to upright RGB, shrunk to `longest_side` if that is given."""
    import numpy as np
    from PIL import Image, ImageOps

    too_large = f"{name} has more than the limit of {MAX_IMAGE_PIXELS:,} pixels"
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise InputError(too_large)
        if longest_side:
            image.draft("RGB", (longest_side, longest_side))
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):
            # Pillow clips 16-bit grey, which medical images use, instead of scaling it.
            pixels = np.asarray(image)
            image = Image.fromarray((pixels * (255 / max(pixels.max(), 255))).astype(np.uint8))
        image = image.convert("RGB")
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{name} is damaged, or is not one of {', '.join(_FORMATS)}") from None
    except Exception as error:  # Pillow's decoders and its EXIF parser raise whatever a damaged file leads them to
        raise InputError(f"{name} is damaged: {error}") from error
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    return image


def as_data_url(image: "Image") -> str:
    import base64

    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
