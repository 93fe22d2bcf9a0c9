"""TextVQA, VizWiz, GQA and CLEVR, each in its authors' layout."""

import re
from typing import Any

import msgspec

from vqakit.data.answer_cells import read_answers
from vqakit.data.dataset import Dataset
from vqakit.data.layouts.layout import Layout
from vqakit.data.rows import build_rows
from vqakit.data.tables.references import pop_answers
from vqakit.data.tables.roles import Request
from vqakit.io.found import Found
from vqakit.io.records import record_columns


class _TextVQA(msgspec.Struct):
    data: list[dict[str, Any]]


class _GQATypes(msgspec.Struct, gc=False):
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None


class _GQAQuestion(msgspec.Struct, gc=False, rename="camel"):
    image_id: int | str
    question: str
    answer: str | None = None
    full_answer: str | None = None
    is_balanced: bool | None = None
    types: _GQATypes | None = None


class _CLEVRStep(msgspec.Struct, gc=False):
    function: str | None = None
    type: str | None = None


class _CLEVRQuestion(msgspec.Struct, gc=False):
    question_index: int
    image_filename: str
    question: str
    answer: str | int | bool | None = None
    question_family_index: int | None = None
    program: list[_CLEVRStep] = []


class _CLEVR(msgspec.Struct):
    questions: list[_CLEVRQuestion]


class TextVqa(Layout):
    name = "TextVQA"

    def recognises(self, found: Found) -> bool:
        named = found.stated_name.startswith("textvqa") or "flickr_original_url" in found.keys
        return {"data", "question"} <= found.keys and named

    def read(self, files: list[Found], request: Request) -> Dataset:
        (found,) = files
        file = found.file
        columns = record_columns(file.read_json(_TextVQA).data, file, ("question_id", "image_id", "question"))
        rows = build_rows(
            file,
            question_id=columns.pop("question_id"),
            image_id=columns.pop("image_id"),
            question=columns.pop("question"),
            answers=pop_answers(columns, file),
            others=columns,
        )
        return Dataset(rows=rows, layout=self.name, split=found.split, stated_name="textvqa")


class VizWiz(Layout):
    name = "VizWiz"

    def recognises(self, found: Found) -> bool:
        listed = found.head.lstrip().startswith("[") and {"image", "question"} <= found.keys
        return listed and "question_id" not in found.keys and ("answerable" in found.keys or "VizWiz" in found.head)

    def read(self, files: list[Found], request: Request) -> Dataset:
        (found,) = files
        file = found.file
        columns = record_columns(file.read_json(list[dict[str, Any]]), file, ("image", "question"))
        rows = build_rows(
            file,
            question_id=None,
            image_id=columns.pop("image"),
            question=columns.pop("question"),
            answers=pop_answers(columns, file),
            answer_type=columns.pop("answer_type", None),
            others=columns,
        )
        return Dataset(rows=rows, layout=self.name, split=found.split)


class Gqa(Layout):
    name = "GQA"

    def recognises(self, found: Found) -> bool:
        return {"imageId", "question"} <= found.keys and bool(re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', found.head))

    def read(self, files: list[Found], request: Request) -> Dataset:
        (found,) = files
        by_id = found.file.read_json(dict[str, _GQAQuestion])
        questions = list(by_id.values())
        types = [question.types or _GQATypes() for question in questions]
        rows = build_rows(
            found.file,
            question_id=list(by_id),
            image_id=[question.image_id for question in questions],
            question=[question.question for question in questions],
            answers=read_answers([question.answer for question in questions], f"{found.file}: answer"),
            answer_type=[kind.structural for kind in types],
            question_type=[kind.detailed for kind in types],
            others={
                "semantic_type": [kind.semantic for kind in types],
                "fullAnswer": [question.full_answer for question in questions],
                "isBalanced": [question.is_balanced for question in questions],
            },
        )
        return Dataset(rows=rows, layout=self.name, split=found.split)


class Clevr(Layout):
    name = "CLEVR"

    def recognises(self, found: Found) -> bool:
        return {"questions", "image_filename"} <= found.keys

    def read(self, files: list[Found], request: Request) -> Dataset:
        (found,) = files
        questions = found.file.read_json(_CLEVR).questions
        # CLEVR's question generator writes flags where the published files have yes and no.
        answers = [("no", "yes")[q.answer] if isinstance(q.answer, bool) else q.answer for q in questions]
        rows = build_rows(
            found.file,
            question_id=[question.question_index for question in questions],
            image_id=[question.image_filename for question in questions],
            question=[question.question for question in questions],
            answers=read_answers(answers, f"{found.file}: answer"),
            question_type=[(q.program[-1].function or q.program[-1].type) if q.program else None for q in questions],
            others={"question_family_index": [question.question_family_index for question in questions]},
        )
        return Dataset(rows=rows, layout=self.name, split=found.split)
