import json

import krippendorff
import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.made import make_run, run_scoring
from vqakit.analysis.review import alpha_interval
from vqakit.metrics.intervals import ClusteredMeans, assisted_mean


def judge(run, ids, verdicts):
    for verdict in (0, 1):
        run.review.mark([key for key in ids if verdicts[key] == verdict], verdict)


def simulate(people, automatic, clusters, size, draws):
    """How often the interval covers the people's mean, its mean width and that of people alone, and the bias."""
    rng, truth, found = np.random.default_rng(0), np.nanmean(people), []
    for _ in range(draws):
        sample = rng.choice(len(people), size, replace=False)
        estimate, low, high = assisted_mean(people[sample], sample, automatic, clusters)
        alone = ClusteredMeans.of(people[sample], clusters[sample]).score_interval()
        found.append((low <= truth <= high, high - low, (alone[1] - alone[0])[0], estimate - truth))
    return np.mean(found, axis=0)


@pytest.fixture(scope="module")
def human_judged(reference):
    table = pd.read_csv(reference / "benchmarks/human_judged/expected.csv.gz")
    return table["human"].to_numpy(float), table["gpt4"].fillna(0).to_numpy(float), pd.factorize(table["id"])[0]


def test_it_agrees_with_ppi_python(reference):
    golden = json.loads((reference / "golden/ppi_mean.json").read_text())
    for case in golden["cases"]:
        automatic = np.abs(np.array(golden["gpt4"], dtype=float) - (case["judge"] != "gpt4"))
        estimate, low, high = assisted_mean(
            np.array(case["human"], dtype=float), np.array(case["labelled_rows"]), automatic, np.arange(len(automatic))
        )
        assert estimate == pytest.approx(case["estimate"], abs=1e-12)
        # Theirs is symmetric, and ours leans as Wilson's does.
        assert high - low == pytest.approx(case["interval"][1] - case["interval"][0], rel=0.02)
        assert [low, high] == pytest.approx(case["interval"], abs=0.007)


def test_100_verdicts_correct_gpt_4_and_beat_people_alone(human_judged):
    people, automatic, _ = human_judged
    assert automatic.mean() - people.mean() == pytest.approx(-0.032, abs=0.001)
    coverage, width, alone, bias = simulate(*human_judged, size=100, draws=2000)
    assert coverage >= 0.93
    assert width <= 0.8 * alone
    assert abs(bias) < 0.003


@pytest.mark.parametrize(("accuracy", "missed"), [(0.6, 0.01), (0.6, 0.05), (0.6, 0.1), (0.92, 0.05), (0.05, 0.05)])
@pytest.mark.parametrize("size", [30, 100])
def test_it_covers_when_the_rule_is_only_ever_too_strict(accuracy, missed, size):
    ease = np.random.default_rng(1).random(3000)
    assert simulate(1.0 * (ease < accuracy + missed), 1.0 * (ease < accuracy), np.arange(3000), size, 400)[0] >= 0.93


def test_it_covers_the_mean_over_new_images_when_questions_come_in_clusters():
    rng, clusters, covered = np.random.default_rng(0), np.repeat(np.arange(40), 25), []
    for _ in range(500):
        people = (rng.random(40) < 0.6)[clusters] * 1.0
        automatic, sample = people * (rng.random(40) < 0.85)[clusters], rng.choice(1000, 150, replace=False)
        bounds = [assisted_mean(people[sample], sample, automatic, by)[1:] for by in (clusters, np.arange(1000))]
        covered.append([low <= 0.6 <= high for low, high in bounds])
    minded, ignored = np.mean(covered, axis=0)
    assert minded >= 0.93 > 0.7 > ignored


def test_bad_questions_that_nobody_has_found_do_not_bias_it():
    rng = np.random.default_rng(0)
    bad, people = rng.random(4000) < 0.2, 1.0 * (rng.random(4000) < 0.8)
    coverage, _, _, bias = simulate(np.where(bad, np.nan, people), people * ~bad, np.arange(4000), 100, 600)
    assert coverage >= 0.93
    assert abs(bias) < 0.01


def test_on_a_run_only_the_random_sample_counts(human_judged):
    people, automatic, clusters = human_judged
    run = run_scoring(automatic > 0, images=clusters)
    ids = run.review.sample(100, seed=3)
    judge(run, ids, people)
    table = vk.analysis.review_estimate(run)
    assert table["accuracy"].iloc[:2].to_dict() == pytest.approx(
        {"automatic": run.accuracy, "people": people[ids].mean()}
    )
    assert table.loc["combined", "accuracy":].tolist() == pytest.approx(
        assisted_mean(people[ids], np.array(ids), automatic, clusters)
    )
    run.review.sample(600, seed=3)
    picked = [key for key in np.flatnonzero(automatic == 0)[:150].tolist() if key not in run.review.sampled[:115]]
    run.review.mark(picked, 1)
    pd.testing.assert_frame_equal(vk.analysis.review_estimate(run), table)


@pytest.mark.parametrize("size", [1, 25, 60])
@pytest.mark.parametrize("right", [True, False])
def test_unanimous_verdicts_never_give_a_width_of_zero(size, right):
    run = run_scoring([right] * 60)
    run.review.mark(run.review.sample(size), float(right))
    table = vk.analysis.review_estimate(run)
    assert (table["accuracy"] == right).all()
    widths = table["high"] - table["low"]
    assert 0.03 < widths["combined"] <= widths["people"]


def test_skipped_questions_widen_the_interval_to_whatever_they_would_be():
    run = run_scoring(verdicts := np.arange(500) % 2 == 0)
    ids = run.review.sample(60)
    judge(run, ids[4:], verdicts)
    skipping = vk.analysis.review_estimate(run)
    for verdict in (0, 1):
        run.review.mark(ids[:4], verdict)
        whole = vk.analysis.review_estimate(run)
        assert (skipping["low"] <= whole["low"]).all()
        assert (skipping["high"] >= whole["high"]).all()


def test_a_question_with_rotations_has_one_verdict(reference):
    run = vk.score(reference / "benchmarks/mmbench/llava-v1.5-13b.xlsx")
    rows = run.rows.set_index("question_id")
    rotations = rows[rows["group_id"].isin(rows.loc[run.review.sample(50), "group_id"])]
    # The verdict may be given on any of the rotations.
    judge(
        run,
        rotations.drop_duplicates("group_id", keep="last").index,
        rows.groupby("group_id")["score"].transform("min"),
    )
    people = vk.analysis.review_estimate(run).loc["people"]
    assert (people["questions"], people["accuracy"]) == (
        50,
        pytest.approx(rotations.groupby("group_id")["score"].min().mean()),
    )


def test_without_automatic_scores_people_stand_alone():
    with pytest.warns(UserWarning, match="no references"):
        run = make_run(["a"] * 30, [None] * 30)
    run.review.mark(run.review.sample(25), 1)
    table = vk.analysis.review_estimate(run)
    assert table["questions"].tolist() == [0, 25, 25]


def test_refusals_name_the_call_that_would_work():
    run = run_scoring([True] * 9)
    run.review.mark([1, 2], 0)
    with pytest.raises(vk.InputError, match=r"run\.review\.sample"):
        vk.analysis.review_estimate(run)
    run.review.mark(run.review.sample(5), 0)
    with pytest.raises(vk.InputError, match="Pass the run itself"):
        vk.analysis.review_estimate(run.reviewed())


@pytest.mark.parametrize("values", [(0, 1), (0, 0.5, 1)])
def test_reviewers_agreement_equals_the_krippendorff_package(values):
    random, run = np.random.default_rng(0), run_scoring([1] * 60)
    verdicts = np.where(random.random((3, 60)) < 0.3, random.choice(values, (3, 60)), random.choice(values, 60))
    verdicts = np.where(random.random((3, 60)) < 0.3, np.nan, verdicts)
    for reviewer, own in zip("abc", verdicts, strict=True):
        for value in values:
            run.review.mark(np.flatnonzero(own == value).tolist(), value, by=reviewer)
    found = vk.analysis.reviewer_agreement(run)
    for level in ("interval", "nominal")[: 4 - len(values)]:
        assert found.alpha == pytest.approx(krippendorff.alpha(verdicts, level_of_measurement=level))
    assert 0 < found.low < found.alpha < found.high < 1
    assert sorted(found.disputed) == np.flatnonzero(pd.DataFrame(verdicts).nunique() > 1).tolist()
    assert len(vk.browse(run, where=found.disputed).rows) == len(found.disputed)


def test_agreement_needs_two_reviewers_and_is_never_certain():
    run = run_scoring([1] * 10)
    run.review.mark(range(10), 1, by="a")
    with pytest.raises(vk.InputError, match="by=name"):
        vk.analysis.reviewer_agreement(run)
    run.review.mark(range(10), 1, by="b")
    assert "not defined" in repr(vk.analysis.reviewer_agreement(run))
    for reviewer in "ab":
        run.review.mark(range(5), 0, by=reviewer)
    found = vk.analysis.reviewer_agreement(run)
    assert (found.alpha, found.high, found.disputed) == (1, 1, [])
    assert found.low < 0.8


def test_the_interval_of_the_agreement_covers_the_truth():
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        # Each reviewer slips on a tenth of the questions, and so alpha is (1 - 2 * 0.1) squared.
        verdicts = (random.random(80) < 0.5) ^ (random.random((2, 80)) < 0.1)
        mean, variance = verdicts.mean(axis=0), verdicts.var(axis=0, ddof=1)
        low, high = alpha_interval(np.column_stack([np.full(80, 2), 2 * mean, 2 * mean, 2 * variance]))
        covered.append(low <= 0.64 <= high)
    assert 0.92 <= np.mean(covered) <= 0.99
