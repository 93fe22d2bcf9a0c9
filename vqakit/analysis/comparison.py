# MOVED: vqakit.experiments.compare
from vqakit.experiments.compare import Comparison as Comparison
from vqakit.experiments.compare import compare as compare
