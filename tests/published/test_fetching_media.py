"""Of a benchmark's videos, subtitles and PDF files, only those of the questions that are asked or shown are fetched."""

import numpy as np
import pytest

from tests.data import layouts as files
from tests.data.stand_in_hub import StandInHub
from tests.published.hub_rows import SEQUENCE_LAYOUTS, SHAPE_LAYOUTS, rows_of
from tests.published.test_media_by_name import write_media
from tests.sequences.clips import write_clip
from vqakit.published.catalogue import known_benchmark

LAYOUTS = {name: place for name, (place, _) in (SHAPE_LAYOUTS | SEQUENCE_LAYOUTS).items()}
WITH_MEDIA = [name for name in LAYOUTS if known_benchmark(name).hub.media]
# V0 has frames at 0, 0.1 and 0.2 s.
CUES = b"1\n00:00:00,000 --> 00:00:00,050\nEarly\n\n2\n00:00:00,150 --> 00:00:09,000\nLate\n"
CLIENT = """
import os, pathlib, tempfile
from vqakit.views.questions import QuestionViews

HOME = pathlib.Path(os.environ["HF_HOME"])

def media():
    return [path for path in HOME.rglob("V[0-9].*") if path.suffix != ".lock"]

def fetched():
    return sorted(path.name for path in media())

def texts(request):
    return "|".join(part["text"] for part in request.messages[-1]["content"] if part["type"] == "text")

MODEL = vk.chat_model(texts, {"version": 1})

def validate(data, **options):
    return vk.validate(MODEL, data, progress=False, **options)

def steps(data):
    repr(data), vk.score(dict.fromkeys(data.rows["question_id"], "[1, 2]"), data).summary()
    yield "scored"
    validate(data, batch_size=2, batches=1)
    yield "one batch"
    QuestionViews(data, "test").card(3)
    yield "listed"
    assert "url" in QuestionViews(data, "test").picture(3, 40)
    yield "shown"

def pages(data):
    with tempfile.TemporaryDirectory() as folder:
        run = validate(data.select(data.rows["question_id"][:2]), out=folder)
        yield {"reply": run.transcript(data.rows["question_id"][0])[-1], "caveat": run.caveats["pages"]}
        yield {"pages": QuestionViews(vk.open_run(folder), "test").image_ids(0)}
        yield {"reused": validate(data.select(data.rows["question_id"][:2]), out=folder).reused}
        try:
            validate(vk.load_benchmark("mmlongbench-doc", pages=2).select(data.rows["question_id"][:2]), out=folder)
        except vk.InputError as error:
            yield {"refused": str(error)}

def subtitles(data):
    first = data.select(data.rows["question_id"][:1])
    varied = [first, first.vary(vk.conditions.frames(1)), first.vary(vk.conditions.no_image())]
    with tempfile.TemporaryDirectory() as folder:
        varied.append(vk.load(first.save(pathlib.Path(folder, "saved"))))
        yield {"prompts": [each.request(first.rows["question_id"][0]).prompt for each in varied]}
        validate(first, out=pathlib.Path(folder, "run"))
        next(path for path in media() if path.suffix == ".srt").write_text("")
        try:
            validate(first, out=pathlib.Path(folder, "run"))
        except vk.InputError as error:
            yield {"refused": str(error)}

def own_videos(data):
    yield {"prompt": data.request(data.rows["question_id"][0]).prompt}

def outcome(way, name, options={}):
    for path in media():
        path.unlink()
    found = {}
    for step in globals()[way](vk.load_benchmark(name, **options)):
        found |= step if isinstance(step, dict) else {step: fetched()}
    return found | {"fetched": fetched()}
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    (root / "own").mkdir()
    clips = [write_clip(root / f"own/V{n}.mp4", count).read_bytes() for n, count in enumerate((3, 5))]
    for name in WITH_MEDIA:
        home, place = root / known_benchmark(name).hub.repository, LAYOUTS[name]
        files.write_table(home / (place if "." in place else f"{place}-00000-of-00001.parquet"), rows_of(name))
        write_media(name, home, clips, np.random.default_rng(0).bytes(1000))
    card = {"configs": [{"config_name": "action_count", "data_files": "json/action_count.json"}]}
    files.write_json(root / known_benchmark("mvbench").hub.repository / "card", card)
    subtitles = {f"subtitle/V{n}.srt": CUES for n in (0, 1, 9)}
    files.write_zip(root / known_benchmark("video-mme").hub.repository / "subtitle.zip", subtitles)
    asked = {name: ["steps", name] for name in WITH_MEDIA} | {
        "subtitled": ["steps", "video-mme", {"subtitles": True}],
        "some pages": ["steps", "mmlongbench-doc", {"pages": 1}],
        "pages": ["pages", "mmlongbench-doc", {"pages": [2, 3, 4]}],
        "subtitles": ["subtitles", "video-mme", {"subtitles": True}],
        "own videos": ["own_videos", "video-mme", {"subtitles": True, "videos": str(root / "own")}],
    }
    with StandInHub(root) as hub:
        return hub.ask(CLIENT, asked)


@pytest.mark.parametrize("name", [*WITH_MEDIA, "subtitled", "some pages"])
def test_a_file_is_fetched_when_its_question_is_asked_or_shown(found, name):
    suffix = ".pdf" if name in ("mmlongbench-doc", "some pages") else ".mp4"
    asked = [f"V0{suffix}", *(["V0.srt"] if name == "subtitled" else [])]
    shown = [*asked, f"V1{suffix}"]
    assert found[name] == {"scored": [], "one batch": asked, "listed": asked, "shown": shown, "fetched": shown}


def test_the_pages_that_are_shown_and_left_out(found):
    pages = found["pages"]
    assert pages["reply"]["content"][0]["text"].startswith("Page 2:|Page 3:|")
    assert "Page 4" not in pages["reply"]["content"][0]["text"]
    assert pages["caveat"] == "any pages but 2 to 4 were left out, and 2 questions lost evidence"
    assert (pages["pages"], pages["fetched"]) == (["V0.pdf#page=2", "V0.pdf#page=3"], ["V0.pdf"])


def test_a_folder_resumes_only_for_the_same_pages_and_subtitles(found):
    assert found["pages"]["reused"] == 2
    assert "frames or pages" in found["pages"]["refused"]
    assert "the prompt" in found["subtitles"]["refused"]


def test_subtitles_stay_under_conditions_and_are_saved_as_text(found):
    prompts = [*found["subtitles"]["prompts"], found["own videos"]["prompt"]]
    lines = [prompt.partition("below: \n")[2].partition("\nSelect")[0] for prompt in prompts]
    assert lines == ["Early\nLate"] * 5
    assert found["subtitles"]["fetched"] == ["V0.mp4", "V0.srt"]
