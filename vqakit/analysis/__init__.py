"""Why a model fails: Runs in, DataFrames out.

`vk.browse(run, where=table.iloc[0])` opens the questions behind a table's row, and most tables have a plot
of the same name in `vk.plots`. Every interval and test is clustered by image.
"""

from vqakit.analysis.abstention import (
    choose_threshold,
    coverage_at_risk,
    effective_reliability,
    risk_coverage,
    risk_coverage_area,
)
from vqakit.analysis.calibration import calibration_error, choose_temperature, confidence_measures, reliability
from vqakit.analysis.ceiling import human_ceiling
from vqakit.analysis.descriptors import neighbours
from vqakit.analysis.doubts import doubtful_labels
from vqakit.analysis.estimate import review_estimate
from vqakit.analysis.kinds import confusions, error_kind_of, error_kinds
from vqakit.analysis.maps import descriptor_map
from vqakit.analysis.positions import option_bias
from vqakit.analysis.priors import complementary_pairs, image_reliance, question_prior
from vqakit.analysis.reasons import explain
from vqakit.analysis.slices import weak_slices
from vqakit.experiments.compare import leaderboard

__all__ = [
    "calibration_error", "choose_temperature", "choose_threshold", "complementary_pairs", "confidence_measures",
    "confusions", "coverage_at_risk", "descriptor_map", "doubtful_labels", "effective_reliability", "error_kind_of",
    "error_kinds", "explain", "human_ceiling", "image_reliance", "leaderboard", "neighbours", "option_bias",
    "question_prior", "reliability", "review_estimate", "risk_coverage", "risk_coverage_area", "weak_slices",
]  # fmt: skip
