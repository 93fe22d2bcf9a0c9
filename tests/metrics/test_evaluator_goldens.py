"""The evaluators against what Paddle and scikit-learn returned."""

import json
import math

import numpy as np
import pytest

from vqakit.errors import InputError
from vqakit.metrics.area import StreamingAUC, auc, curve_points
from vqakit.metrics.evaluators import StreamingAccuracy, accuracy

pytestmark = pytest.mark.filterwarnings("ignore:.*undefined")
CURVES = {"roc": "roc_auc", "pr": "average_precision"}


def golden(reference, name):
    return json.loads((reference / "golden" / f"{name}.json").read_text())


def assert_close(found, expected, tolerance, name=""):
    np.testing.assert_allclose(found, np.array(expected, dtype=float), rtol=0, atol=tolerance, err_msg=name)


def batches(case):
    cuts = np.cumsum(case["batch_sizes"])[:-1]
    return zip(np.split(np.float32(case["scores"]), cuts), np.split(np.array(case["labels"]), cuts), strict=True)


def test_paddle_accuracy(reference):
    refused = {"k_above_classes", "k_zero", "labels_onehot", "fewer_labels", "more_labels", "scores_3d"}
    refused |= {"label_too_large", "nan_at_label", "nan_elsewhere"}
    for case in golden(reference, "paddle_accuracy")["cases"]:
        scores = np.array(case["scores"], dtype=np.float32).reshape(case["scores_shape"])
        labels = np.reshape(case["labels"], case["labels_shape"])
        if case["name"] in refused:
            with pytest.raises(InputError):
                accuracy(scores, labels, k=case["k"])
        else:
            # Paddle's class breaks ties as we do; its op does not.
            expected = math.nan if case["name"] == "empty" else case["paddle_class"]
            assert_close(accuracy(scores, labels, k=case["k"]), expected, 1e-6, case["name"])


def test_paddle_streaming_accuracy(reference):
    case = golden(reference, "paddle_accuracy")["streaming"]
    metrics = [StreamingAccuracy(k) for k in case["topk"]]
    for batch, expected in zip(batches(case), case["running"], strict=True):
        for metric in metrics:
            metric.update(*batch)
        assert_close([metric.compute() for metric in metrics], expected, 1e-6)


def test_paddle_auc(reference):
    for case in golden(reference, "paddle_auc")["cases"]:
        name, scores, labels = case["name"], np.array(case["scores"], dtype=np.float32), case["labels"]
        metric = StreamingAUC(num_thresholds=case["num_thresholds"])
        if name in {"label_2", "label_minus1", "score_above_1", "score_negative", "score_nan"}:
            with pytest.raises(InputError):
                metric.update(scores, labels)
            continue
        metric.update(scores, labels)
        expected = math.nan if name in {"only_positive", "only_negative", "empty"} else case["paddle_op"]
        assert_close(
            [metric.compute(), auc(scores, labels, num_thresholds=case["num_thresholds"])], expected, 1e-6, name
        )
        if name != "empty":
            assert_close(auc(scores, labels), case["sklearn_roc_auc"], 1e-12, name)


def test_paddle_sliding_window(reference):
    case = golden(reference, "paddle_auc")["sliding"]
    for run in case["runs"]:
        for num_thresholds, key in [(4095, "paddle_op_after_each_batch"), (None, "sklearn_on_same_window")]:
            metric = StreamingAUC(num_thresholds=num_thresholds, window=run["slide_steps"] or None)
            for batch, expected in zip(batches(case), run[key], strict=True):
                metric.update(*batch)
                assert_close(metric.compute(), expected, 1e-6)


def test_sklearn_binary(reference):
    for case in golden(reference, "sklearn_metrics")["binary"]:
        name, data, weights = case["name"], (np.array(case["scores"], dtype=float), case["labels"]), case["weights"]
        if isinstance(case["roc_auc"], dict):
            with pytest.raises(InputError):
                auc(*data)
            continue
        if name in {"only_negative", "positives_weight_zero"}:
            case["average_precision"] = math.nan  # scikit-learn calls it 0.
        for curve, key in CURVES.items():
            assert_close(auc(*data, curve=curve, weights=weights), case[key], 1e-12, name)
        if "roc_curve" in case:
            roc, pr = case["roc_curve"], case["pr_curve"]
            assert_close(curve_points(*data, weights=weights), [roc["fpr"], roc["tpr"], roc["thresholds"]], 1e-12, name)
            points = np.flip(curve_points(*data, curve="pr", weights=weights), axis=1)
            assert_close(points, [pr["recall"], pr["precision"], [*pr["thresholds"], math.inf]], 1e-12, name)


def test_sklearn_multiclass_and_multilabel(reference):
    data = golden(reference, "sklearn_metrics")
    for case in [*data["multiclass"], data["multilabel"]]:
        case = {key.replace("_ovr", "").replace("probs", "scores"): value for key, value in case.items()}
        name, arrays, weights = case.get("name", "multilabel"), (case["scores"], case["labels"]), case.get("weights")
        for curve, key in CURVES.items():
            if name == "logits_not_probabilities" and curve == "roc":
                continue  # scikit-learn refuses logits, so it gave no value.
            if name == "class_3_absent":
                case[f"{key}_per_class"][3] = math.nan
                case[f"{key}_macro"] = np.mean(case[f"{key}_per_class"][:3])
            for average in ("macro", "weighted", "micro", None):
                found = auc(*arrays, curve=curve, weights=weights, average=average)
                assert_close(found, case[f"{key}_{average or 'per_class'}"], 1e-12, name)
        if name != "multilabel":
            assert_close(accuracy(*arrays, weights=weights), case["accuracy_argmax_first"], 1e-12, name)
            # scikit-learn gives ties to the higher index, so the classes are put in reverse order.
            mirrored = np.fliplr(case["scores"]), 3 - np.array(case["labels"])
            for k, expected in case["top_k"].items():
                assert_close(accuracy(*mirrored, k=int(k), weights=weights), expected, 1e-12, name)


def test_reported_faults(reference):
    cases = {case["id"]: case for case in golden(reference, "bug_cases")["cases"]}
    for name, evaluator, dtype, options in [
        ("sigmoid_per_batch", auc, np.float32, {}),
        ("sigmoid_saturation", auc, np.float32, {}),
        ("pr_trapezoid", auc, np.float32, {"curve": "pr"}),
        ("fp32_counter", auc, np.float32, {"weights": np.float32(cases["fp32_counter"]["input"]["weights"])}),
        ("fp16_accuracy", accuracy, np.float16, {"threshold": 0.5}),
        ("topk_ties", accuracy, np.float32, {}),
    ]:
        given = cases[name]["input"]
        assert_close(evaluator(dtype(given["scores"]), given["labels"], **options), cases[name]["right"], 1e-12, name)
