# MOVED: vqakit.analysis.descriptors
from vqakit.analysis.descriptors import map_points as map_points
