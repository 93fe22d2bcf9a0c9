import av
import numpy as np
import pytest
from PIL import Image

import vqakit as vk
from tests.sequences.clips import decoded_from_the_start, frame_pixels, write_clip
from vqakit.data.media.clips import ClipSource, Sampling
from vqakit.data.media.packets import DamagedClipError

OPEN_GROUPS = {"x264-params": "open-gop=1:keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0"}
KINDS = {
    "h264.mp4": {},
    "open-groups.mp4": {"options": OPEN_GROUPS},
    "open-groups.mkv": {"options": OPEN_GROUPS},
    "h265.mov": {"codec": "libx265", "options": {"x265-params": "keyint=12:log-level=none:pools=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "12", "bf": "2"}},
    "h264.avi": {},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"g": "12", "bf": "2"}, "rate": 25},
    "varying-rate.mp4": {"stamps": [number + number // 20 * 30 for number in range(60)]},
    "edit-list.mp4": {"stamps": list(range(-5, 55))},
}


@pytest.mark.parametrize("name", KINDS)
def test_the_frames_are_those_of_decoding_from_the_start(tmp_path, name):
    path = write_clip(tmp_path / name, **KINDS[name])
    pixels, times = decoded_from_the_start(path)
    for count in (1, 7, 23, 100):
        clip = ClipSource((path,)).read(Sampling(count))
        wanted = np.linspace(0, len(pixels) - 1, min(count, len(pixels))).astype(int)
        np.testing.assert_array_equal(clip.frames, [pixels[at] for at in wanted])
        if not name.endswith(".avi"):
            np.testing.assert_allclose(clip.times, [times[at] - times[0] for at in wanted], atol=1e-6)


def test_start_end_and_a_rate_choose_among_the_frames(tmp_path):
    path = write_clip(tmp_path / "a.mp4")
    assert ClipSource((path,), start=1, end=2).read(Sampling(3)).times == [1, 1.5, 2]
    assert len(ClipSource((path,)).read(Sampling(32, fps=2)).frames) == 12
    assert len(ClipSource((path,)).read(Sampling(5, fps=2)).frames) == 5
    with pytest.raises(DamagedClipError, match="no frame from 9 s"):
        ClipSource((path,), start=9).read(Sampling())


def test_a_film_is_turned_as_its_file_says(tmp_path):
    plain = write_clip(tmp_path / "plain.mp4", 3)
    with av.open(str(plain)) as source, av.open(str(tmp_path / "turned.mp4"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(-90)
        for packet in filter(lambda each: each.size, source.demux()):
            packet.stream = stream
            target.mux(packet)
    [frame] = ClipSource((tmp_path / "turned.mp4",)).read(Sampling(1)).frames
    np.testing.assert_array_equal(frame, np.rot90(decoded_from_the_start(plain)[0][0], -1))


@pytest.mark.parametrize("suffix", ["gif", "webp"])
def test_an_animation_has_the_times_of_its_frames(tmp_path, suffix):
    first, *others = (Image.new("RGB", (8, 8), (80 * number, 0, 0)) for number in range(4))
    first.save(path := tmp_path / f"a.{suffix}", append_images=others, duration=[100, 200, 300, 400], lossless=True)
    clip = ClipSource((path,)).read(Sampling(8))
    assert (clip.times, [frame.getpixel((0, 0))[0] for frame in clip.frames]) == ([0, 0.1, 0.3, 0.6], [0, 80, 160, 240])


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("b.mp4", {"movflags": "faststart"}), ("c.mkv", {}), ("d.avi", {})]
)
@pytest.mark.parametrize("share", [0, 0.5, 0.7])
def test_a_file_that_was_cut_is_never_taken_for_a_short_clip(tmp_path, name, options, share):
    path = write_clip(tmp_path / name, 120, container_options=options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DamagedClipError):
        ClipSource((path,)).read(Sampling(8))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.ts", "libx264", {}),
        ("b.ts", "mpeg2video", {"mpegts_m2ts_mode": "1"}),
        ("c.webm", "libvpx", {}),
        ("d.wmv", "wmv2", {}),
        ("e.ogv", "libvpx", {}),
    ],
)
def test_a_file_that_lacks_only_its_end_is_known(tmp_path, name, codec, options):
    path = write_clip(tmp_path / name, 50, codec, container_options=options, rate=25)
    whole = path.read_bytes()
    assert len(ClipSource((path,)).read(Sampling(2)).frames) == 2
    for lost in (1, 100, 1001, len(whole) // 10 | 1):
        path.write_bytes(whole[:-lost])
        with pytest.raises(DamagedClipError, match="cut short"):
            ClipSource((path,)).read(Sampling(2))


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_a_transport_stream_that_was_cut_between_two_packets_of_a_frame(tmp_path, codec):
    path = write_clip(tmp_path / "a.ts", 30, codec, size=(320, 240), rate=25)
    with av.open(str(path)) as container:
        key_frame = [packet for packet in container.demux() if packet.is_keyframe][-1]
    path.write_bytes(path.read_bytes()[: key_frame.pos + key_frame.size // 2 // 188 * 188])
    with pytest.raises(DamagedClipError):
        ClipSource((path,)).read(Sampling(1))


def test_a_recording_of_unknown_size_is_whole(tmp_path):
    path = write_clip(tmp_path / "a.webm", 20, "libvpx", container_options={"live": "1"})
    assert len(ClipSource((path,)).read(Sampling(2)).frames) == 2


def test_a_gif_that_was_cut_between_two_frames(tmp_path):
    first, *others = (Image.fromarray(frame_pixels(number)) for number in range(4))
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=others, duration=50)
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b"!\xf9\x04")])
    with pytest.raises(DamagedClipError, match="cut short"):
        ClipSource((path,)).read(Sampling(2))


def test_a_playlist_is_no_video(tmp_path):
    write_clip(tmp_path / "private.mp4", 3)
    (path := tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(DamagedClipError, match="no video"):
        ClipSource((path,)).read(Sampling())


def test_too_many_frames_or_pixels_are_refused_before_decoding(tmp_path, monkeypatch):
    with pytest.raises(vk.InputError, match="at most 2,048"):
        Sampling(5000)
    monkeypatch.setattr("vqakit.data.media.clips.MAX_CLIP_PIXELS", 3 * frame_pixels(0)[..., 0].size)
    with pytest.raises(vk.InputError, match="lower frames="):
        ClipSource((write_clip(tmp_path / "a.mp4", 9),)).read(Sampling(4))


def test_a_cut_starts_with_the_frame_that_is_on_screen(tmp_path):
    path = write_clip(tmp_path / "a.mp4", 30)
    assert ClipSource((path,), start=2.01, end=2.05).read(Sampling(4)).times == [2.0]
    with pytest.raises(DamagedClipError, match="no frame"):
        ClipSource((path,), start=3.5).read(Sampling(4))
