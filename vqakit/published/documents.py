"""Reading text: DocVQA (Mathew et al., 2021), InfographicVQA (Mathew et al., 2022), ST-VQA (Biten et al., 2019) and
OCRBench (Liu et al., 2024)."""

from functools import partial
from typing import Any

from vqakit.published.benchmark import GENERATED_REPLIES, LMMS_LAB, REAL_PREDICTIONS, Benchmark, Hub, official_results
from vqakit.published.evidence import Evidence, Signs, is_open
from vqakit.scoring.protocols import ANLS
from vqakit.scoring.protocols.text import RowRule

_FORMULAS = "Handwritten Mathematical Expression Recognition"
_NARROWED = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}


def _has_docvqa_images(evidence: Evidence) -> bool:
    """Anyone's scans may be named so, but not also lie in its folder, or in `documents` beside its ids."""
    folder = "(?:.*/)?documents/" if evidence.has("questionid") else "(?i:.*docvqa.*)/"
    return evidence.all_match("image_id", folder + r"[a-z]{4}\d{4}_\d+\.png$")


_ByEditDistance = partial(Benchmark, max_tokens=32, protocol=ANLS, checked=GENERATED_REPLIES)

DOC_VQA = _ByEditDistance(
    "docvqa",
    title="DocVQA",
    signs=Signs(
        is_open,
        columns=("ucsf_document_id", "docid, question_types"),
        content=_has_docvqa_images,
        vlmevalkit="DocVQA_(?:VAL|TEST)",
        lmms_eval=r"docvqa_\w+",
    ),
    hub=Hub(f"{LMMS_LAB}/DocVQA", ("DocVQA/validation", "DocVQA/test")),
    submission=partial(official_results, key="questionId"),
)

INFOGRAPHIC_VQA = _ByEditDistance(
    "infographicvqa",
    title="InfographicVQA",
    signs=Signs(
        is_open,
        columns=("image_local_name", "operation/reasoning"),
        vlmevalkit="InfoVQA_(?:VAL|TEST)",
        lmms_eval=r"infovqa_\w+",
    ),
    hub=Hub(f"{LMMS_LAB}/DocVQA", ("InfographicVQA/validation", "InfographicVQA/test")),
    submission=partial(official_results, key="questionId"),
)

ST_VQA = _ByEditDistance(
    "st-vqa",
    title="ST-VQA",
    signs=Signs(is_open, columns=("set_name, file_path, dataset, question_tokens",), lmms_eval="stvqa"),
    hub=Hub(f"{LMMS_LAB}/ST-VQA", ("test",), labelled=False),
)


def _contains(reply: str, reference: str, row: dict[str, Any]) -> bool:
    if _FORMULAS in (row.get("question_type"), row.get("category")) or row.get("dataset") == "HME100k":
        reply, reference = (text.strip().replace("\n", "").replace(" ", "") for text in (reply, reference))
    else:
        reply, reference = (text.translate(_NARROWED).lower().strip().replace("\n", " ") for text in (reply, reference))
    return reference in reply


def _has_ocrbench_types(evidence: Evidence) -> bool:
    types = (
        r"(?:\w+ Text|Non-Semantic Text|Handwriting|Digit String) Recognition$|Doc-oriented VQA|Scene Text-centric VQA"
    )
    return any(
        evidence.all_match(column, f"{types}|Key Information Extraction|{_FORMULAS}")
        for column in ("question_type", "category")
    )


OCR_BENCH = Benchmark(
    "ocrbench",
    title="OCRBench",
    prompt="{question}",
    max_tokens=128,
    protocol=RowRule(
        "ocrbench",
        _contains,
        "occurs in the reply, ignoring case, or in a formula ignoring spaces",
        columns=("question_type", "category", "dataset"),
    ),
    note="papers give the number right out of 1,000, which is ten times this percentage",
    signs=Signs(
        is_open,
        columns=("ocrbench_accuracy",),
        content=_has_ocrbench_types,
        vlmevalkit="OCRBench",
        lmms_eval="ocrbench",
    ),
    hub=Hub("echo840/OCRBench", ("test",)),
    checked=REAL_PREDICTIONS,
)
