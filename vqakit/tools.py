"""Tools for `vk.with_tools`. Any function with a docstring and annotated parameters is one too."""

from PIL.Image import Image

__all__ = ["zoom"]


def zoom(images: list[Image], left: float, top: float, right: float, bottom: float, image: int = 1) -> Image:
    """See a part of an image at its full resolution.

    left, top, right and bottom are fractions of the image's width and height, from 0 to 1, counted from its top left
    corner. image is the number of the image, counted from 1.
    """
    if not 1 <= image <= len(images):
        raise ValueError(f"image must be from 1 to {len(images)}")
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError("the box must be in fractions from 0 to 1, with left below right and top below bottom")
    width, height = images[image - 1].size
    x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
    return images[image - 1].crop((x, y, max(round(right * width), x + 1), max(round(bottom * height), y + 1)))
