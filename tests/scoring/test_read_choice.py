import gzip
import json
from string import ascii_uppercase

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqakit as vk
from vqakit.metrics import read_choice

ANIMALS = ["cat", "dog", "red fox", "rabbit"]
CHOSE_B = {
    "a letter": [
        *("B", "b", " B.", "(B)", "(b)", "b)", "[B]", "**B**", '"B"', "<b>B</b>", "\uff22", "B。", "Option B"),
        *("B. dog", "B) dog", "B: dog", "B - dog", "B dog", "B.dog", "**B.** dog", "B (dog)", "dog (B)"),
    ],
    "an announcement": [
        *("Answer: B", "answer: b", "ANSWER:B", "**Answer:** B", "**Answer**: (B)", "Answer:\nB", "Answer - B"),
        *("The answer is B", "the answer is (b).", "The correct option is **B**.", "My choice is B", "答案是B"),
        *("### Final Answer\n\n**B. dog**", "The correct choice would be B", '{"why": "not A", "answer": "B"}'),
        *("\\boxed{B}", "$\\boxed{\\text{B}}$", "\\boxed{dog}", "Answer: \\( B \\)", "Answer: A dog"),
        "The answer is clearly B because it barks at the door",
        "I cannot be sure, but the answer is B.",
    ],
    "a sentence": [
        *("I think B.", "I'd go with option B.", "B is correct.", "Therefore, B", "Between A and B, I pick B."),
        *("I choose B because A is wrong.", "Hence, option (B) is the right answer.", "It barks.\n\nB"),
    ],
    "the option's text": [
        *("Dog", "DOG.", "A dog.", "A dog is in the picture.", "It's a dog, not a cat.", "It is not a cat but a dog."),
        *("The answer is a dog.", "John F. Kennedy had a dog.", "The animal is a dog. A cat would have whiskers."),
    ],
    "wrapping": [
        *("<answer> B. dog </answer>", "<think>The answer is C.</think>B", "The answer is C?</think>\n\nB", "B</s>"),
        *("B<|im_end|>\n<|im_start|>user\nC", "<|begin_of_box|>B<|end_of_box|>", "B\n\nQuestion: what?\nAnswer: C"),
    ],
    "other options discussed": [
        "The answer is B. Option A is wrong because cats meow. Option C is wrong too.",
        "The answer is B. Some might think the answer is A, but cats do not bark.",
        "The answer is A. Wait, no. The answer is B.",
        "The answer is not A; it is B.",
        "The answer is B and A is a distractor.",
        "Answer: B\nIf it meowed, the answer would be A.",
        "Option A is incorrect. Option B is correct.",
        "B, not A",
        "The answer is A... actually, no: B.",
        "My first thought was that the answer is A, but the tail says otherwise. B.",
        "A. cat: incorrect.\nB. dog: correct.\nC. red fox: incorrect.",
        "A cat would have whiskers, so it is a dog.",
        "B\n\nExplanation:\nA. cat: no\nB. dog: yes\nC. fox: no",
        "B. dog\nC. red fox is incorrect because of the tail",
        "A. cat - no\nB. dog - yes\nC. fox - no\nD. rabbit - no\n\nB",
        "The image shows a dog. The other options (A, C, D) do not fit.",
        "Vitamin C is irrelevant here. The answer is B.",
    ],
}
CHOSE_NOTHING = {
    "no option": ["", " ", "E", "(E)", "The answer is E.", "A horse.", "None of the above", "The answer is neither."],
    "several": [
        *("A or B", "A, B", "A/B", "AB", "(A) and (C)", "Answer: A, C", "Either A or B", "Both A and B are correct."),
        *("A. cat\nB. dog\nC. red fox\nD. rabbit", "A. cat, B. dog", "A) cat B) dog", "It could be a cat or a dog."),
        *("A; B", "A\nB"),
        "The answer could be A, but it could also be B.",
    ],
    "a refusal": ["I don't know.", "I cannot tell if it is a dog.", "As an AI, I cannot see images.", "Is it B?"],
    "something else": ["The answer is E, horse. A dog is smaller.", "A dog-like creature", "A: I don't know"],
    "a denial": ["It is not a dog.", "Not B", "The answer is not B.", "Option B is wrong.", "I can rule out (A)."],
    "a name": ["A man is walking.", "Vitamin C", "Plan B failed.", "The DNA of it", "D.C. is the capital"],
    "cut off": [
        "<think>The answer is B, maybe",
        "Let's check each option:\nA. cat",
        "Let's see.\nA. It is too small.\nB.",
        "Let's consider option A: a cat",
    ],
}


@pytest.mark.parametrize("kind", CHOSE_B)
def test_ways_to_choose(kind):
    replies = CHOSE_B[kind]
    assert dict(zip(replies, read_choice(replies, ANIMALS), strict=True)) == dict.fromkeys(replies, "B")


@pytest.mark.parametrize("kind", CHOSE_NOTHING)
def test_nothing_is_guessed(kind):
    replies = CHOSE_NOTHING[kind]
    assert dict(zip(replies, read_choice(replies, ANIMALS), strict=True)) == dict.fromkeys(replies)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (ANIMALS, {"A because it meows": "A", "Answer: A cat": "A", "A red fox": "C", "A. cat\n\nBut:\nB. barks": "A"}),
        (["B cells", "T cells", "E. coli", "Vitamin A", "x"], {"B cells": "A", "The answer is E. coli": "C"}),
        (["1", "2", "12", "1.2"], {"12": "C", "1.20": "D", "two": "B", "There are 2 dogs.": "B", "-1": None}),
        (["1", "2", "12", "1.2"], {"1 or 2": None, "1/2": None, "Since x is 2, the sum is 2 + 5 = 7.": None}),
        (["red", "blue", "A and B", "none of the above"], {"A and B": "C", "The answer is none of the above": "D"}),
        (["Yes", "No"], {"Yes, it is.": "A", "Answer: Yes, since there is no cat": "A", "I have no idea": None}),
        (["True", "False"], {"False.": "B", "Yes, it holds.": "A"}),
        (list("abcdefghij"), {"I think C": "C", "Answer: I": "I", "I am not sure": None, "Answer: I cannot": None}),
        (["C", "A", "B"], {"A": "A"}),
        (["red", "red", "blue"], {"red": None, "B": "B"}),
    ],
)
def test_options_that_look_like_something_else(options, expected):
    assert dict(zip(expected, read_choice(list(expected), options), strict=True)) == expected


@given(st.permutations(ANIMALS), st.sampled_from(ANIMALS), st.sampled_from(["{1}", "({0}) {1}", "It is a {1}.", "{0}"]))
def test_the_letter_follows_the_options_order(options, chosen, form):
    letter = ascii_uppercase[options.index(chosen)]
    assert read_choice([form.format(letter, chosen)], [options]) == [letter]


PIECES = st.sampled_from(
    [*"AaBIZ().:*\n ,{}1İß", "answer is ", "Answer:", "\\boxed{", "<think>", "</think>", "dog", "not "]
)


@given(st.lists(st.lists(PIECES, max_size=12).map("".join), min_size=20, max_size=20), st.lists(PIECES, max_size=4))
def test_any_text_gives_an_option_or_none(replies, options):
    assert set(read_choice(replies, [options] * len(replies))) <= {None, *ascii_uppercase[: len(options)]}


@pytest.mark.parametrize(
    ("replies", "options", "message"),
    [
        ("B", ANIMALS, "bare string"),
        (["B"], "cat", "list of texts"),
        (["B"], [{"A": "cat"}], "list of texts"),
        (["B", "A"], [ANIMALS], "2 replies"),
        (["B"], ["x"] * 27, "limit is 26"),
    ],
)
def test_bad_arguments(replies, options, message):
    with pytest.raises(vk.InputError, match=message):
        read_choice(replies, options)


@pytest.mark.parametrize("kind", ["choice", "yes-no"])
def test_real_replies_are_read_better_than_by_any_published_extractor(reference, kind):
    lines = gzip.decompress((reference / "benchmarks/readings.jsonl.gz").read_bytes()).splitlines()
    rows = [row for row in map(json.loads, lines) if row["kind"] == kind]
    replies = [row["reply"] for row in rows]
    read = (
        read_choice(replies, [row["options"] for row in rows]) if kind == "choice" else vk.metrics.read_yes_no(replies)
    )
    wrong = [answer for answer, row in zip(read, rows, strict=True) if answer != row["chosen"]]
    assert len(wrong) <= 0.07 * len(rows)
    assert sum(answer is not None for answer in wrong) <= 0.015 * len(rows)
