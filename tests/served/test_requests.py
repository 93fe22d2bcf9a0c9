import base64
import gc
import itertools
import json
import math
import subprocess
import sys
import threading
import time

import pandas as pd
import psutil
import pytest
from PIL import Image

import vqakit as vk
from tests.browser.lab import free_port
from tests.served.server import completion, error
from vqakit.cli import main
from vqakit.models import window

DEFAULTS = ("temperature", "logprobs", "max_tokens", "max_completion_tokens")


def questions(size=6):
    return vk.load(pd.DataFrame({"question": [f"Is it {number}?" for number in range(size)], "answer": "yes"}))


def served(server, **options):
    return vk.load_model("openai:tiny", base_url=server.url, **options)


def on_question(number, outcome):
    return lambda request: outcome if request.text.startswith(f"Is it {number}?") else "Yes."


def test_it_sends_the_prompt_and_every_image_as_it_is(server, tmp_path):
    for name in ("a.jpg", "b.png", "c.webp"):
        Image.new("RGB", (8, 8), "red").save(tmp_path / name)
    table = {
        "question": ["Which?", "None?"],
        "hint": ["Look.", None],
        "options": [["cat", "dog"], ["one", "two"]],
        "answer": ["B", "A"],
        "images": [["a.jpg", "b.png", "c.webp"], []],
    }
    server.reply = lambda request: "<think>A?</think>The answer is B."
    run = vk.validate(served(server, concurrency=1), vk.load(pd.DataFrame(table), images=tmp_path))
    first, second = server.requests[-2:]
    assert first.text.startswith("Look.\nWhich?\nA. cat\nB. dog\nAnswer with the option's letter")
    assert [url.partition(";")[0] for url in first.images] == [f"data:image/{kind}" for kind in ("jpeg", "png", "png")]
    sent = [base64.b64decode(url.partition(",")[2]) for url in first.images[:2]]
    assert sent == [(tmp_path / name).read_bytes() for name in ("a.jpg", "b.png")]
    assert (second.images, first.body["model"], first.body["temperature"]) == ([], "tiny", 0)
    assert run.rows[["prediction", "score"]].to_numpy().tolist() == [["B", 1], ["B", 0]]
    assert run.rows["raw_prediction"][0] == "<think>A?</think>The answer is B."


def test_a_question_whose_image_is_missing_is_never_asked_blind(server):
    data = vk.load(pd.DataFrame({"question": ["What?"], "answer": "cat", "image": "nowhere.jpg"}))
    with pytest.raises(vk.InputError, match="image"):
        vk.validate(served(server), data)
    assert not server.requests


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_it_keeps_reasoning_tokens_latency_and_confidence(server, tmp_path, field):
    server.reply = lambda request: completion("Yes.", logprobs=[-0.1, -0.2], **{field: "Surely."})
    vk.validate(served(server), questions(), out=tmp_path / "run")
    run = vk.open_run(tmp_path / "run")
    row = run.rows.iloc[0]
    assert (row["reasoning"], row["prompt_tokens"], row["reply_tokens"], run.accuracy) == ("Surely.", 10, 2, 1)
    assert row["confidence"] == pytest.approx(math.exp(-0.3))
    assert row["latency"] > 0
    assert "60 in prompts, 12 in replies" in repr(run)


@pytest.mark.parametrize(
    ("outcome", "status", "says"),
    [
        (completion(None), "unread", "1 reply unread"),
        (completion(None, refusal="I cannot help with that."), "unread", "1 reply unread"),
        (completion("", "content_filter"), "unread", "1 reply unread"),
        (completion("Ye", "content_filter: PROHIBITED_CONTENT"), "unread", "1 reply unread"),
        ({"choices": [{"finish_reason": "content_filter"}]}, "unread", "1 reply unread"),
        (completion(None, "length", reasoning="Let me"), "cut", "1 reply cut"),
        (completion("Well, the", "length"), "cut", "1 reply cut"),
    ],
)
def test_a_reply_without_an_answer_is_counted_and_never_bought_twice(server, tmp_path, outcome, status, says):
    server.reply = on_question(2, outcome)
    for _ in range(2):
        run = vk.validate(served(server), questions(), out=tmp_path / "run")
        assert (run.rows["reply_status"][2], run.accuracy, run.complete, len(server.requests)) == (
            status,
            5 / 6,
            True,
            6,
        )
        assert says in repr(run)


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (error(500, "out of workers"), "500 out of workers"),
        (error(429, "slow down", {"Retry-After": 0}), "429 slow down"),
        (error(400, "The response was filtered", code="content_filter"), "400 The response was filtered"),
        ((400, {"detail": "bad image"}, {}), "400 bad image"),
        ((200, b"<html><h1>Sign in</h1></html>", {"Content-Type": "text/html"}), "no chat completion, but: Sign in"),
        ((200, b'{"choices": [', {}), "no chat completion"),
        ({"choices": None}, "no chat completion"),
        (completion("Yes", "abort"), "gave up on the reply"),
    ],
)
def test_a_failing_request_marks_its_question_and_only_that_is_asked_again(server, tmp_path, outcome, reason):
    server.reply = on_question(2, outcome)
    with pytest.warns(UserWarning, match="1 request failed"):
        run = vk.validate(served(server), questions(), out=tmp_path / "run", batch_size=4)
    for each in (run, vk.open_run(tmp_path / "run")):
        assert each.rows["reply_status"].tolist() == ["ok", "ok", "failed", "ok", "ok", "ok"]
        assert (each.complete, each.accuracy, each.summary()["questions"].item()) == (False, 1, 5)
        assert reason in vk.analysis.explain(each, 2)
    server.reply, server.requests = lambda request: "no", []
    run = vk.validate(served(server), questions(), out=tmp_path / "run", batch_size=4)
    assert [request.text[:8] for request in server.requests] == ["Is it 2?"]
    for each in (run, vk.open_run(tmp_path / "run")):
        assert (each.complete, each.accuracy, each.rows["batch"].tolist()) == (True, 5 / 6, [0, 0, 0, 0, 1, 1])


def test_a_server_that_hangs_or_trickles_meets_the_deadline(server):
    def reply(request):
        if request.text.startswith("Is it 0?"):
            server.closing.wait(30)
        if request.text.startswith("Is it 1?"):
            request.handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
            while not server.closing.wait(0.05):
                request.handler.wfile.write(b" ")
        return "yes"

    server.reply = reply
    with pytest.warns(UserWarning, match="2 requests failed.*no reply within 1 s"):
        run = vk.validate(served(server, timeout=1, max_retries=0), questions(3))
    assert run.rows["reply_status"].tolist() == ["failed", "failed", "ok"]


def test_retry_after_is_waited_for(server):
    times = []

    def reply(request):
        times.append(time.monotonic())
        return (
            error(429, "wait", {"Retry-After": 0.3})
            if len(times) == 1
            else error(503, "busy")
            if len(times) == 2
            else "yes"
        )

    server.reply = reply
    assert vk.validate(served(server), questions(1)).accuracy == 1
    assert len(times) == 3
    assert times[1] - times[0] >= 0.3


@pytest.mark.parametrize(
    "outcome",
    [
        error(401, "Incorrect API key provided"),
        error(404, "The model `tiny` does not exist"),
        (400, {"detail": "Server is pinned to 'other'; requested 'tiny'."}, {}),
        error(429, "You exceeded your current quota", type="insufficient_quota"),
        (400, [{"error": {"message": "API key not valid"}}], {}),
    ],
)
def test_a_fault_of_the_whole_job_stops_at_once_with_the_servers_words(server, outcome):
    server.reply = lambda request: outcome
    words = json.dumps(outcome[1]).split('": "')[1].split('"')[0]
    with pytest.raises(vk.InputError) as caught:
        vk.validate(served(server, concurrency=2), questions(100))
    assert words in str(caught.value)
    assert len(server.requests) <= 2


def test_replies_before_a_quota_ran_out_are_kept(server, tmp_path):
    server.reply = lambda request: (
        "yes" if len(server.requests) <= 4 else error(429, "none left", code="insufficient_quota")
    )
    for out in (None, tmp_path / "run"):
        server.requests = []
        with pytest.raises(vk.InputError, match="none left") as caught:
            vk.validate(served(server, concurrency=1), questions(), out=out)
        assert len(caught.value.run) == 4
    assert len(vk.open_run(tmp_path / "run")) == 4


def test_a_server_that_is_absent_or_has_gone_down_ends_the_job(server):
    with pytest.raises(vk.InputError, match="Is the server running"):
        vk.validate(vk.load_model("openai:tiny", base_url=f"http://127.0.0.1:{free_port()}"), questions())
    server.reply = lambda request: error(502, "no upstream")
    with pytest.raises(vk.InputError, match=r"in a row.*no upstream"):
        vk.validate(served(server, max_retries=0), questions(500))
    assert len(server.requests) < 100


@pytest.mark.parametrize(
    "refused", [names for size in (1, 2, 3, 4) for names in itertools.combinations(DEFAULTS, size)], ids="+".join
)
def test_only_the_refused_defaults_are_dropped_whatever_the_error_says(server, refused):
    # The error quotes the whole request, and so names every default.
    server.reply = lambda request: error(400, str(request.body)) if request.body.keys() & refused else "yes"
    model = served(server, concurrency=1)
    assert model.complete(["a", "b", "c"]) == ["yes"] * 3
    wanted = set(DEFAULTS) - set(refused) - (set() if "max_tokens" in refused else {"max_completion_tokens"})
    assert [request.body.keys() & DEFAULTS for request in server.requests[-3:]] == [wanted] * 3
    assert sum(request.text != "a" for request in server.requests) == 2


def test_the_users_own_options_are_never_dropped(server):
    def reply(request):
        for name in ("max_tokens", "temperature", "logprobs"):
            if name in request.body:
                return error(400, f"Unsupported parameter: '{name}'.", param=name, code="unsupported_parameter")
        return "yes"

    server.reply = reply
    assert vk.validate(served(server, concurrency=1, max_tokens=77), questions()).accuracy == 1
    assert server.requests[-1].body["max_completion_tokens"] == 77
    with pytest.raises(vk.InputError, match="temperature"):
        vk.validate(served(server, temperature=0.5), questions())


def test_the_default_limit_gives_way_when_a_later_prompt_leaves_no_room_for_it(server):
    server.reply = lambda request: error(400, "No.") if "max_tokens" in request.body and "4" in request.text else "yes"
    assert vk.validate(served(server, concurrency=1), questions()).complete
    assert len(server.requests) == 7
    assert all(request.body["temperature"] == 0 for request in server.requests)


def test_either_name_of_the_limit_reaches_a_server_that_knows_only_the_old_one(server):
    served(server, max_completion_tokens=5).complete(["a"])
    assert server.requests[0].body.keys() & {"max_tokens", "max_completion_tokens"} == {"max_tokens"}
    assert server.requests[0].body["max_tokens"] == 5


def test_system_is_the_system_message(server):
    model = served(server, system="Be brief.")
    vk.validate(model, questions(1))
    assert server.requests[0].body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert ("system" in server.requests[0].body, model.details["system"]) == (False, "Be brief.")


@pytest.mark.parametrize("options", [{"n": 2}, {"extra_body": {"n": 2}}, {"extra_body": {"model": "other"}}])
def test_fields_that_would_waste_or_mislabel_replies_are_refused(server, options):
    with pytest.raises(vk.InputError, match=r"paid for and dropped|sets model itself"):
        served(server, **options)


def test_a_model_that_samples_is_sent_each_questions_seed(server):
    def seeds(model, **options):
        server.requests = []
        vk.validate(model, questions(3), **options)
        return [request.body.get("seed") for request in sorted(server.requests, key=lambda each: each.text)]

    sampling = served(server, temperature=1)
    assert seeds(sampling, seed=1) == seeds(sampling, seed=1, batch_size=1) != seeds(sampling, seed=2)
    assert len(set(seeds(sampling, seed=1))) == 3
    assert seeds(served(server, temperature=1, seed=7), seed=1) == [7] * 3
    assert seeds(sampling) == seeds(served(server), seed=1) == [None] * 3


def test_a_reply_says_what_wrote_it_and_whether_it_was_cut(server):
    server.reply = lambda request: completion("Score: 1", "length") | {"model": "tiny-2", "system_fingerprint": "fp"}
    [reply] = served(server).replies_to([vk.Request.of_text("a")])
    assert (reply.status, reply.served_model, reply.system_fingerprint) == ("cut", "tiny-2", "fp")


def test_a_prompt_that_the_server_has_shortened_is_a_failure(server):
    server.reply = lambda request: completion() | {"usage": {"prompt_tokens": 2048}}
    fitting, shortened = served(server).replies_to([vk.Request.of_text("word " * n, place=n) for n in (2000, 5000)])
    assert fitting.status == "ok"
    assert "only 2,048 tokens of a prompt of 5,000 words" in shortened.reason


def test_traffic_counts_requests_retries_failures_and_tokens(server):
    server.reply = lambda request: error(503, "busy") if request.text == "b" else "yes"
    model = served(server, max_retries=2)
    model.complete(["a", "b", "c"])
    counts = {"requests": 5, "retries": 2, "failures": 1, "prompt_tokens": 20, "reply_tokens": 4}
    assert model.traffic == counts | {"last_error": "503 busy"}


def test_a_stop_gives_up_on_work_that_hangs_and_keeps_what_has_arrived(monkeypatch):
    monkeypatch.setattr(window, "_GRACE_SECONDS", 0.3)
    stop, release, begun, kept = threading.Event(), threading.Event(), threading.Barrier(3, timeout=30), []

    def work(item):
        begun.wait()
        stop.set()
        return item if item else release.wait(30) and "late"

    list(window.sliding_window(work, range(9), 3, kept.append, stop=stop))
    release.set()
    time.sleep(0.05)
    assert sorted(kept) == [1, 2]


def test_a_slow_request_holds_up_no_other_and_replies_reach_the_disk_meanwhile(server, tmp_path):
    stored = []

    def reply(request):
        deadline = time.monotonic() + 30
        while request.text.startswith("Is it 0?") and stored[-1:] != [39] and time.monotonic() < deadline:
            stored.append(len(vk.open_run(tmp_path / "run")))
            time.sleep(0.1)
        return "yes"

    server.reply = reply
    assert vk.validate(served(server, concurrency=4), questions(40), batch_size=4, out=tmp_path / "run").complete
    assert stored[-1] == 39


def test_no_more_requests_are_open_than_the_concurrency(server):
    meeting, lock, counts = threading.Barrier(5, timeout=30), threading.Lock(), [0]

    def reply(request):
        with lock:
            counts.append(counts[-1] + 1)
        meeting.wait()
        with lock:
            counts.append(counts[-1] - 1)
        return "yes"

    server.reply = reply
    assert vk.validate(served(server, concurrency=5), questions(20), batch_size=2).accuracy == 1
    assert max(counts) == 5


def test_a_stop_keeps_the_replies_that_were_under_way(server, tmp_path):
    release = threading.Event()
    server.reply = lambda request: ("yes", request.text.startswith("Is it 0?") or release.wait(30))[0]
    job = vk.monitor(served(server, concurrency=4), questions(30), out=tmp_path / "run")
    while len(server.requests) < 5:
        time.sleep(0.01)
    job.cancel()
    release.set()
    assert len(job.result()) == len(server.requests)
    job.start()
    assert job.result().complete
    assert len(server.requests) == 30


def test_a_stop_ends_the_job_although_the_server_hangs(server, tmp_path):
    server.reply = lambda request: ("yes", request.text.startswith("Is it 0?") or server.closing.wait(60))[0]
    job = vk.monitor(served(server, concurrency=2), questions(), out=tmp_path / "run")
    while len(server.requests) < 3:
        time.sleep(0.01)
    job.cancel()
    assert (len(job.result()), len(vk.open_run(tmp_path / "run")), len(server.requests)) == (1, 1, 3)


def test_it_is_known_by_its_name_prompt_and_options_and_not_by_its_address(server, tmp_path):
    vk.validate(served(server), questions(), out=tmp_path / "run", batch_size=2, batches=1)
    for model, difference in [
        (served(server, prompt="Say: {question}"), "prompt"),
        (served(server, temperature=1), "options"),
        (vk.load_model("openai:other", base_url=server.url), "'tiny', now 'other'"),
    ]:
        with pytest.raises(vk.InputError, match=difference):
            vk.validate(model, questions(), out=tmp_path / "run")
    moved = vk.load_model("openai:tiny", base_url=server.url + "/other", concurrency=3, api_key="another-key")
    run = vk.validate(moved, questions(), out=tmp_path / "run")
    assert (run.reused, len(server.requests)) == (2, 6)


def test_ask_and_the_commands(server, tmp_path, capsys):
    server.reply = lambda request: "Score: 1" if "<reply>" in request.text else " A cat."
    assert vk.ask(served(server), "What?", Image.new("RGB", (4, 4))).text == "A cat."
    assert len(server.requests[0].images) == 1
    (tmp_path / "data.csv").write_text("question,answer\nWhat?,cat\nWho?,kitten\n")
    model = ["--model", "openai:tiny", "--base-url", server.url, "--request-option", "seed=3", "--json"]
    assert main(["validate", str(tmp_path / "data.csv"), *model, "--out", str(tmp_path / "run")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["accuracy"], printed["reply_tokens"], server.requests[-1].body["seed"]) == (0.5, 4, 3)
    assert main(["judge", str(tmp_path / "run"), *model]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1
    assert main(["rescore", str(tmp_path / "run"), "--protocol", "judge", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["flags"] == ["judged"]


def test_neither_a_served_model_nor_a_plain_function_imports_torch(server, tmp_path):
    script = f"""
import sys, vqakit as vk
data = vk.load_sample().sample(20)
model = vk.load_model("openai:tiny", base_url={server.url!r})
vk.judge(vk.validate(model, data, out={str(tmp_path / "served")!r}), model)
def widths(batch):
    return [str(image.width) for image in batch.images]
widths.details = dict(version=1)
for _ in range(2):
    vk.validate(widths, data, out={str(tmp_path / "plain")!r})
vk.monitor(model, data).result()
assert "torch" not in sys.modules
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.filterwarnings("error")
def test_a_model_that_is_dropped_closes_its_connections(server):
    def connected():
        return [each for each in psutil.Process().net_connections() if each.raddr[1:] == (server.server_port,)]

    model = served(server)
    vk.validate(model, questions(4))
    assert connected()
    del model
    gc.collect()
    assert not connected()
