# MOVED: vqakit.scoring.reading.found
from vqakit.scoring.reading.found import answer_of as answer_of
from vqakit.scoring.reading.found import read_distinct as read_distinct
from vqakit.scoring.reading.found import read_each as read_each
