"""An image's file as it may be handed on: with the pixels that a model sees, and nothing about who took it."""

import io

import pyarrow as pa

from vqakit.data.parts import Picture

# As the Hugging Face hub keeps an image in a cell.
IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_PLAIN_FORMATS = ("JPEG", "PNG")
_PRIVATE = ("exif", "xmp", "XML:com.adobe.xmp", "photoshop", "comment", "transparency")


def image_cell(picture: Picture) -> dict[str, bytes | None]:
    """The file itself where any reader decodes it to those pixels, and otherwise a PNG of them."""
    from PIL import Image

    if (content := picture.file()) is not None:
        try:
            with Image.open(io.BytesIO(content), formats=_PLAIN_FORMATS) as image:
                if image.mode == "RGB" and not getattr(image, "text", None) and image.info.keys().isdisjoint(_PRIVATE):
                    return {"bytes": content, "path": None}
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            pass  # another format, or a damaged file, which decoding it names
    pixels = picture.image
    Image.frombytes("RGB", pixels.size, pixels.tobytes()).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": None}
