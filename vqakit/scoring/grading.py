# MOVED: vqakit.scoring.protocol
from vqakit.scoring.protocol import Extract as Extract
from vqakit.scoring.protocol import grade_answers as grade_answers
from vqakit.scoring.protocol import grade_replies as grade_replies
from vqakit.scoring.protocol import require_fit as require_fit
