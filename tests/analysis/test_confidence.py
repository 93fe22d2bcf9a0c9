from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import vqakit as vk
from tests.made import make_run, run_scoring

CASES = st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0, 0.25, 0.5, 0.55, 1])), min_size=1, max_size=6)


def soft_run(cases):
    answers = [["x"] * matches + ["y"] * (10 - matches) for matches, _ in cases]
    return make_run(["x"] * len(cases), answers, confidence=[confidence for _, confidence in cases])


@given(CASES)
def test_risk_and_coverage_equal_their_definitions_with_ties(cases):
    run = soft_run(cases)
    score, confidence = run.rows["score"].to_numpy(), run.rows["confidence"].to_numpy()
    expected = [
        [t, (confidence >= t).mean(), 1 - score[confidence >= t].mean()] for t in sorted(set(confidence), reverse=True)
    ]
    np.testing.assert_allclose(vk.analysis.risk_coverage(run), expected, atol=1e-12)
    assert vk.analysis.coverage_at_risk(run, 0.21) == max(
        [coverage for _, coverage, risk in expected if risk <= 0.21], default=0
    )
    orders = [list(order) for order in permutations(range(len(score))) if (np.diff(confidence[list(order)]) <= 0).all()]
    areas = [np.mean((1 - score[order]).cumsum() / np.arange(1, len(score) + 1)) for order in orders]
    assert vk.analysis.risk_coverage_area(run) == pytest.approx(np.mean(areas))
    gains = [0 if c < 0.5 else s if s else -10 for s, c in zip(score, confidence, strict=True)]
    assert vk.analysis.effective_reliability(run, 0.5, penalty=10) == pytest.approx(np.mean(gains))


@given(CASES)
def test_calibration_error_is_the_weighted_gap_to_soft_scores(cases):
    run = soft_run(cases)
    bins = run.rows.groupby(run.rows["confidence"].map({0: 0, 0.25: 2, 0.5: 5, 0.55: 5, 1: 9}))
    expected = sum(len(part) * abs(part["score"].mean() - part["confidence"].mean()) for _, part in bins) / len(run)
    assert vk.analysis.calibration_error(run) == pytest.approx(expected)
    assert vk.analysis.reliability(run)["question_ids"].tolist() == [part["question_id"].tolist() for _, part in bins]


@pytest.fixture(scope="module")
def overconfident():
    random = np.random.default_rng(0)
    odds = random.normal(0.5, 1.5, 20_000)
    return run_scoring(
        random.random(len(odds)) < expit(odds), confidence=expit(2.5 * odds), images=np.arange(len(odds)) // 4
    )


def test_a_planted_temperature_is_found_and_reported_on_other_images(overconfident):
    table = vk.analysis.choose_temperature(overconfident)
    assert table["temperature"].iloc[0] == pytest.approx(2.5, rel=0.05)
    assert table.at["reported on", "error_after"] < 0.02 < 0.1 < table.at["reported on", "error_before"]
    chosen, reported = ({key // 4 for key in ids} for ids in table["question_ids"])
    assert not chosen & reported


def test_a_temperature_for_kept_logits_does_what_it_reports(sample_run):
    reported = vk.analysis.choose_temperature(sample_run).loc["reported on"]
    rows = sample_run.rows[sample_run.rows["question_id"].isin(reported["question_ids"])]
    logits = torch.tensor(sample_run.outputs("logits", rows["question_id"]))
    confidence = (logits / reported["temperature"]).softmax(dim=1).amax(dim=1).numpy()
    gaps = (confidence - rows["score"]).groupby(np.minimum(confidence * 10, 9).astype(int)).sum()
    assert reported["error_after"] == pytest.approx(gaps.abs().sum() / len(rows), abs=0.003)


def test_a_threshold_keeps_its_risk_on_other_images(overconfident):
    table = vk.analysis.choose_threshold(overconfident, risk=0.15)
    assert table.at["chosen on", "risk"] <= 0.15
    assert table.at["reported on", "low"] < 0.15 < table.at["reported on", "high"]
    # With a penalty of 1 it pays to answer wherever being right is more likely than not.
    assert vk.analysis.choose_threshold(overconfident)["threshold"].iloc[0] == pytest.approx(0.5, abs=0.12)
    never = vk.analysis.choose_threshold(run_scoring([0, 0], confidence=[0.5, 0.9]))
    assert (never["threshold"].tolist(), never["coverage"].tolist()) == ([np.inf] * 2, [0, 0])


def test_log_probabilities_rank_but_are_not_calibrated():
    run = run_scoring([1, 0], confidence=[-0.1, -3])
    assert vk.analysis.confidence_measures(run).at["ROC AUC", "value"] == 1
    with pytest.raises(vk.InputError, match="from 0 to 1"):
        vk.analysis.reliability(run)
