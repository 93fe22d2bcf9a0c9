import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.made import make_data, make_run, run_scoring
from vqakit.metrics.intervals import ClusteredMeans, holm


def test_the_difference_and_its_questions():
    before = run_scoring([1, 0, 0, 0, 1, 1], answer_type=list("aabbbb"))
    diff = vk.compare(before, run_scoring([0, 1, 1, 1, 1, 1], answer_type=list("aabbbb")))
    assert diff.difference == pytest.approx(2 / 6)
    assert diff.low < diff.difference < diff.high
    assert (diff.fixed["question_id"].tolist(), diff.broken["question_id"].tolist()) == ([1, 2, 3], [0])
    table = diff.summary("answer_type")[["questions", "before", "after", "fixed", "broken"]]
    assert table.to_numpy().tolist() == [[2, 0.5, 0.5, 1, 1], [4, 0.5, 1, 2, 0]]
    same = vk.compare(before, before)
    assert (same.difference, same.p_value) == (0, 1)
    assert same.low < 0 < same.high


def test_equal_models_are_called_different_about_5_percent_of_the_time_overall_and_in_any_group():
    random, images = np.random.default_rng(0), np.repeat(np.arange(300), 5)
    overall, in_a_group = [], []
    for trial in range(400):
        # Each model has its own luck with each image, so differences are correlated within images.
        before, after = (random.random(len(images)) < random.beta(1.2, 0.8, 300)[images] for _ in range(2))
        whole = ClusteredMeans.of(after * 1.0 - before, images).as_difference().p_value[0]
        groups = holm(ClusteredMeans.of(after * 1.0 - before, images, images % 6, 6).as_difference().p_value)
        overall.append(whole < 0.05)
        in_a_group.append(groups.min() < 0.05)
        if not trial:
            diff = vk.compare(*(run_scoring(right, images=images, kind=images % 6) for right in (before, after)))
            assert [diff.p_value, *diff.summary("kind")["p_value"]] == pytest.approx([whole, *groups])
    assert 0.03 <= np.mean(overall) <= 0.07
    assert np.mean(in_a_group) <= 0.07


def test_unlike_runs_are_refused_or_reconciled_in_plain_sight():
    data = make_data([["yes"] * 10] * 3)
    full, loose = (vk.score(dict.fromkeys(range(3), "Yes"), data, protocol=name) for name in ("official", "evalai"))
    with pytest.raises(vk.InputError, match=r"official, evalai.*protocol="):
        vk.compare(full, loose)
    assert vk.compare(full, loose, protocol="evalai").difference == 0
    assert "rescored from official" in repr(vk.compare(full, loose, protocol="evalai"))
    part = vk.score({2: "yes", 0: "no"}, data, protocol="official", missing="skip")
    with pytest.raises(vk.InputError, match="3 and 2, with 2 in common"):
        vk.compare(full, part)
    diff = vk.compare(full, part, questions="common")
    assert diff.rows["difference"].tolist() == [0, 1]
    assert "2 questions in common" in repr(diff)
    with pytest.raises(vk.InputError, match="different references"):
        vk.compare(full, make_run(["no"] * 3, [["no"] * 10] * 3, protocol="official"))


def test_rows_are_paired_by_id_whatever_their_order():
    table = pd.DataFrame({"question_id": [1, 2], "question": "?", "answer": ["a", "b"]})
    before, after = (vk.score({1: "a", 2: "x"}, vk.load(rows)) for rows in (table, table[::-1]))
    assert vk.compare(before, after).rows["change"].tolist() == ["same", "same"]


def test_several_runs_give_one_table():
    runs = {name: run_scoring(np.arange(60) < right) for name, right in (("a", 20), ("b", 21), ("c", 50))}
    table = vk.analysis.leaderboard(runs)
    assert table["difference"].tolist() == pytest.approx([0, 1 / 60, 0.5])
    assert table.at["c", "p_value"] == pytest.approx(2 * vk.compare(runs["a"], runs["c"]).p_value)


def test_the_known_qwen_comparison_and_differing_prompts(reference):
    data, folder = vk.load(reference / "textvqa/data"), reference / "textvqa/predictions"
    zero_shot, tuned = (vk.score(folder / f"qwen2.5-vl-3b_{name}.jsonl", data) for name in ("zero_shot", "finetuned"))
    diff = vk.compare(zero_shot, tuned)
    assert (round(diff.difference, 5), round(diff.low, 4), round(diff.high, 4)) == (0.05926, 0.0492, 0.0693)
    assert (len(diff.fixed), len(diff.broken), diff.notes) == (683, 324, [])
    other = vk.compare(vk.score(folder / "llava-v1.5-13b.jsonl", data), tuned)
    assert ("prompt" in other.differences, "prompt" in diff.differences) == (True, False)
    assert "prompt (" in other.facts()["differ in"]


def test_a_change_counts_what_was_fixed_broken_and_merely_changed():
    data = make_data([["cat"]] * 6, kind=list("aaabbb"))
    answers = {"old": ["cat", "dog", "dog", "dog", "dog", "cat"], "new": ["fox", "cat", "fox", "Dog.", "cat", "cat"]}
    runs = [vk.score(dict(enumerate(own)), data, name=name) for name, own in answers.items()]
    assert vk.compare(*runs).merely_changed["question_id"].tolist() == [2]
    table = vk.results(runs, baseline="old", by="kind")
    counts = ("2 fixed, 1 broken, 1 changed", "1 fixed, 1 broken, 1 changed", "1 fixed, 0 broken, 0 changed")
    assert all(text in table.to_html() for text in counts)
    assert table.subject("change", *table.position("new", None, "b", None))[0].difference == pytest.approx(1 / 3)
