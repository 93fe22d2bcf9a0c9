import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqakit.errors import InputError
from vqakit.metrics.area import auc, curve_points


def by_pairs(scores, labels, weights):
    wins = (scores[:, None] > scores) + 0.5 * (scores[:, None] == scores)
    return np.average(wins, weights=np.outer(weights * labels, weights * (1 - labels)))


def by_precision_at_each_positive(scores, labels, weights):
    chosen = (labels == 1) & (weights > 0)
    precisions = [np.average(labels, weights=weights * (scores >= score)) for score in scores[chosen]]
    return np.average(precisions, weights=weights[chosen])


DEFINITIONS = {"roc": by_pairs, "pr": by_precision_at_each_positive}
curves = pytest.mark.parametrize("curve", DEFINITIONS)


@st.composite
def binary(draw):
    score = st.integers(0, 8).map(lambda eighths: eighths / 8)
    rows = draw(st.lists(st.tuples(score, st.integers(0, 1), st.sampled_from([0, 0.25, 1, 3])), max_size=15))
    return np.array([(draw(score), 0, 1), (draw(score), 1, 1), *rows]).T


@curves
@given(data=binary(), num_thresholds=st.integers(1, 9))
def test_binary_follows_the_definition(curve, data, num_thresholds):
    scores, labels, weights = data
    define = DEFINITIONS[curve]
    assert auc(scores, labels, curve=curve, weights=weights) == pytest.approx(define(*data))
    assert auc(scores[:, None] * 90 - 7, labels, curve=curve) == pytest.approx(define(scores, labels, weights**0))
    bucketed = auc(scores, labels, curve=curve, weights=weights, num_thresholds=num_thresholds)
    assert bucketed == pytest.approx(define(np.floor(scores * num_thresholds), labels, weights))


@curves
@given(data=binary())
def test_each_point_is_what_its_threshold_gives(curve, data):
    scores, labels, weights = data
    x, y, thresholds = curve_points(scores, labels, curve=curve, weights=weights)
    assert thresholds.tolist() == [math.inf, *sorted(set(scores[weights > 0]), reverse=True)]
    called = (scores >= thresholds[:, None]) * weights
    recall = called @ labels / (weights @ labels)
    if curve == "roc":
        np.testing.assert_allclose([x, y], [called @ (1 - labels) / (weights @ (1 - labels)), recall])
    else:
        np.testing.assert_allclose([x, y], [recall, [1, *(called[1:] @ labels / called[1:].sum(axis=1))]])


@curves
@pytest.mark.parametrize("multilabel", [False, True])
def test_averages_over_classes(curve, multilabel):
    rng = np.random.default_rng(0)
    scores, weights, classes = rng.normal(size=(40, 3)).round(1), rng.random(40), rng.integers(0, 3, 40)
    mask = rng.integers(0, 2, (40, 3)) if multilabel else np.eye(3)[classes]
    each = [DEFINITIONS[curve](scores[:, index], mask[:, index], weights) for index in range(3)]
    expected = {
        None: each,
        "macro": np.mean(each),
        "weighted": np.average(each, weights=weights @ mask),
        "micro": DEFINITIONS[curve](scores.ravel(), mask.ravel(), weights.repeat(3)),
    }
    for average, value in expected.items():
        found = auc(scores, mask if multilabel else classes, curve=curve, weights=weights, average=average)
        assert found == pytest.approx(value)


@curves
def test_an_absent_class_is_nan_and_left_out(curve):
    scores, labels = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], [0, 1]
    for average, expected in [(None, [1, 1, math.nan]), ("macro", 1), ("weighted", 1)]:
        with pytest.warns(UserWarning, match="1 of 3 classes: 2") as caught:
            np.testing.assert_equal(auc(scores, labels, curve=curve, average=average), expected)
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("labels", "options"),
    [([1, 1], {}), ([0, 0], {}), ([0, 0], {"curve": "pr"}), ([0, 1], {"weights": [1, 0]}), ([], {})],
)
def test_undefined_is_nan_with_a_warning(labels, options):
    scores = [0.1, 0.9][: len(labels)]
    with pytest.warns(UserWarning, match="undefined"):
        assert math.isnan(auc(scores, labels, **options))
    with pytest.warns(UserWarning, match="undefined"):
        assert np.isnan(curve_points(scores, labels, **options)).all()


def test_no_defined_class_is_nan():
    with pytest.warns(UserWarning, match="2 of 2 classes"):
        assert math.isnan(auc([[0.1, 0.9]], [1]))


def test_large_logits_do_not_tie():
    assert auc(np.float32([20, 21, 22, 23]), [0, 0, 1, 1]) == 1


def test_constant_scores_earn_only_the_base_rate():
    assert auc([0.5] * 10, [1] + [0] * 9, curve="pr") == pytest.approx(0.1)


def test_float32_weights_are_summed_in_float64():
    area = auc([0.9, 0.5, 0.1], [1, 0, 1], weights=np.float32([2**24, 1, 1]))
    assert area == pytest.approx(2**24 / (2**24 + 1), abs=1e-12)


def test_a_float32_score_on_an_edge_starts_its_bucket():
    assert auc(np.float32([0.65, 0.7]), [0, 1], num_thresholds=10) == 1


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ([0, 1.5], {"num_thresholds": 10}, "from 0 to 1; found 1.5"),
        ([-0.1, 1], {"num_thresholds": 10}, "from 0 to 1; found -0.1"),
        ([0, math.inf], {}, "finite"),
        ([0, 1], {"num_thresholds": 0}, "num_thresholds"),
        ([0, 1], {"num_thresholds": 10**12}, "at most"),
        ([0, 1], {"curve": "det"}, "'roc', 'pr'"),
        ([0, 1], {"average": "samples"}, "'macro'"),
    ],
)
def test_refusals(scores, options, message):
    with pytest.raises(InputError, match=message):
        auc(scores, [0, 1], **options)


def test_a_curve_is_for_binary_data():
    with pytest.raises(InputError, match="one score per row"):
        curve_points(np.eye(2), [0, 1])
