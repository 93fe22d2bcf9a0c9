"""Decoding a few frames of a video file.

Its packets are listed first, which needs no decoding and gives true times whatever its header says. Then only the
packets that the wanted frames depend on are decoded. The pixels are those of decoding from the start.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vqakit.errors import InputError

if TYPE_CHECKING:
    from av.container import InputContainer
    from PIL.Image import Image

# Playlists and the like can name other files and hosts, and so are not among these.
_CONTAINERS = "mov,mp4,matroska,webm,avi,flv,asf,mpeg,mpegts,mpegvideo,ogg"
_MISSING_SECONDS = 1.0
_MOST_THREADS = 4


class DamagedClipError(InputError):
    """A clip cannot be read. That fails its own questions, and no others."""


@dataclass(frozen=True, eq=False)
class Packets:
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
def opened(path: Path) -> Iterator["InputContainer"]:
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


def list_packets(container: "InputContainer") -> Packets:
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
        return Packets(stamps, keys, shown, times, are_timed=False)
    shown = shown[np.argsort(stamps[shown])]
    return Packets(stamps, keys, shown, _in_seconds(stamps[shown], stream), are_timed=True)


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
        lacks_frames = (stream.frames - (last.dts or 0) - 1) * (stream.time_base or 0) > _MISSING_SECONDS
    if lacks_frames:
        raise DamagedClipError(f"is cut short: it has {count:,} of its {stream.frames:,} frames")


def decode_frames(path: Path, packets: Packets, chosen: np.ndarray) -> list["Image"]:
    """`chosen` are the frames' numbers, in the order of showing."""

    def decode_part(part: np.ndarray) -> list["Image"]:
        with opened(path) as container:
            return _decode_wanted(container, packets, part)

    frames = []
    if packets.are_timed:
        parts = np.array_split(chosen, min(decoding_threads(), len(chosen)))
        # A strict decoder may refuse to start inside an open group. Only from the start can it tell that from damage.
        with suppress(DamagedClipError), ThreadPoolExecutor(len(parts)) as pool:
            frames = [frame for decoded in pool.map(decode_part, parts) for frame in decoded]
    if len(frames) < len(chosen):
        with opened(path) as container:
            frames = _decode_all(container, chosen)
    if len(frames) < len(chosen):
        raise DamagedClipError(f"is damaged: {len(chosen) - len(frames)} of its {len(chosen)} frames do not decode")
    return frames


def decoding_threads() -> int:
    """A job's workers read several clips side by side already."""
    is_worker = threading.current_thread() is not threading.main_thread()
    return 1 if is_worker else min(os.cpu_count() or 1, _MOST_THREADS)


def _decode_wanted(container: "InputContainer", packets: Packets, chosen: np.ndarray) -> list["Image"]:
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
    with_content = filter(attrgetter("size"), container.demux(stream))
    for number, packet in compress(enumerate(with_content), is_needed[: max(wanted) + 1]):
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
    """By default a decoder paints over what it cannot read."""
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
