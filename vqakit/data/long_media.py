"""Giving a data set its videos or its documents, from the folder that the user names or from one beside the data."""

import io
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.data.media.documents import with_documents
from vqakit.data.media.image_files import ImageFiles
from vqakit.data.media.videos import with_videos
from vqakit.data.rows import all_image_ids
from vqakit.data.tables.opening import Opening
from vqakit.errors import InputError, name_some

_FOLDERS = {"video": ("videos", "video", "clips", "frames"), "document": ("documents", "pdfs", "pdf", "docs")}
# A WebP file is nearly always a still, so few are looked at.
_MOST_OPENED = {".gif": 200, ".webp": 20}
_OPTIONS = ("videos", "frames", "fps", "subtitles", "documents", "dpi", "pages")


def with_long_media(data: Dataset, opening: Opening, beside: Path | None) -> Dataset:
    """`beside` is the folder of the data's file, if media are to be looked for there."""
    role = next((role for role in _FOLDERS if data.schema.columns.get(role) is not None), None)
    if role is None and (animated := _animated_images(data)):
        return _as_videos(data, animated, opening)
    given = opening.documents if role == "document" else opening.videos
    if unused := set(media_options(opening)) - set(
        {"video": _OPTIONS[:4], "document": _OPTIONS[4:]}.get(role or "", ())
    ):
        wanted = "video" if min(unused) in _OPTIONS[:4] else "document"
        raise InputError(
            f"{min(unused)}= is for data with a column `{wanted}`. Name it, as in columns={{{wanted!r}: ...}}."
        )
    if role is None:
        return data

    def attached(folder: Path | None) -> Dataset:
        if role == "document":
            return with_documents(data, folder, dpi=opening.dpi, pages=opening.pages)
        return with_videos(data, folder, frames=opening.frames, fps=opening.fps, subtitles=opening.subtitles)

    for folder in _likely_folders(data, role, beside) if given is None and beside else ():
        with suppress(InputError):
            return attached(folder)
    return attached(given)


def _animated_images(data: Dataset) -> list[Any]:
    """Those among the first GIF and WebP files that have several frames."""
    from PIL import Image

    store = data.image_store
    if not isinstance(store, ImageFiles):
        return []
    ids = all_image_ids(data.rows)
    names = ids.astype("str") if store.names is None else ids.map(store.names).astype("str")
    animated = []
    for ending, most in _MOST_OPENED.items():
        for image_id in ids[names.str.lower().str.endswith(ending, na=False)].head(most).tolist():
            with suppress(InputError, OSError, EOFError, Image.DecompressionBombError):
                if getattr(Image.open(io.BytesIO(store.read_bytes(image_id))), "is_animated", False):
                    animated.append(image_id)
    return animated


def _as_videos(data: Dataset, animated: list[Any], opening: Opening) -> Dataset:
    """As an image, only the first frame would be shown. So they are videos, or else no model is asked."""
    store = data.image_store
    assert isinstance(store, ImageFiles)
    ids = data.rows["image_id"]
    files = (ids if store.names is None else ids.map(store.names)).astype("str")
    if (
        "image_ids" in data.rows
        or not store.root.is_dir()
        or not files.str.lower().str.endswith(tuple(_MOST_OPENED)).all()
    ):
        unseen = (
            f"{name_some(animated, 3)} are animated, and a model would see only their first frames. Load the questions "
            "about them apart, from a folder of their files, where they are read as videos."
        )
        return replace(data, unseen=unseen)
    schema = data.schema.replace(readings=(*data.schema.readings, "the images are animated, and are read as videos"))
    data = replace(data, rows=data.rows.assign(video=files), schema=schema)
    return with_videos(data, store.root, frames=opening.frames, fps=opening.fps, subtitles=opening.subtitles)


def _likely_folders(data: Dataset, role: str, beside: Path) -> list[Path]:
    first = data.rows[role].iat[0]
    name = first[0] if isinstance(first, list) else first
    here = []
    with suppress(OSError, ValueError):
        here = [beside] if not Path(name).is_absolute() and (beside / name).exists() else []
    return here + [beside / folder for folder in _FOLDERS[role] if (beside / folder).is_dir()]


def media_options(opening: Opening) -> dict[str, Any]:
    """Those that were given, as `vk.load` takes them again."""
    usual = Opening()
    given = {name: getattr(opening, name) for name in _OPTIONS if getattr(opening, name) != getattr(usual, name)}
    return {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}
