"""The pixels and the limit that a server gets, and what stops a job."""

import base64
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, PngImagePlugin

import vqakit as vk
from tests.served.server import completion, error
from tests.served.test_requests import questions, served

SECRET = "Ada Photographer"


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112], tags[0x013B] = orientation, SECRET
    return tags


def png_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", SECRET)
    return text


@pytest.mark.parametrize(
    ("name", "mode", "options", "sent_as"),
    [
        ("a.jpg", "RGB", {"exif": exif(1), "comment": SECRET, "xmp": SECRET.encode()}, "JPEG"),
        ("a.jpg", "RGB", {"exif": exif(1), "progressive": True, "icc_profile": SECRET.encode()}, "JPEG"),
        ("a.jpg", "RGB", {"keep_rgb": True}, "JPEG"),
        ("a.jpg", "L", {"exif": exif(1)}, "JPEG"),
        ("a.jpg", "RGB", {"exif": exif(6), "icc_profile": SECRET.encode()}, "PNG"),
        ("a.jpg", "CMYK", {}, "PNG"),
        ("a.png", "RGB", {"pnginfo": png_text()}, "PNG"),
        ("a.png", "RGB", {"exif": exif(8)}, "PNG"),
        ("a.png", "RGBA", {}, "PNG"),
        ("a.png", "I;16", {}, "PNG"),
        ("a.webp", "RGB", {"exif": exif(3)}, "PNG"),
    ],
)
def test_a_server_gets_the_pixels_of_a_local_model_and_no_metadata(server, tmp_path, name, mode, options, sent_as):
    noise = np.random.default_rng(0).integers(0, 256, (24, 40, 4), dtype=np.uint8)
    image = (
        Image.fromarray(noise[..., 0].astype(np.uint16) * 200)
        if mode == "I;16"
        else Image.fromarray(noise).convert(mode)
    )
    image.save(tmp_path / name, **options)
    with (tmp_path / name).open("ab") as file:
        file.write(SECRET.encode() if name == "a.jpg" else b"")
    data = vk.load(pd.DataFrame({"question": ["What?"], "answer": "yes", "image": name}), images=tmp_path)
    vk.validate(served(server, check_images=False), data)
    content = base64.b64decode(server.requests[0].images[0].partition(",")[2])
    sent = Image.open(io.BytesIO(content))
    assert (sent.format, SECRET.encode() in content, dict(sent.getexif())) == (sent_as, False, {})
    assert "icc_profile" not in sent.info
    np.testing.assert_array_equal(sent.convert("RGB"), data.image(data.rows["image_id"][0]))


@pytest.mark.parametrize(("limit", "own", "sent"), [(64, {}, 8192), (32768, {}, 32768), (32768, {"max_tokens": 9}, 9)])
def test_the_limit_is_at_least_the_benchmarks_unless_the_user_sets_one(server, limit, own, sent):
    data = vk.load(pd.DataFrame({"question": ["What?"], "answer": "a"}), benchmark=vk.Benchmark("b", max_tokens=limit))
    vk.validate(served(server, **own), data)
    assert server.requests[0].body["max_tokens"] == sent


@pytest.mark.parametrize(("words", "most"), [("Your credit balance is too low", 16), ("Account on hold, ref {}", 90)])
def test_a_long_run_of_one_error_stops_the_job_whatever_its_words(server, words, most):
    server.reply = lambda request: error(400, words.format(len(server.requests)))
    with pytest.raises(vk.InputError, match=words[:15]):
        vk.validate(served(server), questions(120))
    assert len(server.requests) <= most


def test_questions_that_always_fail_never_keep_the_others_from_being_asked(server, tmp_path):
    server.reply = lambda request: error(400, "No") if int(request.text.split()[2].partition("?")[0]) < 55 else "yes"
    model = served(server, concurrency=1)
    with pytest.raises(vk.InputError, match="in a row"):
        vk.validate(model, questions(60), out=tmp_path / "run")
    with pytest.warns(UserWarning, match="55 requests failed"):
        vk.validate(model, questions(60), out=tmp_path / "run")
    assert vk.open_run(tmp_path / "run").rows["score"].count() == 5


def test_an_image_that_is_too_large_says_how_to_send_a_smaller(server):
    server.reply = lambda request: error(400, "image exceeds 5 MB maximum") if "0?" in request.text else "yes"
    with pytest.warns(UserWarning, match=r"conditions\.resize"):
        vk.validate(served(server), questions())


def test_a_refused_temperature_is_a_caveat(server, tmp_path):
    server.reply = lambda request: error(400, "temperature") if "temperature" in request.body else "yes"
    for _ in range(2):
        assert "sampled" in vk.validate(served(server), questions(), out=tmp_path / "run").header.caveats


@pytest.mark.parametrize("batches", [1, None])
def test_new_weights_behind_the_same_name_are_refused_and_rounding_is_not(server, tmp_path, batches):
    def serve(logprob):
        server.reply, server.requests = lambda request: completion("yes", logprobs=[logprob]), []

    serve(-0.3)
    vk.validate(served(server), questions(), out=tmp_path / "run", batch_size=2, batches=batches)
    serve(-0.9)
    with pytest.raises(vk.InputError, match="server's weights"):
        vk.validate(served(server), questions(), out=tmp_path / "run")
    assert [request.body["max_tokens"] for request in server.requests] == [4, 4]
    serve(-0.31)
    assert vk.validate(served(server), questions(), out=tmp_path / "run").complete


def test_a_finished_folder_opens_after_its_server_has_gone(server, tmp_path):
    server.reply = lambda request: completion("yes", logprobs=[-0.3])
    vk.validate(served(server), questions(), out=tmp_path / "run")
    server.shutdown()
    server.server_close()
    assert vk.validate(served(server), questions(), out=tmp_path / "run").reused == 6


def test_new_weights_behind_a_judges_name_are_refused(server):
    run = vk.score(dict.fromkeys(range(6), "sure"), questions())
    server.reply = lambda request: completion("Score: 1", logprobs=[-0.1])
    assert vk.judge(run, served(server)).accuracy == vk.judge(run, served(server)).accuracy == 1
    server.reply = lambda request: completion("Score: 0", logprobs=[-0.1])
    with pytest.raises(vk.InputError, match="another judge"):
        vk.judge(run, served(server))
