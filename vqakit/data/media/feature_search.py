# MOVED: vqakit.data.media.features
from vqakit.data.media.features import features_by_id as features_by_id
