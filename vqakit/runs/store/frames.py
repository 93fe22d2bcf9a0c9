# MOVED: vqakit.runs.store.tables
from vqakit.runs.store.tables import to_arrow as to_arrow
