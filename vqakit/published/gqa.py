"""GQA (Hudson and Manning, 2019)."""

from typing import Any

import pandas as pd

from vqakit.published.benchmark import Benchmark, by_id
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocols import GQA
from vqakit.scoring.protocols.gqa import clean_for_gqa


class Gqa(Benchmark):
    name, title, protocol = "gqa", "GQA", GQA

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("isbalanced") or evidence.has("fullanswer", "semanticstr")
        by_name = evidence.named("gqa", "testdev balanced") and evidence.open and not evidence.votes
        return evidence.layout == "GQA" or by_columns or by_name

    def submission(self, rows: pd.DataFrame) -> Any:
        # The server compares letter for letter.
        answers = by_id(rows, rows["prediction"].fillna("").map(clean_for_gqa))
        return [{"questionId": name, "prediction": answer} for name, answer in answers.items()]
