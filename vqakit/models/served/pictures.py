"""A picture as a server gets it: the pixels that a local model would see, and nothing else that its file holds."""

import io
import re
from base64 import b64encode
from contextlib import suppress

from PIL import ExifTags, Image

from vqakit.data.parts import Picture
from vqakit.io.files import MAX_IMAGE_PIXELS

_NEXT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END_OF_IMAGE, _COMMENT, _JFIF, _ADOBE = 0xD9, 0xFE, 0xE0, 0xEE
_APPLICATION_SEGMENTS = range(0xE0, 0xF0)
# Version 1.1, square pixels and no thumbnail. With Adobe's segment, it says how the colours are coded.
_BARE_JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"
_PNG_SIGNATURE_BYTES = 8
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")


def data_url(picture: Picture) -> str:
    """A JPEG or PNG file that needs no turning or converting keeps its coded pixels. Any other becomes a PNG."""
    if picture.encoded is None:
        file = picture.file()
        kind, content = (file and _without_metadata(file)) or ("png", _as_png(picture.image))
        picture.encoded = f"data:image/{kind};base64,{b64encode(content).decode()}"
    return picture.encoded


def _without_metadata(file: bytes) -> tuple[str, bytes] | None:
    # Whatever is wrong with a file, decoding it will say.
    with suppress(Exception), Image.open(io.BytesIO(file), formats=("JPEG", "PNG")) as image:
        is_plain = image.mode in ("RGB", "L", "P") and not image.has_transparency_data
        if not is_plain or image.width * image.height > MAX_IMAGE_PIXELS:
            return None
        kind, content = ("png", _png_pixels(file)) if image.format == "PNG" else ("jpeg", _jpeg_pixels(file))
        # To look for a PNG's EXIF, Pillow decodes it. One that lost no chunk has none.
        may_be_turned = kind == "jpeg" or len(content) < len(file)
        if not may_be_turned or image.getexif().get(ExifTags.Base.Orientation, 1) == 1:
            return kind, content
    return None


def _jpeg_pixels(file: bytes) -> bytes:
    """Without EXIF, XMP, comments, profiles and whatever follows the image, such as a second one or a film."""
    kept = [file[:2]]
    start = 2
    while marker := _NEXT_MARKER.search(file, start):
        kept.append(file[start : marker.start()])
        kind = file[marker.end() - 1]
        if kind == _END_OF_IMAGE:
            return b"".join([*kept, marker[0]])
        start = marker.end() + int.from_bytes(file[marker.end() : marker.end() + 2])
        segment = file[marker.start() : start]
        if kind == _JFIF and segment[4:8] == b"JFIF":
            kept.append(_BARE_JFIF)
        elif kind == _ADOBE or not (kind == _COMMENT or kind in _APPLICATION_SEGMENTS):
            kept.append(segment)
    raise ValueError("the image has no end")


def _png_pixels(file: bytes) -> bytes:
    kept = [file[:_PNG_SIGNATURE_BYTES]]
    start = _PNG_SIGNATURE_BYTES
    while start < len(file):
        # A chunk has its length, its kind, its content and a checksum.
        end = start + 12 + int.from_bytes(file[start : start + 4])
        kind = file[start + 4 : start + 8]
        if kind in _PNG_PIXEL_CHUNKS:
            kept.append(file[start:end])
        if kind == b"IEND":
            return b"".join(kept)
        start = end
    raise ValueError("the image has no end")


def _as_png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=1, icc_profile=None)
    return file.getvalue()
