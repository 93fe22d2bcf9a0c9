# MOVED: vqakit.analysis.kinds
from vqakit.analysis.kinds import reasons_at as reasons_at
