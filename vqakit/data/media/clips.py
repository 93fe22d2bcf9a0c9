"""Reading some frames of one clip: a video file, an animated GIF or WebP, or still frames.

A video's packets are listed first, which needs no decoding and gives true times whatever its header says. Then only
the packets that the wanted frames depend on are decoded. The pixels are those of decoding from the start.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vqakit.data.media.images import decode_image, header_size, upright_rgb
from vqakit.errors import InputError, counted, require_positive
from vqakit.io.files import MAX_IMAGE_PIXELS, DataFile

if TYPE_CHECKING:
    from av.container import InputContainer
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
# Playlists and the like can name other files and hosts, and so are not among these.
_CONTAINERS = "mov,mp4,matroska,webm,avi,flv,asf,mpeg,mpegts,mpegvideo,ogg"
_MISSING_SECONDS = 1.0
_USUAL_FRAME_MILLISECONDS = 100


class DamagedClipError(InputError):
    """A clip cannot be read. That fails its own questions, and no others."""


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
        first = 0 if start is None else int(np.searchsorted(times, start - 1e-6))
        stop = len(times) if end is None else int(np.searchsorted(times, end + 1e-6, side="right"))
        available = stop - first
        if available < 1:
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
        with _opened(self.paths[0]) as container:
            return container.streams.video[0].width, container.streams.video[0].height

    def nominal_times(self, sampling: Sampling) -> list[float]:
        """The sampled frames' times as a video's header gives them, which is quick."""
        if self.are_frames or self.paths[0].suffix.lower() in ANIMATION_SUFFIXES:
            return self.read(sampling).times
        with _opened(self.paths[0]) as container:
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
                self._choose(Sampling(1), np.array([self.start or 0]), animation.size)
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
        with _opened(self.paths[0]) as container:
            stream = container.streams.video[0]
            size = stream.width, stream.height
            packets = _list_packets(container)
        chosen = self._choose(sampling, packets.times, size)
        frames = []
        # A strict decoder may refuse to start inside an open group. Only from the start can it tell that from damage.
        with suppress(DamagedClipError), _opened(self.paths[0]) as container:
            frames = _decode_wanted(container, packets, chosen) if packets.are_timed else []
        if len(frames) < len(chosen):
            with _opened(self.paths[0]) as container:
                frames = _decode_all(container, chosen)
        if len(frames) < len(chosen):
            raise DamagedClipError(f"is damaged: {len(chosen) - len(frames)} of its {len(chosen)} frames do not decode")
        return Clip.taken(frames, packets.times, chosen)


@dataclass(frozen=True, eq=False)
class _Packets:
    """A video's packets, in the order of decoding.

    Attributes:
        stamps: when each is shown, in the stream's own unit.
        keys: the numbers of those from which decoding can start.
        shown, times: the numbers of those that are frames, in the order of showing, and their times in seconds.
        are_timed: whether the stamps can be trusted to give that order.
    """

    stamps: np.ndarray
    keys: np.ndarray
    shown: np.ndarray
    times: np.ndarray
    are_timed: bool

    def start_of(self, packet: int) -> int:
        """In an open group, a frame that is shown before its key frame needs the group before too."""
        usable = self.keys[(self.keys <= packet) & (self.stamps[self.keys] <= self.stamps[packet])]
        return int(usable[-1]) if len(usable) else 0


@contextmanager
def _opened(path: Path) -> Iterator["InputContainer"]:
    try:
        import av
    except ImportError:
        raise InputError('Video needs the `video` extra: pip install ".[video]" in a clone') from None
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options, metadata_errors="ignore") as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise DamagedClipError("holds no video that can be decoded")
            yield container
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise DamagedClipError(f"is damaged, or is no video: {error.strerror}") from error


def _list_packets(container: "InputContainer") -> _Packets:
    stream = container.streams.video[0]
    index = stream.index
    listed, ends = [], {}
    for packet in container.demux():
        if not packet.size:
            continue
        if packet.stream_index == index:
            if packet.is_corrupt:
                raise DamagedClipError("is damaged or cut short")
            listed.append((packet.pts, packet.is_keyframe, packet.is_discard))
        ends[packet.stream_index] = packet
    if not listed:
        raise DamagedClipError("holds no frames")
    _require_whole(container, list(ends.values()), len(listed))

    stamps = np.array([stamp for stamp, _, _ in listed], dtype=float)
    keys = np.flatnonzero([is_key for _, is_key, _ in listed])
    shown = np.flatnonzero([not is_discarded for _, _, is_discarded in listed])
    # AVI stamps its packets in the order of decoding, whatever the order of showing is.
    hides_order = stream.codec_context.has_b_frames and bool((np.diff(stamps) > 0).all())
    if np.isnan(stamps).any() or len(np.unique(stamps)) < len(stamps) or hides_order:
        if np.isnan(stamps).any():
            times = np.arange(len(shown)) / float(stream.guessed_rate or stream.average_rate or 1)
        else:
            times = _in_seconds(np.sort(stamps[shown]), stream)
        return _Packets(stamps, keys, shown, times, are_timed=False)
    shown = shown[np.argsort(stamps[shown])]
    return _Packets(stamps, keys, shown, _in_seconds(stamps[shown], stream), are_timed=True)


def _in_seconds(stamps: np.ndarray, stream: Any) -> np.ndarray:
    return (stamps - stamps[0]) * stream.time_base.numerator / stream.time_base.denominator


def _require_whole(container: "InputContainer", last_packets: Sequence[Any], count: int) -> None:
    """A file that was cut still has the header of the whole, and sampling what is left would pass for the whole."""
    stream = container.streams.video[0]
    ends = [float((each.pts + (each.duration or 0)) * each.time_base) for each in last_packets if each.pts is not None]
    promised = ((container.start_time or 0) + (container.duration or 0)) / 1e6
    seconds_a_frame = promised / count
    if ends and promised - max(ends) > max(_MISSING_SECONDS, 4 * seconds_a_frame):
        raise DamagedClipError(f"is cut short: it ends at {max(ends):.1f} s of {promised:.1f} s")
    # Only these containers count their frames. An edit list may hide some, and AVI counts empty ones too.
    lacks_frames = "mp4" in container.format.name and count < min(stream.frames, len(stream.index_entries))
    if container.format.name == "avi":
        last = next(each for each in last_packets if each.stream_index == stream.index)
        lacks_frames = (stream.frames - (last.dts or 0) - 1) * stream.time_base > _MISSING_SECONDS
    if lacks_frames:
        raise DamagedClipError(f"is cut short: it has {count:,} of its {stream.frames:,} frames")


def _decode_wanted(container: "InputContainer", packets: _Packets, chosen: np.ndarray) -> list["Image"]:
    stream = _strict_stream(container)
    decoder = stream.codec_context
    wanted = set(packets.shown[chosen].tolist())
    needed = np.zeros(len(packets.stamps) + 1, dtype=bool)
    for number in wanted:
        needed[packets.start_of(number) : number + 1] = True
    pictures: dict[float, Image | None] = dict.fromkeys(packets.stamps[packets.shown[chosen]].tolist())

    def take(frames: Sequence[Any]) -> None:
        for frame in frames:
            if frame.pts in pictures:
                pictures[frame.pts] = _as_image(frame)

    is_needed = needed.tolist()
    with_content = (packet for packet in container.demux(stream) if packet.size)
    for number, packet in zip(range(max(wanted) + 1), with_content, strict=False):
        if not is_needed[number]:
            continue
        # A frame that no other refers to need not be decoded, unless it is wanted itself.
        decoder.skip_frame = "DEFAULT" if number in wanted else "NONREF"
        take(decoder.decode(packet))
        if not is_needed[number + 1]:
            take(decoder.decode(None))
            decoder.flush_buffers()
    return [picture for picture in pictures.values() if picture is not None]


def _decode_all(container: "InputContainer", chosen: np.ndarray) -> list["Image"]:
    wanted = set(chosen.tolist())
    decoded = zip(range(max(wanted) + 1), container.decode(_strict_stream(container)), strict=False)
    return [_as_image(frame) for number, frame in decoded if number in wanted]


def _strict_stream(container: "InputContainer") -> Any:
    """By default a decoder paints over what it cannot read. Clips are read in parallel, so each takes one thread."""
    stream = container.streams.video[0]
    stream.codec_context.options = {"err_detect": "explode"}
    stream.codec_context.thread_count = 1
    return stream


def _as_image(frame: Any) -> "Image":
    from PIL import Image

    if frame.is_corrupt:
        raise DamagedClipError(f"is damaged at {frame.time:.1f} s")
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    # A phone stores its film as the sensor lies, and says how to turn it.
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def _without_folder(error: Exception, path: Path) -> str:
    return str(error).replace(f"{path.parent}/", "")
