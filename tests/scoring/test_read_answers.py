import pytest

from vqakit.metrics import read_answer, read_choice, read_yes_no
from vqakit.scoring.reading.numbers import find_number
from vqakit.scoring.reading.statements import is_refusal
from vqakit.scoring.reading.wrapping import unwrap

YES_NO = {
    "yes": [
        *("Yes", "YES!", "**Yes**", "Yeah", "True", "It is.", "I think yes", "A: Yes", '{"answer":"yes"}'),
        *("Yes, there is no doubt.", "Yes, but not a big one.", "Yes\nNo other animals are there.", "Yes there is"),
        *("<think>no</think>yes", "\\boxed{\\text{Yes}}", "There is a cat. So, yes.", "No doubt about it: yes."),
        *("The answer to whether it is a cat is yes.", "Based on the image, there is indeed a cat."),
    ],
    "no": [
        *("No", "NO", "Nope.", "No it isn't", "no, yes is wrong", "No - it's a cat", "No, I cannot see a dog."),
        *("There is no dog.", "There isn't a dog.", "No dog is visible.", "I don't see a dog in the image."),
        "No\n\nQuestion: is it red?\nAnswer: yes",
    ],
    None: [
        *("", "Maybe", "Yes and no", "yes/no", "Please answer yes or no.", "<think>yes it", "A dog is on the sofa."),
        *("Notice the cat", "Nothing", "normal", "Yesterday", "Eyes", "No. 5", "no-entry sign", "It says no parking."),
        *("No idea", "I don't know", "It is not possible to tell.", "The image is not clear.", "No one can tell."),
    ],
}


@pytest.mark.parametrize("answer", YES_NO)
def test_yes_or_no(answer):
    replies = YES_NO[answer]
    assert dict(zip(replies, read_yes_no(replies), strict=True)) == dict.fromkeys(replies, answer)


def test_with_its_question_a_sentence_that_repeats_it_is_a_yes():
    replies = ["The bones are fractured in the image.", "The bones are healthy.", "The sky is not red.", None]
    assert read_yes_no(replies, questions=["Are the bones fractured?"] * 4) == ["yes", None, None, None]


@pytest.mark.parametrize(
    "reply",
    [
        *(" red.", "**red**", "`red`", "```\nred\n```", "# red", "The car is **red**.", "red.\nBecause it is a rose."),
        *("The answer is: red.", "The answer is red because it is a rose.", "**Final Answer**\n\nred"),
        *("Let me think.\nIt is a rose.\n\n**Answer:** red", '{"answer": "red"}', "So $\\boxed{\\text{red}}$."),
        *("Answer: red\nExplanation: the answer is visible.", "red\n\nThe answer is based on the colour of the car."),
        "Roses come in many colours, and this one is plain to see.\n\nred",
    ],
)
def test_a_short_answer(reply):
    assert read_answer([reply]) == ["red"]


@pytest.mark.parametrize("reply", ["12 Main St\nSpringfield", "U.S.", "3.5", "answer key", "unanswerable", "a < b"])
def test_a_bare_answer_is_left_alone(reply):
    assert read_answer([reply]) == [reply]


def test_names_braces_and_refusals():
    replies = ["The answer is Dr. Smith. He signed.", "\\boxed{\\frac{1}{2}}", "I can't tell.", "<think>hm", "", None]
    assert read_answer(replies) == ["Dr. Smith", "\\frac{1}{2}", None, None, None, None]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<think>a</think><think>b</think>\nred", "red"),
        ("no opening tag</think>red", "red"),
        ("red<think>why</think>", "red"),
        ("<think>use <answer>x</answer></think><answer>red</answer>", "red"),
        ("<think>use <answer>x</answer> tags</think>red", "red"),
        ("<think>hm<answer>red</answer>", "red"),
        ("<think>I will write <answer>x</answer> once I", ""),
        ("<THINKING>cut off", ""),
        ("<answer>red", "red"),
        ("◁think▷hm◁/think▷red", "red"),
        ("<pad> red</s> blue", "red"),
        ("red<|im_end|>\n<|endoftext|>", "red"),
        ("<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\nred<|im_end|>", "red"),
        ("<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>red<|return|>", "red"),
        (" <image 1> is <b>red</b> ", " <image 1> is <b>red</b> "),
    ],
)
def test_unwrapping(reply, expected):
    assert unwrap(reply) == expected


def test_refusals():
    assert all(map(is_refusal, ["Sorry, I can't help with that.", "It cannot be determined.", "I am not sure"]))
    assert not any(map(is_refusal, ["The cat cannot fly.", "unanswerable", "No, it is not a dog."]))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("1,200", "1200"),
        ("The answer is $-3.5$.", "-3.5"),
        ("There are three cubes left.", "3"),
        ("The side is 4. Then 4 * 4 = 16.\nSo, the area of the 2 squares is 32 cm^2.", "32"),
        ("It is 3 or 4.", None),
        ("I cannot see image 1.", None),
    ],
)
def test_a_number(reply, expected):
    found = find_number(reply)
    assert (found and found.answer) == expected


@pytest.mark.parametrize(
    "unit", ["<think>", "\\boxed{", "answer is ", "(A) ", "A.\n", "*", " ", "1", "is correct ", "no, "]
)
def test_a_long_repetitive_reply_is_read(unit):
    """Quadratic work on 200 kB would not finish. benchmarks/choices.py measures the growth."""
    reply = "x " + unit * (200_000 // len(unit))
    assert read_choice([reply + "\n</think>Answer: B", reply], ["cat", "dog"])[0] == "B"
    assert read_yes_no([reply])[0] in (None, "no") and len(read_answer([reply])) == 1
