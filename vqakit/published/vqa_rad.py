"""VQA-RAD (Lau et al., 2018)."""

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocols import NORMALISED


class VqaRad(Benchmark):
    name, title, protocol = "vqa-rad", "VQA-RAD", NORMALISED
    note = (
        "closed questions are read as yes or no, and token_recall and token_f1 cover the open ones; LLaVA-Med's "
        "figures differ, since it finds `no` inside `normal` and counts a repeated word each time"
    )

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("image_organ", "phrase_type")
        return evidence.layout == "VQA-RAD" or by_columns or (evidence.named("vqa rad") and evidence.open)
