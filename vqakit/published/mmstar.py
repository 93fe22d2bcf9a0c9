"""MMStar (Chen et al., 2024), as scored by MMStar-Benchmark/MMStar."""

from collections.abc import Sequence

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.published.lettered import LetterRule, is_letter


class MmStarRule(LetterRule):
    name = "mmstar"

    def letter(self, reply: str, options: Sequence[str]) -> str | None:
        """The first character, whatever word it starts."""
        text = reply.strip()[:20].lower().replace("\n", " ")
        lead = next((lead for lead in ("(", "option ", "the answer is ") if text.startswith(lead)), "")
        letter = text[len(lead) :][:1].upper()
        return letter if letter in ("A", "B", "C", "D") else None


class MmStar(Benchmark):
    name, title, protocol = "mmstar", "MMStar", MmStarRule()

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("l2_category", "bench") or evidence.has("l2_category", "meta_info")
        first = evidence.rows["answers"].head(50).dropna()
        lettered = all(is_letter(answer) for answers in first for answer in answers)
        return (by_columns or evidence.named("mm star")) and lettered
