"""TextVQA (Singh et al., 2019)."""

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocols.consensus import EVALAI


class TextVqa(Benchmark):
    name, title, protocol = "textvqa", "TextVQA", EVALAI

    def recognises(self, evidence: Evidence) -> bool:
        by_ids = evidence.all_match("image_id", r"[0-9a-f]{16}(?:\.jpg)?$") and evidence.votes
        by_columns = evidence.has("flickr_original_url") or evidence.has("image_classes", "question_tokens")
        return evidence.layout == "TextVQA" or ((by_ids or by_columns or evidence.named("text vqa")) and evidence.open)
