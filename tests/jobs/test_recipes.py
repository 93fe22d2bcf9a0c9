"""The manual's recipes that need a server or a cluster."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import vqakit as vk
from tests.served import server as mock

MANUAL = (Path(__file__).parents[2] / "docs/large-jobs.md").read_text()


def recipe(word):
    return next(block for block in re.findall(r"```py\n(.*?)```", MANUAL, re.DOTALL) if word in block)


def test_a_providers_own_sdk(sample, monkeypatch):
    def read(handler):
        body = handler.rfile.read(int(handler.headers["content-length"]))
        return SimpleNamespace(sees=b"data:image/png" in body)

    def respond(request):
        text = {"type": "output_text", "text": "yes" if request.sees else "blind", "annotations": []}
        return {"output": [{"type": "message", "role": "assistant", "content": [text]}]}

    monkeypatch.setattr(mock, "Request", read)
    with mock.Server(respond) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        exec(recipe("AsyncOpenAI"), names := {"vk": vk})
        for _ in range(2):
            assert set(vk.validate(names["model"], sample.sample(5)).rows["prediction"]) == {"yes"}


@pytest.mark.ray
def test_shards_on_a_local_ray_cluster(sample, sample_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # On any system, this keeps Ray on loopback. It is read on import.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    ray.init(num_cpus=2, include_dashboard=False)
    try:
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        exec(recipe("import ray"), names := {})
    finally:
        ray.shutdown()
    whole = vk.validate(sample_model, sample)
    assert (names["run"].setup, names["run"].accuracy, names["run"].complete) == (whole.setup, whole.accuracy, True)
