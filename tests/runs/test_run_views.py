"""What a user's scorer may leave unscored, and the data of a reviewed run."""

import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.made import make_data


def test_a_scorer_that_gives_nan_is_refused_with_the_count():
    def partly(rows):
        return np.where(rows["question_id"] < 20, 1, np.nan)

    data, replies = make_data([["yes"]] * 200), dict.fromkeys(range(200), "yes")
    calls = [
        lambda: vk.score(replies, data, protocol=partly),
        lambda: vk.score(replies, data).rescore(partly),
        lambda: vk.validate(lambda batch: ["yes"] * len(batch), data, protocol=partly),
        lambda: vk.score(replies, make_data([None] * 200), protocol=partly),
    ]
    for call in calls:
        with pytest.raises(vk.InputError, match="partly gave NaN for 180 of 200 replies"):
            call()


def test_a_scorer_need_not_score_what_has_no_reference_or_no_reply():
    def careful(rows):
        return (rows["prediction"] == "yes").where(rows["answers"].notna() & (rows["prediction"] != ""))

    run = vk.score({0: "yes", 1: "yes"}, make_data([["yes"], None, ["yes"]]), protocol=careful, missing="wrong")
    assert run.accuracy == 0.5


def test_the_data_of_a_reviewed_run_is_corrected(tmp_path):
    pd.DataFrame({"question": [f"Is it {n}?" for n in range(6)], "answer": "no"}).to_csv(
        tmp_path / "d.csv", index=False
    )
    data, replies = vk.load(tmp_path / "d.csv"), dict.fromkeys(range(5), "yes")
    run = vk.score(replies, data, missing="skip")
    run.review.correct(0, ["yes"])
    run.review.exclude([1])
    for view in (run.reviewed(), vk.open_run(run.reviewed().save(tmp_path / "run"))):
        rows = view.data.rows
        assert dict(zip(rows["question_id"], rows["answers"].str[0], strict=True)) == {0: "yes"} | dict.fromkeys(
            range(2, 6), "no"
        )
        assert vk.score(replies, view.data, missing="skip", extra="ignore").accuracy == view.accuracy == 0.25
    assert run.reviewed().select([0, 2]).data.rows["question_id"].tolist() == [0, 2]
    assert (run.data is data, data.rows["answers"].tolist()) == (True, [["no"]] * 6)


def test_a_correction_under_shuffled_options_goes_by_the_options_text():
    data = make_data([["A"]] * 8, options=[["cat", "dog", "fox", "owl"]] * 8).vary(vk.conditions.shuffled_options())
    run = vk.score(dict.fromkeys(range(8), "A"), data)
    letter = "ABCD"[data.rows["options"][3].index("owl")]
    run.review.correct(3, [letter])
    corrected = run.reviewed().data
    assert corrected.rows["answers"][3] == [letter]
    assert corrected.plain.rows["answers"].tolist() == [["A"]] * 3 + [["D"]] + [["A"]] * 4
