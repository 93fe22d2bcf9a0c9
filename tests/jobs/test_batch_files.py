import json

import pytest

import vqakit as vk
from tests.served.server import Server, completion


@pytest.fixture(scope="module")
def data(sample):
    return sample.sample(7)


def lines(paths):
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def live_run(data):
    with Server(lambda request: "Yes, it is.") as server:
        model = vk.load_model("openai:tiny", base_url=server.url, check_images=False, concurrency=1, system="Be brief.")
        return vk.validate(model, data), [request.body for request in server.requests]


def test_the_file_holds_the_requests_of_a_live_run_in_parts_under_the_limits(data, tmp_path, monkeypatch):
    monkeypatch.setattr("vqakit.engine.batch_files.MOST_REQUESTS", 4)
    paths = vk.write_requests(data, tmp_path / "batch.jsonl", model="tiny", system="Be brief.")
    assert (len(paths), paths[1].name) == (-(-len(data) // 4), "batch-2.jsonl")
    assert [line["body"] for line in lines(paths)] == live_run(data)[1]
    assert {int(line["custom_id"]) for line in lines(paths)} == set(data.rows["question_id"])
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.write_requests(data, tmp_path / "batch.jsonl", model="tiny")
    monkeypatch.setattr("vqakit.engine.batch_files.MOST_BYTES", most := paths[0].stat().st_size // 2)
    paths = vk.write_requests(data, tmp_path / "batch.jsonl", model="gpt-5", overwrite=True)
    assert (max(path.stat().st_size for path in paths) <= most, len(lines(paths))) == (True, len(data))
    assert lines(paths)[0]["body"].keys() == {"model", "messages", "max_completion_tokens"}


def test_its_results_get_the_setup_and_the_grades_of_a_live_run(data, tmp_path):
    asked = lines(vk.write_requests(data, tmp_path / "batch.jsonl", model="tiny", system="Be brief."))
    body = completion("Yes, it is.")
    results = [{"custom_id": line["custom_id"], "response": {"status_code": 200, "body": body}} for line in asked]
    (tmp_path / "output.jsonl").write_text("\n".join(map(json.dumps, results)))
    run, live = vk.score(tmp_path / "output.jsonl", data), live_run(data)[0]
    assert (run.setup, run.protocol) == (live.setup, live.protocol)
    assert run.rows[["prediction", "score"]].equals(live.rows[["prediction", "score"]])
    vk.write_requests(data, tmp_path / "other.jsonl", model="tiny", prompt="Say: {question}")
    with pytest.raises(vk.InputError, match="may answer any") as caught:
        vk.score(tmp_path / "output.jsonl", data)
    assert vk.score(tmp_path / "output.jsonl", data, **caught.value.suggestions[0]).setup == live.setup


def test_results_are_not_scored_against_data_under_another_condition(data, tmp_path):
    blurred = data.vary(vk.conditions.blur(2))
    asked = lines(vk.write_requests(blurred, tmp_path / "blurred.jsonl", model="tiny"))
    results = [
        {"custom_id": line["custom_id"], "response": {"status_code": 200, "body": completion()}} for line in asked
    ]
    (output := tmp_path / "output.jsonl").write_text("\n".join(map(json.dumps, results)))
    assert vk.score(output, blurred).condition == "blur(2)"
    with pytest.raises(vk.InputError, match=r"another condition \(blur\(2\)\)"):
        vk.score(output, data)
    vk.write_requests(data, tmp_path / "plain.jsonl", model="tiny")
    with pytest.raises(vk.InputError, match="may answer any"):
        vk.score(output, data)
