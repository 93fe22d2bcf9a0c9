from dataclasses import replace

import pandas as pd
import pytest

import vqakit as vk

pytest.importorskip("datasets")
TABLE = pd.DataFrame({"question": [f"What is {number}?" for number in range(4)], "answer": "cat"})


def sampled(data, *replies):
    return [vk.score(dict(enumerate(own)), data, name="m", seed=seed) for seed, own in enumerate(replies)]


def test_a_pair_is_a_right_and_a_wrong_reply_under_the_prompt_of_evaluation():
    data = vk.load(TABLE)
    runs = sampled(data, ["A cat.", "cat", "dog", "fox"], ["It is a dog.", "cat", "fox", "The cat"], ["", "", "", ""])
    pairs = vk.preference_pairs(runs)
    texts = [[row[side][0]["content"][0]["text"] for side in ("chosen", "rejected")] for row in pairs]
    assert (list(pairs["question_id"]), texts) == ([0, 3], [["A cat.", "It is a dog."], ["The cat", "fox"]])
    assert pairs[1]["prompt"] == data.for_training()[3]["prompt"]
    with pytest.raises(vk.InputError, match="No question has both"):
        vk.preference_pairs([runs[0], runs[2]])


def test_a_test_split_and_unlike_prompts_are_refused():
    runs = sampled(replace(vk.load(TABLE, benchmark=vk.Benchmark("mine")), split="test"), ["cat"] * 4, ["owl"] * 4)
    with pytest.raises(vk.InputError, match="allow_held_out=True"):
        vk.preference_pairs(runs)
    assert len(vk.preference_pairs(runs, allow_held_out=True)) == 4
    data = vk.load(TABLE)
    unlike = sampled(data, ["cat"] * 4) + sampled(data.vary(vk.conditions.prompt("{question} Think.")), ["owl"] * 4)
    with pytest.raises(vk.InputError, match=r"differ in .*condition"):
        vk.preference_pairs(unlike)


def test_reasoning_stays_in_the_pair():
    runs = sampled(vk.load(TABLE), ["cat"] * 4, ["owl"] * 4)
    runs[0] = runs[0].changed(replies=runs[0].replies.assign(reasoning="It purrs."))
    pair = vk.preference_pairs(runs)[0]
    texts = [pair[side][0]["content"][0]["text"] for side in ("chosen", "rejected")]
    assert texts == ["<think>\nIt purrs.\n</think>\n\ncat", "owl"]
