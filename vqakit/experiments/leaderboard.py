"""`vk.analysis.leaderboard`."""

from vqakit.experiments.compare import leaderboard

__all__ = ["leaderboard"]
