"""Why a model fails: Runs in, DataFrames out.

`vk.browse(run, where=table.iloc[0])` opens the questions behind a table's row, and most tables have a plot
of the same name in `vk.plots`. Every interval and test is clustered by image.
"""

from vqakit.analysis.baselines import complementary_pairs, human_ceiling, image_reliance, option_bias, question_prior
from vqakit.analysis.confidence import (
    calibration_error,
    choose_temperature,
    choose_threshold,
    confidence_measures,
    coverage_at_risk,
    effective_reliability,
    reliability,
    risk_coverage,
    risk_coverage_area,
)
from vqakit.analysis.descriptors import descriptor_map, neighbours
from vqakit.analysis.kind_tables import error_kinds
from vqakit.analysis.kinds import confusions, error_kind_of, explain
from vqakit.analysis.overlap import overlap
from vqakit.analysis.review import doubtful_labels, review_estimate, reviewer_agreement
from vqakit.analysis.slices import weak_slices
from vqakit.experiments.leaderboard import leaderboard
from vqakit.experiments.vote import consistency

__all__ = [
    "calibration_error", "choose_temperature", "choose_threshold", "complementary_pairs", "confidence_measures",
    "confusions", "consistency", "coverage_at_risk", "descriptor_map", "doubtful_labels", "effective_reliability",
    "error_kind_of", "error_kinds", "explain", "human_ceiling", "image_reliance", "leaderboard", "neighbours",
    "option_bias", "overlap", "question_prior", "reliability", "review_estimate", "reviewer_agreement",
    "risk_coverage", "risk_coverage_area", "weak_slices",
]  # fmt: skip
