"""The whole path, against `transformers serve` and llama.cpp's `llama-server`."""

import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

import pandas as pd
import pytest
from PIL import Image, ImageDraw

import vqakit as vk
from tests.browser.lab import free_port

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
ONE_TILE = {"chat_template_kwargs": {"processor_kwargs": {"do_image_splitting": False}}}


@contextmanager
def serving(command, folder):
    port, log = free_port(), folder / "log"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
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
def url(tmp_path_factory):
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", NAME, "--device", "cpu"]
    with serving([*command, "--dtype", "float32"], tmp_path_factory.mktemp("serve")) as address:
        yield address


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """The command that serves the language model with a context of 512 tokens, and the vision tower's file."""
    from tests.served.gguf_files import convert

    assert shutil.which("llama-server"), "llama-server is not on the PATH; conda-forge has it as llama.cpp"
    text, vision = convert(NAME, tmp_path_factory.mktemp("gguf"))
    return [
        "llama-server",
        "--model",
        text,
        "--alias",
        "smolvlm",
        "--ctx-size",
        "512",
        "--parallel",
        "1",
        "-t",
        "1",
    ], vision


@pytest.fixture(scope="module")
def circles(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("circles"), {"red": "red.jpg", "blue": "blue.png", "green": "green.webp"}
    for colour, name in files.items():
        image = Image.new("RGB", (256, 256), "white")
        ImageDraw.Draw(image).ellipse((40, 40, 216, 216), fill=colour)
        image.save(folder / name)
    table = {"question": "What colour is the circle?", "image": files.values(), "answer": files.keys()}
    return vk.load(pd.DataFrame(table), images=folder)


@pytest.mark.hub
def test_a_real_server_sees_the_images_and_counts_its_tokens(url, circles, tmp_path):
    model = vk.load_model(f"openai:{NAME}", base_url=url, concurrency=2, max_tokens=16, extra_body=ONE_TILE)
    run = vk.validate(model, circles, out=tmp_path / "run")
    assert (run.accuracy, set(run.rows["reply_status"])) == (1, {"ok"})
    assert (run.rows["prompt_tokens"] > 64).all()
    assert vk.validate(model, circles, out=tmp_path / "run").reused == 3


@pytest.mark.hub
def test_a_real_server_cuts_a_reply_and_refuses_another_model(url, circles):
    short = vk.load_model(f"openai:{NAME}", base_url=url, prompt="Describe it. {question}", max_tokens=1, **ONE_TILE)
    assert vk.validate(short, circles.select([0])).rows["reply_status"].tolist() == ["cut"]
    with pytest.raises(vk.InputError, match="refused other"):
        vk.validate(vk.load_model("openai:other", base_url=url), circles)


@pytest.mark.llama
def test_llama_cpp_sees_the_images_gives_logprobs_and_fails_what_its_context_cannot_hold(llama, circles, tmp_path):
    command, vision = llama
    with serving([*command, "--mmproj", vision], tmp_path) as address:
        model = vk.load_model("openai:smolvlm", base_url=address, concurrency=1)
        run = vk.validate(model, circles, out=tmp_path / "run")
        assert (run.accuracy, set(run.rows["reply_status"]), run.setup.served_model) == (1, {"ok"}, "smolvlm")
        assert (run.rows["prompt_tokens"] > 64).all()
        assert run.rows["confidence"].between(0.1, 1, inclusive="neither").all()
        lengths = vk.load(pd.DataFrame({"question": ["Is grass green?", "Why? " * 600], "answer": "yes"}))
        with pytest.warns(UserWarning, match="1 request failed.*context"):
            assert vk.validate(model, lengths).rows["reply_status"].tolist()[1] == "failed"


@pytest.mark.llama
def test_llama_cpp_without_a_vision_tower_is_refused(llama, circles, tmp_path):
    with serving(llama[0], tmp_path) as address, pytest.raises(vk.InputError, match="does not see images"):
        vk.validate(vk.load_model("openai:smolvlm", base_url=address, max_retries=0), circles)
