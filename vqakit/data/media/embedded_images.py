"""Images that are held inside a table: in a DataFrame's cells, in Parquet or Arrow, or as base64 in a TSV."""

import base64
import hashlib
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from vqakit.data.media.images import ImageStore, upright_rgb
from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.io.stamps import MISSING

# How JPEG, PNG, WebP, GIF, BMP and TIFF files begin.
_BASE64_IMAGE = re.compile(r"(data:image/\w+;base64,)?(/9j/|iVBO|UklG|R0lG|Qk|SUkq|TU0A)[A-Za-z0-9+/]{60}")


class ImageHolder(Protocol):
    """A file that has images in its rows. `stamp` changes whenever the file does, and is None without a file."""

    def read(self, place: Any) -> Any: ...

    def stamp(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class StoredImage:
    """A cell that stands for an image, which stays in its file until it is wanted."""

    holder: ImageHolder
    place: Any


def is_image(cell: Any) -> bool:
    """Whether a cell holds an image itself, and not the name of one."""
    if isinstance(cell, str):
        return _BASE64_IMAGE.match(cell) is not None
    return isinstance(cell, StoredImage) or hasattr(cell, "convert") or _image_bytes(cell) is not None


def number_by_content(cells: Iterable[Any]) -> list[int]:
    """Give equal images one number, so that their questions are batched and clustered together."""
    seen: dict[bytes, int] = {}
    return [seen.setdefault(hashlib.sha256(_content(cell) or b"").digest(), len(seen)) for cell in cells]


class EmbeddedImages(ImageStore):
    """Reads an image from the first cell that has its id."""

    def __init__(self, cells: list[Any], image_ids: pd.Series, where: str) -> None:
        self.where = where
        first = image_ids.reset_index(drop=True).drop_duplicates()
        self._ids, self._cells = pd.Index(first), [cells[place] for place in first.index]

    def __str__(self) -> str:
        return self.where

    def read_bytes(self, image_id: Any) -> bytes:
        place = locate([image_id], self._ids)[0]
        cell = None if place < 0 else _fetched(self._cells[place])
        if isinstance(cell, str):
            try:
                return base64.b64decode(cell.rpartition("base64,")[2])
            except ValueError as error:
                raise InputError(f"Image {image_id} in {self.where} is not valid base64: {error}") from error
        if hasattr(cell, "convert"):
            buffer = io.BytesIO()
            upright_rgb(cell).save(buffer, "BMP")  # type: ignore[arg-type]
            return buffer.getvalue()
        if not (content := _image_bytes(cell)):
            raise InputError(f"Image {image_id} is not in {self.where}")
        return content

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        image_ids = list(image_ids)
        holders = {cell.holder for cell in self._cells if isinstance(cell, StoredImage)}
        files = {holder: holder.stamp() for holder in holders}
        if not all(isinstance(cell, StoredImage) for cell in self._cells) or None in files.values():
            return self.digests(image_ids)
        cells = (self._cells[place] if place >= 0 else None for place in locate(image_ids, self._ids))
        return [f"{files[cell.holder]}:{cell.place}" if cell else MISSING for cell in cells]

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        # In the file's order, so that each row group is read once.
        image_ids = list(image_ids)
        order = np.argsort(locate(image_ids, self._ids))
        digests = super().digests(image_ids[place] for place in order)
        return [digests[place] for place in np.argsort(order)]


def _fetched(cell: Any) -> Any:
    return cell.holder.read(cell.place) if isinstance(cell, StoredImage) else cell


def _content(cell: Any) -> bytes | None:
    if hasattr(cell := _fetched(cell), "convert"):
        image = upright_rgb(cell)
        return f"{image.size}".encode() + image.tobytes()
    return cell.encode(errors="replace") if isinstance(cell, str) else _image_bytes(cell)


def _image_bytes(cell: Any) -> bytes | None:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else None
