"""Plots. Each takes a Run or the table of the same name from `vk.analysis`, and `ax=`, and returns its Axes."""

from vqakit.plots.confidence import precision_recall, reliability, risk_coverage, roc
from vqakit.plots.curves import batches, checkpoints, strength, training
from vqakit.plots.explanations import (
    complementary_pairs,
    confusions,
    error_kinds,
    human_ceiling,
    image_reliance,
    option_bias,
    weak_slices,
)
from vqakit.plots.insides import descriptor_map, film
from vqakit.plots.qualitative import examples
from vqakit.plots.scores import accuracy, changes, comparison, leaderboard, protocols

__all__ = [
    "accuracy", "batches", "changes", "checkpoints", "comparison", "complementary_pairs", "confusions",
    "descriptor_map", "error_kinds", "examples", "film", "human_ceiling", "image_reliance", "leaderboard",
    "option_bias", "precision_recall", "protocols", "reliability", "risk_coverage", "roc", "strength",
    "training", "weak_slices",
]  # fmt: skip
