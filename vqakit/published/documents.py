"""DocVQA (Mathew et al., 2021), InfographicVQA (Mathew et al., 2022) and ST-VQA (Biten et al., 2019)."""

from typing import Any

import pandas as pd

from vqakit.published.benchmark import Benchmark, official_results
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocols import ANLS


class DocVqa(Benchmark):
    name, title, protocol = "docvqa", "DocVQA", ANLS

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("ucsf_document_id") or evidence.has("docid", "question_types")
        by_images = evidence.all_match("image_id", r"(?:.*/)?[a-z]{4}\d{4}_\d+(?:\.png)?$")
        return (by_columns or by_images or evidence.named("(?:sp )?doc vqa")) and evidence.open

    def submission(self, rows: pd.DataFrame) -> Any:
        return official_results(rows, "questionId")


class InfographicVqa(DocVqa):
    name, title = "infographicvqa", "InfographicVQA"

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("image_local_name") or evidence.has("operation/reasoning")
        return (by_columns or evidence.named("info(?:graphics?)? vqa")) and evidence.open


class StVqa(Benchmark):
    name, title, protocol = "st-vqa", "ST-VQA", ANLS

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("set_name", "file_path", "dataset", "question_tokens")
        return (by_columns or evidence.named("st vqa")) and evidence.open
