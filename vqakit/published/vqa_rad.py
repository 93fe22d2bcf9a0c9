"""VQA-RAD (Lau et al., 2018)."""

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocols import NORMALISED


class VqaRad(Benchmark):
    name, title, protocol = "vqa-rad", "VQA-RAD", NORMALISED
    note = (
        "closed questions are read as yes or no; LLaVA-Med's figures differ, since its scorer finds `no` inside "
        "`normal`, and its recall counts a word as often as the reply repeats it"
    )

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("image_organ", "phrase_type")
        return evidence.layout == "VQA-RAD" or by_columns or (evidence.named("vqa rad") and evidence.open)
