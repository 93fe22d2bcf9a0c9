"""TextVQA (Singh et al., 2019)."""

from vqakit.published.benchmark import Benchmark, Evidence
from vqakit.scoring.protocols.consensus import EVALAI


class TextVqa(Benchmark):
    name, title, protocol = "textvqa", "TextVQA", EVALAI

    def recognises(self, evidence: Evidence) -> bool:
        return "textvqa" in evidence.names
