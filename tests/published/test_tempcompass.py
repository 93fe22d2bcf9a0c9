"""TempCompass's captioning task, and its numbered captions."""

import pytest

import vqakit as vk
from tests.published.hub_rows import LINES, rows_of
from vqakit.published.prompts import prompts_for


def test_captions_wait_for_a_judge():
    data = vk.load(rows_of("tempcompass-captioning"))
    run = vk.score(dict.fromkeys(data.rows["question_id"], "It shows a boat."), data)
    assert (run.benchmark, run.protocol) == ("tempcompass-captioning", "unscored")
    assert [list(answers) for answers in data.rows["answers"]] == [[line] for line in LINES.split("\n")]
    judged = vk.judge(run, lambda prompts: [f"Score: {int('D. boat' in prompt)}" for prompt in prompts], progress=False)
    assert judged.rows["score"].tolist() == [0, 0, 0, 1]


def test_its_authors_captions_are_not_compared_as_text():
    question = "Write a caption.\nInformation A: {'action': 'rising'}\nInformation B: {}\nGenerated Caption:"
    run = vk.score([{"question": question, "answer": "A. rising", "prediction": "A kite rises."}])
    assert (run.benchmark, run.protocol) == ("tempcompass-captioning", "unscored")


def test_captioning_as_a_split_is_refused_with_its_name():
    with pytest.raises(vk.InputError, match=r"vk.load_benchmark\('tempcompass-captioning'\)"):
        vk.load_benchmark("tempcompass", "captioning")


def test_numbered_captions_can_be_shuffled():
    question = "Which fits?\nOption 1: It falls.\nOption 2: It rises."
    rows = [{"video_id": n, "question": question, "answer": "Option 2: It rises.", "dim": "order"} for n in range(8)]
    data = vk.load(rows).vary(vk.conditions.shuffled_options())
    is_first = ["Option 1: It rises." in prompt for prompt in prompts_for(data.rows, data.definition)]
    assert any(is_first)
    assert vk.score(dict.fromkeys(range(8), "Option 1"), data).rows["score"].tolist() == is_first
