"""Runs that were asked differently are never taken for seeds of one another, and a run holds nothing private."""

import json

import pytest
from PIL import Image

import vqakit as vk

ROWS = [{"question_id": number, "question": f"Colour {number}?", "answer": "red"} for number in range(80)]
RED = vk.chat_model(lambda request: "red", details={"version": 1})


def differences(first, second):
    runs = [vk.validate(RED, data, seed=seed, progress=False) for seed, data in enumerate([first, second])]
    return runs[0].setup.differences(runs[1].setup)


def with_messages(ending, rows=ROWS):
    benchmark = vk.Benchmark("own", messages=lambda row: [{"role": "user", "content": row["question"] + ending}])
    return vk.load(rows, benchmark=benchmark)


def test_two_functions_of_one_name_are_two_prompts():
    assert differences(with_messages(" Think."), with_messages(" Be brief.")) == ["prompt", "seed"]
    assert differences(with_messages(" Think."), with_messages(" Think.")) == ["seed"]
    assert "prompt" not in differences(with_messages(" Think."), with_messages(" Think.", ROWS[::-1]))


def test_a_column_in_the_prompt_counts_by_what_it_holds():
    def with_tip(tip):
        return vk.load([row | {"tip": tip} for row in ROWS], benchmark=vk.Benchmark("own", prompt="{question} {tip}"))

    assert differences(with_tip("Think."), with_tip("It is red.")) == ["prompt", "seed"]


def test_a_condition_of_ones_own_counts_by_what_it_makes():
    data = vk.load([row | {"image": Image.new("RGB", (8, 8), (row["question_id"], 90, 9))} for row in ROWS[:10]])
    seeing = vk.chat_model(lambda request: request.messages and "red", details={"version": 1})

    def darker(share, seed):
        condition = vk.Condition("dark", image=lambda image: image.point(lambda value: value * share))
        return vk.validate(seeing, data.vary(condition), seed=seed, progress=False)

    assert darker(0.5, 0).setup.differences(darker(0.5, 1).setup) == ["seed"]
    assert darker(0.5, 0).setup.differences(darker(0.1, 1).setup) == ["condition", "seed"]
    assert len(vk.results([darker(0.5, 0), darker(0.1, 1)]).rows) == 2


def test_a_stored_failure_and_the_details_name_no_folder_and_no_server(tmp_path):
    reason = "http://10.1.2.3:8000/v1 cannot read /home/someone/weights/a.bin"
    failing = vk.chat_model(
        lambda request: vk.Reply("", "failed", reason=reason) if request.question_id == 3 else "red",
        details={"adapter": "lora=/home/someone/lora"},
    )
    with pytest.warns(UserWarning, match="1 request failed"):
        vk.validate(failing, vk.load(ROWS), out=tmp_path, progress=False)
    run = vk.open_run(tmp_path)
    assert run.replies["failure"].dropna().tolist() == ["… cannot read …"]
    assert "someone" not in json.dumps(run.setup.model)


def test_a_function_that_only_fails_is_not_asked_to_the_end():
    asked = []
    failing = vk.chat_model(lambda request: asked.append(1) or vk.Reply("", "failed", reason="no quota"))
    with pytest.raises(vk.InputError, match=r"50 requests in a row.*no quota"):
        vk.validate(failing, vk.load(ROWS), progress=False)
    assert len(asked) == 50


def test_a_judge_that_had_to_sample_says_so():
    class Sampling(vk.ChatModel):
        job_caveats = {"sampled": "the server refused a temperature of 0"}  # noqa: RUF012

        def generate(self, requests):
            return ((request, "Score: 1") for request in requests)

    run = vk.score({0: "crimson"}, vk.load(ROWS[:1]))
    assert "temperature" in vk.judge(run, Sampling(), progress=False).caveats["sampled"]
