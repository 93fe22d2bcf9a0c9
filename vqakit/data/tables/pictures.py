"""A table's images: none, one or several for each question, as files, as pages of one, or held in the cells."""

import io
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.media.embedded_images import EmbeddedImages, has_image, is_image, number_by_content
from vqakit.data.media.image_files import IMAGE_SUFFIXES
from vqakit.data.media.images import ImageStore, Size, tiff_pages, upright_rgb
from vqakit.data.media_paths import without_folder
from vqakit.data.rows import all_image_ids, image_lists, object_array
from vqakit.data.tables.references import are_bare_texts, parse_list
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import first_items, is_file_name
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_ids, as_list, as_text, find_column, is_blank, is_list, plain_name
from vqakit.io.files import MISSING
from vqakit.progress import progress_bar

_LINK = re.compile(r"\s*(?:\[['\"])?(?:https?|s3|gs|ftp)://", re.IGNORECASE)
_OTHER_FORMATS = {
    "video": "mp4|avi|mov|mkv|webm|m4v|mpe?g|flv|wmv",
    "sound": "wav|mp3|flac|ogg|m4a",
    "a format that vqakit cannot read": r"dcm|dicom|nii(?:\.gz)?|nrrd|mha|svs|pdf|svg|heic|avif|jp2",
}
_PICTURE_COLUMN = re.compile(
    r"image|img|photo|picture|pic(?!k)|scan|figure|frame|thumb|flickr|coco|^(?:url|link|src)s?$"
)
VIDEO_COLUMN = re.compile(r"(video|vid|clip|movie|audio)s?(id|path|name|file|filename|url|link)?s?")
_IMAGE_TAG = re.compile(r"<(?:image|video)[ _]?\d*>")
_TEXT_ALONE = "To ask with the text alone, pass columns={'image': None}."


@dataclass(frozen=True, eq=False)
class Pictures:
    """The images of all the questions, laid end to end.

    Attributes:
        counts: how many images each question has.
        held: the images themselves, where the table holds them.
        files: the name of each image's file, where that is not its id.
        kept: source columns that stay in the rows.
        column: the first that named the files.
    """

    ids: pd.Series
    counts: np.ndarray
    held: list[Any] | None = None
    files: pd.Series | None = None
    kept: Columns = field(default_factory=dict)
    column: str = ""

    @property
    def names(self) -> pd.Series:
        return (self.ids if self.files is None else self.files).astype("str")

    @property
    def certain(self) -> np.ndarray:
        """Which rows plainly have an image. A row of totals may have a word in that column."""
        named = self.held is not None or self.names.str.lower().str.endswith(IMAGE_SUFFIXES).all()
        return (self.counts > 0) & named

    @property
    def unreadable(self) -> str | None:
        return _other_format(self.names) if self.column else None

    def columns(self, question_ids: pd.Series) -> dict[str, Any]:
        """`image_id`, and `image_ids` unless every question has exactly one image."""
        if (self.counts == 1).all():
            return {"image_id": self.ids}
        starts, without = np.cumsum(self.counts) - self.counts, self.counts == 0
        own = question_ids[without]
        if own.astype("str").isin(self.ids.astype("str")).any():
            own = "question-" + own.astype("str")
        first = np.empty(len(starts), dtype=object)
        first[without], first[~without] = own, self.ids.iloc[starts[~without]]
        # One type for both columns.
        both = as_ids([*first, *self.ids.tolist()], "the image id").tolist()
        flat = both[len(first) :]
        lists = [flat[start : start + count] for start, count in zip(starts, self.counts, strict=True)]
        return {"image_id": both[: len(first)], "image_ids": object_array(lists)}

    def store(self, where: object) -> EmbeddedImages | None:
        return None if self.held is None else EmbeddedImages(self.held, self.ids, str(where))


def read_pictures(roles: Roles) -> Pictures | None:
    pictures = _pictures_as_named(roles)
    return pictures if pictures is None or pictures.held is not None else _without_folder(pictures, roles)


def _pictures_as_named(roles: Roles) -> Pictures | None:
    given = roles.columns("image_id")
    columns = roles.columns("image")
    if not columns and not given:
        return None
    where = roles.place(roles.filled(["image", "image_id"]))
    ids, id_counts = _end_to_end(given, roles.place("image_id")) if given else (None, None)
    cells, counts = _end_to_end(_follow_indices(columns, roles), where) if columns else ([], np.zeros(len(roles), int))
    if not cells:
        return None if ids is None or id_counts is None or not ids else Pictures(as_ids(ids, where), id_counts)
    if has_image(cells):
        return _held_pictures(cells, counts, ids, id_counts, given, where)
    files = as_text(cells if set(map(type, cells)) == {str} else list(map(_file_name, cells)), where).str.strip()
    column = next(iter(columns))
    if ids is None or id_counts is None or not ((counts == id_counts) | (counts == 0)).all():
        return Pictures(as_ids(files, where), counts, kept=given, column=column)
    image_ids = as_ids(ids, roles.place("image_id"))
    by_id = pd.DataFrame(
        {"id": image_ids[np.repeat(counts > 0, id_counts)].to_numpy(), "file": files}
    ).drop_duplicates()
    if len(repeated := by_id["id"][by_id["id"].duplicated()]):
        problem = f"{where} gives more than one image file for the image ids {name_some(repeated.unique())}."
        raise UnclearError(problem, [{"image_id": None}])
    kept = {column: files} if (counts == 1).all() else columns
    return Pictures(image_ids, id_counts, files=by_id.set_index("id")["file"], kept=kept, column=column)


def _without_folder(pictures: Pictures, roles: Roles) -> Pictures:
    """An id goes into stored runs and reports, so it is no absolute path. The paths stay in a column of the data."""
    ids = without_folder(pictures.ids)
    if ids is pictures.ids:
        return pictures
    files = pictures.ids if pictures.files is None else pictures.ids.map(pictures.files)
    by_id = files.set_axis(ids)
    column = pictures.column or "image_path"
    paths = {column: pictures.ids} if (pictures.counts == 1).all() else roles.columns("image")
    return replace(pictures, ids=ids, files=by_id[~by_id.index.duplicated()], kept=paths | pictures.kept)


def unseen_media(roles: Roles, pictures: Pictures | None, store: ImageStore | None) -> str | None:
    """Why a model would be asked without what a question is about, and what would work; None if it would not."""
    if pictures and (kind := pictures.unreadable):
        return _cannot_show(roles.where, pictures.column, kind)
    if pictures and store is None and pictures.names.head(1).str.match(_LINK.pattern, case=False).any():
        return _cannot_fetch(roles.where, pictures.column)
    if "image" in roles.given and not roles.names("image"):
        return None
    if pictures is None and (unnamed := _images_without_a_role(roles)):
        return unnamed
    without = np.ones(len(roles), dtype=bool) if pictures is None or store is None else pictures.counts == 0
    for name, cells in roles.rest.items() if without.any() else ():
        sample = first_items(compress(cells, without))
        if are_picture_links(name, sample):
            return _cannot_fetch(roles.where, name)
        named = VIDEO_COLUMN.fullmatch(plain_name(name))
        # A picture that is only not found yet may well be a frame of the video that is named beside it.
        if sample and (pictures is None or store is not None):
            texts = pd.Series([cell for cell in sample if isinstance(cell, str) and len(cell.split()) < 4], dtype="str")
            if kind := _other_format(texts) or (named and ("sound" if named[1] == "audio" else "video")):
                return _cannot_show(roles.where, name, kind)
    return None


def _images_without_a_role(roles: Roles) -> str | None:
    samples = {name: first_items(cells) for name, cells in roles.rest.items()}
    if files := [name for name, items in samples.items() if items and all(map(is_file_name, items))]:
        return (
            f"{roles.where} names image files in {name_some(map(repr, files))}. Say which a model is shown, as in "
            f"vk.load(..., columns={{'image': {files}}}). {_TEXT_ALONE}"
        )
    if any(
        isinstance(cell, str) and _IMAGE_TAG.search(cell)
        for cell in first_items(roles.cells("question") if roles.names("question") else ())
    ):
        return (
            f"The questions of {roles.where} have a place for an image, and no column gives one. Name it, as in "
            f"vk.load(..., columns={{'image': COLUMN}}). {_TEXT_ALONE}"
        )
    return None


def are_picture_links(name: str, cells: Any) -> bool:
    links = [cell for cell in first_items(cells) if isinstance(cell, str) and _LINK.match(cell)]
    to_images = any(link.lower().partition("?")[0].endswith(IMAGE_SUFFIXES) for link in links)
    return to_images or bool(links and _PICTURE_COLUMN.search(plain_name(name)))


def _other_format(files: pd.Series) -> str | None:
    if files.str.lower().str.endswith(IMAGE_SUFFIXES).all():
        return None
    kinds = _OTHER_FORMATS.items()
    return next((kind for kind, ends in kinds if files.str.contains(rf"(?i)\.(?:{ends})(?:[?'\"].*)?$").any()), None)


def _cannot_fetch(where: object, column: str) -> str:
    return (
        f"{where} has its pictures as web addresses in {column!r}, and vqakit never fetches an address from a data "
        "file. Download them into a folder under their own file names, and open the data with "
        f"vk.load(..., images=FOLDER, columns={{'image': {column!r}}}). {_TEXT_ALONE}"
    )


def _cannot_show(where: object, column: str, kind: str) -> str:
    return (
        f"{where} refers to {kind} in {column!r}, which a model cannot be given. Videos and PDFs are read where every "
        "question names one file. Save anything else as PNG or JPEG files, list each question's in a column, and call "
        f"vk.load(..., columns={{'image': COLUMN}}). {_TEXT_ALONE}"
    )


def _held_pictures(
    cells: list[Any], counts: np.ndarray, ids: list[Any] | None, id_counts: Any, given: Columns, where: str
) -> Pictures:
    if ids is not None and (counts == id_counts).all():
        return Pictures(as_ids(ids, where), counts, cells)
    if ids is not None and (id_counts == 1).all() and counts.max() == 1:
        # An image may be stored only in the first of its rows.
        image_ids = as_ids(ids, where)
        by_id = dict(zip(image_ids[counts == 1].tolist(), cells, strict=True))
        stored = image_ids.isin(by_id)
        image_ids = image_ids[stored].reset_index(drop=True)
        return Pictures(image_ids, stored.to_numpy(dtype=int), list(map(by_id.get, image_ids.tolist())))
    return Pictures(pd.Series(number_by_content(cells)), counts, cells, kept=given)


def _end_to_end(columns: Columns, where: str) -> tuple[list[Any], np.ndarray]:
    lists = list(map(as_list, columns.values()))
    kinds = set(map(type, lists[0])) if len(lists) == 1 else set()
    if kinds == {int} or (kinds == {str} and are_bare_texts(lists[0])):
        return lists[0], np.ones(len(lists[0]), dtype=int)
    rows = [[image for cell in row for image in _images_in(cell, where)] for row in zip(*lists, strict=True)]
    return list(chain.from_iterable(rows)), np.array(list(map(len, rows)), dtype=int)


def _images_in(cell: Any, where: str) -> list[Any]:
    if isinstance(cell, str) and cell.startswith(("['", '["')) and is_image(cell[2:]):
        return cell.split(cell[1])[1::2]  # base64 has no quotation marks, and may be longer than any other list
    cell = parse_list(cell, where, lists_expected=isinstance(cell, str) and cell.endswith("]"))
    return [item for item in (cell if is_list(cell) else [cell]) if not is_blank(_file_name(item))]


def _file_name(cell: Any) -> Any:
    cell = cell.get("path", cell) if isinstance(cell, dict) and not cell.get("bytes") else cell
    return str(cell) if isinstance(cell, PurePath) else cell


def _follow_indices(columns: Columns, roles: Roles) -> Columns:
    """In VLMEvalKit's tables, a cell may give the index of the row that holds its image."""
    index = find_column(roles.source, ["index"])
    (name, cells), *others = columns.items()
    if index is None or others or not any(map(is_image, first_items(cells))):
        return columns
    by_index = dict(zip(as_text(roles.source[index], f"{roles.where}: column {index!r}"), cells, strict=True))
    return {name: [by_index.get(str(cell), cell) if isinstance(cell, str | int) else cell for cell in cells]}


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
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise whatever a damaged file leads them to
            raise InputError(f"Image {image_id} is damaged, or has changed since it was loaded: {error}") from error
        return buffer.getvalue()

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        return self._of_pages(list(image_ids), self._files.stamps)

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        return self._of_pages(list(image_ids), self._files.digests)

    def sizes(self, image_ids: Iterable[Any]) -> list[Size]:
        return self._files.sizes(map(self._file_of, image_ids))

    def _file_of(self, image_id: Any) -> Any:
        return self._pages[image_id][0] if image_id in self._pages else image_id

    def _of_pages(self, image_ids: list[Any], of_files: Callable[[Iterable[Any]], list[str]]) -> list[str]:
        """A page is known by its file and its number, so that none has to be decoded."""
        marks = zip(image_ids, of_files(map(self._file_of, image_ids)), strict=True)
        return [
            f"{mark}#{self._pages[image_id][1]}" if image_id in self._pages and mark != MISSING else mark
            for image_id, mark in marks
        ]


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
