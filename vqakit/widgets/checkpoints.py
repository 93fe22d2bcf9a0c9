# MOVED: vqakit.widgets.results
from vqakit.widgets.results import checkpoints as checkpoints
