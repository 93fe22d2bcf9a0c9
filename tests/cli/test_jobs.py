"""The commands for shards, batch files and labels."""

import json

import pandas as pd
import pytest

import vqakit as vk
from tests.served.server import Server
from vqakit.cli import main


@pytest.fixture
def table(tmp_path):
    rows = pd.DataFrame({"question": [f"Is {number} odd?" for number in range(6)], "answer": ["no", "yes"] * 3})
    rows.to_csv(tmp_path / "odd.csv", index=False)
    return tmp_path / "odd.csv"


@pytest.fixture
def printed(capsys):
    def run(*words):
        assert main([*map(str, words), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


def test_shards_on_replicas_merge_into_the_whole_run(table, tmp_path, printed):
    with Server() as first, Server() as second:
        model = ["--model", "openai:m", "--base-url", first.url, "--base-url", second.url, "--concurrency", 1]
        for index in range(2):
            how = ["--shard", f"{index}/2", "--read-ahead", "1e8", "--out", tmp_path / f"shards/{index}"]
            assert printed("validate", table, *model, *how)["questions"] == 3
        assert first.requests and second.requests
    whole = printed("merge", tmp_path / "shards", "--out", tmp_path / "whole")
    assert (whole["questions"], whole["accuracy"], whole["flags"]) == (6, 0.5, [])
    with pytest.raises(SystemExit):
        main(["validate", str(table), "--model", "sample", "--shard", "1"])


def test_a_sweep_names_its_conditions_and_takes_the_tables_flags(table, tmp_path, printed):
    how = ["--condition", "loud=prompt('{question}!')", "--price", "m=1000000,0", "--average", "--shard", "0/2"]
    with Server() as server:
        model = ["--model", "m=openai:m", "--base-url", server.url]
        rows = printed("sweep", "--data", table, *model, *how, "--out", tmp_path / "runs")["results"]
    found = [(row["condition"], row["price"]) for row in rows if row["benchmark"] == "average"]
    assert found == [(None, 30), ("loud", 30)]


def test_requests_are_written_for_a_batch_job(table, tmp_path, printed):
    how = ["--model", "gpt", "--out", tmp_path / "batch.jsonl", "--request-option", "max_tokens=5"]
    assert printed("write-requests", table, *how) == {"requests": 6, "files": [str(tmp_path / "batch.jsonl")]}
    body = json.loads((tmp_path / "batch.jsonl").read_text().splitlines()[0])["body"]
    assert (body["model"], body["max_tokens"]) == ("gpt", 5)


def test_labels_stay_with_the_run_and_reach_the_report(table, tmp_path, printed):
    vk.score(dict.fromkeys(range(6), "yes"), vk.load(table), out=tmp_path / "run")
    with Server(lambda request: "counting" if "Is 0 " in request.text else "knowledge") as server:
        model = ["--model", "openai:judge", "--base-url", server.url]
        found = printed("label", tmp_path / "run", *model, "--label", "counting", "--label", "knowledge=a missing fact")
        assert "a missing fact" in server.requests[-1].text
    assert [row["label"] for row in found["rows"]] == ["counting", "knowledge", "knowledge"]
    run = vk.open_run(tmp_path / "run")
    page = vk.write_report(run, tmp_path / "report.html").read_text("utf-8")
    assert "By the model-labelled cause, it loses most on “knowledge”: 33.3 points" in page
    assert "To make this run again" in page
    copy = run.select([0, 1]).save(tmp_path / "copy")
    assert vk.open_run(copy).rows["cause"].fillna("").tolist() == ["counting", ""]
    assert not any('"2 ' in path.read_text() for path in copy.glob("label*.jsonl"))
