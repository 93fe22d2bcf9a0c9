"""Scale, Bias and FiLM layers."""

from vqakit.nn.film import FiLM
from vqakit.nn.scale_bias import Bias, Scale

__all__ = ["Bias", "FiLM", "Scale"]
