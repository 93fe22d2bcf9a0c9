# MOVED: vqakit.scoring.reading.statements
from vqakit.scoring.reading.statements import is_refusal as is_refusal
