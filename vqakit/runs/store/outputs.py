# MOVED: vqakit.runs.store.replies
from vqakit.runs.store.replies import TOP_LABELS as TOP_LABELS
from vqakit.runs.store.replies import Outputs as Outputs
