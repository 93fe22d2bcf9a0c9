"""The protocols that read replies, against the slow definitions of their figures."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score, recall_score

import vqakit as vk
from tests.made import make_data, make_run
from vqakit.shipped import shipped_folder

ANIMALS = ["cat", "dog", "fox"]


def score(prediction, references, protocol):
    return vk.metrics.vqa_accuracy([prediction], [references], protocol=protocol)[0]


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        ("The two T-shirts.", "2 t shirts", 1),
        ("ma\u0300u \u0111o\u0309", "màu đỏ", 1),
        ("STRASSE", "Straße", 1),
        ("猫。", "猫", 1),
        ("don\u2019t", "dont", 1),
        ("\u22125", "-5", 1),
        ("a.", "A", 1),
        ("5", "-5", 0),
        ("<5", ">5", 0),
        ("B", "B+", 0),
        ("A", "A-", 0),
        ("the", "a", 0),
        ("", "a", 0),
        ("3.5", "35", 0),
    ],
)
def test_normalising_keeps_what_changes_the_meaning(prediction, reference, expected):
    assert score(prediction, [reference], "normalised") == expected


@pytest.mark.parametrize(
    ("protocol", "prediction", "references", "expected"),
    [
        ("anls", " zed\n quill", ["Zed   Quill"], 1),
        ("gqa", "Green.", ["green"], 1),
        ("gqa", "the green", ["green"], 0),
        ("vizwiz", "Two.", ["2"] * 10, 1),
        ("vizwiz", "t-shirt", ["t-shirt"] * 9 + ["t shirt"], 0.3),
        ("token-recall", "the left lung is dark", ["left upper lung", "heart"], 2 / 3),
        ("token-f1", "lung lung", ["left lung"], 0.5),
    ],
)
def test_known_scores(protocol, prediction, references, expected):
    assert score(prediction, references, protocol) == pytest.approx(expected)


PHRASES = st.lists(st.sampled_from(["left", "lung", "mass", "right"]), min_size=1, max_size=5)


@given(PHRASES, PHRASES)
def test_token_figures_follow_their_definition(said, wanted):
    shared = sum(min(count, wanted.count(word)) for word, count in Counter(said).items())
    precision, recall = shared / len(said), shared / len(wanted)
    assert score(" ".join(said), [" ".join(wanted)], "token-recall") == pytest.approx(recall)
    f1 = shared and 2 * precision * recall / (precision + recall)
    assert score(" ".join(said), [" ".join(wanted)], "token-f1") == pytest.approx(f1)


def test_each_reply_is_read_as_its_question_asks():
    questions = ["Is it red?", "Is it red?", "What does the sign say?", "What is it?", "What did he say?"]
    replies = ["Yes, it is a red bus.", "It is a bus.", "No smoking", "The answer is **bus**.", "I don't know"]
    run = make_run(replies, [["yes"], ["no"], ["no"], ["bus"], ["I don't know"]], questions=questions)
    assert run.rows["prediction"].tolist() == ["yes", "It is a bus.", "No smoking", "bus", "I don't know"]
    assert run.rows["score"].tolist() == [1, 0, 0, 1, 1]
    assert run.rows["reply_status"].tolist() == ["ok", "unread", "ok", "ok", "ok"]
    assert run.rows["raw_prediction"].tolist() == replies


def test_a_yes_no_question_may_start_like_an_open_one():
    assert make_run(["Yes, you can."], [["yes"]], questions=["When it is green, can I cross?"]).accuracy == 1


def test_choice_with_an_open_question_among_the_others():
    run = make_run(["A dog.", "the B", "Two"], [["B"], ["B"], ["2"]], options=[ANIMALS, ANIMALS, None])
    assert (run.protocol, run.rows["score"].tolist()) == ("choice", [1, 0, 1])
    assert vk.analysis.explain(run, 1).startswith("No single option could be read")


def test_yes_no_figures_match_scikit_learn_and_an_unread_yes_is_missed():
    rng = np.random.default_rng(0)
    said, wanted = rng.choice(["Yes, it is.", "No.", "Perhaps"], 200), rng.choice(["yes", "No"], 200)
    run = make_run(said, [[answer] for answer in wanted], protocol="yes-no")
    truth, guess = wanted == "yes", said == "Yes, it is."
    assert run.metrics()["value"].to_dict() == pytest.approx(
        {
            "accuracy": ((truth == guess) & (said != "Perhaps")).mean(),
            "f1": f1_score(truth, guess),
            "precision": precision_score(truth, guess),
            "recall": recall_score(truth, guess),
            "yes_ratio": guess.mean(),
        }
    )


@pytest.mark.parametrize("protocol", ["choice", "yes-no", "official", "mmbench", "mme"])
def test_a_rule_that_cannot_apply_names_one_that_can(protocol):
    with pytest.raises(vk.InputError, match="protocol='"):
        make_run(["red"], [["red"]], protocol=protocol)


@pytest.mark.parametrize(
    ("answers", "columns", "listed"),
    [
        ([["red"] * 10], {}, ["official", "official-2016", "evalai", "lmms-eval", "vlmevalkit"]),
        ([["red", "Red", "crimson"]], {}, ["exact", "normalised"]),
        ([["yes"]], {}, ["exact", "normalised", "yes-no"]),
        ([["B"]], {"options": [ANIMALS]}, ["choice"]),
    ],
)
def test_only_rules_that_suit_the_data_are_listed(answers, columns, listed):
    assert sorted(make_run(["red"], answers, **columns).protocols().index) == sorted(listed)


@pytest.mark.parametrize("protocol", [name for name in vk.metrics.PROTOCOLS if name != "choice"])
def test_reasoning_that_was_cut_off_is_unread_and_wrong(protocol):
    run = make_run(["<think>yes", "<think>no</think>yes<|im_end|>"], [["yes"] * 10] * 2, protocol=protocol)
    assert run.rows[["score", "reply_status"]].to_numpy().tolist() == [[0, "unread"], [1, "ok"]]


def chat_model(reply):
    def model(batch):
        return [reply] * len(batch)

    model.writes_replies = True
    return model


@pytest.mark.parametrize("benchmark", [None, "vqa-v2", "vizwiz", "gqa", "docvqa", "chartqa", "pope", "mme", "vqa-rad"])
@pytest.mark.parametrize("reply", [" Yes.", "Yes.\nBecause it is not green."])
def test_a_chat_models_reply_is_right_under_every_default(benchmark, reply):
    answers = ["yes"] * (10 if benchmark in ("vqa-v2", "vizwiz") else 1)
    table = pd.DataFrame({"question": ["Is it red?"], "answers": [answers], "category": "color"})
    assert vk.validate(chat_model(reply), vk.load(table, benchmark=benchmark)).accuracy == 1


@pytest.mark.parametrize("benchmark", [None, "mmmu", "mmmu-pro", "mmbench", "mmstar", "scienceqa", "mathvista"])
@pytest.mark.parametrize("reply", [" B.", "B.\nBecause it barks, unlike a cat."])
def test_a_chat_models_letter_is_right_under_every_default(benchmark, reply):
    table = pd.DataFrame({"question": ["What is it?"], "answer": "B", "options": [ANIMALS]})
    assert vk.validate(chat_model(reply), vk.load(table, benchmark=benchmark)).accuracy == 1


def test_a_chat_models_reply_is_right_on_h5_labels():
    data = vk.load(shipped_folder("data_samples"), split="val")
    data = data.select(data.rows["answers"].str[0] == "yes")
    run = vk.validate(chat_model("Yes.\nBecause I can see it."), data.select(data.rows["question_id"][:5]))
    assert (run.protocol, run.accuracy) == ("exact", 1)


def test_a_file_is_not_trimmed_since_the_published_scorer_does_not():
    assert make_run(["Yes."], [["Yes"]], protocol="relaxed").accuracy == 0


@pytest.mark.parametrize(
    ("protocol", "reply", "marked"),
    [
        ("choice", "<think>B or A?</think>Not (A). The answer is B, as B barks.", "The answer is [B], as"),
        ("choice", "It is a dog, surely.", "a [dog], surely"),
        ("mmmu", "I pick (B) here", "([B])"),
        ("normalised", "<think>red?</think>It has no stem.\nAnswer: **red**", "**[red]**"),
        ("exact", "<think>red?</think> red</s>", "</think> [red]</s>"),
    ],
)
def test_the_part_of_a_reply_that_was_read(protocol, reply, marked):
    lettered = protocol in ("choice", "mmmu")
    data = make_data([["B"]], options=[ANIMALS]) if lettered else make_data([["red"]])
    run = vk.score({0: reply}, data, protocol=protocol)
    start, end = run.rule.span(reply, run.rows["prediction"][0], run.questions)
    assert marked in f"{reply[:start]}[{reply[start:end]}]{reply[end:]}"


@pytest.mark.parametrize(
    ("question", "reference", "reply", "score"),
    [
        ("How many dogs?", "3", "There are three dogs.", 1),
        ("How many dogs?", "three", "3 dogs", 1),
        ("How\u00a0many  dogs?", "3", "3 dogs", 1),
        ("How\nmany dogs?", "3", "3 dogs", 1),
        ("How many dogs?", "3", "3 or 4 dogs", 0),
        ("What does the sign say?", "3", "Route 3", 0),
        ("这是狗吗", "是", "是的。图中有一只狗。", 1),
        ("Ist das ein Hund?", "Nein", "Nein, das ist eine Katze.", 1),
        ("Ist das ein Hund?", "Nein", "Ja, das ist ein Hund.", 0),
        ("Which card is it?", "SIM", "Yes", 0),
        ("Kya hai?", "कुत्ता", "कुत्ता।", 1),
        ("Nan desu ka?", "犬", "「犬」", 1),
        ("How much?", "5‰", "5", 0),
    ],
)
def test_counts_and_other_languages(question, reference, reply, score):
    assert vk.score([{"question": question, "answer": reference, "response": reply}]).accuracy == score
