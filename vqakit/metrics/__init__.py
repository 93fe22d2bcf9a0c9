"""Answer protocols, accuracy and AUC: pure functions on lists, arrays and tensors."""

from vqakit.metrics.answers import (
    PROTOCOLS,
    read_answer,
    read_boxes,
    read_choice,
    read_points,
    read_spans,
    read_yes_no,
    vqa_accuracy,
)
from vqakit.metrics.area import StreamingAUC, auc, curve_points
from vqakit.metrics.evaluators import StreamingAccuracy, accuracy

__all__ = [
    "PROTOCOLS",
    "StreamingAUC",
    "StreamingAccuracy",
    "accuracy",
    "auc",
    "curve_points",
    "read_answer",
    "read_boxes",
    "read_choice",
    "read_points",
    "read_spans",
    "read_yes_no",
    "vqa_accuracy",
]
