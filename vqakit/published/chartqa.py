"""ChartQA (Masry et al., 2022)."""

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocols import RELAXED

_PARTS = r"(?:(?:test|val|train)_(?:human|augmented)|(?:human|augmented)_test)$"


class ChartQa(Benchmark):
    name, title, protocol = "chartqa", "ChartQA", RELAXED
    instruction = "Answer the question with a single word."

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("imgname", "query") or evidence.has("human_or_machine")
        by_parts = any(evidence.all_match(column, _PARTS) for column in ("type", "split", "question_type"))
        by_name = evidence.named("chart qa", "(?:test|val|train) augmented") and not evidence.named("chart qa pro")
        return (by_columns or by_parts or by_name) and evidence.open and not evidence.votes
