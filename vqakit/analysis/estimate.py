# MOVED: vqakit.analysis.review
from vqakit.analysis.review import RandomSample as RandomSample
