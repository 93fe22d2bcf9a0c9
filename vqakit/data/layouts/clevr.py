"""CLEVR's layout, which its variants and every data set from its generator share."""

import msgspec

from vqakit.data.answer_cells import read_answers
from vqakit.data.dataset import Dataset
from vqakit.data.layouts.layout import Layout
from vqakit.data.rows import build_rows
from vqakit.data.tables.roles import Request
from vqakit.io.found import Found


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
