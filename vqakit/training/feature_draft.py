# MOVED: vqakit.training.feature_file
from vqakit.training.feature_file import FeatureDraft as FeatureDraft
