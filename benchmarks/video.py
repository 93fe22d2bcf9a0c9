"""32 frames of synthetic 640 × 360 H.264 at 30 frames a second, against lmms-eval's reader and decord2."""

import importlib.util
import json
import runpy
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

import vqakit as vk
from benchmarks.figures import WITH_PEAK, Figure, median_seconds, python
from tests.sequences.clips import write_clip
from vqakit.data.media.packets import decoding_threads

_FRAMES = 32
_RATE = 30
_SIZE = (640, 360)
_PIECE_SECONDS = 40
_CLIPS = 4
_QUESTIONS_A_CLIP = 3

_ONE_HOUR = """
import av, PIL.Image
data = vk.load([{"video": sys.argv[1], "question": "What?", "answer": "a"}])
before = peak()
request = data.request(0)
frames = request.media[0].clip.frames
print((peak() - before - sum(4 * frame.width * frame.height for frame in frames)) / 1e6)
"""


def _repeated(piece: Path, target: Path, seconds: int) -> Path:
    """The same packets again and again, since encoding an hour would take longer than all else."""
    with av.open(str(target), "w") as long:
        with av.open(str(piece)) as short:
            stream = long.add_stream_from_template(short.streams.video[0])
        for start in range(0, seconds, _PIECE_SECONDS):
            with av.open(str(piece)) as short:
                for packet in short.demux(video=0):
                    if packet.dts is not None:
                        shift = int(start / packet.time_base)
                        packet.pts += shift
                        packet.dts += shift
                        packet.stream = stream
                        long.mux(packet)
    return target


def _ours(path: Path) -> list:
    data = vk.load([{"video": str(path), "question": "What?", "answer": "a"}], frames=_FRAMES)
    return data.request(0).media[0].clip.frames


def _lmms_evals_reader():
    folder = Path(importlib.util.find_spec("lmms_eval").submodule_search_locations[0])
    read_video = runpy.run_path(str(folder / "models/model_utils/load_video.py"))["read_video"]
    return lambda path: read_video(str(path), num_frm=_FRAMES)


def _against_decord(path: Path, name: str) -> Figure:
    import decord

    def theirs() -> object:
        reader = decord.VideoReader(str(path), num_threads=decoding_threads())
        return reader.get_batch(np.linspace(0, len(reader) - 1, _FRAMES, dtype=int).tolist()).asnumpy()

    ours, decords = median_seconds(lambda: _ours(path), theirs)
    return Figure(f"{name}, against decord2", decords / ours, "times as fast", at_least=1.3, detail=f"{ours:.2f} s")


def _three_questions_each(path: Path, seconds_of_their_read: float) -> Figure:
    rows = []
    for clip in range(_CLIPS):
        (own := path.with_name(f"copy-{clip}.mp4")).hardlink_to(path)
        rows += [
            {"video": str(own), "question": f"What {number}?", "answer": "a"} for number in range(_QUESTIONS_A_CLIP)
        ]
    model = vk.chat_model(lambda request: request.messages and "a")
    [ours] = median_seconds(lambda: vk.validate(model, vk.load(rows, frames=_FRAMES), progress=False))
    ratio = seconds_of_their_read * len(rows) / ours
    return Figure("Three questions on each clip", ratio, "times as fast", at_least=25, detail=f"{ours:.1f} s")


def measure(scratch: Path) -> Iterator[Figure]:
    options = {"g": "150", "preset": "veryfast"}
    short = write_clip(scratch / "short.mp4", _PIECE_SECONDS * _RATE, options=options, size=_SIZE, rate=_RATE)
    long = _repeated(short, scratch / "long.mp4", 600)
    read_as_they_do = _lmms_evals_reader()
    assert np.array_equal(np.stack(_ours(long)), read_as_they_do(long))

    ours, theirs = median_seconds(lambda: _ours(long), lambda: read_as_they_do(long))
    yield Figure("Ten minutes, against lmms-eval", theirs / ours, "times as fast", at_least=10, detail=f"{ours:.2f} s")
    yield _three_questions_each(long, theirs)
    if importlib.util.find_spec("decord"):
        yield _against_decord(long, "Ten minutes")
        yield _against_decord(short, "Forty seconds")
    else:
        print("Install decord2 to compare with it")

    hour = _repeated(short, scratch / "hour.mp4", 3600)
    megabytes = json.loads(python("-c", WITH_PEAK + _ONE_HOUR, hour).stdout)
    yield Figure("A one-hour clip", megabytes, "MB beyond its frames", at_most=300)
