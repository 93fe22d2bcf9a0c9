# MOVED: vqakit.runs.groups
from vqakit.runs.groups import batch_table as batch_table
from vqakit.runs.groups import running_means as running_means
