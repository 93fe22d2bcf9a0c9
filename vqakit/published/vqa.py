"""VQA v1 (Antol et al., 2015) and v2 (Goyal et al., 2017), and the two sets that share their scorer."""

import pandas as pd

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols.consensus import EVALAI, OFFICIAL
from vqakit.scoring.reading.columns import read_distinct


class _OfficiallyScored(Benchmark):
    protocol, raw_protocol = OFFICIAL, EVALAI

    def as_submitted(self, rows: pd.DataFrame, rule: Protocol) -> pd.DataFrame:
        """The official scorer would give a chat model's `Yes` nothing, so LLaVA's converter cleans it as here."""
        if rule is not EVALAI:
            return rows
        return rows.assign(prediction=read_distinct(rows["prediction"], EVALAI.cleaning[0]))


class VqaCp(_OfficiallyScored):
    name, title = "vqa-cp", "VQA-CP"

    def recognises(self, evidence: Evidence) -> bool:
        return (evidence.named("vqa cp") or evidence.has("coco_split")) and evidence.may_be_voted


class OkVqa(_OfficiallyScored):
    name, title = "ok-vqa", "OK-VQA"

    def recognises(self, evidence: Evidence) -> bool:
        by_ids = _numbered_by_image(evidence, 10) and _is_coco(evidence) and evidence.all_match("question_id", r"\d+5$")
        return (by_ids or (evidence.named("ok vqa") and not evidence.named("a ok vqa"))) and evidence.may_be_voted


class VqaV1(_OfficiallyScored):
    name, title = "vqa-v1", "VQA v1"

    def recognises(self, evidence: Evidence) -> bool:
        by_ids = _numbered_by_image(evidence, 10) and _is_coco(evidence)
        return (by_ids or evidence.named("vqa v?1")) and evidence.may_be_voted


class VqaV2(_OfficiallyScored):
    name, title = "vqa-v2", "VQA v2"

    def recognises(self, evidence: Evidence) -> bool:
        by_ids = _numbered_by_image(evidence, 1000) and _is_coco(evidence)
        by_columns = evidence.layout != "official VQA" and "multiple_choice_answer" in evidence.columns
        by_name = evidence.named("vqa v?2", "v2 (?:openended )?mscoco")
        return (by_ids or by_columns or by_name) and evidence.may_be_voted


def _is_coco(evidence: Evidence) -> bool:
    """Anyone may number questions by their image, so more is needed."""
    return evidence.layout.startswith(("official", "h5/json")) or evidence.all_match("image_id", r".*COCO_")


def _numbered_by_image(evidence: Evidence, factor: int) -> bool:
    """Whether each question's id is its image's number followed by a count."""
    first = evidence.rows.head(50)
    images = first["image_id"].astype("str").str.extract(r"(\d{1,15})(?:\.\w+)?$", expand=False)
    if not pd.api.types.is_integer_dtype(first["question_id"]) or images.hasnans or not first["question_id"].any():
        return False
    return bool((first["question_id"] // factor == images.astype("int64")).all() and images.astype("int64").any())
