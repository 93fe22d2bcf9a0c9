import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vqakit.errors import InputError
from vqakit.metrics.evaluators import StreamingAccuracy, accuracy


@st.composite
def problems(draw):
    rows, classes = draw(st.integers(1, 12)), draw(st.integers(2, 5))
    scores = draw(arrays(float, (rows, classes), elements=st.sampled_from([-math.inf, -1, -0.0, 0, 0.5, math.inf])))
    return scores, draw(arrays(int, rows, elements=st.integers(0, classes - 1))), draw(st.integers(1, classes))


def hits_by_sorting(scores, labels, k):
    return [label in np.argsort(-row, kind="stable")[:k] for row, label in zip(scores, labels, strict=True)]


@given(problems())
def test_equals_a_stable_sort(problem):
    scores, labels, k = problem
    hits, weights = hits_by_sorting(*problem), np.arange(1, len(labels) + 1)
    assert accuracy(scores, labels, k=k) == accuracy(scores.tolist(), labels[:, None], k=k) == np.mean(hits)
    assert accuracy(scores, labels, k=k, weights=weights) == pytest.approx(np.average(hits, weights=weights))


def test_more_scores_than_are_compared_at_a_time():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 9, (1500, 3000), dtype=np.int8), rng.integers(0, 3000, 1500)
    assert accuracy(scores, labels, k=1000) == np.mean(hits_by_sorting(scores, labels, 1000))


@given(problems(), st.lists(st.integers(0, 12), max_size=4))
def test_any_split_streamed_and_merged_gives_the_same(problem, cuts):
    scores, labels, k = problem
    metrics = StreamingAccuracy(k), StreamingAccuracy(k)
    for number, part in enumerate(np.split(np.arange(len(labels)), sorted(cuts))):
        metrics[number % 2].update(scores[part], labels[part])
    assert metrics[0].merge(metrics[1]).compute() == np.mean(hits_by_sorting(*problem))


def test_tied_classes_are_not_all_in_the_top():
    assert [accuracy(np.zeros((4, 4)), range(4), k=k) for k in (1, 2)] == [0.25, 0.5]


def test_a_small_batch_counts_for_less():
    metric = StreamingAccuracy()
    metric.update([[0, 1]] * 4, [1] * 4)
    metric.update([[0, 1]], [0])
    assert metric.compute() == 0.8


@pytest.mark.parametrize("shape", [(4,), (4, 1)])
def test_one_score_per_row_needs_a_threshold(shape):
    scores, labels = np.float16([0.75, 0.25, 0.625, 0.375]).reshape(shape), [1, 0, 0, 0]
    assert accuracy(scores, labels, threshold=0.5) == accuracy(scores, np.c_[labels], threshold=0.5) == 0.75
    assert accuracy(scores, labels, threshold=0) == 0.25
    assert accuracy(scores, labels, threshold=0.625) == 1
    with pytest.raises(InputError, match=r"threshold=0\.5 for probabilities or threshold=0 for logits"):
        accuracy(scores, labels)


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 3}, {"k": 1.5}, {"threshold": 0.5}, {"threshold": math.nan}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        accuracy([[0, 1]], [1], **options)


def test_no_rows_is_nan_with_a_warning_at_the_callers_line():
    metric = StreamingAccuracy()
    metric.update([[0, 1]], [1])
    metric.reset()
    with pytest.warns(UserWarning, match="undefined") as caught:
        assert np.isnan([metric.compute(), accuracy([], []), accuracy([[0, 1]], [1], weights=[0])]).all()
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_only_like_metrics_merge():
    with pytest.raises(InputError, match=r"k=1.*k=5"):
        StreamingAccuracy().merge(StreamingAccuracy(5))


@pytest.mark.parametrize(("k", "expected"), [(1, 1 / 3), (3, 2 / 3)])
def test_the_label_for_none_of_the_classes_is_wrong(k, expected):
    assert accuracy([[0, 1, 2]] * 3, [2, -1, 0], k=k) == expected
