import numpy as np
import pytest

import vqakit as vk
from tests.made import make_data, make_run, run_scoring


def test_the_prior_backs_off_from_the_whole_question_to_its_first_words():
    questions = (
        ["What color is the sky?"] * 5
        + ["What color is the bus?"] * 4
        + ["What color is the van?"] * 2
        + ["Is it?"] * 7
    )
    train = make_data([["blue"]] * 5 + [["red"]] * 6 + [["yes"]] * 7, questions=questions)
    data = make_data([["blue"]] * 4, questions=["what COLOR is the sky ?", "What color is the bus?", "Is he?", "Why?"])
    run = vk.analysis.question_prior(train, data)
    assert run.rows["prediction"].tolist() == ["blue", "red", "yes", "yes"]
    assert run.rows["confidence"].tolist() == pytest.approx([1, 6 / 11, 1, 7 / 18])


def test_image_reliance_splits_by_what_the_prior_gets():
    run, prior = run_scoring([1, 1, 1, 0, 0]), run_scoring([1, 0, 0, 0, 1])
    table = vk.analysis.image_reliance(run, prior=prior, shuffled=run_scoring([0, 0, 0, 0, 1]))
    assert table["accuracy"].tolist() == pytest.approx([0.6, 0.2, 0.4, 0.5, 2 / 3])
    assert table.at["model, where the prior is wrong", "question_ids"] == [1, 2, 3]


def test_pairs_equal_their_definition(sample_run):
    rows = sample_run.rows.set_index("question_id")
    pairs = [(rows.loc[key], rows.loc[other]) for key, other in rows["complement_id"].dropna().items() if key < other]
    table = vk.analysis.complementary_pairs(sample_run)
    assert table.at["both right", "share"] == np.mean([min(a["score"], b["score"]) >= 0.5 for a, b in pairs])
    assert table.at["same answer for both", "pairs"] == sum(a["prediction"] == b["prediction"] for a, b in pairs)
    assert table["pairs"].iloc[:3].sum() == len(pairs)


def test_the_ceiling_leaves_each_reference_out():
    answers = [["a1"] * 10, ["a1"] * 3 + ["b"] * 2 + list("cdefg"), ["two"] * 2 + ["2"] * 2 + ["3"]]
    plain = [[answer.replace("two", "2") for answer in given] for given in answers]
    expected = np.mean([np.mean([min((given.count(answer) - 1) / 3, 1) for answer in given]) for given in plain])
    assert vk.analysis.human_ceiling(make_run(["a1"] * 3, answers)).at["all", "accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "lack"),
    [
        ("complementary_pairs", "pairs="),
        ("human_ceiling", "several references"),
        ("image_reliance", "question_prior"),
        ("reliability", "confidence"),
        ("choose_threshold", "confidence"),
    ],
)
def test_an_analysis_says_what_it_lacks(name, lack):
    with pytest.raises(vk.InputError, match=lack):
        getattr(vk.analysis, name)(run_scoring([1, 0]))
