"""Moved to `vqakit.models.stages`."""

from vqakit.models.stages import prepared_ahead, run_stages

__all__ = ["prepared_ahead", "run_stages"]
