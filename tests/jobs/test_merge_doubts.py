import pandas as pd
import pytest

import vqakit as vk

DATA = vk.load(pd.DataFrame({"question": [f"What is {number}?" for number in range(4)], "answer": "cat"}))


def shard(index, details=None, **options):
    return vk.validate(vk.chat_model(lambda request: "dog", details), DATA, shard=(index, 2), **options)


def test_shards_that_were_read_differently_are_refused():
    with pytest.raises(vk.InputError, match="how the answers were read"):
        vk.merge([shard(0, extract=lambda reply: "cat"), shard(1)])


def test_shards_of_a_model_that_cannot_be_known_get_a_caveat():
    assert vk.merge([shard(0), shard(1)]).flags == ["vouched"]
    assert vk.merge([shard(index, {"version": 1}) for index in range(2)]).flags == []


def test_a_command_shows_a_review_and_an_early_stop():
    run = vk.validate(vk.chat_model(lambda request: "dog"), DATA, batch_size=1, batches=3)
    assert "the run stopped after 3 of 4 questions" in run.command
    run.review.correct(1, ["dog"])
    names = {
        "DATA": DATA,
        "MODEL": vk.chat_model(lambda request: "dog"),
        "QUESTION_IDS": [0, 1, 2],
        "REVIEWED_RUN": run,
    }
    exec(run.reviewed().command, names)
    assert names["run"].accuracy == run.reviewed().accuracy == 1 / 3
