# MOVED: vqakit.runs.review.judgements
from vqakit.runs.review.judgements import corrected_questions as corrected_questions
from vqakit.runs.review.judgements import with_verdicts as with_verdicts
