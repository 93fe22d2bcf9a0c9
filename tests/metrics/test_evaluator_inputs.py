import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from vqakit.errors import InputError
from vqakit.metrics.area import auc
from vqakit.metrics.evaluators import accuracy

SCORES, LABELS = [[0.75, 0.25], [0.375, 0.5], [0.25, 0.75], [0.5, 0.375]], [0, 0, 1, 1]
evaluators = pytest.mark.parametrize("evaluator", [accuracy, auc])


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.float16,
        np.longdouble,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows, dtype="Float64"),
        lambda rows: torch.tensor(rows, dtype=torch.float16),
        lambda rows: torch.tensor(rows, dtype=torch.bfloat16, requires_grad=True),
        lambda rows: torch.tensor(rows, dtype=torch.float64, requires_grad=True),
        lambda rows: torch.tensor(rows).to(torch.float8_e4m3fn),
        lambda rows: list(torch.tensor(rows, dtype=torch.bfloat16, requires_grad=True)),
    ],
)
@pytest.mark.parametrize("labels", [LABELS, torch.tensor(LABELS)[:, None], np.float16(LABELS), np.bool_(LABELS)])
def test_any_container_and_float_type(convert, labels):
    assert accuracy(convert(SCORES), labels) == 0.5
    assert auc(convert(SCORES), labels) == auc(convert(SCORES), labels, num_thresholds=8) == 0.75


def test_a_float64_tensor_keeps_its_precision():
    assert auc(torch.tensor([1, 1 + 1e-12], dtype=torch.float64), [0, 1]) == 1


@evaluators
@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        (np.full((4, 2), math.nan), [0, 0, 0, 0], "NaN"),
        ([[0, 1], [math.nan, 1]], [0, 1], "row 1"),
        (SCORES, [0, 1, 1], "4 rows but labels have 3"),
        (SCORES, [0, 1, 1, 2], "found 2 in row 3"),
        (SCORES, [0, -2, 1, 1], "found -2 in row 1"),
        (SCORES, [0, 0.5, 1, 1], "whole numbers"),
        (SCORES, [0, math.nan, 1, 1], "whole numbers"),
        (SCORES, np.zeros((4, 3)), "labels must"),
        (np.zeros((4, 0)), LABELS, "one column"),
        (np.zeros((4, 2, 2)), LABELS, "axes"),
        (0.5, 1, "axes"),
    ],
)
def test_a_refusal_gives_both_shapes(evaluator, scores, labels, message):
    with pytest.raises(InputError, match=message) as error:
        evaluator(scores, labels)
    assert all(str(part) in str(error.value) for part in ("rows", "columns", np.shape(scores), np.shape(labels)))


@evaluators
@pytest.mark.parametrize("scores", [[[0, 1], [1]], [["a", "b"]] * 2, np.eye(2) * 1j, {"logits": 1}, None])
def test_what_is_not_an_array_of_numbers_is_refused(evaluator, scores):
    with pytest.raises(InputError, match="scores"):
        evaluator(scores, [0, 1])


@evaluators
@pytest.mark.parametrize("weights", [[1, 1, 1], [1, 1, 1, -1], [1, 1, 1, math.nan], np.ones((4, 2)), 2])
def test_bad_weights_are_refused(evaluator, weights):
    with pytest.raises(InputError, match="weights"):
        evaluator(SCORES, LABELS, weights=weights)


def test_importing_the_evaluators_loads_neither_torch_nor_scikit_learn():
    code = "import sys, vqakit.metrics.evaluators, vqakit.metrics.area; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "sklearn", "scipy"} & set(loaded)
