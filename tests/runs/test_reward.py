"""`vk.reward` against the scores of the same replies in a run."""

import pickle

import pandas as pd
import pytest

import vqakit as vk
from tests.published.hub_rows import ALL_LAYOUTS, rows_of
from vqakit.published.catalogue import known_benchmark
from vqakit.published.judged import UNSCORED
from vqakit.runs.grades import Grader
from vqakit.runs.rows import questions_of
from vqakit.runs.store.replies import reply_table

SCORED = [name for name in ALL_LAYOUTS if known_benchmark(name).protocol is not UNSCORED and name != "st-vqa"]
FORMS = ["{}", "{}.", "It is so. The answer is {}.", "<think>Is it A or 7?</think> {}", "C", "No.", "", "I can't tell."]


def of(reference, benchmark=False, question="What does it say?", **columns):
    return vk.reward(vk.load([{"question": question, "answer": reference, **columns}], benchmark=benchmark))


def earned(reward, *replies):
    return reward(completions=list(replies), question_id=[0] * len(replies), prompts=None, trainer_state=None)


@pytest.mark.parametrize("name", SCORED)
def test_it_is_the_score_that_a_run_would_give(name):
    data = vk.load(rows_of(name), benchmark=name, columns=known_benchmark(name).hub.columns)
    places = [place for place in range(len(data)) for _ in FORMS]
    replies = [form.format(answers[0]) for answers in data.rows["answers"] for form in FORMS]
    table = reply_table({"reply": pd.Series(replies, dtype="str")}, len(replies))
    scores = Grader.default(data, raw=True).grade(questions_of(data).take(pd.Index(places)), table, chat=True)["score"]
    rewards = vk.reward(data)(completions=replies, question_id=data.rows["question_id"].iloc[places])
    assert rewards == pytest.approx(scores.tolist()) and max(rewards) == 1 and min(rewards) == 0


def test_a_reward_does_not_depend_on_its_batch():
    """Alone, the reference 1 would pass for yes, and `B` for an option's letter."""
    rows = [{"question": "Is it?", "answer": answer} for answer in ("1", "7", "B", "kite, drum", "lamp")]
    reward = vk.reward(vk.load(rows))
    replies = ["yes", "7", "Because it is B, surely", "drum and kite", "Lamp."]
    alone = [reward(completions=[reply], question_id=[place])[0] for place, reply in enumerate(replies)]
    assert alone == reward(completions=replies, question_id=range(5)) == [0, 1, 0, 1, 1]


@pytest.mark.parametrize(
    ("reward", "right", "hedges"),
    [
        (
            ("stop", "ocrbench"),
            'The sign says "STOP".',
            ["stop go yield", "go, stop", "Stop or go", "It says go. Or stop."],
        ),
        (("12", "mmmu"), "The answer is 12.", ["11 12 13", "The answer is 11 or 12", "So 11.\nSo 12."]),
        (("12", "mathvision"), r"So \boxed{12}, yes, \boxed{12}.", [r"\boxed{11} or \boxed{12}", r"\boxed{11, 12}"]),
        (("B", "mmstar"), "Answer: B", ["B C D", "B or C", "B, A", "B\nC", "Answer: A\nAnswer: B", "(B) (C)"]),
        (("yes", "pope"), "Yes, it is.", ["yes no", "Yes or no", "Yes. No.", ""]),
        (("Acme Limited", "docvqa"), "Acme Limited", ["Answer: Ace\nAnswer: Acme Limited"]),
    ],
)
def test_several_answers_earn_nothing(reward, right, hedges):
    assert earned(of(*reward), right, *hedges) == [1] + [0] * len(hedges)


def test_a_letter_with_another_options_text_earns_nothing():
    reward = vk.reward(vk.load([{"question": "Colour?", "options": ["red", "blue"], "answer": "A"}]))
    assert earned(reward, "A. red", "A. blue", "Answer: (A) blue") == [1, 0, 0]


def test_boxes():
    data = vk.load([{"question": "Where?", "bbox": [100, 0, 200, 100], "image_width": 200, "image_height": 100}])
    reward = vk.reward(data, coordinates="0-1000")
    assert earned(reward, "[500, 0, 1000, 1000]", "[[500, 0, 1000, 1000], [0, 0, 500, 1000]]", "None") == [1, 0, 0]


def test_messages_pickling_and_own_functions():
    reward = pickle.loads(pickle.dumps(of("red")))
    said = [{"role": "assistant", "content": "blue"}, {"role": "tool", "content": "x"}]
    said += [{"role": "assistant", "content": [{"type": "text", "text": "Red."}]}]
    assert (earned(reward, said, said[:1]), reward.__name__) == ([1, 0], "normalised")
    data = vk.load([{"question": "q", "answer": "a"}])
    relative = vk.reward(data, protocol=lambda rows: rows["prediction"].str.len() / rows["prediction"].str.len().max())
    assert earned(relative, "a", "aaaa") == [1, 1]


def test_refusals():
    with pytest.raises(vk.InputError, match="Only a judge"):
        vk.reward(vk.load(rows_of("mm-vet")))
    with pytest.raises(vk.InputError, match="needs references"):
        vk.reward(vk.load([{"question": "q"}]))
    with pytest.raises(vk.InputError, match="no question 7"):
        of("red")(completions=["red"], question_id=[7])
