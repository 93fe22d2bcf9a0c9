"""Questions about videos, through a function, a server and the conditions."""

import base64
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import vqakit as vk
from tests.sequences.clips import decoded_from_the_start, write_clip
from tests.served.server import Server
from vqakit.data.media.clips import ClipSource
from vqakit.data.media.videos import with_videos


@pytest.fixture
def load(tmp_path):
    (tmp_path / "clips/more").mkdir(parents=True)
    write_clip(tmp_path / "clips/a.mp4", 30)
    write_clip(tmp_path / "clips/more/b.mkv", 20)

    def load(videos=("a.mp4", "b", "a.mp4"), frames=4, subtitles=None, **columns):
        table = pd.DataFrame({"question": "What?", "answer": "yes"}, index=range(len(videos)))
        data = vk.load(table)
        data.rows = data.rows.assign(video=list(videos), **columns)
        return with_videos(data, tmp_path / "clips", frames=frames, subtitles=subtitles)

    return load


def video_of(request):
    return request.messages[-1]["content"][0]


def telling_times():
    return vk.chat_model(lambda request: str(video_of(request)["times"]), {"version": 1})


def test_a_model_gets_the_frames_with_their_times_and_each_clip_is_decoded_once(load, tmp_path, monkeypatch):
    part = video_of(load().request(0))
    pixels, _ = decoded_from_the_start(tmp_path / "clips/a.mp4")
    np.testing.assert_array_equal(part["video"], [pixels[at] for at in (0, 9, 19, 29)])
    assert (part["type"], part["times"]) == ("video", [0, 0.9, 1.9, 2.9])

    reads, read = [], ClipSource.read
    monkeypatch.setattr(ClipSource, "read", lambda *arguments: (reads.append(1), read(*arguments))[1])
    run = vk.validate(telling_times(), load())
    assert (len(reads), run.setup.sampling) == (2, "4 frames")
    assert run.transcript(0)[0]["content"][0] == part
    assert run.setup.differences(vk.validate(telling_times(), load(frames=2)).setup) == ["sampling"]


def test_clips_of_one_video_are_one_cluster_and_no_path_is_kept(load, tmp_path):
    data = load([str(tmp_path / "clips/a.mp4")] * 2, start=["0:01", None], end=[2, 1])
    assert (data.rows["group_id"].tolist(), video_of(data.request(0))["times"][::3]) == (["a.mp4"] * 2, [1, 2])
    assert tmp_path.name not in data.rows.to_csv()


def test_frames_in_a_folder_or_a_list_go_in_counting_order(load, tmp_path):
    (folder := tmp_path / "clips/stills").mkdir()
    for number in (1, 2, 10):
        Image.new("RGB", (4, 4), (number, 0, 0)).save(folder / f"f{number}.png")
    data = load(["stills", ["stills/f10.png", "stills/f1.png"]])
    reds = [[frame.getpixel((0, 0))[0] for frame in video_of(data.request(at))["video"]] for at in (0, 1)]
    assert reds == [[1, 2, 10], [10, 1]]


def test_a_damaged_or_missing_clip_fails_its_own_questions_until_it_is_mended(load, tmp_path):
    whole = (path := tmp_path / "clips/a.mp4").read_bytes()
    path.write_bytes(whole[:900])
    with pytest.warns(UserWarning, match="3 requests failed.*a.mp4 is damaged"):
        run = vk.validate(telling_times(), load(["a.mp4", "b", "a.mp4", "gone"]), out=tmp_path / "run")
    assert run.rows["reply_status"].eq("failed").tolist() == [True, False, True, True]
    path.write_bytes(whole)
    write_clip(tmp_path / "clips/gone.mp4", 2)
    run = vk.validate(telling_times(), load(["a.mp4", "b", "a.mp4", "gone"]), out=tmp_path / "run")
    assert (
        run.complete,
        run.reused,
        run.rows["raw_prediction" if "raw_prediction" in run.rows else "prediction"][3],
    ) == (True, 1, "[0.0, 0.1]")


def test_another_file_or_sampling_is_another_request(load, tmp_path):
    vk.validate(telling_times(), load(), out=tmp_path / "run")
    with pytest.raises(vk.InputError, match="which frames"):
        vk.validate(telling_times(), load(frames=5), out=tmp_path / "run")
    write_clip(tmp_path / "clips/more/b.mkv", 21)
    with pytest.raises(vk.InputError, match="1 of the 3"):
        vk.validate(telling_times(), load(), out=tmp_path / "run")


def test_conditions_change_the_frames_and_leave_the_times_ascending(load):
    def under(condition):
        return video_of(load().vary(condition).request(0))

    plain = video_of(load().request(0))
    assert under(vk.conditions.reversed_frames()) == plain | {"video": plain["video"][::-1]}
    shuffled = under(vk.conditions.shuffled_frames())
    assert (shuffled["times"], shuffled["video"] == plain["video"]) == (plain["times"], False)
    assert sorted(map(plain["video"].index, shuffled["video"])) == [0, 1, 2, 3]
    assert under(vk.conditions.frames(1))["times"] == [0]
    assert under(vk.Condition("mirror", image=ImageOps.mirror))["video"] == list(map(ImageOps.mirror, plain["video"]))
    assert under(vk.conditions.no_image())["type"] == "text"


def test_subtitles_are_the_lines_on_screen_at_the_frames(load, tmp_path):
    cues = [("00,000", "00,500", "<i>First</i>\r\nline"), ("01,000", "01,500", "Between"), ("02,800", "03,000", "Last")]
    text = "".join(f"{n}\r\n00:00:{a} --> 00:00:{b}\r\n{words}\r\n\r\n" for n, (a, b, words) in enumerate(cues))
    (tmp_path / "a.srt").write_text(text, encoding="utf-8-sig", newline="")
    data = load(subtitles=tmp_path)
    assert data.request(0).prompt.startswith("The video's subtitles:\nFirst line\nLast\nWhat?")
    assert (data.request(1).prompt[:5], data.sampling) == ("What?", "4 frames, with subtitles")
    assert "1 video without subtitles (b)" in data.notes
    assert data.vary(vk.conditions.frames(1)).request(0).prompt == data.request(0).prompt
    assert data.vary(vk.conditions.no_image()).request(0).prompt == data.request(0).prompt


def test_a_server_gets_each_frame_as_an_image_after_its_time(load):
    with Server() as server:
        vk.validate(vk.load_model("openai:tiny", base_url=server.url), load(["a.mp4"], frames=2))
    request = server.requests[-1]
    sent = [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in request.images]
    np.testing.assert_array_equal(sent, video_of(load(frames=2).request(0))["video"])
    assert request.text.startswith("0.00 s:2.90 s:What?")


def test_a_video_beside_an_image_is_refused_with_a_call_that_works(tmp_path):
    write_clip(tmp_path / "a.mp4", 3)
    rows = [{"video": "a.mp4", "image": "a.png", "question": "What?", "answer": "a"}]
    with pytest.raises(vk.InputError, match="both a video and images") as refusal:
        vk.load(rows, videos=tmp_path)
    data = vk.load(rows, videos=tmp_path, **refusal.value.suggestions[0])
    assert data.request(0).messages[0]["content"][0]["type"] == "video"


def test_a_model_of_still_images_is_refused(load):
    with pytest.raises(vk.InputError, match="about videos"):
        vk.validate(lambda batch: [str(image.size) for image in batch.images], load())


@pytest.mark.parametrize(("medium", "suffix"), [("video", "mp4"), ("document", "pdf")])
def test_a_run_names_what_its_intervals_are_clustered_by(tmp_path, medium, suffix):
    rows = [
        {medium: f"{n // 2}.{suffix}", "question": f"Why {n}?", "answer": "so", "prediction": "so"} for n in range(6)
    ]
    run = vk.open_run(vk.score(rows).save(tmp_path / "run"))
    assert f"6 questions on 3 {medium}s" in repr(run)
    assert f"clustered by {medium}." in vk.results([run]).to_latex(intervals=True)


def test_shuffling_gives_a_segment_none_of_its_own_video(load):
    data = load(["a.mp4", "b"] * 3, start=[0, 0, 0.5, 0.5, 1, 1], end=1.5)
    assert "6 questions on 2 videos" in repr(vk.score(dict.fromkeys(range(6), "yes"), data))
    for seed in range(5):
        shown = data.shuffle_images(seed).rows["image_id"].str.partition("#")[0]
        assert shown.tolist() == ["b", "a.mp4"] * 3


def test_the_bars_of_spans_run_to_the_end_of_the_clip(tmp_path):
    write_clip(tmp_path / "a.mp4", 30)
    data = vk.load([{"video": "a.mp4", "query": "it moves", "timestamp": [0.5, 1]}], videos=tmp_path)
    report = vk.write_report(vk.score({0: "0 to 0.2 seconds"}, data), tmp_path / "report.html", progress=False)
    assert "<span>2.9 s</span>" in report.read_text()
