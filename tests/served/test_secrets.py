import json
import traceback

import pytest

import vqakit as vk
from tests.served.server import Server, error
from tests.served.test_requests import questions, served
from vqakit.models.served.endpoint import Endpoint

KEY = "sk-made-up-for-this-test"


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: team-private\nauthorization: Bearer header-private")
    return monkeypatch


@pytest.mark.parametrize("key", [None, "given-key"])
def test_nothing_from_the_environment_goes_to_another_host(server, environment, key):
    vk.validate(served(server, api_key=key), questions(1))
    headers = server.requests[0].headers
    assert headers.get("authorization") == (key and f"Bearer {key}")
    assert not [value for value in headers.values() if "private" in value or KEY in value]


def test_the_key_goes_to_the_host_that_the_environment_names_and_to_no_other_port(server, environment):
    environment.setenv("OPENAI_BASE_URL", server.url)
    environment.delenv("OPENAI_CUSTOM_HEADERS")
    vk.validate(vk.load_model("openai:tiny"), questions(1))
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    with Server() as other:
        vk.validate(served(other), questions(1))
        assert "authorization" not in other.requests[0].headers


@pytest.mark.parametrize(
    ("url", "gets_key"),
    [
        (None, True),
        ("https://API.openai.com:443/v1/", True),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@host.example/v1", False),
    ],
)
def test_which_addresses_are_openais(environment, url, gets_key):
    assert (Endpoint.choose(url, None).key == KEY) == gets_key


def test_loopback_bypasses_a_proxy_and_a_redirect_is_not_followed(server, monkeypatch):
    with Server() as other:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert vk.validate(served(server), questions(1)).accuracy == 1
        server.reply = lambda request: (307, b"", {"Location": other.url + "/chat/completions"})
        with pytest.raises(vk.InputError, match="redirect"):
            vk.validate(served(server), questions(1))
        assert not other.requests


WAYS = {
    "api_key": KEY,
    "token": KEY,
    "extra_headers": {"api-key": KEY},
    "default_headers": {"Authorization": f"Bearer {KEY}"},
    "headers": {"x-key": KEY},
    "extra_query": {"key": KEY},
    "extra_body": {"auth": {"keys": [KEY]}},
    "chat_template_kwargs": {"licence": KEY},
}


def test_harmless_options_are_stored_in_clear_and_the_others_still_tell_models_apart(server):
    def stored(**options):
        return served(server, **options).details["options"]

    nested = {"chat_template_kwargs": {"enable_thinking": False}}
    assert json.loads(stored(reasoning_effort="low", extra_body=nested)) == nested | {"reasoning_effort": "low"}
    assert stored(adapter="one") == stored(adapter="one") != stored(adapter="two")


@pytest.mark.parametrize("way", ["password", "query", *WAYS])
def test_no_secret_reaches_a_run_a_report_or_an_error(server, tmp_path, way):
    options = {
        "password": {"base_url": server.url.replace("//", f"//me:{KEY}@")},
        "query": {"base_url": f"{server.url}?key={KEY}"},
    }.get(way) or {"base_url": server.url, way: WAYS[way]}
    model = vk.load_model("openai:tiny", **options)
    server.reply = lambda request: (
        error(500, f"{request.path} {request.headers} {KEY}") if "0?" in request.text else "yes"
    )
    with pytest.warns(UserWarning, match="failed") as warned:
        run = vk.validate(model, questions(3), out=tmp_path / "run")
    sent = server.requests[0]
    assert KEY in f"{sent.path} {sent.headers} {sent.body}" or sent.headers["authorization"].startswith("Basic ")
    vk.write_report(run, tmp_path / "run/report.html")
    run.export(tmp_path / "run/rows.csv")
    server.reply = lambda request: error(401, f"Incorrect API key provided: {KEY}")
    with pytest.raises(vk.InputError, match="Incorrect API key") as caught:
        vk.validate(model, questions(3))
    shown = [repr(model), repr(run), str(run.model), str(warned[0].message), *traceback.format_exception(caught.value)]
    assert KEY not in "".join(shown)
    assert not [path.name for path in (tmp_path / "run").iterdir() if KEY.encode() in path.read_bytes()]


def test_a_key_that_format_2_stored_is_not_passed_on_and_the_run_resumes(server, tmp_path):
    model, data, folder = served(server, token=KEY, top_p=0.5), questions(4), tmp_path / "old"
    vk.validate(model, data, out=folder, batch_size=2, batches=1)
    header = json.loads((folder / "run.json").read_text())
    header["model"] = {"name": "tiny", "url": server.url, "options": json.dumps({"token": KEY, "top_p": 0.5})}
    header["data"]["fingerprint"] = {"question ids": header["data"].pop("ids")}
    del header["setup"]
    (folder / "run.json").write_text(json.dumps(header | {"format_version": 2}))
    run = vk.open_run(folder)
    assert run.model["options"] == model.details["options"]
    vk.write_report(run, run.save(tmp_path / "copy") / "report.html")
    assert vk.validate(model, data, out=folder).reused == 2
    assert not [path.name for path in tmp_path.glob("*/*") if KEY.encode() in path.read_bytes()]
