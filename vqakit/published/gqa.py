"""GQA (Hudson and Manning, 2019)."""

import re
from typing import Any

import msgspec
import pandas as pd

from vqakit.io.cells import Columns
from vqakit.io.found import Found
from vqakit.published.benchmark import LMMS_LAB, SMALL_CASES, Benchmark, Hub, OwnFiles, by_id
from vqakit.published.evidence import Signs, is_short
from vqakit.scoring import protocols
from vqakit.scoring.protocols.text import clean_for_gqa


class _Types(msgspec.Struct, gc=False):
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None


class _Question(msgspec.Struct, gc=False, rename="camel"):
    image_id: int | str
    question: str
    answer: str | None = None
    full_answer: str | None = None
    is_balanced: bool | None = None
    types: _Types | None = None


def _are_questions(found: Found) -> bool:
    return {"imageId", "question"} <= found.keys and bool(re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', found.head))


def _read_questions(files: list[Found]) -> Columns:
    """Most of a file is the questions' programs, which are skipped while it is parsed."""
    keyed = [pair for item in files for pair in item.file.read_json(dict[str, _Question]).items()]
    questions = [question for _, question in keyed]
    types = [question.types or _Types() for question in questions]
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


def _submission(rows: pd.DataFrame) -> Any:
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
    files=(OwnFiles("GQA", _are_questions, _read_questions),),
    hub=Hub(f"{LMMS_LAB}/GQA", ("testdev_balanced_instructions/testdev", "val_balanced_instructions/val")),
    submission=_submission,
    checked=SMALL_CASES,
)
