"""Plots. Each takes a Run or the table of the same name from `vk.analysis`, and `ax=`, and returns its Axes."""

from vqakit.plots.causes import causes
from vqakit.plots.explanations import (
    complementary_pairs,
    confusions,
    descriptor_map,
    error_kinds,
    film,
    human_ceiling,
    image_reliance,
    option_bias,
    precision_recall,
    reliability,
    risk_coverage,
    roc,
    weak_slices,
)
from vqakit.plots.qualitative import examples
from vqakit.plots.reasoning import pass_at_k, tradeoff
from vqakit.plots.scores import accuracy, batches, checkpoints, comparison, leaderboard, protocols, strength, training

__all__ = [
    "accuracy", "batches", "causes", "checkpoints", "comparison", "complementary_pairs", "confusions",
    "descriptor_map", "error_kinds", "examples", "film", "human_ceiling", "image_reliance", "leaderboard",
    "option_bias",
    "pass_at_k", "precision_recall", "protocols", "reliability", "risk_coverage", "roc", "strength", "tradeoff",
    "training", "weak_slices",
]  # fmt: skip
