"""A TIFF file with several pages, as several images."""

import io
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pandas as pd

from vqakit.data.media.images import ImageStore, tiff_pages, upright_rgb
from vqakit.data.rows import all_image_ids, image_lists, object_array
from vqakit.errors import InputError
from vqakit.progress import progress_bar


class Pages(ImageStore):
    """The first page keeps the file's id, and the second is `ID#2`."""

    def __init__(self, files: ImageStore, pages: dict[str, tuple[Any, int]]) -> None:
        self._files, self._pages = files, pages

    def __str__(self) -> str:
        return str(self._files)

    def read_bytes(self, image_id: Any) -> bytes:
        from PIL import Image

        if image_id not in self._pages:
            return self._files.read_bytes(image_id)
        file, frame = self._pages[image_id]
        content, buffer = self._files.read_bytes(file), io.BytesIO()
        try:
            with Image.open(io.BytesIO(content), formats=["TIFF"]) as image:
                image.seek(frame)
                upright_rgb(image).save(buffer, "PNG", compress_level=1)
        except Exception as error:  # Pillow's decoders raise whatever a damaged file leads them to
            raise InputError(f"Image {image_id} is damaged, or has changed since it was loaded: {error}") from error
        return buffer.getvalue()

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        return self._files.stamps(self._pages.get(image_id, [image_id])[0] for image_id in image_ids)


def with_pages(rows: pd.DataFrame, store: ImageStore | None) -> tuple[pd.DataFrame, ImageStore | None]:
    """Only the files that may be TIFFs are opened: those so named, or all of them if the first is one."""
    if store is None:
        return rows, store
    ids = all_image_ids(rows)
    candidates = ids[ids.astype("str").str.contains(r"(?i)\.tiff?$")].tolist()
    with suppress(InputError):
        candidates = candidates or (ids.tolist() if len(ids) and tiff_pages(store.read_bytes(ids.iat[0])) else [])
    if not candidates:
        return rows, store
    pages: dict[str, tuple[Any, int]] = {}
    names = {}
    bar = progress_bar("Counting pages", len(candidates), "files", True)
    for file in candidates:
        bar.update()
        with suppress(InputError):
            if len(frames := tiff_pages(store.read_bytes(file))) > 1:
                names[file] = [str(file), *(f"{file}#{page}" for page in range(2, len(frames) + 1))]
                pages |= {name: (file, frame) for name, frame in zip(names[file], frames, strict=True)}
    bar.close()
    if not pages:
        return rows, store
    lists = [[name for file in files for name in names.get(file, [str(file)])] for files in image_lists(rows)]
    return rows.assign(image_id=rows["image_id"].astype("str"), image_ids=object_array(lists)), Pages(store, pages)
