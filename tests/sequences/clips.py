"""Synthetic clips, and decoding them the slow way."""

from fractions import Fraction

import av
import numpy as np


def frame_pixels(number, size=(64, 48)):
    """A moving texture, so that frames depend on each other as in a film."""
    texture = np.random.default_rng(0).integers(0, 256, (size[1] // 8, size[0] // 8, 3), dtype=np.uint8)
    pixels = np.roll(texture.repeat(8, 0).repeat(8, 1), number, axis=1)
    pixels[:8, :8] = number % 256
    return pixels


def write_clip(
    path, count=60, codec="libx264", options=None, container_options=None, stamps=None, size=(64, 48), rate=10
):
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=rate, options=options or {"g": "12"})
        stream.width, stream.height, stream.pix_fmt = *size, "yuv420p"
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(frame_pixels(number, size), format="rgb24")
            frame.pts, frame.time_base = stamps[number] if stamps else number, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decoded_from_the_start(path):
    with av.open(str(path)) as container:
        frames = [(frame.to_ndarray(format="rgb24"), frame.time) for frame in container.decode(video=0)]
    return [pixels for pixels, _ in frames], [time for _, time in frames]
