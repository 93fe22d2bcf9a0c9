"""A data set's clips. Each has an id, which stands in the column `image_id`."""

import io
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from vqakit.data.media.clips import ANIMATION_SUFFIXES, VIDEO_SUFFIXES, Clip, ClipSource, Sampling
from vqakit.data.media.image_files import IMAGE_SUFFIXES
from vqakit.data.media.packets import DamagedClipError
from vqakit.data.media.sources import DrawnImages, Finder, file_digest, public_names, sketch_of
from vqakit.data.media.subtitles import lines_shown_at
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import AnyPath, content_digest, file_stamp

if TYPE_CHECKING:
    from PIL.Image import Image

    from vqakit.data.dataset import Dataset

_STRIP_FRAMES = 4
_STRIP_SIDE = 320
_STRIP_GAP = 4


@dataclass(frozen=True, eq=False)
class VideoStore:
    """Gives the frames of a clip's id. It pickles, and may be used from threads.

    Attributes:
        sources: None for a clip that was not found.
        changes: what conditions do to a clip. Each takes it and its id.
    """

    sources: Mapping[str, ClipSource | None]
    sampling: Sampling
    changes: tuple[Callable[[Clip, str], Clip], ...] = ()

    def __str__(self) -> str:
        return f"{self.sampling} of each, read on demand"

    def read(self, clip_id: str) -> Clip:
        source = self.sources.get(clip_id)
        if source is None:
            raise DamagedClipError(f"The video {clip_id} was not found")
        try:
            clip = source.read(self.sampling)
        except DamagedClipError as error:
            raise DamagedClipError(f"The video {clip_id} {error}") from error
        for change in self.changes:
            clip = change(clip, clip_id)
        return clip

    def lines_on_screen(self, clip_id: str, subtitles: Path) -> str | None:
        """At the sampled frames, as Video-MME's authors take them. None for a clip whose questions will fail."""
        if (source := self.sources.get(clip_id)) is None:
            return None
        try:
            return "\n".join(lines_shown_at(subtitles, source.nominal_times(self.sampling)))
        except DamagedClipError:
            return None

    def expect(self, clip_ids: Iterable[str]) -> None:
        """These clips will soon be read."""

    def published_as(self, clip_id: str) -> str | None:
        """What says which video this is without reading it, as a revision on the hub does."""
        return None

    def then(self, change: Callable[[Clip, str], Clip]) -> Self:
        return replace(self, changes=(*self.changes, change))

    def most_pixels(self, clip_id: str) -> int:
        """Of all its frames together, from its header. 0 if it cannot be read, which reading it will report."""
        source = self.sources.get(clip_id)
        try:
            width, height = (0, 0) if source is None else source.frame_size()
        except DamagedClipError:
            return 0
        return width * height * self.sampling.frames


class Strips(DrawnImages):
    """Stands for each clip where one picture is wanted: four of its frames, in two rows."""

    def __init__(self, videos: VideoStore) -> None:
        self._videos = videos

    def __str__(self) -> str:
        return "frames of the videos"

    def read(self, image_id: Any, longest_side: int | None = None) -> "Image":
        from PIL import Image

        videos = self._videos
        if not videos.changes:  # fewer frames are quicker, and look the same
            videos = replace(videos, sampling=Sampling(min(videos.sampling.frames, _STRIP_FRAMES)))
        frames = videos.read(image_id).frames
        shown = [frames[at] for at in np.unique(np.linspace(0, len(frames) - 1, _STRIP_FRAMES).astype(int))]
        scale = min(_STRIP_SIDE / max(shown[0].size), 1)
        width, height = (max(round(side * scale), 1) for side in shown[0].size)
        columns, rows = min(len(shown), 2), (len(shown) + 1) // 2
        size = (columns * (width + _STRIP_GAP) - _STRIP_GAP, rows * (height + _STRIP_GAP) - _STRIP_GAP)
        strip = Image.new("RGB", size, "white")
        for place, frame in enumerate(shown):
            corner = (place % 2 * (width + _STRIP_GAP), place // 2 * (height + _STRIP_GAP))
            strip.paste(frame.resize((width, height)), corner)
        if longest_side:
            strip.thumbnail((longest_side, longest_side))
        return strip

    def read_bytes(self, image_id: Any) -> bytes:
        self.read(image_id).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    def sizes(self, image_ids: Iterable[Any]) -> list[tuple[int, int]]:
        """As one row of all the pixels that the frames take, which is what batches are sorted and weighed by."""
        return [(self._videos.most_pixels(image_id), 1) for image_id in image_ids]

    def expect(self, image_ids: Iterable[Any]) -> None:
        self._videos.expect(image_ids)

    def sketch(self, image_id: Any) -> bytes:
        if published := self._videos.published_as(image_id):
            return published.encode()
        source = self._videos.sources.get(image_id)
        return b"" if source is None else sketch_of(source.paths[0]) + repr((source.start, source.end)).encode()

    def _stamp(self, image_id: Any) -> str:
        return self._described(image_id, file_stamp)

    def _digest(self, image_id: Any) -> str:
        return self._described(image_id, file_digest)

    def _described(self, image_id: Any, describe: Callable[[Path], str]) -> str:
        if published := self._videos.published_as(image_id):
            return content_digest(published.encode())
        if (source := self._videos.sources.get(image_id)) is None:
            raise InputError(f"The video {image_id} was not found")
        parts = [list(map(describe, source.paths)), source.frame_rate, source.start, source.end]
        return content_digest(repr(parts).encode())


def with_videos(
    data: "Dataset",
    folder: AnyPath | None,
    *,
    frames: int = 32,
    fps: float | None = None,
    subtitles: AnyPath | None = None,
) -> "Dataset":
    """The data set with the clips that its column `video` names, cut by the columns `start` and `end`.

    A cell is a file, a folder of frames, or a list of frames. Without `folder` only absolute paths are found, and if
    there are none the data set can be scored and not asked.
    """
    sampling = Sampling(frames, fps)
    rows = data.rows
    cells = [tuple(cell) if isinstance(cell, list | tuple) else cell for cell in rows["video"].tolist()]
    if lacking := [at for at, cell in enumerate(cells) if not (cell and isinstance(cell, str | tuple))]:
        raise InputError(f"The questions {name_some(rows['question_id'].iloc[lacking])} name no video")
    shown = public_names({cell if isinstance(cell, str) else cell[0] for cell in cells})
    names = {cell: _name_of(cell, shown) for cell in dict.fromkeys(cells)}
    finder = Finder(folder, "videos", (*VIDEO_SUFFIXES, *ANIMATION_SUFFIXES))
    frame_finder = Finder(folder, "videos", IMAGE_SUFFIXES)
    wholes = {cell: _source_of(cell, finder, frame_finder) for cell in names}

    starts, ends, rates = (_numbers(rows, name) for name in ("start", "end", "frame_rate"))
    sources: dict[str, ClipSource | None] = {}
    clip_ids = []
    for cell, start, end, rate in zip(cells, starts, ends, rates, strict=True):
        cut = "" if start is None and end is None else f"#t={start or 0},{'' if end is None else end}"
        whole = wholes[cell]
        clip_ids.append(names[cell] + cut)
        sources[clip_ids[-1]] = whole and replace(whole, start=start, end=end, frame_rate=rate or 1.0)
    videos = pd.array([names[cell] for cell in cells], dtype="str")
    rows = rows.drop(columns="image_ids", errors="ignore").assign(
        video=videos, image_id=pd.array(clip_ids, dtype="str")
    )
    if len(sources) > len(names) and "group_id" not in rows:  # clips of one video are not independent
        rows["group_id"] = videos

    missing = [names[cell] for cell, whole in wholes.items() if whole is None]
    if len(missing) == len(names):
        wanted = f"such as {name_some(missing, 2)}"
        if folder is not None:
            raise InputError(f"{folder} holds none of the videos that the data names, {wanted}")
        return replace(
            data, rows=rows, unseen=f"The questions are about videos, {wanted}. Pass videos= to vk.load (--videos)."
        )
    store = VideoStore(sources, sampling)
    notes: tuple[str, ...] = (
        (f"{counted(len(missing), 'video')} not found ({name_some(missing, 3)})",) if missing else ()
    )
    described = str(sampling)
    if subtitles is not None:
        rows = _with_subtitles(rows, store, subtitles)
        if len(silent := rows["video"][rows["subtitles"].isna()].unique()):
            notes += (f"{counted(len(silent), 'video')} without subtitles ({name_some(silent, 3)})",)
        described += ", with subtitles"
    changes = {"video_store": store, "image_store": Strips(store), "sampling": described, "unseen": None}
    return replace(data, rows=rows, notes=(*data.notes, *notes), **changes)  # type: ignore[arg-type]


def _name_of(cell: str | tuple[str, ...], shown: Mapping[str, str]) -> str:
    if isinstance(cell, str):
        return shown[cell]
    names = [Path(frame).name for frame in cell]
    return f"{shown[cell[0]]} and {len(cell) - 1} more ({content_digest(repr(names).encode())[:6]})"


def _source_of(cell: str | tuple[str, ...], finder: Finder, frame_finder: Finder) -> ClipSource | None:
    if isinstance(cell, tuple):
        frames = [frame_finder.find(str(name)) for name in cell]
        return ClipSource(tuple(filter(None, frames)), are_frames=True) if all(frames) else None
    if (path := finder.find(cell)) is None:
        return None
    if not path.is_dir():
        return ClipSource((path,))
    stills = [each for each in path.glob("[!.]*") if each.suffix.lower() in IMAGE_SUFFIXES]
    return ClipSource(tuple(sorted(stills, key=_in_counting_order)), are_frames=True) if stills else None


def _in_counting_order(path: Path) -> list[str | int]:
    """So that frame 2 comes before frame 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", path.name))]


def _numbers(rows: pd.DataFrame, name: str) -> list[float | None]:
    """Seconds, also when written as `mm:ss` or `hh:mm:ss`."""
    if name not in rows:
        return [None] * len(rows)

    def number(cell: Any) -> float | None:
        if cell is None or not str(cell).strip():
            return None
        try:
            parts = [float(part.replace(",", ".")) for part in str(cell).split(":")]
        except ValueError:
            raise InputError(
                f"The column {name!r} must hold seconds, or times such as 1:30; it has {cell!r:.40}"
            ) from None
        return sum(part * 60**power for power, part in enumerate(reversed(parts)))

    return list(map(number, rows[name].to_numpy(dtype=object, na_value=None).tolist()))


def _with_subtitles(rows: pd.DataFrame, store: VideoStore, folder: AnyPath) -> pd.DataFrame:
    finder = Finder(folder, "subtitles", (".srt",))
    texts = {}
    for clip_id, video in dict(zip(rows["image_id"], rows["video"], strict=True)).items():
        source = store.sources[clip_id]
        path = source and finder.find(f"{source.paths[0].stem if not source.are_frames else Path(video).name}.srt")
        if path and (text := store.lines_on_screen(clip_id, path)) is not None:
            texts[clip_id] = text
    if not texts:
        refuse_no_subtitles(folder)
    return rows.assign(subtitles=rows["image_id"].map(texts).astype("str"))


def refuse_no_subtitles(folder: AnyPath) -> NoReturn:
    raise InputError(f"{folder} has no subtitles for these videos. Wanted NAME.srt for a video NAME.mp4.")
