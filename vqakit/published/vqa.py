"""Open questions about photos: VQA v1 (Antol et al., 2015) and v2 (Goyal et al., 2017), VQA-CP, OK-VQA, TextVQA (Singh
et al., 2019), VizWiz (Gurari et al., 2018) and GQA (Hudson and Manning, 2019)."""

import re
from functools import partial
from typing import Any

import msgspec
import pandas as pd

from vqakit.io.cells import Columns
from vqakit.io.found import Found
from vqakit.io.records import end_to_end, record_columns
from vqakit.published.benchmark import (
    LMMS_LAB,
    REAL_PREDICTIONS,
    SHARED_PROTOCOL,
    SHORT_ANSWER,
    SMALL_CASES,
    Benchmark,
    Evidence,
    Hub,
    OwnFiles,
    Signs,
    by_id,
    is_open,
    is_short,
    is_voted,
    official_results,
)
from vqakit.scoring import protocols
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols import consensus
from vqakit.scoring.protocols.text import clean_for_gqa
from vqakit.scoring.reading.found import read_distinct

_MAY_DECLINE = (
    f"{{question}}\nWhen the provided information is insufficient, respond with 'Unanswerable'.\n{SHORT_ANSWER}"
)
_CAPITALISED = {"question": lambda row: row["question"].capitalize()}
_VIZWIZ_IMAGE = r"VizWiz_\w+_\d{8}"


def _cleaned_for_server(rows: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """The official scorer would give a chat model's `Yes` nothing, so LLaVA's converter cleans it as here."""
    if protocol is not consensus.EVALAI:
        return rows
    return rows.assign(prediction=read_distinct(rows["prediction"], consensus.EVALAI.cleaning[0]))


def _numbered_by_coco_image(evidence: Evidence, factor: int) -> bool:
    """Whether each question's id is its image's number followed by a count. Anyone may do that, so COCO must show."""
    if not evidence.layout.startswith(("official", "h5/json")) and not evidence.all_match("image_id", r".*COCO_"):
        return False
    first = evidence.rows.head(50)
    images = first["image_id"].astype("str").str.extract(r"(\d{1,15})(?:\.\w+)?$", expand=False)
    if not pd.api.types.is_integer_dtype(first["question_id"]) or images.hasnans or not first["question_id"].any():
        return False
    return bool((first["question_id"] // factor == images.astype("int64")).all() and images.astype("int64").any())


def _is_v2(evidence: Evidence) -> bool:
    by_columns = evidence.layout != "official VQA" and "multiple_choice_answer" in evidence.columns
    return by_columns or _numbered_by_coco_image(evidence, 1000)


def _is_ok_vqa(evidence: Evidence) -> bool:
    return evidence.all_match("question_id", r"\d+5$") and _numbered_by_coco_image(evidence, 10)


_OfficiallyScored = partial(
    Benchmark, protocol=consensus.OFFICIAL, raw_protocol=consensus.EVALAI, as_submitted=_cleaned_for_server
)

VQA_V2 = _OfficiallyScored(
    "vqa-v2",
    title="VQA v2",
    max_tokens=16,
    signs=Signs(
        is_voted,
        content=_is_v2,
        lmms_eval=r"vqav2_\w+",
        download=r"(?:v2_openended|v2|llava_vqav2)_mscoco_[a-z-]+20\d\d(?:_questions|_annotations)?",
    ),
    hub=Hub(f"{LMMS_LAB}/VQAv2", ("validation", "testdev", "test")),
    checked=REAL_PREDICTIONS,
)

VQA_V1 = _OfficiallyScored(
    "vqa-v1",
    title="VQA v1",
    max_tokens=16,
    signs=Signs(is_voted, content=partial(_numbered_by_coco_image, factor=10)),
    checked=SHARED_PROTOCOL,
)

VQA_CP = _OfficiallyScored(
    "vqa-cp",
    title="VQA-CP",
    max_tokens=16,
    signs=Signs(is_voted, columns=("coco_split",), download="vqacp_v[12]_(?:train|test)_(?:questions|annotations)"),
    checked=SHARED_PROTOCOL,
)

OK_VQA = _OfficiallyScored(
    "ok-vqa",
    title="OK-VQA",
    prompt=_MAY_DECLINE,
    signs=Signs(is_voted, content=_is_ok_vqa, vlmevalkit="OK-VQA", lmms_eval=r"ok_vqa\w*"),
    hub=Hub(f"{LMMS_LAB}/OK-VQA", ("val2014",)),
    checked=SHARED_PROTOCOL,
)


class _TextVqaFile(msgspec.Struct):
    data: list[dict[str, Any]]


def _is_textvqa_file(found: Found) -> bool:
    named = found.stated_name.startswith("textvqa") or "flickr_original_url" in found.keys
    return {"data", "question"} <= found.keys and named


def _read_textvqa(files: list[Found]) -> Columns:
    required = ("question_id", "image_id", "question")
    return end_to_end([record_columns(item.file.read_json(_TextVqaFile).data, item.file, required) for item in files])


TEXTVQA = Benchmark(
    "textvqa",
    title="TextVQA",
    fields=_CAPITALISED,
    protocol=consensus.EVALAI,
    signs=Signs(
        is_open,
        columns=("flickr_original_url", "image_classes, question_tokens"),
        content=lambda evidence: evidence.all_match("image_id", r"[0-9a-f]{16}(?:\.jpg)?$") and evidence.votes,
        vlmevalkit="TextVQA_VAL",
        lmms_eval=r"textvqa_\w+",
        download=r"textvqa_0\.5(?:\.1)?_[a-z]+|llava_textvqa_val_v051_ocr",
    ),
    files=(OwnFiles("TextVQA", _is_textvqa_file, _read_textvqa),),
    hub=Hub(f"{LMMS_LAB}/textvqa", ("validation", "test", "train")),
    checked=REAL_PREDICTIONS,
)


def _is_vizwiz_file(found: Found) -> bool:
    listed = found.head.lstrip().startswith("[") and {"image", "question"} <= found.keys
    return listed and "question_id" not in found.keys and ("answerable" in found.keys or "VizWiz" in found.head)


def _read_vizwiz(files: list[Found]) -> Columns:
    required = ("image", "question")
    return end_to_end(
        [record_columns(item.file.read_json(list[dict[str, Any]]), item.file, required) for item in files]
    )


def _has_vizwiz_names(evidence: Evidence) -> bool:
    return any(evidence.all_match(column, f".*{_VIZWIZ_IMAGE}") for column in ("image_id", "question_id"))


def _vizwiz_submission(rows: pd.DataFrame) -> Any:
    files = rows["image_id"]
    for column in ("question_id", "image_id"):
        names = rows[column].astype("str").str.extract(f"({_VIZWIZ_IMAGE})", expand=False)
        files = files if names.hasnans else names + ".jpg"
    return official_results(rows.assign(image_id=files), "image", "image_id")


VIZWIZ = Benchmark(
    "vizwiz",
    title="VizWiz",
    prompt=_MAY_DECLINE,
    fields=_CAPITALISED,
    protocol=consensus.VIZWIZ,
    signs=Signs(is_voted, content=_has_vizwiz_names, vlmevalkit="VizWiz", lmms_eval=r"vizwiz_vqa_\w+"),
    files=(OwnFiles("VizWiz", _is_vizwiz_file, _read_vizwiz),),
    hub=Hub(f"{LMMS_LAB}/VizWiz-VQA", ("val", "test")),
    submission=_vizwiz_submission,
    checked=SHARED_PROTOCOL,
)


class _GqaTypes(msgspec.Struct, gc=False):
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None


class _GqaQuestion(msgspec.Struct, gc=False, rename="camel"):
    image_id: int | str
    question: str
    answer: str | None = None
    full_answer: str | None = None
    is_balanced: bool | None = None
    types: _GqaTypes | None = None


def _is_gqa_file(found: Found) -> bool:
    return {"imageId", "question"} <= found.keys and bool(re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', found.head))


def _read_gqa(files: list[Found]) -> Columns:
    """Most of a file is the questions' programs, which are skipped while it is parsed."""
    keyed = [pair for item in files for pair in item.file.read_json(dict[str, _GqaQuestion]).items()]
    questions = [question for _, question in keyed]
    types = [question.types or _GqaTypes() for question in questions]
    return {
        "question_id": [name for name, _ in keyed],
        "image_id": [question.image_id for question in questions],
        "question": [question.question for question in questions],
        "answer": [question.answer for question in questions],
        "answer_type": [kind.structural for kind in types],
        "question_type": [kind.detailed for kind in types],
        "semantic_type": [kind.semantic for kind in types],
        "fullAnswer": [question.full_answer for question in questions],
        "isBalanced": [question.is_balanced for question in questions],
    }


def _gqa_submission(rows: pd.DataFrame) -> Any:
    # The server compares letter for letter.
    answers = by_id(rows, rows["prediction"].fillna("").map(clean_for_gqa))
    return [{"questionId": name, "prediction": answer} for name, answer in answers.items()]


GQA = Benchmark(
    "gqa",
    title="GQA",
    max_tokens=16,
    protocol=protocols.GQA,
    signs=Signs(
        is_short,
        columns=("isbalanced", "fullanswer, semanticstr"),
        vlmevalkit="GQA_TestDev_Balanced",
        lmms_eval="gqa(?:_lite)?",
        download="testdev_balanced(?:_questions)?",
    ),
    files=(OwnFiles("GQA", _is_gqa_file, _read_gqa),),
    hub=Hub(f"{LMMS_LAB}/GQA", ("testdev_balanced_instructions/testdev", "val_balanced_instructions/val")),
    submission=_gqa_submission,
    checked=SMALL_CASES,
)
