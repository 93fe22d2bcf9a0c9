"""Subtitles and pages of a benchmark on the hub. To work them out fetches the video or the PDF file, so that waits
until a question is asked or shown."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from vqakit.data.media.documents import Pages
from vqakit.data.media.videos import VideoStore
from vqakit.data.rows import object_array

if TYPE_CHECKING:
    from vqakit.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class LateSubtitles:
    """For rows whose column `subtitles` has the name of one of these `files`, or nothing."""

    videos: VideoStore
    files: Mapping[str, Path]

    def filled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With the lines in place of the names."""
        if "subtitles" not in rows:
            return rows
        named = rows[rows["subtitles"].notna()]
        names = dict(zip(named["video"], named["subtitles"], strict=True))
        self.videos.expect(names)
        texts = {video: self.videos.lines_on_screen(video, self.files[name]) for video, name in names.items()}
        return rows.assign(subtitles=rows["video"].map(texts).astype("str"))


def pages_of(data: "Dataset") -> Pages | None:
    store = (data.plain or data).image_store
    return store if isinstance(store, Pages) else None


def late_pages(data: "Dataset") -> Pages | None:
    """Those of a data set whose rows name only the first page of each document."""
    pages = pages_of(data)
    are_wanted = "document" in data.rows and "image_ids" not in data.rows and not data.imageless
    return pages if pages and pages.is_late and are_wanted else None


def with_late_columns(data: "Dataset") -> "Dataset":
    """As if its files had been on the disk. This fetches those of all its questions."""
    rows = data.late_subtitles.filled(data.rows) if data.late_subtitles else data.rows
    if pages := late_pages(data):
        rows = rows.assign(image_ids=object_array(pages.lists(rows["image_id"].tolist())))
    return replace(data, rows=rows, late_subtitles=None)
