"""Scale, Bias and FiLM layers, nets imported from Caffe, and the folding of their normalisation."""

from vqakit.nn.caffe.load import load_caffe
from vqakit.nn.folding import fold_batch_norm
from vqakit.nn.scale_bias import Bias, FiLM, Scale

__all__ = ["Bias", "FiLM", "Scale", "fold_batch_norm", "load_caffe"]
