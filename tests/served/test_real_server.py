"""The whole path, against `transformers serve`."""

import os
import subprocess
import sys
import time
import urllib.request

import pandas as pd
import pytest
from PIL import Image, ImageDraw

import vqakit as vk
from tests.browser.lab import free_port

pytestmark = pytest.mark.hub
NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
ONE_TILE = {"chat_template_kwargs": {"processor_kwargs": {"do_image_splitting": False}}}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("serve") / "log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", NAME, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, env=os.environ) as process:
        try:
            direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 600
            while True:
                try:
                    direct.open(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    assert process.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def circles(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("circles"), {"red": "red.jpg", "blue": "blue.png", "green": "green.webp"}
    for colour, name in files.items():
        image = Image.new("RGB", (256, 256), "white")
        ImageDraw.Draw(image).ellipse((40, 40, 216, 216), fill=colour)
        image.save(folder / name)
    table = {"question": "What colour is the circle?", "image": files.values(), "answer": files.keys()}
    return vk.load(pd.DataFrame(table), images=folder)


def test_a_real_server_sees_the_images_and_counts_its_tokens(url, circles, tmp_path):
    model = vk.load_model(f"openai:{NAME}", base_url=url, concurrency=2, max_tokens=16, extra_body=ONE_TILE)
    run = vk.validate(model, circles, out=tmp_path / "run")
    assert (run.accuracy, set(run.rows["reply_status"])) == (1, {"ok"})
    assert (run.rows["prompt_tokens"] > 64).all()
    assert vk.validate(model, circles, out=tmp_path / "run").reused == 3


def test_a_real_server_cuts_a_reply_and_refuses_another_model(url, circles):
    short = vk.load_model(f"openai:{NAME}", base_url=url, prompt="Describe it. {question}", max_tokens=1, **ONE_TILE)
    assert vk.validate(short, circles.select([0])).rows["reply_status"].tolist() == ["cut"]
    with pytest.raises(vk.InputError, match="refused other"):
        vk.validate(vk.load_model("openai:other", base_url=url), circles)
