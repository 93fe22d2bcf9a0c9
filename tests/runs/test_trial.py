"""A reference, given as the reply, gets full marks, or the data is refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.data.layouts import records

ODD = [
    "red",
    "3.50",
    "A",
    "a dog",
    "None",
    "(B)",
    "?!",
    "-",
    "1/2",
    "yes.",
    "The answer is 4",
    "<answer>7</answer>",
    "猫",
]
TEXTS = st.sampled_from(ODD) | st.text("ab1 .,-/()'", min_size=1, max_size=6).filter(str.strip)


def perfect(data):
    return dict(zip(data.rows["question_id"], data.rows["answers"].str[0], strict=True))


@given(st.lists(TEXTS, min_size=1, max_size=6), st.booleans())
@settings(max_examples=60)
def test_the_references_get_full_marks_or_a_refusal(answers, through_a_model):
    try:
        data = vk.load(records(question=[f"What is {n}?" for n in range(len(answers))], answer=answers))
        replies = perfect(data)
        model = vk.chat_model(lambda request: replies[request.question_id])
        run = vk.validate(model, data, progress=False) if through_a_model else vk.score(replies, data)
    except vk.InputError as error:
        assert error.suggestions
    else:
        assert run.accuracy == 1


def test_a_protocol_that_fails_the_references_is_refused_before_any_request_unless_it_is_asked_for():
    rows = records(question=["What is it?"] * 4, answers=[[text] * 10 for text in ("Two", "A Dog", "One", "Red")])
    # That scorer tidies the reply, and leaves the references as they are.
    data = vk.load(rows, benchmark=vk.Benchmark("mine", protocol="official-2016"))
    with pytest.raises(vk.InputError, match="even the reference would be wrong for 4 of the 4") as caught:
        vk.validate(lambda batch: 1 / 0, data)
    first, *_, last = (vk.score(perfect(data), data, **each).accuracy for each in caught.value.suggestions)
    assert (first, last) == (1, 0)
