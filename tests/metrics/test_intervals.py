import numpy as np
import pytest
from scipy import stats

from vqakit.metrics.intervals import ClusteredMeans, holm

TRIALS = 3000


def correlated_scores(rng, images, accuracy, models=1):
    """Many simulated data sets at once: (scores per model, image, trial). Some images are hard for every question."""
    sizes = rng.integers(1, 10, TRIALS * images)
    image = np.repeat(np.arange(TRIALS * images), sizes)
    chances = rng.beta(2 * accuracy, 2 * (1 - accuracy), (models, TRIALS * images))[:, image]
    return (rng.random(chances.shape) < chances).astype(float), image, image // images


@pytest.mark.parametrize(("images", "accuracy"), [(20, 0.6), (60, 0.85), (300, 0.3), (300, 0.95)])
def test_intervals_cover_the_truth_with_correlated_questions(images, accuracy):
    (scores,), image, trial = correlated_scores(np.random.default_rng(0), images, accuracy)
    low, high = ClusteredMeans.of(scores, image, trial, TRIALS).score_interval()
    assert 0.93 <= np.mean((low <= accuracy) & (accuracy <= high)) <= 0.97


@pytest.mark.parametrize("images", [40, 300])
def test_equal_models_are_called_different_one_time_in_twenty(images):
    (first, second), image, trial = correlated_scores(np.random.default_rng(1), images, 0.6, models=2)
    test = ClusteredMeans.of(second - first, image, trial, TRIALS).as_difference()
    (low, high), p_value = test.interval(), test.p_value
    assert 0.03 <= np.mean(p_value < 0.05) <= 0.07
    np.testing.assert_array_equal(p_value < 0.05, (low > 0) | (high < 0))


@pytest.mark.parametrize(("right", "questions"), [(3, 3), (0, 3), (40, 40)])
def test_a_perfect_or_hopeless_group_gets_wilsons_interval(right, questions):
    scores = (np.arange(questions) < right).astype(float)
    low, high = ClusteredMeans.of(scores, np.arange(questions)).score_interval()
    assert (low[0], high[0]) == pytest.approx(tuple(stats.binomtest(right, questions).proportion_ci(method="wilson")))


def test_equal_scores_and_single_images_never_give_a_narrow_interval():
    for scores, images in [([0.6] * 3, [0, 1, 2]), ([1, 0, 1], [0, 0, 0]), ([1], [0])]:
        means = ClusteredMeans.of(np.array(scores, dtype=float), np.array(images))
        assert np.subtract(*means.score_interval()[::-1]) > 0.5
        (low, high), p_value = means.as_difference().interval(), means.as_difference().p_value
        assert low < 0 < high
        assert p_value > 0.05


def test_holm_follows_its_definition():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])
