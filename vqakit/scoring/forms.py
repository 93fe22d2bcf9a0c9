# MOVED: vqakit.scoring.questions
from vqakit.scoring.questions import NORMALISE as NORMALISE
from vqakit.scoring.questions import VOTERS as VOTERS
from vqakit.scoring.questions import has_options as has_options
from vqakit.scoring.questions import has_votes as has_votes
from vqakit.scoring.questions import options_of as options_of
from vqakit.scoring.questions import question_texts as question_texts
from vqakit.scoring.questions import refer_to as refer_to
from vqakit.scoring.questions import refer_to_yes_or_no as refer_to_yes_or_no
from vqakit.scoring.questions import with_options as with_options
from vqakit.scoring.questions import yes_or_no as yes_or_no
