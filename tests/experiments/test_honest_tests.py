"""The gate and the tests, where seeds are few or one image holds much of the data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.made import make_data, run_scoring
from vqakit.cli import main
from vqakit.metrics.intervals import ClusteredMeans, Difference

TRIALS = 4000
# Three standard errors of the simulation above 5%.
AT_MOST = 0.05 + 3 * np.sqrt(0.05 * 0.95 / TRIALS)


@pytest.mark.parametrize("seeds", [(1, 2), (2, 2), (2, 3), (2, 10), (1, 3), (3, 3), (3, 10)])
def test_few_seeds_hold_5_percent_however_much_they_spread(seeds):
    random = np.random.default_rng(0)
    for of_questions in (0.02, 0.06, 0.15, 0.4, 1):
        for other_spread in (1,) if 1 in seeds else (0.05, 0.3, 1):
            before = random.normal(size=(seeds[0], TRIALS))
            after = random.normal(scale=other_spread, size=(seeds[1], TRIALS))
            value = after.mean(axis=0) - before.mean(axis=0) + random.normal(scale=of_questions, size=TRIALS)
            test = Difference(value, np.full(TRIALS, of_questions**2), np.full(TRIALS, 300), np.inf)
            assert np.mean(test.with_seeds(before, after).p_value < 0.05) <= AT_MOST


def with_a_dominant_image(random, share, luck):
    """Scores of many trials of 200 questions. A model has its own `luck` with each image, and an accuracy of 0.5."""
    images = np.maximum(np.arange(200) - int(200 * share) + 1, 0)
    skill = luck * random.normal(size=(TRIALS, images.max() + 1))[:, images]
    return 1.0 * (skill + random.normal(size=skill.shape) > 0), images


@pytest.mark.parametrize("share", [0.1, 0.3, 0.6])
@pytest.mark.parametrize("luck", [0.1, 0.3, 1])
def test_a_dominant_image_holds_5_percent(share, luck):
    random = np.random.default_rng(0)
    (before, images), (after, _) = (with_a_dominant_image(random, share, luck) for _ in range(2))
    groups = np.tile(images, TRIALS), np.repeat(np.arange(TRIALS), len(images)), TRIALS
    assert np.mean(ClusteredMeans.of((after - before).ravel(), *groups).as_difference().p_value < 0.05) <= AT_MOST
    low, high = ClusteredMeans.of(after.ravel(), *groups).score_interval()
    assert np.mean((low > 0.5) | (high < 0.5)) <= AT_MOST


def test_the_variance_is_that_of_leaving_out_each_image():
    random = np.random.default_rng(0)
    scores, images = random.random(60), np.maximum(np.arange(60) // 2 - 9, 0)
    without = np.array([scores[images != image].mean() for image in range(21)])
    expected = 20 / 21 * np.square(without - scores.mean()).sum()
    assert ClusteredMeans.of(scores, images).variance()[0] == pytest.approx(expected)


def test_a_users_metric_is_as_careful_about_a_dominant_image():
    images = np.maximum(np.arange(200) - 59, 0)
    mine = vk.Benchmark("mine", metrics={"mean": lambda rows: rows["score"].mean()})
    data = vk.load(make_data([["yes"]] * 200, images=images).rows, benchmark=mine)
    before, after = (
        vk.score(dict(enumerate(np.where(np.arange(200) < right, "yes", "no").tolist())), data) for right in (0, 60)
    )
    own, plain = (vk.compare(before, after, metric=metric) for metric in ("mean", "accuracy"))
    assert own.high - own.low == pytest.approx(plain.high - plain.low, rel=0.15)


def scoring(accuracy, seed, size=500):
    return run_scoring(np.random.default_rng(seed).permutation(size) < accuracy * size)


def test_the_gate_fails_two_poor_seeds(tmp_path):
    for folder, accuracies in {"main": [0.8], "mains": [0.8, 0.77], "poor": [0.7, 0.66], "fine": [0.81, 0.78]}.items():
        for seed, accuracy in enumerate(accuracies):
            scoring(accuracy, int(100 * accuracy)).save(tmp_path / folder / str(seed))

    def gate(before, after):
        return main(["compare", str(tmp_path / before), str(tmp_path / after), "--fail-below", "-0.01"])

    assert [gate(before, after) for before in ("main", "mains") for after in ("poor", "fine")] == [3, 0, 3, 0]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(0.3, 1), min_size=1, max_size=3), st.floats(0, 0.95))
def test_a_seed_below_the_mean_never_raises_what_the_gate_sees(accuracies, fraction):
    baseline = scoring(0.8, 99, 60)
    seeds = [scoring(accuracy, seed, 60) for seed, accuracy in enumerate(accuracies)]
    worse = scoring(fraction * np.mean(accuracies) - 1 / 60, 9, 60)
    assert vk.compare(baseline, [*seeds, worse]).highest_gain() <= vk.compare(baseline, seeds).highest_gain()
