"""A data set's PDF documents. Each page is an image, with an id such as `report.pdf#page=3`."""

import io
import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from vqakit.data.media.sources import DrawnImages, Finder, file_digest, public_names, sketch_of
from vqakit.data.rows import object_array
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import MAX_IMAGE_PIXELS, AnyPath, file_stamp

if TYPE_CHECKING:
    from PIL.Image import Image

    from vqakit.data.dataset import Dataset

PAGE_MARK = "#page="
MAX_PAGES = 2000
_POINTS_AN_INCH = 72
_HIGHEST_DPI = 1200
# PDFium may be used by one thread at a time, even on different files.
_PDFIUM = threading.RLock()


def page_number(image_id: object) -> int | None:
    """Counted from 1; None for an image that is no page."""
    _, mark, number = str(image_id).rpartition(PAGE_MARK)
    return int(number) if mark and number.isdecimal() else None


def document_of(page_id: object) -> str:
    return str(page_id).rpartition(PAGE_MARK)[0]


class Pages(DrawnImages):
    """Draws a page when it is wanted. `dpi` and `pages` are those of `vk.load`.

    Attributes:
        is_late: whether the rows name only the first page of each document, since to open one would fetch it.
    """

    is_late = False

    def __init__(self, paths: Mapping[str, Path], dpi: float, pages: int | Iterable[int] | None) -> None:
        _require_dpi(dpi)
        self._paths = paths
        self._scale = dpi / _POINTS_AN_INCH
        self._wanted = _page_numbers(pages)
        self._counts: dict[str, int] = {}
        self.sampling = f"{dpi:g} dpi" if self._wanted is None else f"{dpi:g} dpi, pages {in_ranges(self._wanted)}"

    def __str__(self) -> str:
        return "pages of PDF files, drawn on demand"

    def first_pages(self, documents: pd.Series) -> pd.Series:
        """The id of the first page that is shown of each. No file is opened."""
        return documents + f"{PAGE_MARK}{self._wanted[0] if self._wanted else 1}"

    def lists(self, first_pages: Sequence[Any]) -> list[list[Any]]:
        """The ids of all the pages that are shown with each of these. An image that is no page stands alone."""
        pages = [image_id for image_id in dict.fromkeys(first_pages) if page_number(image_id)]
        self.expect(pages)
        shown = {image_id: self._shown(document_of(image_id)) for image_id in pages}
        return [shown.get(image_id, [image_id]) for image_id in first_pages]

    def caveats(self, rows: pd.DataFrame) -> dict[str, str]:
        """What these questions are not shown."""
        if self._wanted is None or "document" not in rows:
            return {}
        names = [name for name in rows["document"].unique() if name in self._paths]
        sentence, cut = self._left_out(names, self._wanted)
        if not cut:
            return {}
        if "evidence_pages" in rows:
            cells = rows["evidence_pages"][rows["document"].isin(cut)].tolist()
            wanted = set(self._wanted)
            lost = sum(not {number for number in evidence_pages(cell) if number > 0} <= wanted for cell in cells)
            sentence += f", and {counted(lost, 'question')} lost evidence"
        return {"pages": sentence}

    def _left_out(self, names: list[str], wanted: list[int]) -> tuple[str, list[str]]:
        """In words, and the documents that lose any."""
        cut = [name for name in names if len(self._shown(name)) < self._count(name)]
        left_out = sorted(set(range(1, max(map(self._count, cut), default=0) + 1)) - set(wanted))
        return f"pages {in_ranges(left_out)} were left out, in {len(cut):,} of {counted(len(names), 'document')}", cut

    def _shown(self, name: str) -> list[str]:
        count = self._count(name)
        numbers = range(1, count + 1) if self._wanted is None else [each for each in self._wanted if each <= count]
        if len(numbers) > MAX_PAGES:
            raise InputError(f"{name} has {count:,} pages, and the limit is {MAX_PAGES:,}. Choose some with pages=.")
        if not numbers:
            raise InputError(f"{name} has {counted(count, 'page')}, and so none of those in pages=")
        return [f"{name}{PAGE_MARK}{number}" for number in numbers]

    def _count(self, name: str) -> int:
        if name not in self._counts:
            with _opened(self._paths[name]) as document:
                self._counts[name] = len(document)
        return self._counts[name]

    def read(self, image_id: Any, longest_side: int | None = None) -> "Image":
        with _opened(self.path_of(image_id)) as document:
            page = document[self._number(image_id) - 1]
            width, height = page.get_size()
            scale = min(self._scale, longest_side / max(width, height, 1)) if longest_side else self._scale
            if width * height * scale**2 > MAX_IMAGE_PIXELS:
                raise InputError(
                    f"{image_id} has more than the limit of {MAX_IMAGE_PIXELS:,} pixels. Pass a lower dpi=."
                )
            bitmap = page.render(scale=scale)
            image = bitmap.to_pil().convert("RGB")
            bitmap.close()
            return image

    def read_bytes(self, image_id: Any) -> bytes:
        self.read(image_id).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    def sketch(self, image_id: Any) -> bytes:
        return sketch_of(self.path_of(image_id))

    def _size(self, image_id: Any) -> tuple[int, int]:
        with _opened(self.path_of(image_id)) as document:
            width, height = document.get_page_size(self._number(image_id) - 1)
        return math.ceil(width * self._scale), math.ceil(height * self._scale)

    def _stamp(self, image_id: Any) -> str:
        return file_stamp(self.path_of(image_id))

    def _digest(self, image_id: Any) -> str:
        """That of the whole file. Which pages are drawn, and how finely, is the data set's `sampling`."""
        return file_digest(self.path_of(image_id))

    def path_of(self, image_id: Any) -> Path:
        if (path := self._paths.get(document_of(image_id))) is None:
            raise InputError(f"There is no page {image_id}")
        return path

    def _number(self, image_id: Any) -> int:
        return page_number(image_id) or 1


def with_documents(
    data: "Dataset", folder: AnyPath | None, *, dpi: float = 144, pages: int | Iterable[int] | None = None
) -> "Dataset":
    """The data set with the pages of the PDF files that its column `document` names.

    Args:
        pages: how many of the first pages to show, or their numbers from 1. By default all are shown.
    """
    rows = data.rows
    if (lacking := rows["document"].fillna("") == "").any():
        raise InputError(f"The questions {name_some(rows['question_id'][lacking])} name no document")
    names = public_names(rows["document"].unique())
    finder = Finder(folder, "documents", (".pdf",))
    found = {name: finder.find(cell) for cell, name in names.items()}
    paths = {name: path for name, path in found.items() if path is not None and path.is_file()}
    store = Pages(paths, dpi, pages)
    rows = rows.assign(document=rows["document"].map(names).astype("str"))
    if missing := [name for name in found if name not in paths]:
        which = f"{len(missing):,} of the {counted(len(found), 'document')} ({name_some(missing, 3)})"
        if folder is not None:
            raise InputError(f"{folder} lacks {which}")
        unseen = f"{which} cannot be found. Pass documents= to vk.load (--documents)."
        return replace(data, rows=rows.assign(image_id=rows["document"]), unseen=unseen)

    rows = rows.assign(image_id=store.first_pages(rows["document"]))
    rows = rows.assign(image_ids=object_array(store.lists(rows["image_id"].tolist())))
    return replace(data, rows=rows, image_store=store, sampling=store.sampling, unseen=None)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pypdfium2
    except ImportError:
        raise InputError('PDF files need the `pdf` extra: pip install ".[pdf]" in a clone') from None
    try:
        with _PDFIUM, pypdfium2.PdfDocument(path) as document:
            document.init_forms()  # what was typed into a form is not drawn otherwise
            yield document
    except (pypdfium2.PdfiumError, OSError) as error:
        if "password" in str(error).lower():
            raise InputError(f"{path.name} is encrypted. Save a copy without its password.") from None
        raise InputError(f"{path.name} is damaged, or is no PDF file") from error


def _require_dpi(dpi: object) -> None:
    if isinstance(dpi, bool) or not isinstance(dpi, Real) or not 1 <= float(dpi) <= _HIGHEST_DPI:
        raise InputError(f"dpi must be a number from 1 to {_HIGHEST_DPI:,}, got {dpi!r:.40}")


def _page_numbers(pages: Any) -> list[int] | None:
    if pages is None:
        return None
    if isinstance(pages, Integral) and not isinstance(pages, bool):
        pages = range(1, min(int(pages), MAX_PAGES) + 1)
    numbers = list(pages) if isinstance(pages, Iterable) else []
    if not numbers or not all(isinstance(number, Integral) and int(number) >= 1 for number in numbers):
        raise InputError(
            f"pages must be how many of the first pages to show, or their numbers from 1; got {pages!r:.60}"
        )
    return sorted(set(map(int, numbers)))


def evidence_pages(cell: Any) -> list[int]:
    """The numbers in a cell, which may be a list, a number, or text such as "[3, 4]"."""
    parts = cell if isinstance(cell, list | tuple) else str(cell).strip("[]() ").replace(";", ",").split(",")
    numbers = pd.to_numeric(pd.Series(list(parts), dtype=object), errors="coerce")
    return numbers.dropna().astype(int).tolist()


def in_ranges(numbers: list[int]) -> str:
    """Sorted numbers as "1 to 3, 7"."""
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    return name_some(
        (str(start) if start == end else f"{start} to {end}" for start, end in zip(starts, ends, strict=True)), 8
    )
