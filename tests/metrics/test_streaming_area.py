import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqakit.errors import InputError
from vqakit.metrics.area import StreamingAUC, auc

both_forms = pytest.mark.parametrize("num_thresholds", [None, 10])


@pytest.mark.filterwarnings("ignore:.*undefined")
@both_forms
@given(
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=6),
    handover=st.integers(0, 6),
    classes=st.integers(1, 3),
    window=st.none() | st.integers(1, 3),
    curve=st.sampled_from(["roc", "pr"]),
    average=st.sampled_from(["macro", "weighted", "micro", None]),
)
def test_streamed_and_merged_equals_all_at_once(num_thresholds, sizes, handover, classes, window, curve, average):
    rng, rows = np.random.default_rng(sizes), sum(sizes)
    scores, labels = rng.random((rows, classes)).round(2), rng.integers(0, max(classes, 2), rows)
    weights = rng.random(rows).round(1)
    options = {"curve": curve, "num_thresholds": num_thresholds, "average": average}
    first, second = StreamingAUC(window=window, **options), StreamingAUC(window=window, **options)
    batches = np.split(np.arange(rows), np.cumsum(sizes)[:-1])
    for number, batch in enumerate(batches):
        (first if number < handover else second).update(scores[batch], labels[batch], weights=weights[batch])
    kept = np.concatenate(batches[-(window or 0) :])
    expected = auc(scores[kept], labels[kept], weights=weights[kept], **options)
    np.testing.assert_allclose(first.merge(second).compute(), expected, atol=1e-12)


def test_batches_are_not_guessed_to_be_logits_one_by_one():
    metric = StreamingAUC()
    for score, label in [(1.2, 1), (0.9, 0), (1.7, 1)]:
        metric.update([score], [label])
    assert metric.compute() == 1


@pytest.mark.parametrize("window", [None, 3])
def test_buckets_take_constant_memory(window):
    metric, rng, sizes = StreamingAUC(num_thresholds=50, window=window), np.random.default_rng(0), []
    for rows in range(10, 500, 10):
        metric.update(rng.random(rows), rng.integers(0, 2, rows))
        sizes.append(len(pickle.dumps(metric)))
    assert len(set(sizes[3:])) == 1


@both_forms
def test_nothing_is_shared_with_the_caller_or_a_merged_metric(num_thresholds):
    source, target = StreamingAUC(num_thresholds=num_thresholds), StreamingAUC(num_thresholds=num_thresholds)
    scores, labels, weights = np.array([0.1, 0.9]), np.array([False, True]), np.ones(2)
    source.update(scores, labels, weights=weights)
    scores[:], labels[:], weights[:] = [0.9, 0.1], False, 0
    target.merge(source).update([1.0], [0])
    assert (source.compute(), target.compute()) == (1, 0.5)


@both_forms
def test_a_refused_or_empty_batch_changes_nothing(num_thresholds):
    metric = StreamingAUC(num_thresholds=num_thresholds, window=1)
    metric.update([0.1, 0.9], [0, 1])
    metric.update([], [])
    for scores, labels in [([0.9, 0.1], [0, 2]), ([0.9, math.nan], [0, 1]), (np.eye(2), [1, 0])]:
        with pytest.raises(InputError):
            metric.update(scores, labels)
    assert metric.compute() == 1


@both_forms
def test_reset_forgets_the_rows_and_the_columns(num_thresholds):
    metric = StreamingAUC(num_thresholds=num_thresholds)
    metric.update([0.1, 0.9], [0, 1])
    metric.reset()
    with pytest.warns(UserWarning, match="undefined"):
        assert math.isnan(metric.compute())
    metric.update(np.eye(2), [1, 0])
    assert metric.compute() == 0


def test_only_like_metrics_merge():
    metric, wider = StreamingAUC(), StreamingAUC()
    metric.update([0.1], [0])
    wider.update(np.eye(2), [0, 1])
    for other in (wider, StreamingAUC("pr"), StreamingAUC(num_thresholds=5), StreamingAUC(window=2), 0.5):
        with pytest.raises(InputError, match="merge"):
            metric.merge(other)


def test_a_window_holds_at_least_one_batch():
    with pytest.raises(InputError, match="window"):
        StreamingAUC(window=0)
