"""Reading some frames of one clip: a video file, an animated GIF or WebP, or still frames."""

import math
from dataclasses import dataclass
from itertools import accumulate
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vqakit.data.media.cut_files import is_cut
from vqakit.data.media.images import decode_image, header_size, upright_rgb
from vqakit.data.media.packets import DamagedClipError, decode_frames, list_packets, opened
from vqakit.errors import InputError, counted, require_positive
from vqakit.io.files import MAX_IMAGE_PIXELS, DataFile

if TYPE_CHECKING:
    from PIL.Image import Image

VIDEO_SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".flv",
    ".wmv",
    ".mpg",
    ".mpeg",
    ".ts",
    ".ogv",
    ".3gp",
)
ANIMATION_SUFFIXES = (".gif", ".webp")
MAX_FRAMES = 2048
MAX_CLIP_PIXELS = 1_000_000_000
_USUAL_FRAME_MILLISECONDS = 100


@dataclass(frozen=True)
class Sampling:
    """How many frames of a clip are taken. With `fps`, `frames` is the most."""

    frames: int = 32
    fps: float | None = None

    def __post_init__(self) -> None:
        require_positive("frames", self.frames)
        if self.frames > MAX_FRAMES:
            raise InputError(f"frames may be at most {MAX_FRAMES:,}, got {self.frames:,}")
        if self.fps is not None and (isinstance(self.fps, bool) or not isinstance(self.fps, Real) or not self.fps > 0):
            raise InputError(f"fps must be a number above 0, got {self.fps!r:.40}")

    def __str__(self) -> str:
        frames = counted(self.frames, "frame")
        return frames if self.fps is None else f"{self.fps:g} a second, and at most {frames}"

    def choose(self, times: np.ndarray, start: float | None, end: float | None) -> np.ndarray:
        """The numbers of the frames to take, among frames with these times. None is taken twice."""
        # The frame that is on screen at the start may have appeared long before, as a slide does.
        first = max(int(np.searchsorted(times, (start or 0) + 1e-6, side="right")) - 1, 0)
        stop = len(times) if end is None else int(np.searchsorted(times, end + 1e-6, side="right"))
        available = stop - first
        is_past_the_end = start is not None and start > times[0] + _seconds_of(times) + 1e-6
        if available < 1 or is_past_the_end or (end is not None and end < (start or 0)):
            raise DamagedClipError(f"has no frame from {start or 0:g} s to {end or math.inf:g} s")
        count = min(self.frames, available)
        if self.fps is not None:
            seconds = _seconds_of(times[first:stop])
            count = min(count, max(int(seconds * self.fps + 1e-6), 1))
        return first + np.linspace(0, available - 1, count).astype(int)


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames in RGB, with their times in seconds from the start of the file. `seconds` is the clip's length."""

    frames: list["Image"]
    times: list[float]
    seconds: float

    @classmethod
    def taken(cls, frames: list["Image"], times: np.ndarray, chosen: np.ndarray) -> "Clip":
        """`times` are those of all the file's frames. A lone frame is taken to last for a second."""
        seconds = _seconds_of(times[chosen[0] : chosen[-1] + 1]) or 1.0
        return cls(frames, times[chosen].tolist(), seconds)


def _seconds_of(times: np.ndarray) -> float:
    """For how long frames at these times are on screen, the last as long as the others."""
    return float(times[-1] - times[0]) * len(times) / max(len(times) - 1, 1)


@dataclass(frozen=True)
class ClipSource:
    """One video or animation, or the files of still frames, which are `frame_rate` to a second."""

    paths: tuple[Path, ...]
    are_frames: bool = False
    frame_rate: float = 1.0
    start: float | None = None
    end: float | None = None

    def read(self, sampling: Sampling) -> Clip:
        if self.are_frames:
            return self._read_frames(sampling)
        if self.paths[0].suffix.lower() in ANIMATION_SUFFIXES:
            return self._read_animation(sampling)
        return self._read_video(sampling)

    def frame_size(self) -> tuple[int, int]:
        if self.are_frames or self.paths[0].suffix.lower() in ANIMATION_SUFFIXES:
            return header_size(str(self.paths[0]))
        with opened(self.paths[0]) as container:
            return container.streams.video[0].width, container.streams.video[0].height

    def nominal_times(self, sampling: Sampling) -> list[float]:
        """The sampled frames' times as a video's header gives them, which is quick."""
        if self.are_frames or self.paths[0].suffix.lower() in ANIMATION_SUFFIXES:
            return self.read(sampling).times
        with opened(self.paths[0]) as container:
            stream = container.streams.video[0]
            rate = float(stream.average_rate or stream.guessed_rate or 1)
            times = np.arange(stream.frames or round((container.duration or 0) / 1e6 * rate)) / rate
        return times[sampling.choose(times, self.start, self.end)].tolist()

    def _choose(self, sampling: Sampling, times: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        chosen = sampling.choose(times, self.start, self.end)
        pixels = math.prod(size)
        if pixels > MAX_IMAGE_PIXELS or pixels * len(chosen) > MAX_CLIP_PIXELS:
            raise InputError(
                f"{len(chosen):,} frames of {size[0]:,} × {size[1]:,} from {self.paths[0].name} are more than the "
                f"limit of {MAX_CLIP_PIXELS:,} pixels. Pass a lower frames= to vk.load (--frames)."
            )
        return chosen

    def _read_frames(self, sampling: Sampling) -> Clip:
        times = np.arange(len(self.paths)) / self.frame_rate
        chosen = self._choose(sampling, times, self.frame_size())
        try:
            frames = [decode_image(DataFile(self.paths[at]).read_bytes(), self.paths[at].name) for at in chosen]
        except (InputError, OSError) as error:
            raise DamagedClipError(
                f"has a frame that cannot be read: {_without_folder(error, self.paths[0])}"
            ) from error
        return Clip.taken(frames, times, chosen)

    def _read_animation(self, sampling: Sampling) -> Clip:
        from PIL import Image, ImageSequence

        try:
            with Image.open(self.paths[0], formats=("GIF", "WEBP")) as animation:
                self._require_uncut(str(animation.format).lower())
                self._choose(Sampling(1), np.array([self.start or 0.0]), animation.size)
                durations = []
                for frame in ImageSequence.Iterator(animation):
                    frame.load()  # a WebP frame has its duration only then
                    durations.append(frame.info.get("duration") or _USUAL_FRAME_MILLISECONDS)
                times = np.array(list(accumulate(durations[:-1], initial=0))) / 1000
                chosen = self._choose(sampling, times, animation.size)
                frames = [upright_rgb(ImageSequence.Iterator(animation)[int(at)]) for at in chosen]
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Pillow raises whatever a damaged file leads it to
            raise DamagedClipError(f"is damaged: {_without_folder(error, self.paths[0])}") from error
        return Clip.taken(frames, times, chosen)

    def _read_video(self, sampling: Sampling) -> Clip:
        with opened(self.paths[0]) as container:
            stream = container.streams.video[0]
            size = stream.width, stream.height
            packets = list_packets(container)
            kind = container.format.name
        self._require_uncut(kind)
        chosen = self._choose(sampling, packets.times, size)
        if kind == "mpegts":
            # A transport stream states no length. Cut between two of its packets, it mostly ends in a part of a frame.
            decode_frames(self.paths[0], packets, np.array([packets.shown.argmax()]))
        return Clip.taken(decode_frames(self.paths[0], packets, chosen), packets.times, chosen)

    def _require_uncut(self, container: str) -> None:
        if is_cut(self.paths[0], container):
            raise DamagedClipError("is cut short: its file lacks its end")


def _without_folder(error: Exception, path: Path) -> str:
    return str(error).replace(f"{path.parent}/", "")
