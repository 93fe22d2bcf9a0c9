import base64
import io

import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.served.server import completion, error
from tests.served.test_requests import served


@pytest.fixture
def data():
    images = [Image.new("RGB", (8, 8), (shade, 0, 0)) for shade in range(4)]
    return vk.load(pd.DataFrame({"question": [f"Is it {n}?" for n in range(4)], "image": images, "answer": "yes"}))


def counting(tokens_an_image, text=lambda request: "yes"):
    return lambda request: (
        completion(text(request)) | {"usage": {"prompt_tokens": 10 + tokens_an_image * len(request.images)}}
    )


def colour_of(request):
    if "colour" not in request.text:
        return "yes"
    red, green, _ = Image.open(io.BytesIO(base64.b64decode(request.images[0].partition(",")[2]))).getpixel((0, 0))
    return "Red." if red > green else "Green."


@pytest.mark.parametrize(
    "reply",
    [
        counting(0),
        counting(5, lambda request: "Green"),
        lambda request: error(500, "image input is not supported") if request.images else "yes",
    ],
    ids=["dropped", "placeholder", "refused"],
)
def test_a_server_that_does_not_see_images_is_refused_before_any_reply_is_stored(server, data, tmp_path, reply):
    server.reply = reply
    with pytest.raises(vk.InputError, match=r"does not see images.*no_image"):
        vk.validate(served(server, max_retries=0), data, out=tmp_path / "run")
    assert not any("Is it 3?" in request.text for request in server.requests)


def test_a_job_that_resumes_pays_for_no_second_check(server, data, tmp_path):
    vk.validate(served(server), data, out=tmp_path / "run", batch_size=2, batches=1)
    assert [request.body["max_tokens"] for request in server.requests] == [16, 16, 8192, 8192]
    assert vk.validate(served(server), data, out=tmp_path / "run", batch_size=2).complete
    assert len(server.requests) == 6


def test_a_server_that_sees_images_and_counts_only_text_is_accepted(server, data):
    server.reply = counting(0, colour_of)
    assert vk.validate(served(server), data).accuracy == 1


def test_one_bad_image_is_not_taken_for_a_blind_server(server, data):
    server.reply = lambda request: error(400, "bad image") if request.images and "0?" in request.text else "yes"
    with pytest.warns(UserWarning, match="1 request failed"):
        assert vk.validate(served(server), data).rows["reply_status"].tolist() == ["failed", "ok", "ok", "ok"]


def test_the_check_can_be_impossible_or_switched_off(server, data):
    server.reply = lambda request: completion() | {"usage": None}
    with pytest.warns(UserWarning, match="Could not check.*counts no tokens"):
        assert vk.validate(served(server), data).complete
    server.reply = counting(0)
    assert vk.validate(served(server, check_images=False), data).complete
