"""Benchmarks of shapes, videos and documents by name, from a stand-in hub on loopback that has each one's layout."""

import io
import tarfile

import numpy as np
import pytest
from PIL import Image

import vqakit as vk
from tests.data import layouts as files
from tests.data.stand_in_hub import StandInHub
from tests.published.hub_rows import SEQUENCE_LAYOUTS, SHAPE_LAYOUTS, rows_of
from tests.sequences.clips import write_clip
from vqakit.published.catalogue import known_benchmark

LAYOUTS = SHAPE_LAYOUTS | SEQUENCE_LAYOUTS
UNASKED_BYTES = 3_000_000
CLIENT = """
import contextlib, io, pickle

def outcome(name, options={}, count=None):
    data = pickle.loads(pickle.dumps(vk.load_benchmark(name, **options)))
    data = data if count is None else data.select(data.rows["question_id"][:count])
    right, seen = dict(zip(data.rows["question_id"], data.rows["answers"])), {}

    def model(request):
        parts = request.messages[-1]["content"]
        shown = [len(part.get("video", [0])) for part in parts if part["type"] != "text"]
        seen[request.question_id] = shown, parts[-1]["text"]
        return right[request.question_id][0]

    with contextlib.redirect_stderr(io.StringIO()) as said:
        if count == 0:
            data = vk.load_benchmark(name)
            run = vk.score(dict.fromkeys(data.rows["question_id"], "A"), data)
        else:
            run = vk.validate(vk.chat_model(model), data, progress=False)
    if run.protocol == "unscored":
        run = run.rescore("exact")
    shown = [seen[name] for name in right]
    facts = {"benchmark": run.benchmark, "accuracy": run.accuracy, "summary": repr(data), "said": said.getvalue()}
    return facts | {"media": [each[0] for each in shown], "prompts": [each[1] for each in shown]}
"""


def write_media(name, home, clips, noise):
    """V0 has 3 frames or pages, and V1 has 5. The archives also hold a large video that nobody asks about."""
    folder = {"mvbench": "perception/videos", "vsi-bench": "scannet"}.get(name, "data")
    members = {f"{folder}/V{n}.mp4": clip for n, clip in enumerate(clips)} | {f"{folder}/V9.mp4": noise}
    if name == "mmlongbench-doc":
        (home / "documents").mkdir()
        for n, count in enumerate((3, 5)):
            page = Image.new("RGB", (20, 20))
            page.save(home / f"documents/V{n}.pdf", append_images=[page] * (count - 1))
    elif name == "mvbench":
        for place, content in (members | {"vlnqa/V0.mp4": clips[1]}).items():
            files.write(home / place, content)
    elif name == "longvideobench":
        with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w") as tar:
            for place, content in members.items():
                entry = tarfile.TarInfo(place)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        files.write(home / "videos.tar.part.aa", whole.getvalue()[:1000])
        files.write(home / "videos.tar.part.ab", whole.getvalue()[1000:])
    else:
        first, *others = members.items()
        files.write_zip(home / "videos_1.zip", dict([first, ("../outside/V1.mp4", b"")]))
        files.write_zip(home / "videos_2.zip", dict(others))


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    clips = [write_clip(root / "clip.mp4", count).read_bytes() for count in (3, 5)]
    noise = np.random.default_rng(0).bytes(UNASKED_BYTES)
    for name, (place, _) in LAYOUTS.items():
        hub = known_benchmark(name).hub
        home = root / hub.repository
        files.write_table(home / (place if "." in place else f"{place}-00000-of-00001.parquet"), rows_of(name))
        if hub.media:
            write_media(name, home, clips, noise)
    home = root / known_benchmark("mvbench").hub.repository
    files.write_table(home / "json/egocentric_navigation.json", rows_of("mvbench")[:1])
    tasks = ("action_count", "egocentric_navigation")
    files.write_json(
        home / "card", {"configs": [{"config_name": task, "data_files": f"json/{task}.json"} for task in tasks]}
    )
    cue = b"1\n00:00:00,000 --> 00:00:09,000\nHello there\n"
    files.write_zip(root / known_benchmark("video-mme").hub.repository / "subtitle.zip", {"subtitle/V0.srt": cue})

    asked = {"scored": ["video-mme", {}, 0], "part": ["video-mme", {"frames": 2}, 2]} | {
        name: [name] for name in LAYOUTS
    }
    asked |= {"subtitles": ["video-mme", {"subtitles": True}], "no such option": ["refcoco", {"frames": 2}]}
    with StandInHub(root) as hub:
        online = hub.ask(CLIENT, asked)
    offline = hub.ask(CLIENT, {name: [name] for name in ("mlvu", "mmlongbench-doc")}, HF_HUB_OFFLINE="1")
    return online, offline, hub


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_question_is_shown_its_own_media_and_its_reference_is_right(fetched, name):
    found = fetched[0][name]
    assert isinstance(found, dict), found
    media = known_benchmark(name).hub.media
    expected = [[3], [3], [5], [5]] if media else [[1]] * len(found["media"])
    expected = {
        "mvbench": [*expected, [5]],
        "mmlongbench-doc": [[1] * count for count in (3, 3, 5, 5)],
        **dict.fromkeys(("dude", "mp-docvqa"), [[1, 1]] * 4),
    }.get(name, expected)
    assert (found["benchmark"], found["accuracy"], found["media"]) == (name, 1, expected)


def test_the_size_is_said_and_only_what_is_asked_about_is_fetched(fetched):
    online, _, hub = fetched
    assert "videos take 3.0 MB on the hub" in online["scored"]["summary"] and "Fetching" not in online["scored"]["said"]
    assert "Fetching 1 video of" in online["part"]["said"] and online["part"]["media"] == [[2], [2]]
    assert not [name for name in hub.downloads if name.endswith((".zip", "V9.mp4")) or ".tar" in name]
    assert 0 < max(hub.sent_in_parts.values()) < UNASKED_BYTES / 10
    assert not list(hub.root.rglob("outside"))


def test_subtitles(fetched):
    first, *_, last = fetched[0]["subtitles"]["prompts"]
    assert first.startswith("This video's subtitles are listed below: \nHello there\nSelect the best")
    assert "No subtitles available" in last and last.endswith("D. boat\nThe best answer is:")


def test_what_was_fetched_works_offline(fetched):
    online, offline, _ = fetched
    assert all(offline[name]["media"] == online[name]["media"] for name in offline)
    assert "no option frames=" in online["no such option"]


def test_longvideobench_counts_from_0_in_an_excerpt_without_a_0():
    shared = {"video_path": "v.mp4", "question": "What?", "candidates": ["w", "x", "y", "z"]}
    rows = [shared | {"id": f"v_{place}", "correct_choice": place} for place in (1, 2)]
    assert list(map(list, vk.load(rows, benchmark="longvideobench").rows["answers"])) == [["B"], ["C"]]
