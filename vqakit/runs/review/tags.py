# MOVED: vqakit.runs.review.judgements
from vqakit.runs.review.judgements import Tags as Tags
