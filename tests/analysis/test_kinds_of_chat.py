"""The causes that can be told of a chat model's errors without another model."""

import pytest

import vqakit as vk

OPTIONS = ["cat", "dog", "fox"]


def run_of(replies, answers, name="model", **columns):
    rows = [
        {"question": "Is it?", "answer": a, "response": r, **columns} for r, a in zip(replies, answers, strict=True)
    ]
    return vk.score(rows, name=name)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("It barks. Therefore, option B is correct.\nAnswer: C", "against its reasoning"),
        ("<think>It barks. So the answer is B.</think>C", "against its reasoning"),
        ("It is red. Therefore, option C is correct.\nAnswer: C", "wrong option"),
        ("Option B is a dog, which barks.\nAnswer: C", "wrong option"),
        ("C", "wrong option"),
    ],
)
def test_reasoning_that_comes_to_another_option(reply, kind):
    assert vk.analysis.error_kind_of(run_of([reply], "B", options=OPTIONS)).tolist() == [kind]


def test_several_runs_and_a_comparison():
    answers = ["no", "no", "yes", "yes"]
    before, after = run_of(["yes"] * 4, answers, "eager"), run_of(["no", "no", "no", "yes"], answers, "shy")
    table = vk.analysis.error_kinds([before, after])
    assert table.to_dict() == {"eager": {"false yes": 0.5, "false no": 0}, "shy": {"false yes": 0, "false no": 0.25}}
    assert vk.analysis.error_kinds({"a": before, "b": after.select([0, 2])}).to_dict("list") == {
        "a": [0.5, 0],
        "b": [0, 0.5],
    }
    changes = vk.analysis.error_kinds(vk.compare(before, after))
    assert changes.loc["false yes"].tolist() == [0.5, 0, -0.5, 2, 0]
    assert changes.loc["false no"].tolist() == [0, 0.25, 0.25, 0, 1]


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("I can't tell from the image.", 1),
        ("Sorry, but it cannot be determined from this photo.", 1),
        ("The image is too blurry to read.", 1),
        ("I can't help with that.", 0),
        ("It is hard to tell, but it is probably red.", 0),
    ],
)
def test_a_reply_that_cannot_tell_matches_unanswerable(reply, score):
    assert run_of([reply, reply], ["unanswerable", "red"]).rows["score"].tolist() == [score, 0]
    data = vk.load([{"question": "What?", "answers": ["unanswerable"] * 10}], benchmark="vizwiz")
    assert vk.reward(data)(completions=[reply], question_id=[0]) == [score]
